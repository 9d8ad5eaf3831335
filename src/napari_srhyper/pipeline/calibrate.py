"""The first half of a run: from raw frames to one calibration that every tile shares."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.estimate.alignment import align
from napari_srhyper.estimate.calibration import Calibration, NoiseLaw
from napari_srhyper.estimate.filters import spaced
from napari_srhyper.estimate.fit import PATTERNED, Fit
from napari_srhyper.estimate.frames import Frames
from napari_srhyper.estimate.hyperparameters import Constraints
from napari_srhyper.estimate.outliers import sensor_defects
from napari_srhyper.estimate.sample import choose_windows
from napari_srhyper.estimate.screening import find_saturation, screen
from napari_srhyper.model.motion import Motion
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.notes import MISFIT
from napari_srhyper.pipeline.settings import CORRECTIONS

#: Input pixels of each frame in the sample, with and without shifts to estimate.
CELLS_TO_REGISTER, CELLS_OTHERWISE = 128**2, 72**2
MOST_SAMPLES = 6_000_000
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


def calibrate(inputs: Inputs) -> Calibrated:
    settings = inputs.settings
    frames, left_out = screen(inputs.frames, set(settings.exclude), settings.bad_frames)
    indices = np.array([k for k in range(len(frames)) if k not in left_out])
    if frames.saturation is None and settings.outliers:
        level = find_saturation(frames, indices[spaced(len(indices), 2)])
        frames = replace(frames, saturation=level)
    known = inputs.motion is not None and not settings.refine
    found = _calibrate(inputs, frames, indices, register=not known)
    if known and len(indices) > 1 and found.in_doubt:
        found = _checked_against_registration(inputs, frames, indices, found)
    found.left_out |= left_out
    if settings.reference in found.left_out:
        found.notes.append(
            f"Frame {settings.reference} cannot be the reference "
            f"({found.left_out[settings.reference]}), so frame "
            f"{found.calibration.indices[found.reference]} is."
        )
    return found


def in_scaled_units(given: Constraints, frames: Frames) -> Constraints:
    unit = frames.scale**2
    variances = None if given.variances is None else given.variances / unit
    return Constraints(given.groups, given.alpha and given.alpha * unit, variances)


def _calibrate(inputs: Inputs, frames: Frames, indices: np.ndarray, register: bool) -> Calibrated:
    settings, notes, left_out = inputs.settings, [], {}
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
            free = {"shifts"}
            if settings.rotation and not np.allclose(
                motion.linear, start[indices].linear, atol=1e-6
            ):
                free.add("rotation")
        else:
            notes.append("The frames show too little detail to be aligned, so they were not moved.")
    if not free:
        allowed.discard("rotation")
    if settings.outliers:
        frames = replace(frames, defects=sensor_defects(frames, indices, motion.shifts))
    psfs = tuple(inputs.psfs[k] for k in indices)
    calibration = Calibration.plain(indices, settings.factor, settings.fill_factor, psfs, motion)
    fit = _fit(frames, calibration, in_scaled_units(inputs.given, frames), free, allowed)
    left_out |= {k: reason for k, (reason, _) in fit.dropped.items()}
    final = fit.calibration
    reference = int(np.argmax(final.indices == settings.reference))
    target = start[[final.indices[reference]]] if free else None
    rejects = [_referred(c, final, reference, target) for _, c in fit.dropped.values()]
    gain = final.gains[reference]
    history = [(alpha / gain**2, variance * gain**2) for alpha, variance in fit.history]
    final = _referred(final, final, reference, target)
    if inputs.given.alpha is not None:
        final = replace(final, alpha=inputs.given.alpha * frames.scale**2)
    known = np.ones(len(frames))
    if fit.patch.variance is not None:
        sums, counts = ((a * fit.patch.valid).sum((0, 2, 3)) for a in (fit.patch.variance, 1))
        known[final.indices] = np.where(counts > 0, sums / np.maximum(counts, 1), 1)
    patterned = fit.patterned()
    if len(final) > 1 and np.median(patterned) > PATTERNED:
        notes.append(MISFIT)
    in_doubt = fit.doubts_shifts or bool(fit.dropped) or patterned.max() > PATTERNED
    return Calibrated(
        frames, final, reference, left_out, rejects, history, notes, known, fit.aliased(), in_doubt
    )


def _fit(
    frames: Frames, calibration: Calibration, given: Constraints, free: set[str], allowed: set[str]
) -> Fit:
    motion, indices = calibration.motion, calibration.indices
    central = int(np.argmin(np.hypot(*(motion.shifts - np.median(motion.shifts, axis=0)).T)))
    crop = frames.whole(indices[central])
    most = MOST_SAMPLES // len(indices)
    cells = min(CELLS_TO_REGISTER if free else CELLS_OTHERWISE, most)
    windows = choose_windows(crop, central, motion, cells)
    fit = Fit(frames, calibration, windows, given[indices], free, allowed).run()
    wanted = int(min(cells * (2 * fit.shift_error / SHIFT_ERROR) ** 2, 16 * cells, most))
    if fit.shift_error > SHIFT_ERROR and min(wanted, crop.values.size) > 2 * cells:
        windows = choose_windows(crop, central, motion, wanted)
        fit = Fit(frames, calibration, windows, given[indices], free, allowed).run()
    return fit


def _referred(
    some: Calibration, final: Calibration, reference: int, target: Motion | None
) -> Calibration:
    """With the levels of `final`'s reference frame, and that frame at `target`."""
    gain, offset = final.gains[reference], final.offsets[reference]
    law = some.law
    if law is not None:
        a, b, c = law.coefficients
        law = NoiseLaw(law.dark * gain + offset, (a, b / gain, c / gain**2))
    return replace(
        some,
        motion=some.motion.anchored(final.motion[[reference]], target) if target else some.motion,
        gains=some.gains / gain,
        offsets=some.offsets - some.gains / gain * offset,
        variances=some.variances * gain**2,
        alpha=some.alpha / gain**2,
        law=law,
    )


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
    error = abs(ours.motion.shifts - inputs.motion.shifts[ours.indices]).max()
    noise, noise_before = (np.mean(np.log(c.variances * c.gains**2)) for c in (ours, theirs))
    if error > 0.1 and (noise < noise_before - 0.2 or len(ours) > len(theirs)):
        found.notes.append(
            f"The given shifts were off by up to {error:.2f} input pixels, so they were corrected "
            "from the frames. Check their sign, order (dy, dx) and unit."
        )
        return found
    return given
