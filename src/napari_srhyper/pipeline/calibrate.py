"""The first half of a run: from raw frames to the parameters that every tile shares."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.anchoring import anchored, without_jitter
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.fit import Fit, Task
from napari_srhyper.infer.following import followed
from napari_srhyper.infer.noise_fit import with_shared_error
from napari_srhyper.measure.detail import hidden_detail
from napari_srhyper.measure.noise_law import NoiseLaw
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.deep import is_deep, leading_frames
from napari_srhyper.pipeline.diagnosis import misfit_notes
from napari_srhyper.pipeline.fitting import fit_model, set_aside
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.placing import place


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
    #: Whether the frames hold detail finer than their pixels. None if only a few were fitted and
    #: they show none, since all together still may. And see `hidden_detail`.
    aliased: bool | None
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
    #: For a deep stack, the positions in `parameters` of the frames that give its draft.
    draft: np.ndarray | None = None
    #: The sample's image under the papers' prior.
    sample: Estimate | None = None


def calibrate(inputs: Inputs, suspects_pattern: bool = False) -> Calibration:
    """The sample may miss a speck of dust. If a tile shows one, `suspects_pattern` says so."""
    settings, placed = inputs.settings, place(inputs)
    start, task = placed.start, placed.task
    is_streamed = is_deep(start) and settings.method != "linear" and not inputs.is_movie
    few, blurs = leading_frames(placed.frames, start, is_streamed, "frame_blur" in task.allowed)
    start = replace(start, extra_blur=blurs)
    some = (start, task) if few is None else (start[few], task[few])
    model = fit_model(placed.frames, *some, suspects_pattern)
    fit, frames = model.fit, model.fit.estimate.patch.frames
    fitted, rejects, reasons = fit.estimate.parameters, model.rejects, model.reasons
    if few is not None:
        fitted, rejects, reasons = _with_all_frames(fit, start, task)
    fitted = with_shared_error(fitted)
    if settings.method == "sar":
        fitted = _with_noise_of(fit.sar.parameters, fit.estimate.parameters, fitted)

    left_out, said = placed.left_out | reasons, [*placed.notes, *model.notes]
    reference = int(np.argmax(fitted.indices == settings.reference))
    wanted = settings.reference or 0
    if wanted in left_out and (settings.reference is not None or wanted not in settings.exclude):
        said.append(notes.other_reference(wanted, left_out[wanted], fitted.indices[reference]))
    is_given = inputs.motion is not None and not (settings.refine or inputs.motion.certain)
    said += misfit_notes(fit.estimate, some[1].given if is_given else None)
    if "shifts" in task.allowed:
        fitted, *rejects = anchored([fitted, *rejects], reference, placed.given_motion)
    anchor = slice(None) if inputs.is_movie else reference
    gain, offset = (float(np.mean(a[anchor])) for a in (fitted.gains, fitted.offsets))
    if task.fixed.alpha is not None:  # it was given for the result's levels
        fitted = replace(fitted, alpha=task.fixed.alpha * gain**2)
    unit, sensor = (gain * frames.scale) ** 2, model.sensor
    pattern = placed.blank if sensor.pattern is None else sensor.pattern.after(placed.blank)
    drafted = np.isin(fitted.indices, fit.estimate.parameters.indices)
    return Calibration(
        frames=frames,
        parameters=fitted,
        reference=reference,
        levels=(gain, offset),
        left_out=left_out,
        rejects=rejects,
        twins=placed.twins,
        history=np.array(fit.history) * (1 / unit, frames.scale**2),
        notes=tuple(said),
        known_variances=_known_variances(fit, len(frames)),
        aliased=model.aliased or (False if few is None else None),
        hidden_detail=hidden_detail(fit.sar) if settings.uncertainty or settings.draws else 1.0,
        pattern=None if pattern is None else pattern.with_defects(frames.defects),
        local_pattern=sensor.local is not None,
        may_have_pattern=not sensor.is_complete,
        pattern_power=model.pattern_power * len(fitted) / len(fit.estimate.parameters),
        draft=np.flatnonzero(drafted) if is_streamed else None,
        sample=fit.sar,
    )


def _with_all_frames(
    fit: Fit, start: Parameters, task: Task
) -> tuple[Parameters, list[Parameters], dict[int, str]]:
    """From a few frames' fit: all sound frames' parameters, the bad ones', and why they are bad."""
    drafted = fit.estimate.parameters
    if drafted.has_flow:
        task = task.without("shifts", "rotation")
        start = replace(start, motion=without_jitter(start.motion, task.given.motion))
    # The fit may have moved the zero of the blurs.
    zero = np.median(
        drafted.extra_blur - start.extra_blur[np.isin(start.indices, drafted.indices)], 0
    )
    fitted, bad = followed(fit, replace(start, extra_blur=start.extra_blur + zero), task)
    kept, rejects, reasons = set_aside(fitted, bad)
    return fitted[kept], rejects, reasons


def _with_noise_of(sar: Parameters, adaptive: Parameters, fitted: Parameters) -> Parameters:
    """The noise as one smoothness sees it. `fitted` may have more frames than the two fits."""
    variances = sar.noise.variances
    if len(fitted) != len(sar):
        variances = fitted.noise.variances * np.median(variances / adaptive.noise.variances)
    noise = replace(sar.noise, variances=variances, outlier_rates=fitted.noise.outlier_rates)
    return replace(fitted, noise=noise)


def _known_variances(fit: Fit, count: int) -> np.ndarray:
    known, patch = np.ones(count), fit.estimate.patch
    if patch.variance is not None:
        sums, counts = ((a * patch.valid).sum((1, 2)) for a in (patch.variance, 1))
        known[fit.estimate.parameters.indices] = np.where(counts, sums / np.maximum(counts, 1), 1)
    return known
