"""Fit the model on a sample, adding each costly part only once the frames call for it."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.anchoring import without_jitter
from napari_srhyper.infer.aperture import likeliest_fill_factor
from napari_srhyper.infer.bad_frames import bad_frames
from napari_srhyper.infer.colour_balance import in_balance
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.fit import Fit, Task
from napari_srhyper.infer.flow_evidence import shows_local_motion, two_way_offset
from napari_srhyper.infer.pattern import separable_share
from napari_srhyper.infer.sample_fit import fit_enough
from napari_srhyper.infer.sharpness import NOTABLE, from_sharpest
from napari_srhyper.infer.terms import LEAST_GAIN
from napari_srhyper.measure.detail import is_aliased
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.diagnosis import pattern_note
from napari_srhyper.pipeline.self_calibration import SelfCalibration, self_calibrated


@dataclass(frozen=True, eq=False)
class Fitted:
    #: Without the bad frames.
    fit: Fit
    sensor: SelfCalibration
    #: The variance of a white pattern that the frames had or may have, over their mean's noise.
    pattern_power: float
    #: The bad frames' parameters, and why each was left out.
    rejects: list[Parameters]
    reasons: dict[int, str]
    #: Whether the frames hold detail finer than their pixels.
    aliased: bool
    notes: tuple[str, ...]


def fit_model(frames: Frames, start: Parameters, task: Task, suspects_pattern: bool) -> Fitted:
    # The fit measures blurs from its own median frame. This is that frame's, from the stack's.
    typical = np.median(start.extra_blur, axis=0)
    start = replace(start, extra_blur=start.extra_blur - typical)
    sensor = self_calibrated(frames, start, task, suspects_pattern)
    task = task.without("pattern")
    fit = in_balance(sensor.fit, task)
    frames = fit.estimate.patch.frames
    said = [] if sensor.pattern is None else [pattern_note(sensor)]
    if "local_motion" in task.allowed:
        two_way = two_way_offset(fit.estimate.patch, start.indices, start.motion.shifts)
        if two_way or shows_local_motion(_rigid(fit.estimate, task)):
            motion = without_jitter(start.motion, task.given.motion)
            start = replace(start, motion=motion, has_flow=True, two_way=two_way)
            task = task.without("shifts", "rotation")
            fit = fit_enough(frames, start, task)
            said.append(notes.local_motion(two_way))
    fit, task, rejects, reasons = _without_bad_frames(fit, start, task)
    fit = _with_zero_of_blur(fit, task, typical)

    still = sensor.still
    variance = max(still.possible, 0 if sensor.local is None else sensor.local.white_variance)
    power = variance * float(fit.estimate.parameters.betas.sum())
    pattern_left = power * (1 if sensor.local is None else 1 - separable_share(start))
    if still.sure and sensor.local is None:
        fit = _with_shared_noise(fit, task, still.sure)
        said.append(notes.inseparable_pattern(np.sqrt(still.sure) * frames.scale))
    aliased = is_aliased(fit.sar, pattern_left)
    if aliased and not start.has_flow:
        fit = _with_likeliest_pixels(fit, task)
    if (fill := fit.estimate.parameters.fill_factor) < start.fill_factor:
        said.append(notes.small_pixels(fill))
    if fit.estimate.parameters.has_backgrounds:
        said.append(notes.BACKGROUNDS)
    return Fitted(fit, sensor, power, rejects, reasons, aliased, tuple(said))


def _rigid(estimate: Estimate, task: Task) -> Estimate:
    """On a sample, a turn and a shear for each frame can take up most of the local motion."""
    fitted = estimate.parameters
    if fitted.motion.is_translation:
        return estimate
    return estimate.at(replace(fitted, motion=without_jitter(fitted.motion, task.given.motion)))


def _with_zero_of_blur(fit: Fit, task: Task, typical: np.ndarray) -> Fit:
    """Without a PSF the sharpest frames set the resolution. A given one is the typical frame's.

    The blurs stay as they were fitted: a frame that the image follows would fit its own misfit.
    """
    fitted = fit.estimate.parameters
    blurs = fitted.extra_blur + typical if any(fitted.psfs) else from_sharpest(fitted.extra_blur)
    if abs(blurs - fitted.extra_blur).max() < NOTABLE:
        return fit
    start = replace(fitted, extra_blur=blurs)
    refit = fit_enough(fit.estimate.patch.frames, start, task.without("frame_blur"))
    return replace(refit, errors=fit.errors | refit.errors)


def _without_bad_frames(
    fit: Fit, start: Parameters, task: Task
) -> tuple[Fit, Task, list[Parameters], dict[int, str]]:
    """The fit and task without the bad frames, their parameters, and why each was left out."""
    rejects: list[Parameters] = []
    reasons: dict[int, str] = {}
    while True:
        bad = bad_frames(fit) if "bad_frames" in task.allowed else {}
        if not bad or 2 * (len(reasons) + len(bad)) >= len(reasons) + len(start):
            if "bad_frames" in task.allowed and fit.estimate.parameters.gains.min() <= LEAST_GAIN:
                # No majority says which frames are empty. Where only they look, so small a gain
                # would blow their noise up.
                task = task.without("levels")
                fit = fit_enough(fit.estimate.patch.frames, start, task)
            return fit, task, rejects, reasons
        kept, more_rejects, more_reasons = set_aside(fit.estimate.parameters, bad)
        rejects, reasons = rejects + more_rejects, reasons | more_reasons
        start, task = start[kept], task[kept]
        fit = fit_enough(fit.estimate.patch.frames, start, task)


def set_aside(
    fitted: Parameters, bad: dict[int, str]
) -> tuple[np.ndarray, list[Parameters], dict[int, str]]:
    """From reasons by position: the other positions, the bad parameters, and reasons by frame."""
    rejects = [fitted[np.array(list(bad))]] if bad else []
    reasons = {int(fitted.indices[k]): reason for k, reason in bad.items()}
    return np.setdiff1d(np.arange(len(fitted)), list(bad)), rejects, reasons


def _with_shared_noise(fit: Fit, task: Task, variance: float) -> Fit:
    """The fit if the frames' mean has this much more noise, which more frames do not lower."""
    fitted = fit.estimate.parameters
    variances = fitted.noise.variances + len(fitted) * variance * fitted.gains**2
    plain = Task(fitted, replace(task.fixed, variances=variances), (), task.adaptive)
    return replace(fit_enough(fit.estimate.patch.frames, fitted, plain), errors=fit.errors)


def _with_likeliest_pixels(fit: Fit, task: Task) -> Fit:
    fitted, fill = fit.estimate.parameters, likeliest_fill_factor(fit, task)
    if fill == fitted.fill_factor:
        return fit
    # To small pixels, detail of one pixel's period looks like a level or a blur for each frame.
    task = task.without("levels", "frame_blur")
    return fit_enough(fit.estimate.patch.frames, replace(fitted, fill_factor=fill), task)
