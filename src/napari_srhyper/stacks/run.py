"""Reconstruct every window, channel and plane of a stack."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.model.bayer import NO_MOSAIC
from napari_srhyper.pipeline.assembly import Allocate
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Area, Settings
from napari_srhyper.pipeline.tasks import Steps, finish, run_task, within
from napari_srhyper.stacks.colour import find_mosaic, in_colour, raw_layout
from napari_srhyper.stacks.focus import with_focus
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.leaders import leaders_of
from napari_srhyper.stacks.notes import run_notes
from napari_srhyper.stacks.plane_settings import (
    drafting,
    finds_motion,
    following,
    for_channel,
    for_window,
)
from napari_srhyper.stacks.planes import run_planes
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.room import require_room
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.steady import steadied
from napari_srhyper.stacks.windows import Window, as_window
lazy from napari_srhyper.stacks import sky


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
    if not isinstance(stack, Stack):
        raise InputError(
            f"The frames must be a Stack, not {type(stack).__name__}. Use read(path) for files, or "
            "Stack(array, axes) for an array."
        )
    layout = Layout(stack, stack.find_frame_axis(frame_axis), window)
    if allocate is None:
        require_room(layout, settings)
    finding = partial(find_mosaic, layout, settings)
    mosaic, notes = yield from run_task(finding, "Looking at the frames", 0)
    frames = layout if mosaic == NO_MOSAIC else raw_layout(layout, mosaic)
    result = yield from _layout_steps(frames, replace(settings, mosaic=mosaic), allocate)
    result = replace(result, settings=settings, run_notes=(*notes, *result.run_notes))
    return result if mosaic == NO_MOSAIC else in_colour(result, layout, mosaic)


def _layout_steps(
    layout: Layout, settings: Settings, allocate: Allocate | None
) -> Steps[StackResult]:
    """The run of grey or raw frames. It has one result for each plane, with any colours inside."""
    stack = layout.stack
    start, sky_start = settings, None
    if stack.has_wcs or stack.grid is not None:
        on_sky = partial(sky.starting_on_sky, layout, settings)
        sky_start = yield from run_task(on_sky, "Reading the WCS", 0)
        layout, start = sky_start.layout, sky_start.settings

    indices = list(np.ndindex(layout.shape))
    jobs = {i: for_window(start, layout.frames(i), layout.frame_count) for i in indices}
    jobs = {i: for_channel(jobs[i], stack, layout.channel(i)) for i in indices}
    measured: dict[Index, Result] = {}
    if stack.grid is not None and settings.psf == "stars":
        measuring = _with_star_psfs(replace(layout, stack=stack), settings, allocate)
        measured = yield from within(measuring, (0, 0), "Measuring the PSF. ")
        jobs = {i: replace(jobs[i], psf=measured[i].psf) for i in indices}
    if sky_start is not None:
        jobs = {i: sky_start.in_cells(jobs[i]) for i in indices}
    layout = yield from run_task(partial(with_focus, layout, jobs), "Comparing the planes", 0)
    planes, leaders, unmatched = yield from _leaders_first(layout, jobs, allocate)

    for index, plane in measured.items():  # its first note gives the PSF
        planes[index] = replace(planes[index], notes=(plane.notes[0], *planes[index].notes))
    result = StackResult(settings, layout, {index: planes[index] for index in indices})
    if sky_start is not None:
        result = sky.on_sky(result, sky_start, stack)
    return replace(result, run_notes=run_notes(result, leaders, unmatched))


def _leaders_first(
    layout: Layout, jobs: dict[Index, Settings], allocate: Allocate | None
) -> Steps[tuple[dict[Index, Result], list[Index], list[Index]]]:
    """Solve the planes on which the motion is found, and then those that take theirs.

    It gives the results, the leaders if any plane follows one, and the windows that could not be
    steadied.
    """
    is_estimated = any(map(finds_motion, jobs.values()))
    leader_of = {index: index for index in jobs}
    if is_estimated:
        leader_of = yield from run_task(partial(leaders_of, layout), "Comparing the planes", 0)
    leading = {index: jobs[index] for index in jobs if leader_of[index] == index}
    # Progress counts a draft, a leader and a follower alike.
    drafts = len(leading) if layout.is_steady and is_estimated else 0
    drafted, led = (count / (drafts + len(jobs)) for count in (drafts, drafts + len(leading)))
    unmatched: list[Index] = []
    if drafts:
        steadying = within(steadied(layout, leading), (0, drafted), "Steadying the movie. ")
        leading, unmatched = yield from steadying
    planes = yield from within(run_planes(layout, leading, allocate), (drafted, led))
    rest = {i: following(jobs[i], planes[leader_of[i]]) for i in jobs if i not in leading}
    planes |= yield from within(run_planes(layout, rest, allocate), (led, 1))
    return planes, list(leading) if rest else [], unmatched


def _with_star_psfs(
    layout: Layout, settings: Settings, allocate: Allocate | None
) -> Steps[dict[Index, Result]]:
    """Results of one cell on the frames' own grid, since a star is measured on whole pixels."""
    window = None if layout.window is None else replace(as_window(layout.window), steady=False)
    result = yield from _layout_steps(
        Layout(replace(layout.stack, grid=None), layout.frame_axis, window),
        replace(drafting(settings), extent=Area((0, 0), (1, 1))),
        allocate,
    )
    return result.planes
