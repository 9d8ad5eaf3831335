"""The first half of a run: from raw frames to the parameters that every tile shares."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.data.screening import find_saturation, screen
from napari_srhyper.infer.anchoring import anchored
from napari_srhyper.infer.any_sensor import align, sensor_defects
from napari_srhyper.infer.aperture import likeliest_fill_factor
from napari_srhyper.infer.bad_frames import bad_frames
from napari_srhyper.infer.colour_balance import in_balance
from napari_srhyper.infer.fit import Fit, Task, fit_sample
from napari_srhyper.infer.hyperparameters import Constraints
from napari_srhyper.infer.noise_fit import with_shared_error
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.measure.detail import hidden_detail, is_aliased
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.palette import Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.diagnosis import has_local_motion, misfit_notes
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.settings import CORRECTIONS

#: Input pixels of each frame in the sample, with and without shifts to estimate.
CELLS_TO_REGISTER, CELLS_OTHERWISE = 96**2, 72**2
#: Limits on the sample's output pixels, and on its pixels in all frames together.
SAMPLE_PIXELS, MOST_SAMPLES = 200_000, 5_000_000
#: What is enough for most stacks, of those pixels in all frames together.
USUAL_SAMPLES = 150_000
#: A sample that leaves the shifts less certain than this, in input pixels, is enlarged.
SHIFT_ERROR = 0.03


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


def calibrate(inputs: Inputs) -> Calibration:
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
        allowed.discard("rotation")
    if settings.outliers:
        frames = replace(frames, defects=sensor_defects(frames, start.indices, start.motion))
    fixed = in_scaled_units(inputs.given, frames)[given.indices]
    # One smoothness misplaces frames of bright points, so shifts are always judged adaptively.
    task = Task(given, fixed, allowed, settings.method == "adaptive" or "shifts" in allowed)
    fit, rejects, reasons = _fit_sound_frames(frames, start, task)
    frames, left_out = fit.estimate.patch.frames, left_out | reasons
    task = task[np.flatnonzero(np.isin(start.indices, fit.estimate.parameters.indices))]
    aliased = is_aliased(fit.sar)
    fill = likeliest_fill_factor(fit, task) if aliased else settings.fill_factor
    # Smaller pixels would also absorb some of the seeing, but are not its cause.
    if fill < settings.fill_factor and not has_local_motion(fit.estimate):
        said.append(notes.small_pixels(fill))
        # To small pixels, detail of one pixel's period looks like a level or a blur for each frame.
        task = replace(task, allowed=allowed - {"levels", "frame_blur"})
        fit = _fit_enough(frames, replace(fit.estimate.parameters, fill_factor=fill), task)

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
    )


def in_scaled_units(given: Constraints, frames: Frames) -> Constraints:
    unit = frames.scale**2
    variances = None if given.variances is None else given.variances / unit
    return Constraints(given.groups, given.alpha and given.alpha * unit, variances)


def _fit_sound_frames(
    frames: Frames, start: Parameters, task: Task
) -> tuple[Fit, list[Parameters], dict[int, str]]:
    """The fit without the bad frames, their parameters, and why each was left out."""
    rejects: list[Parameters] = []
    reasons: dict[int, str] = {}
    while True:
        fit = in_balance(_fit_enough(frames, start, task), task)
        bad = bad_frames(fit) if "bad_frames" in task.allowed else {}
        if not bad or 2 * (len(reasons) + len(bad)) >= len(reasons) + len(start):
            return fit, rejects, reasons
        rejects.append(fit.estimate.parameters[np.array(list(bad))])
        reasons |= {int(start.indices[k]): reason for k, reason in bad.items()}
        kept = np.setdiff1d(np.arange(len(start)), list(bad))
        start, task = start[kept], task[kept]


def _fit_enough(frames: Frames, start: Parameters, task: Task) -> Fit:
    """The fit on a sample that is large enough for the shifts."""
    shifts = start.motion.shifts
    central = int(np.argmin(np.hypot(*(shifts - np.median(shifts, axis=0)).T)))
    crop, most = frames.whole(start.indices[central]), max(MOST_SAMPLES // len(start), 400)

    def attempt(cells: int) -> Fit:
        return fit_sample(frames, start, choose_regions(crop, central, start.motion, cells), task)

    cells = CELLS_TO_REGISTER if "shifts" in task.allowed else CELLS_OTHERWISE
    cells = min(
        cells, SAMPLE_PIXELS // start.factor**2, max(USUAL_SAMPLES // len(start), cells // 3)
    )
    cells = min(crop.values.size if crop.values.size < 2 * cells else cells, most)
    fit = attempt(cells)
    shortfall = np.sqrt(np.median(fit.errors.get("shifts", np.inf))) / SHIFT_ERROR
    wanted = int(min(cells * (2 * shortfall) ** 2, 16 * cells, most))
    is_short = "shifts" in fit.errors and shortfall > 1
    return attempt(wanted) if is_short and min(wanted, crop.values.size) > 2 * cells else fit


def _known_variances(fit: Fit, count: int) -> np.ndarray:
    known, patch = np.ones(count), fit.estimate.patch
    if patch.variance is not None:
        sums, counts = ((a * patch.valid).sum((1, 2)) for a in (patch.variance, 1))
        known[fit.estimate.parameters.indices] = np.where(counts, sums / np.maximum(counts, 1), 1)
    return known
