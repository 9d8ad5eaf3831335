"""Run many 2D reconstructions of one stack: side by side if they are small, or else in turn."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.pipeline.assembly import Allocate
from napari_srhyper.pipeline.colour_assembly import ColourResult
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.run import steps
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tasks import Steps, finish, run_tasks, within
from napari_srhyper.stacks.focus import in_focus
from napari_srhyper.stacks.layout import Index, Layout

#: Planes with more input and output values than this run one at a time, their tiles in parallel.
TASK_VALUES = 2**24


def run_planes(
    layout: Layout, jobs: dict[Index, Settings], allocate: Allocate | None
) -> Steps[dict[Index, Result]]:
    """Reconstruct each plane of `jobs` with its own settings."""

    def plan(index: Index) -> Callable[..., Steps[Result]]:
        arrays = in_focus(layout, index, jobs[index].saturation)
        frames, arrays["is_movie"] = arrays.pop("data"), layout.window is not None
        return partial(_plane_steps, layout.describe(index), frames, jobs[index], **arrays)

    results: dict[Index, Result] = {}
    indices = list(jobs)
    factor = max((settings.factor for settings in jobs.values()), default=1)
    values = math.prod(layout.stack.frame_shape) * (layout.length + factor**2)
    if len(indices) == 1 or values > TASK_VALUES:
        for n, index in enumerate(indices):
            span = (n / len(indices), (n + 1) / len(indices))
            results[index] = yield from within(plan(index)(allocate=allocate), span)
            if allocate is not None and len(indices) > 1:
                results[index] = _with_pattern_stored(results[index], allocate)
        return results

    def receive(n: int, result: Result) -> None:
        results[indices[n]] = result if allocate is None else _stored(result, allocate)

    tasks = [dask.delayed(partial(_finished, plan(index)), traverse=False)() for index in indices]
    yield from run_tasks(tasks, receive, f"Reconstructing {len(tasks)} images", (0, 1))
    return results


def _plane_steps(label: str, frames: Any, settings: Settings, **arrays: Any) -> Steps[Result]:
    prefix = f"{label}: " if label else ""
    try:
        return (yield from within(steps(frames, settings, **arrays), (0, 1), prefix))
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error


def _finished(start: Callable[[], Steps[Result]]) -> Result:
    return finish(start())


def _stored(result: Result, allocate: Allocate) -> Result:
    """The same result, with its images moved into what `allocate` gives."""
    if isinstance(result, ColourResult):
        return result.with_colours([_stored(colour, allocate) for colour in result.colours])
    moved = {}
    for name in ("image", "g_sum", "aligned_mean", "coverage", "reference_frame", "uncertainty"):
        if (image := getattr(result, name)) is not None:
            moved[name] = _copied(image, allocate)
    return _with_pattern_stored(replace(result, **moved), allocate)


def _with_pattern_stored(result: Result, allocate: Allocate) -> Result:
    """Each window of a long movie has its own pattern, and those would fill the memory."""
    if (pattern := result.pattern) is None:
        return result
    dark, flat = (_copied(array, allocate) for array in (pattern.dark, pattern.flat))
    return replace(result, pattern=replace(pattern, dark=dark, flat=flat))


def _copied(array: Any, allocate: Allocate) -> Any:
    copy = allocate(array.shape, array.dtype)
    copy[...] = np.asarray(array)
    return copy
