"""The first half of a run: from raw frames to the parameters that every tile shares."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.data.screening import find_saturation, screen
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.anchoring import anchored
from napari_srhyper.infer.any_sensor import align, blank_pixels, sensor_defects
from napari_srhyper.infer.aperture import likeliest_fill_factor
from napari_srhyper.infer.bad_frames import bad_frames
from napari_srhyper.infer.colour_balance import in_balance
from napari_srhyper.infer.fit import Fit, Task
from napari_srhyper.infer.flow_evidence import shows_local_motion, two_way_offset
from napari_srhyper.infer.hyperparameters import Constraints
from napari_srhyper.infer.likelihood import FEWEST_FRAMES
from napari_srhyper.infer.noise_fit import with_shared_error
from napari_srhyper.infer.sample_fit import fit_enough
from napari_srhyper.infer.still_detail import StillDetail, still_detail
from napari_srhyper.measure.detail import hidden_detail, is_aliased
from napari_srhyper.measure.noise_law import NoiseLaw
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.palette import Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.diagnosis import misfit_notes, pattern_note
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.self_calibration import self_calibrated
from napari_srhyper.pipeline.settings import CORRECTIONS


@dataclass(frozen=True, eq=False)
class Calibration:
    frames: Frames
    parameters: Parameters
    #: The reference frame's position in `parameters`.
    reference: int
    #: The gain and offset that take the scene to the result's levels.
    levels: tuple[float, float]
    #: Why frames were left out, and the parameters of those that got as far as having any.
    left_out: dict[int, str]
    rejects: list[Parameters]
    #: For each repeated frame, the one that it repeats.
    twins: dict[int, int]
    history: np.ndarray
    notes: tuple[str, ...]
    #: Each frame's mean known variance, relative to `Frames.variance_scale`.
    known_variances: np.ndarray
    #: Whether the frames hold detail finer than their pixels, and see `hidden_detail`.
    aliased: bool
    hidden_detail: float
    #: What was found on the sensor, and is already removed from the `frames`.
    pattern: SensorPattern | None = None
    #: Whether some of it is finer than vignetting.
    local_pattern: bool = False
    #: Whether tiles should look for a pattern that the sample missed.
    may_have_pattern: bool = False
    #: The variance of a white pattern that the frames had or may have, over their mean's noise.
    pattern_power: float = 0.0
    #: For the errors of the linear method.
    noise_law: NoiseLaw | None = None


def calibrate(inputs: Inputs, suspects_pattern: bool = False) -> Calibration:
    """The sample may miss a speck of dust. If a tile shows one, `suspects_pattern` says so."""
    settings = inputs.settings
    frames, left_out, twins = screen(inputs.frames, set(settings.exclude), settings.bad_frames)
    indices = np.array([k for k in range(len(frames)) if k not in left_out])
    if frames.saturation is None and settings.outliers:
        level = find_saturation(frames, indices[spaced(len(indices), 2)])
        frames = replace(frames, saturation=level)
    motion = inputs.motion or Motion.from_shifts(np.zeros((len(frames), 2)), frames.shape)
    psfs = tuple(inputs.psfs[k] for k in indices)
    given = Parameters.plain(indices, settings.factor, settings.fill_factor, psfs, motion[indices])
    if isinstance(frames, RawFrames):
        given = replace(given, palette=Palette.usual())
    start, said = given, []
    allowed = {name for name in CORRECTIONS if getattr(settings, name)}
    if frames.variance is None and inputs.given.variances is not None:
        allowed.discard("photon_noise")
    if (inputs.motion is None or settings.refine) and len(indices) > 1:
        alignment = align(frames, indices, given.motion, settings.rotation)
        if alignment.matched.any():
            kept = alignment.matched | (not settings.bad_frames)
            left_out |= dict.fromkeys(indices[~kept].tolist(), "does not match the other frames")
            given = given[np.flatnonzero(kept)]
            start = replace(given, motion=alignment.motion[kept])
            allowed.add("shifts")
        else:
            said.append(notes.NOT_ALIGNED)
    if "shifts" not in allowed:
        allowed -= {"rotation"} if motion.certain else {"rotation", "local_motion"}
    if len(start) < FEWEST_FRAMES:
        allowed -= {"pattern", "local_motion"}
    blank = blank_pixels(frames, start.indices, start.motion) if "pattern" in allowed else None
    pattern = None if blank is None else SensorPattern.masking(blank)
    if blank is not None:
        frames = SensorPattern.masking(blank).removed_from(frames)
        said.append(notes.blank_pixels(float(blank.mean())))
    if settings.outliers:
        frames = replace(frames, defects=sensor_defects(frames, start.indices, start.motion))
    fixed = in_scaled_units(inputs.given, frames)[given.indices]
    # One smoothness misplaces frames of bright points, so shifts are always judged adaptively.
    task = Task(given, fixed, allowed, settings.method != "sar" or "shifts" in allowed)
    sensor = self_calibrated(frames, start, task, suspects_pattern)
    fit = in_balance(sensor.fit, task := task.without("pattern"))
    frames = fit.estimate.patch.frames
    if sensor.pattern is not None:
        pattern = sensor.pattern.after(pattern)
        said.append(pattern_note(sensor))
    if "local_motion" in allowed:
        two_way = two_way_offset(fit.estimate.patch, start.indices, start.motion.shifts)
        if two_way or shows_local_motion(fit.estimate):
            start = replace(start, has_flow=True, two_way=two_way)
            task = task.without("shifts", "rotation")
            fit = fit_enough(frames, start, replace(task, given=start))
            said.append(notes.local_motion(two_way))
    fit, task, rejects, reasons = _without_bad_frames(fit, start, task)
    left_out |= reasons
    still = still_detail(fit.estimate) if sensor.local is None else StillDetail()
    variance = still.possible if sensor.local is None else sensor.local.white_variance
    pattern_power = variance * float(fit.estimate.parameters.betas.sum())
    if still.sure and settings.pattern:
        fit = _with_shared_noise(fit, task, still.sure)
        said.append(notes.inseparable_pattern(np.sqrt(still.sure) * frames.scale))
    aliased = is_aliased(fit.sar)
    if aliased and not start.has_flow:
        fit = _with_likeliest_pixels(fit, task)
    if (fill := fit.estimate.parameters.fill_factor) < settings.fill_factor:
        said.append(notes.small_pixels(fill))

    if fit.estimate.parameters.has_backgrounds:
        said.append(notes.BACKGROUNDS)

    fitted = with_shared_error(fit.estimate.parameters)
    if settings.method == "sar":
        fitted = replace(fitted, noise=fit.sar.parameters.noise)
    reference = int(np.argmax(fitted.indices == settings.reference))
    wanted = settings.reference or 0
    if wanted in left_out and (settings.reference is not None or wanted not in settings.exclude):
        said.append(notes.other_reference(wanted, left_out[wanted], fitted.indices[reference]))
    is_given = inputs.motion is not None and not (settings.refine or motion.certain)
    said += misfit_notes(fit.estimate, given if is_given else None)
    if "shifts" in allowed:
        fitted, *rejects = anchored([fitted, *rejects], reference, motion)
    anchor = slice(None) if inputs.is_movie else reference
    gain, offset = (float(np.mean(a[anchor])) for a in (fitted.gains, fitted.offsets))
    if fixed.alpha is not None:  # it was given for the result's levels
        fitted = replace(fitted, alpha=fixed.alpha * gain**2)
    unit = (gain * frames.scale) ** 2
    return Calibration(
        frames,
        fitted,
        reference,
        (gain, offset),
        left_out,
        rejects,
        twins,
        np.array(fit.history) * (1 / unit, frames.scale**2),
        tuple(said),
        _known_variances(fit, len(frames)),
        aliased,
        hidden_detail(fit.sar) if settings.uncertainty or settings.draws else 1.0,
        pattern,
        sensor.local is not None,
        not sensor.is_complete,
        pattern_power,
    )


def in_scaled_units(given: Constraints, frames: Frames) -> Constraints:
    unit = frames.scale**2
    variances = None if given.variances is None else given.variances / unit
    return Constraints(given.groups, given.alpha and given.alpha * unit, variances)


def _without_bad_frames(
    fit: Fit, start: Parameters, task: Task
) -> tuple[Fit, Task, list[Parameters], dict[int, str]]:
    """The fit and task without the bad frames, their parameters, and why each was left out."""
    rejects: list[Parameters] = []
    reasons: dict[int, str] = {}
    while True:
        bad = bad_frames(fit) if "bad_frames" in task.allowed else {}
        if not bad or 2 * (len(reasons) + len(bad)) >= len(reasons) + len(start):
            return fit, task, rejects, reasons
        rejects.append(fit.estimate.parameters[np.array(list(bad))])
        reasons |= {int(start.indices[k]): reason for k, reason in bad.items()}
        kept = np.setdiff1d(np.arange(len(start)), list(bad))
        start, task = start[kept], task[kept]
        fit = fit_enough(fit.estimate.patch.frames, start, task)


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


def _known_variances(fit: Fit, count: int) -> np.ndarray:
    known, patch = np.ones(count), fit.estimate.patch
    if patch.variance is not None:
        sums, counts = ((a * patch.valid).sum((1, 2)) for a in (patch.variance, 1))
        known[fit.estimate.parameters.indices] = np.where(counts, sums / np.maximum(counts, 1), 1)
    return known
