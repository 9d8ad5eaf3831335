"""How much memory or disk the result of a stack takes."""

import math

from napari_srhyper.model.bayer import NO_MOSAIC
from napari_srhyper.pipeline.inputs import require_memory, result_bytes
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.stack import COLOURS


def output_bytes(layout: Layout, settings: Settings) -> int:
    """About how many bytes the arrays of all planes take."""
    stack = layout.stack
    shape = [max(len(stack.detectors), 1), *stack.frame_shape]
    if chosen := getattr(stack.grid, "array_shape", None):
        shape = [math.ceil(size / settings.factor) for size in chosen]
    is_raw = (settings.mosaic or stack.mosaic or NO_MOSAIC) != NO_MOSAIC and "S" not in stack.axes
    frames, colours = (layout.length, *stack.frame_shape), len(COLOURS) if is_raw else 1
    each = result_bytes(settings, shape, frames, stack.data.dtype, colours)
    return each * math.prod(layout.shape)


def require_room(layout: Layout, settings: Settings) -> None:
    """Refuse a result that memory cannot hold. A lone plane's run checks for itself."""
    if (count := math.prod(layout.shape)) > 1:
        height, width = (size * settings.factor for size in layout.stack.frame_shape)
        require_memory(output_bytes(layout, settings), (count, height, width))
