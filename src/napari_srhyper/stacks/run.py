"""Reconstruct every window, channel and plane of a stack."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import psutil

from napari_srhyper.errors import InputError
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.run import steps
from napari_srhyper.pipeline.settings import Area, Settings
from napari_srhyper.pipeline.tasks import Steps, finish, run_task, run_tasks, within
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.motion import (
    clearest,
    drafting,
    finds_motion,
    following,
    follows_drift,
    for_window,
)
from napari_srhyper.stacks.optics import for_channel
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.stack import COMPANIONS, Stack
from napari_srhyper.stacks.steady import Steadier
from napari_srhyper.stacks.windows import Window

#: Planes with more input and output values than this run one at a time, their tiles in parallel.
TASK_VALUES = 2**24
#: Windows whose drafts are in memory together, while a movie is steadied.
DRAFTS_AT_ONCE = 16
#: How many planes a note names.
NAMED = 3
Allocate = Callable[..., Any]


def reconstruct_stack(
    stack: Stack,
    factor: int = 2,
    *,
    frame_axis: int | str | None = None,
    window: int | Window | None = None,
    **settings: Any,
) -> StackResult:
    """Super-resolve a `Stack`. `settings` are those of `reconstruct`; see `stack_steps`."""
    chosen = Settings(factor, **settings)
    return finish(stack_steps(stack, chosen, frame_axis=frame_axis, window=window))


def stack_steps(
    stack: Stack,
    settings: Settings,
    *,
    frame_axis: int | str | None = None,
    window: int | Window | None = None,
    allocate: Allocate | None = None,
) -> Steps[StackResult]:
    """Reconstruct a stack, yielding `Progress`. Closing the generator cancels the run.

    `frame_axis` is an index or a letter; None takes it from the axes' meanings, or raises.
    `window`, a number of frames or a `Window`, makes a movie. When `settings.shifts` is None,
    the exposures' WCS gives the starting positions. `allocate` is as in `steps`.
    """
    layout = Layout(stack, stack.find_frame_axis(frame_axis), window)
    if allocate is None:
        _require_memory(layout, settings)
    start, sky_start = settings, None
    if stack.has_wcs or stack.grid is not None:
        from napari_srhyper.stacks import sky  # astropy is slow to import

        on_sky = partial(sky.starting_on_sky, layout, settings)
        sky_start = yield from run_task(on_sky, "Reading the WCS", 0)
        layout, start = sky_start.layout, sky_start.settings

    indices = list(np.ndindex(layout.shape))
    own = {i: for_window(start, layout.frames(i), layout.frame_count) for i in indices}
    own = {i: for_channel(own[i], stack, layout.channel(i)) for i in indices}
    if sky_start is not None:
        own = {i: sky_start.in_cells(own[i]) for i in indices}
    leader_of = {index: index for index in indices}
    if finds_motion(start):
        leader_of = yield from run_task(partial(_leaders, layout), "Comparing the planes", 0)
    leading = {index: own[index] for index in indices if leader_of[index] == index}
    drafts = len(leading) if layout.is_steady and finds_motion(start) else 0
    begin, share = (count / (drafts + len(indices)) for count in (drafts, drafts + len(leading)))
    unmatched: list[Index] = []
    if drafts:
        steadying = within(_steadied(layout, leading), (0, begin), "Steadying the movie. ")
        leading, unmatched = yield from steadying
    planes = yield from within(_run_planes(layout, leading, allocate), (begin, share))
    rest = {i: following(own[i], planes[leader_of[i]]) for i in indices if i not in leading}
    planes |= yield from within(_run_planes(layout, rest, allocate), (share, 1))

    result = StackResult(settings, layout, {index: planes[index] for index in indices})
    if sky_start is not None:
        result = sky.on_sky(result, sky_start.cells, stack)
    return replace(result, run_notes=_notes(result, list(leading) if rest else [], unmatched))


def _leaders(layout: Layout) -> dict[Index, Index]:
    groups = defaultdict(list)
    for index in np.ndindex(layout.shape):
        groups[layout.motion_group(index)].append(index)
    leaders = {key: clearest(layout, group) for key, group in groups.items()}
    if layout.is_steady:  # only images of one channel and plane can be registered to each other
        votes: dict[Index, Counter[Index]] = defaultdict(Counter)
        for leader in leaders.values():
            votes[layout.grid_group(leader)][layout.in_window(leader, 0)] += 1
        for key, leader in leaders.items():
            ((usual, _),) = votes[layout.grid_group(leader)].most_common(1)
            leaders[key] = layout.in_window(usual, layout.frames(leader).start // layout.step)
    return {index: leaders[key] for key, group in groups.items() for index in group}


def _steadied(
    layout: Layout, jobs: dict[Index, Settings]
) -> Steps[tuple[dict[Index, Settings], list[Index]]]:
    """`jobs`, each starting on its movie's grid, and those that no match put there."""
    indices, placed, unmatched = sorted(jobs, key=layout.grid_group), {}, []
    for first in range(0, len(indices), DRAFTS_AT_ONCE):
        part = {
            i: _with_area(drafting(jobs[i]), layout)
            for i in indices[first : first + DRAFTS_AT_ONCE]
        }
        span = first / len(indices), (first + len(part)) / len(indices)
        drafts = yield from within(_run_planes(layout, part, None), span)
        for index in part:
            settings = jobs[index]
            if layout.frames(index).start == 0:
                turning = settings.rotation and settings.method != "published"
                steadier = Steadier(turning, drifts=not follows_drift(settings))
            place = partial(steadier.place, drafts[index])
            motion, is_matched = yield from run_task(place, layout.describe(index), span[1])
            placed[index] = replace(_with_area(settings, layout), shifts=motion, refine=True)
            unmatched += [] if is_matched else [index]
    return placed, unmatched


def _with_area(settings: Settings, layout: Layout) -> Settings:
    """The reference extent as an `Area`, which a window may drift off without being refused."""
    if settings.extent != "reference" or settings.method == "published":
        return settings
    return replace(settings, extent=Area((0, 0), layout.stack.frame_shape))


def _run_planes(
    layout: Layout, jobs: dict[Index, Settings], allocate: Allocate | None
) -> Steps[dict[Index, Result]]:
    def plan(index: Index) -> Callable[..., Steps[Result]]:
        arrays = {name: layout.stack.select(name, layout.key(index)) for name in COMPANIONS}
        arrays["is_movie"] = layout.window is not None
        frames = layout.stack.select("data", layout.key(index))
        return partial(_plane_steps, layout.describe(index), frames, jobs[index], **arrays)

    results: dict[Index, Result] = {}
    indices = list(jobs)
    factor = max((settings.factor for settings in jobs.values()), default=1)
    values = math.prod(layout.stack.frame_shape) * (layout.length + factor**2)
    if len(indices) == 1 or values > TASK_VALUES:
        for n, index in enumerate(indices):
            span = (n / len(indices), (n + 1) / len(indices))
            results[index] = yield from within(plan(index)(allocate=allocate), span)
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
    moved = {}
    for name in ("image", "g_sum", "aligned_mean", "coverage", "reference_frame", "uncertainty"):
        if (image := getattr(result, name)) is not None:
            moved[name] = allocate(image.shape, image.dtype)
            moved[name][...] = np.asarray(image)
    return replace(result, **moved)


def output_bytes(layout: Layout, settings: Settings) -> int:
    """About how much room the result's images take."""
    per_pixel = (4 + settings.uncertainty + settings.draws) * settings.factor**2
    per_pixel += 1 + settings.residuals * layout.length
    stack = layout.stack
    cells = math.prod(stack.frame_shape) * max(len(stack.detectors), 1)
    if shape := getattr(stack.grid, "array_shape", None):
        cells = math.prod(shape) // settings.factor**2
    return 4 * per_pixel * cells * math.prod(layout.shape)


def _require_memory(layout: Layout, settings: Settings) -> None:
    needed, free = output_bytes(layout, settings), psutil.virtual_memory().available
    if math.prod(layout.shape) > 1 and needed > free:
        raise InputError(
            f"The result needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB of memory is free. "
            "Lower the factor, crop the stack, or use the srhyper command, which works on disk."
        )


def _notes(result: StackResult, leaders: list[Index], unmatched: list[Index]) -> tuple[str, ...]:
    layout, notes = result.layout, list(result.run_notes)
    if layout.stack.axes[layout.frame_axis] == "Q" and layout.frame_count == 3:
        notes.append("The three images were taken as frames. Check that they are not colours.")
    if leaders:
        names = _listed(layout, leaders)
        notes.append(f"The channels and planes share the motion of the clearest: {names}.")
    if unmatched:
        notes.append(
            f"The movie may jump where an image matches no earlier one: {_listed(layout, unmatched)}."
        )
    if layout.is_steady and result.settings.extent == "reference" and (gone := _drifted(result)):
        notes.append(
            f"The field has drifted half off the movie's grid: {_listed(layout, gone)}. To see all "
            "of it, choose the union as the extent, or do not steady the movie."
        )
    if spare := (layout.frame_count - layout.length) % layout.step:
        notes.append(f"The last {spare} of the frames do not fill a window, and were not used.")
    if layout.stack.has_wcs and result.wcs is None:
        notes.append("The result has no WCS, since no one frame's WCS describes its grid.")
    return tuple(notes)


def _drifted(result: StackResult) -> list[Index]:
    """The planes whose reference frame lies more than half a frame from the first plane's."""
    first, half = result.first, np.divide(result.source.frame_shape, 2)
    return [
        index
        for index, plane in result.planes.items()
        if (abs(plane.shifts[plane.reference] - first.shifts[first.reference]) > half).any()
    ]


def _listed(layout: Layout, indices: list[Index]) -> str:
    more = f" and {len(indices) - NAMED} more" if len(indices) > NAMED else ""
    return "; ".join(map(layout.describe, indices[:NAMED])) + more
