"""Before any fit: which frames and pixels are usable, and roughly where each frame lies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.data.screening import find_saturation, screen
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.any_sensor import align, blank_pixels, sensor_defects
from napari_srhyper.infer.fit import Task
from napari_srhyper.infer.hyperparameters import Constraints
from napari_srhyper.infer.likelihood import FEWEST_FRAMES
from napari_srhyper.model.compiled import on_all_cores
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.palette import Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.settings import CORRECTIONS


@dataclass(frozen=True, eq=False)
class Placed:
    frames: Frames
    #: Of all input frames: as given, or zero.
    given_motion: Motion
    start: Parameters
    task: Task
    #: Why frames were left out, and for each repeated frame the one that it repeats.
    left_out: dict[int, str]
    twins: dict[int, int]
    #: Masks the parts of the sensor that hold no data. The `frames` have that already.
    blank: SensorPattern | None
    notes: tuple[str, ...]


def place(inputs: Inputs) -> Placed:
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
        allowed -= {"pattern", "local_motion", "backgrounds"}
    frames, blank = _without_dead_pixels(frames, start, "pattern" in allowed, settings.outliers)
    if blank is not None:
        said.append(notes.blank_pixels(float(np.isnan(blank.dark).mean())))
    fixed = in_scaled_units(inputs.given, frames)[given.indices]
    # One smoothness misplaces frames of bright points, so shifts are always judged adaptively.
    task = Task(given, fixed, allowed, settings.method != "sar" or "shifts" in allowed)
    return Placed(frames, motion, start, task, left_out, twins, blank, tuple(said))


def _without_dead_pixels(
    frames: Frames, start: Parameters, seeks_blanks: bool, seeks_defects: bool
) -> tuple[Frames, SensorPattern | None]:
    """With the sensor's defects set and its blank patches masked; and that mask."""

    def search(job: tuple[Callable[..., Any], bool]) -> Any:
        return job[0](frames, start.indices, start.motion) if job[1] else None

    jobs = [(blank_pixels, seeks_blanks), (sensor_defects, seeks_defects)]
    (pixels, defects), blank = on_all_cores(search, jobs), None
    if pixels is not None:
        blank = SensorPattern.masking(pixels)
        frames = blank.removed_from(frames)
        defects = search(jobs[1])  # or the patches' rims would pass for defects
    return frames if defects is None else replace(frames, defects=defects), blank


def in_scaled_units(given: Constraints, frames: Frames) -> Constraints:
    unit = frames.scale**2
    variances = None if given.variances is None else given.variances / unit
    return Constraints(given.groups, given.alpha and given.alpha * unit, variances)
