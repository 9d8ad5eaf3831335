"""The first half of a run: from raw frames to one calibration that every tile shares."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.defects import sensor_defects
from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.sample import choose_windows
from napari_srhyper.data.screening import find_saturation, screen
from napari_srhyper.errors import InputError
from napari_srhyper.estimate.alignment import align
from napari_srhyper.estimate.fit import PATTERNED, Findings, converge
from napari_srhyper.estimate.polish import polish
from napari_srhyper.estimate.sample_fit import SampleFit
from napari_srhyper.measure.hidden_detail import hidden_detail
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.settings import CORRECTIONS
from napari_srhyper.restore.hyperparameters import Constraints

#: Input pixels of each frame in the sample, with and without shifts to estimate.
CELLS_TO_REGISTER, CELLS_OTHERWISE = 96**2, 72**2
#: Limits on the sample's output pixels, and on its pixels in all frames together.
SAMPLE_PIXELS, MOST_SAMPLES = 200_000, 5_000_000
#: A sample that leaves the shifts less certain than this, in input pixels, is enlarged.
SHIFT_ERROR = 0.03


@dataclass
class Calibrated:
    frames: Frames
    calibration: Calibration
    #: The reference frame's position in `calibration`.
    reference: int
    #: Why frames were left out, and the calibration of those that got as far as having one.
    left_out: dict[int, str]
    rejects: list[Calibration]
    history: list[tuple[float, float]]
    notes: list[str]
    #: Each frame's mean known variance, relative to `Frames.variance_scale`.
    known_variances: np.ndarray
    #: Whether the frames hold detail finer than their pixels.
    aliased: bool
    #: Whether the misfit suggests that the given shifts are wrong.
    in_doubt: bool
    #: For each repeated frame, the one that it repeats.
    twins: dict[int, int] = field(default_factory=dict)


def calibrate(inputs: Inputs) -> Calibrated:
    settings = inputs.settings
    frames, left_out, twins = screen(inputs.frames, set(settings.exclude), settings.bad_frames)
    indices = np.array([k for k in range(len(frames)) if k not in left_out])
    if frames.saturation is None and settings.outliers:
        level = find_saturation(frames, indices[spaced(len(indices), 2)])
        frames = replace(frames, saturation=level)
    known = None if settings.refine else inputs.motion
    found = _calibrate(inputs, frames, indices, register=known is None)
    if known is not None and not known.certain and len(indices) > 1 and found.in_doubt:
        found = _checked_against_registration(inputs, frames, indices, found)
    found.left_out |= left_out
    found.twins = twins
    wanted = settings.reference or 0
    if wanted in found.left_out and (
        settings.reference is not None or wanted not in settings.exclude
    ):
        chosen = found.calibration.indices[found.reference]
        found.notes.append(notes.other_reference(wanted, found.left_out[wanted], chosen))
    return found


def in_scaled_units(given: Constraints, frames: Frames) -> Constraints:
    unit = frames.scale**2
    variances = None if given.variances is None else given.variances / unit
    return Constraints(given.groups, given.alpha and given.alpha * unit, variances)


def _calibrate(inputs: Inputs, frames: Frames, indices: np.ndarray, register: bool) -> Calibrated:
    settings, said, left_out = inputs.settings, [], {}
    start = inputs.motion or Motion.from_shifts(np.zeros((len(frames), 2)), frames.shape)
    motion, free = start[indices], set()
    allowed = {name for name in CORRECTIONS if getattr(settings, name)}
    if frames.variance is None and inputs.given.variances is not None:
        allowed.discard("photon_noise")
    if register and len(indices) > 1:
        alignment = align(frames, indices, motion, settings.rotation)
        if alignment.matched.any():
            kept = alignment.matched | (not settings.bad_frames)
            left_out = dict.fromkeys(indices[~kept].tolist(), "does not match the other frames")
            indices, motion = indices[kept], alignment.motion[kept]
            free = (
                {"shifts"}
                if np.allclose(motion.linear, start[indices].linear)
                else {"shifts", "rotation"}
            )
        else:
            said.append(notes.NOT_ALIGNED)
    if not free:
        allowed.discard("rotation")
    if settings.outliers:
        frames = replace(frames, defects=sensor_defects(frames, indices, motion))
    psfs = tuple(inputs.psfs[k] for k in indices)
    plain = Calibration.plain(indices, settings.factor, settings.fill_factor, psfs, motion)
    fit, findings = _fit(frames, plain, in_scaled_units(inputs.given, frames), free, allowed, start)
    if settings.method == "adaptive":
        polish(fit, findings.free)
    left_out |= {k: reason for k, (reason, _) in findings.dropped.items()}

    final = fit.calibration
    reference = int(np.argmax(final.indices == settings.reference))
    anchor, patterned = final[np.array([reference])], fit.patterned()
    misfit = len(final) > 1 and np.median(patterned) > PATTERNED
    if misfit:
        said.append(notes.MISFIT)
    if misfit and start.is_translation and final.motion.is_jitter:
        # The air distorts the reference frame like any other, so the typical frame gives the shape.
        typical = np.median(final.motion.coefficients, axis=0, keepdims=True)
        typical[:, :, 0] = anchor.motion.shifts
        anchor = replace(anchor, motion=Motion(typical, frames.shape))
    target = start[anchor.indices] if free else None
    rejects = [part.referred_to(anchor, target) for _, part in findings.dropped.values()]
    history = [(a / anchor.gains[0] ** 2, v * anchor.gains[0] ** 2) for a, v in fit.history]
    final = final.referred_to(anchor, target)
    if inputs.given.alpha is not None:
        final = replace(final, alpha=inputs.given.alpha * frames.scale**2)
    if settings.uncertainty or settings.draws:
        final = replace(final, hidden_detail=hidden_detail(fit))
    known = np.ones(len(frames))
    if fit.patch.variance is not None:
        sums, counts = ((a * fit.patch.valid).sum((0, 2, 3)) for a in (fit.patch.variance, 1))
        known[final.indices] = np.where(counts > 0, sums / np.maximum(counts, 1), 1)
    in_doubt = findings.doubts_shifts or bool(findings.dropped) or patterned.max() > PATTERNED
    return Calibrated(
        frames, final, reference, left_out, rejects, history, said, known, fit.aliased(), in_doubt
    )


def _fit(
    frames: Frames,
    plain: Calibration,
    given: Constraints,
    free: set[str],
    allowed: set[str],
    start: Motion,
) -> tuple[SampleFit, Findings]:
    shifts, indices = plain.motion.shifts, plain.indices
    central = int(np.argmin(np.hypot(*(shifts - np.median(shifts, axis=0)).T)))
    crop, most = frames.whole(indices[central]), max(MOST_SAMPLES // len(indices), 400)

    def attempt(cells: int) -> tuple[SampleFit, Findings]:
        windows = choose_windows(crop, central, plain.motion, cells)
        fit = SampleFit(frames, plain, windows, given[indices], allowed)
        return fit, converge(fit, free, allowed, start.is_translation)

    cells = CELLS_TO_REGISTER if free else CELLS_OTHERWISE
    cells = min(cells, SAMPLE_PIXELS // plain.factor**2, max(most // 12, 48**2))
    cells = min(crop.values.size if crop.values.size < 2 * cells else cells, most)
    fit, findings = attempt(cells)
    shortfall = max(fit.errors.get("shifts", [0])) / SHIFT_ERROR
    wanted = int(min(cells * (2 * shortfall) ** 2, 16 * cells, most))
    if shortfall > 1 and min(wanted, crop.values.size) > 2 * cells:
        fit, findings = attempt(wanted)
    return fit, findings


def _checked_against_registration(
    inputs: Inputs, frames: Frames, indices: np.ndarray, given: Calibrated
) -> Calibrated:
    """`given`, unless positions found from the data differ from it and fit clearly better."""
    try:
        found = _calibrate(inputs, frames, indices, register=True)
    except InputError:
        return given
    assert inputs.motion is not None
    ours, theirs = found.calibration, given.calibration
    corners = lattice(frames.shape, 2)
    error = abs(ours.motion.to_grid(corners) - inputs.motion[ours.indices].to_grid(corners)).max()
    noise, noise_before = (np.mean(np.log(c.variances * c.gains**2)) for c in (ours, theirs))
    by_overfitting = 0.2 / (1 - min(ours.leverage, 0.7)) ** 2
    if error > 0.1 and (noise < noise_before - by_overfitting or len(ours) > len(theirs)):
        found.notes.append(notes.corrected_positions(error))
        return found
    return given
