"""The one pipeline behind the function, the widget and the command line."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np

from napari_srhyper.model.block_kernels import invert_blocks
from napari_srhyper.pipeline.assembly import Allocate, Assembly, require_room
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.colour_assembly import ColourAssembly
from napari_srhyper.pipeline.colour_tile import restore_colours
from napari_srhyper.pipeline.inputs import Inputs, checked
from napari_srhyper.pipeline.measurements import calibrate_and_measure, resolution_of
from napari_srhyper.pipeline.papers_method import run_published
from napari_srhyper.pipeline.raw_inputs import with_mosaic
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tasks import Steps, finish, run_task, run_tasks, within
from napari_srhyper.pipeline.tile import restore_tile
from napari_srhyper.pipeline.tiling import output_extent, tiles_of


def reconstruct(
    frames: Any,
    factor: int = Settings.factor,
    *,
    mask: Any = None,
    variance: Any = None,
    dark: Any = None,
    flat: Any = None,
    **settings: Any,
) -> Result:
    """Turn shifted, blurred, noisy frames into one image on a grid `factor` times finer.

    Parameters
    ----------
    frames
        `(frame, y, x)`, of any real dtype: a numpy, masked or dask array. NaN and infinity count
        as masked.
    mask, variance, dark, flat
        Each shaped like one frame or like the stack. True in `mask` marks a bad pixel. `variance`
        is each raw pixel's noise variance. Frames are read as `(frames - dark) / flat`.
    **settings
        Any attribute of `Settings`, such as `psf`, `shifts`, `method` or `uncertainty`.

    Raises
    ------
    InputError
        With the cause and what to do, when the frames or settings cannot be used.
    """
    known = {"mask": mask, "variance": variance, "dark": dark, "flat": flat}
    return finish(steps(frames, Settings(factor=factor, **settings), **known))


def steps(
    frames: Any,
    settings: Settings,
    *,
    mask: Any = None,
    variance: Any = None,
    dark: Any = None,
    flat: Any = None,
    allocate: Allocate | None = None,
    is_movie: bool = False,
) -> Steps[Result]:
    """`reconstruct` as a generator that yields `Progress`. Closing it cancels the run.

    `allocate(shape, dtype)` may supply the arrays that the result is written to, on disk say.
    In one window of a movie, `is_movie`, light that varies is kept, at its mean.
    """
    known = {"mask": mask, "variance": variance, "dark": dark, "flat": flat}
    inputs = checked(frames, settings, is_movie, **known)
    inputs, guessed = yield from run_task(partial(with_mosaic, inputs), "Looking at the frames", 0)
    if allocate is None:
        require_room(inputs, inputs.frames.shape)
    first_time = "" if invert_blocks.signatures else " (the first run also compiles the solver)"  # type: ignore[attr-defined]
    if settings.method == "published":
        return (yield from run_task(partial(run_published, inputs), f"Iterating{first_time}", 0.0))
    message = f"Aligning the frames and estimating their noise{first_time}"
    found = yield from run_task(partial(calibrate_and_measure, inputs), message, 0.0)
    origin, assembly = yield from _solved(inputs, found, allocate)
    if assembly.has_pattern:
        work = partial(calibrate_and_measure, inputs, suspects_pattern=True)
        again = yield from run_task(work, "Estimating the sensor's pattern", 0.95)
        if again.local_pattern:
            found = again
            del assembly  # frees its arrays first
            origin, assembly = yield from within(_solved(inputs, found, allocate), (0.95, 1))
    resolution = None
    if settings.resolution:
        measure = partial(resolution_of, inputs, found)
        resolution = yield from run_task(measure, "Measuring the resolution", 1.0)
    result = assembly.result(origin, resolution)
    return replace(result, notes=(*guessed, *result.notes))


def _solved(
    inputs: Inputs, found: Calibration, allocate: Allocate | None
) -> Steps[tuple[tuple[int, int], Assembly | ColourAssembly]]:
    """The output's origin, and all of its tiles."""
    settings = inputs.settings
    parameters = replace(found.parameters, alpha=found.parameters.alpha * settings.alpha_scale)
    origin, shape = output_extent(parameters.motion, settings.extent)
    if allocate is None and shape != inputs.frames.shape:
        require_room(inputs, shape)
    is_raw = parameters.palette is not None
    assembly = (ColourAssembly if is_raw else Assembly)(inputs, found, shape, allocate or np.empty)
    at_once = len(parameters if found.draft is None else found.draft)
    tiles, tasks = tiles_of(origin, shape, parameters, at_once), []
    for tile in tiles:
        low, high = tile.regions.reach(parameters.motion)
        part = found.frames.part(low.min((0, 1)), high.max((0, 1)))
        shared = replace(found, frames=part, parameters=parameters, pattern=None)
        solve = restore_colours if is_raw else restore_tile
        restore = partial(solve, shared, tile, settings, inputs.is_movie)
        tasks.append(dask.delayed(restore, pure=False, traverse=False)())
    yield from run_tasks(
        tasks, lambda i, part: assembly.add(tiles[i], part), "Solving for the image", (0.2, 0.95)
    )
    return origin, assembly
