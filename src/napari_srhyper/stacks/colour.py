"""Colour cameras in a stack: which pattern it has, its raw pixels, and a result in colour."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.measure.mosaic import FRAMES_ASKED, demosaiced_from, seen_mosaic
from napari_srhyper.model.bayer import NO_MOSAIC, mosaic_from
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.colour_assembly import ColourResult
from napari_srhyper.pipeline.raw_inputs import COLOUR_METHODS, guess_note
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.lazy import in_memory
from napari_srhyper.stacks.remosaic import measured_values
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.stack import COLOURS, COMPANIONS, NO_UNIT, Stack

#: A mosaic is looked for in a central square of at most this many pixels a side.
SAMPLE_SIDE = 1536


def colour_axis(layout: Layout) -> int | None:
    """The axis that holds red, green and blue, if there is one."""
    stack = layout.stack
    names = tuple(name.lower() for name in stack.channel_names)
    axis = stack.axes.find("C" if names == COLOURS and "S" not in stack.axes else "S")
    return axis if axis not in (-1, layout.frame_axis) and stack.shape[axis] == 3 else None


def find_mosaic(layout: Layout, settings: Settings) -> tuple[str, tuple[str, ...]]:
    """The pattern that the run takes, or `NO_MOSAIC`, and what the user should know of that."""
    stack, stated = layout.stack, settings.mosaic or layout.stack.mosaic
    if stated == NO_MOSAIC:
        return NO_MOSAIC, ()
    axis = colour_axis(layout)
    if axis is None and "S" in stack.axes and stack.axes[layout.frame_axis] != "S":
        if stated:
            raise InputError(f"{stack.name} has colours that are not RGB. Leave the mosaic out.")
        return NO_MOSAIC, ()
    frames = _sample_frames(layout, axis)
    # Grey frames may have been saved as RGB.
    if not all(np.array_equal(frame.max(-1), frame.min(-1), equal_nan=True) for frame in frames):
        if not stated and settings.method in COLOUR_METHODS:
            stated = demosaiced_from(frames)
        return (stated, (_demosaiced_note(stated),)) if stated else (NO_MOSAIC, ())
    seen = seen_mosaic(frame[..., 0] for frame in frames)
    if not stated:
        return (seen.mosaic, (guess_note(seen),)) if seen else (NO_MOSAIC, ())
    differs = seen and seen.knows_green and (seen.mosaic[0] == "G") != (stated[0] == "G")
    return stated, (_phase_note(stated),) if differs else ()


def _sample_frames(layout: Layout, axis: int | None) -> list[np.ndarray]:
    """A few `(y, x, colour or 1)` frames, from along the diagonal of the stack's other axes."""
    stack, frames = layout.stack, []
    whole = (stack.y_axis, stack.y_axis + 1, axis)
    for n in range(1, FRAMES_ASKED + 1):
        key = tuple(
            _middle(size) if a in whole else n * size // (FRAMES_ASKED + 1)
            for a, size in enumerate(stack.shape)
        )
        frame = in_memory(stack.data[key])
        is_first = axis is not None and axis < stack.y_axis
        frames.append(np.moveaxis(frame, 0, -1) if is_first else np.atleast_3d(frame))
    return frames


def _middle(size: int) -> slice:
    """At most `SAMPLE_SIDE` pixels, from an even one on, which keeps the pattern's phase."""
    start = max(size - SAMPLE_SIDE, 0) // 4 * 2
    return slice(start, start + SAMPLE_SIDE)


def raw_layout(layout: Layout, mosaic: str) -> Layout:
    """The raw frames. Of RGB frames, those are the values that were not interpolated."""
    stack, axis = layout.stack, colour_axis(layout)
    if axis is None:
        return layout

    def measured(name: str) -> Any:
        array = getattr(stack, name)
        if array is None or len(array.shape) == 2:
            return array
        array = array if array.shape == stack.shape else np.broadcast_to(array, stack.shape)
        return measured_values(array, axis, mosaic)

    def without(values: Any) -> Any:
        return values[:axis] + values[axis + 1 :]

    changes = {name: without(getattr(stack, name)) for name in ("axes", "scale", "units")}
    changes |= {name: measured(name) for name in ("data", *COMPANIONS)}
    if axis == stack.channel_axis:
        changes |= dict.fromkeys(("channel_names", "channel_colours", "wavelengths"), ())
    frame_axis = layout.frame_axis - (axis < layout.frame_axis)
    return replace(layout, stack=replace(stack, **changes), frame_axis=frame_axis)


def in_colour(result: StackResult, given: Layout, mosaic: str) -> StackResult:
    """`result` with each of its planes split into red, green and blue.

    The colours lie along the axis that the `given` frames have for them. Raw frames get a last
    axis "S".
    """
    axis = colour_axis(given)
    layout = replace(given, stack=_as_rgb(given.stack, mosaic)) if axis is None else given
    place = len(layout.shape) - 1 if axis is None else layout.plane_axes.index(axis)
    planes, joint, indices = {}, {}, {}
    for index in np.ndindex(layout.shape):
        indices[index] = own = index[:place] + index[place + 1 :]
        plane = result.planes[own]
        assert isinstance(plane, ColourResult)
        planes[index] = replace(plane.colours[index[place]], notes=plane.notes)
        # Without the luminance, which would take a third more memory.
        joint[own] = replace(plane.colours[0], notes=plane.notes, rejected=plane.rejected)
    together = replace(result, planes=joint)
    return replace(result, layout=layout, planes=planes, joint=together, joint_indices=indices)


def _as_rgb(stack: Stack, mosaic: str) -> Stack:
    def repeated(array: Any) -> Any:
        if array is None or len(array.shape) == 2:
            return array
        return np.broadcast_to(array[..., None], (*array.shape, 3))

    return replace(
        stack,
        axes=stack.axes + "S",
        scale=(*stack.scale, 1.0),
        units=(*stack.units, NO_UNIT),
        mosaic=mosaic,
        data=repeated(stack.data),
        **{name: repeated(getattr(stack, name)) for name in COMPANIONS},
    )


def _demosaiced_note(mosaic: str) -> str:
    return Routine(
        f"The frames were interpolated from a colour mosaic ({mosaic}), so only the values that "
        "the sensor measured were used."
    )


def _phase_note(stated: str) -> str:
    return (
        f"The mosaic is said to be {stated}, but the frames show their green pixels on the other "
        "diagonal, as after a flip or an odd crop. If the colours are wrong, set it to "
        f"{mosaic_from(stated, 1, 0)} or {mosaic_from(stated, 0, 1)}."
    )
