"""Frames that one sample cannot fit together are calibrated in groups, which are then tied.

The groups are the pointings of a mosaic, and within each the short and the long exposures.
"""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.data.screening import screen
from napari_srhyper.infer.any_sensor import align
from napari_srhyper.infer.exposures import exposure_classes, may_differ
from napari_srhyper.infer.terms import Shifts
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.notes import warnings_among
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.calibrate import Calibration, calibrate
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.ties import tied

#: Frames that share this much of their area with a pointing's first frame belong to it.
SHARED_AREA = 0.4


def pointings_of(motion: Motion, frames: list[int]) -> list[list[int]]:
    """The `frames` in groups, by their given positions. Each starts with the first that is left."""
    groups, left = [], np.array(frames)
    while len(left):
        outline = motion[left[:1]].to_grid(lattice(motion.shape, 15))[0]
        places = motion[left].to_frames(outline) + 0.5
        is_near = ((places >= 0) & (places <= motion.shape)).all(2).mean(1) >= SHARED_AREA
        is_near[0] = True
        groups.append(left[is_near].tolist())
        left = left[~is_near]
    return groups


def calibrate_groups(inputs: Inputs, suspects_pattern: bool = False) -> Calibration:
    """`calibrate`, for frames that need not all overlap or be exposed alike."""
    settings, count = inputs.settings, len(inputs.frames)
    kept = sorted(set(range(count)) - set(settings.exclude), key=lambda k: k != settings.reference)
    groups, exposures = [], np.ones(count)
    for pointing in [kept] if inputs.motion is None else pointings_of(inputs.motion, kept):
        if settings.levels and may_differ(inputs.frames, np.array(pointing)):
            placed, own = _with_exposures(inputs, pointing)
            inputs, exposures = placed if np.ptp(own) else inputs, exposures * own
        classes = dict.fromkeys(exposures[pointing])
        groups += [[k for k in pointing if exposures[k] == gain] for gain in classes]
    if len(groups) < 2:
        return calibrate(inputs, suspects_pattern)
    if isinstance(inputs.frames, RawFrames):  # all groups must read the colours alike
        inputs = replace(inputs, frames=replace(inputs.frames, keeps_balance=True))
    parts, left_out = [], dict.fromkeys(settings.exclude, "excluded")
    for group in groups:
        if not any(inputs.frames.whole(k).valid.any() for k in group):
            left_out |= dict.fromkeys(group, "wholly masked")
            continue
        others = sorted(set(range(count)) - set(group))
        alone = replace(inputs.settings, exclude=others, reference=group[0])
        parts.append(calibrate(replace(inputs, settings=alone), suspects_pattern))
        left_out |= {k: reason for k, reason in parts[-1].left_out.items() if k in group}
    if not parts:
        return calibrate(inputs)  # which says that no pixel is left
    return replace(_as_one(inputs, parts, exposures), left_out=left_out)


def _with_exposures(inputs: Inputs, pointing: list[int]) -> tuple[Inputs, np.ndarray]:
    """`inputs` with starting positions for the `pointing`, and each frame's `exposure_classes`."""
    settings, exposures, reference = inputs.settings, np.ones(len(inputs.frames)), pointing[0]
    others = set(range(len(exposures))) - set(pointing)
    frames, left_out, _ = screen(inputs.frames, others, settings.bad_frames)
    indices = np.array([k for k in range(len(frames)) if k not in left_out])
    motion = inputs.motion or Motion.from_shifts(np.zeros((len(frames), 2)), frames.shape)
    if inputs.motion is None or settings.refine:
        found = align(frames, indices, motion[indices], settings.rotation)
        indices = indices[found.matched]
        if reference not in indices:
            return inputs, exposures
        moved = found.motion[np.flatnonzero(found.matched)]
        moved = moved.anchored(moved[np.flatnonzero(indices == reference)], motion[[reference]])
        motion = motion.with_terms(moved.coefficients.shape[2])
        motion.coefficients[indices] = moved.with_terms(motion.coefficients.shape[2]).coefficients
        inputs = replace(inputs, motion=motion, settings=replace(settings, refine=True))
    aligned = Parameters.plain(indices, 1, 1.0, (None,) * len(indices), motion[indices])
    exposures[indices] = exposure_classes(frames, aligned)
    return inputs, exposures


def _as_one(inputs: Inputs, parts: list[Calibration], exposures: np.ndarray) -> Calibration:
    """The first of the `parts` holds the reference frame."""
    settings, count = inputs.settings, len(inputs.frames)
    wanted = parts[0].parameters[np.array([parts[0].reference])]
    # The group with the most detail knows the noise law and the sensor best.
    parts = sorted(parts, key=lambda part: part.parameters.alpha / part.frames.scale**2)
    parts.sort(key=lambda part: -exposures[part.parameters.indices[0]])
    base = parts[0]
    each = [_in_units_of(base, part.frames, part.parameters) for part in parts]
    joined = Parameters.joined(each)
    if settings.levels or settings.refine:
        owners = np.repeat(np.arange(len(each)), list(map(len, each)))
        rough = [float(exposures[part.indices[0]]) for part in each]
        joined = tied(base.frames, joined, owners, rough, settings.levels, settings.refine)
    joined = joined[np.argsort(joined.indices)]
    reference = int(np.argmax(joined.indices == wanted.indices[0]))
    drift = joined.motion.shifts[reference] - wanted.motion.shifts[0]
    joined = Shifts().written(joined, joined.motion.shifts - drift)
    anchor = slice(None) if inputs.is_movie else reference
    known = np.ones(count)
    for part in parts:
        own, unit = part.parameters.indices, part.frames.variance_scale / base.frames.variance_scale
        known[own] = part.known_variances[own] * unit
    # An empty pointing cannot be aligned, and has no need to be.
    said = (
        *base.notes,
        *(n for p in parts for n in warnings_among(p.notes) if n != notes.NOT_ALIGNED),
    )
    return replace(
        base,
        parameters=joined,
        reference=reference,
        levels=(float(np.mean(joined.gains[anchor])), float(np.mean(joined.offsets[anchor]))),
        rejects=[_in_units_of(base, part.frames, r) for part in parts for r in part.rejects],
        twins={k: twin for part in parts for k, twin in part.twins.items()},
        notes=tuple(dict.fromkeys(said)),
        known_variances=known,
        may_have_pattern=False,
        draft=None,
    )


def _in_units_of(base: Calibration, frames: Frames, parameters: Parameters) -> Parameters:
    """Parameters that were fitted to `frames`, for the centre, scale and noise law of `base`."""
    ratio, noise = frames.scale / base.frames.scale, parameters.noise
    centre = (frames.centre - base.frames.centre) / base.frames.scale
    offsets = parameters.offsets * ratio + centre * (1 - parameters.gains)
    if frames.variance is None:
        unit = noise.floor / base.parameters.noise.floor
    else:
        unit = base.frames.variance_scale / frames.variance_scale
    variances = noise.variances * ratio**2 * unit
    return replace(parameters, offsets=offsets, noise=replace(noise, variances=variances))
