"""How much memory or disk the result of a stack takes."""

import math

from napari_srhyper.model.bayer import NO_MOSAIC
from napari_srhyper.pipeline.inputs import require_memory
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.stack import COLOURS


def output_bytes(layout: Layout, settings: Settings) -> int:
    """About how much room the result's images take."""
    per_pixel = (4 + settings.has_uncertainty + settings.draws) * settings.factor**2
    per_pixel += 1 + settings.residuals * layout.length
    stack = layout.stack
    cells = math.prod(stack.frame_shape) * max(len(stack.detectors), 1)
    if settings.mosaic != NO_MOSAIC and (settings.mosaic or stack.mosaic) and "S" not in stack.axes:
        per_pixel *= len(COLOURS)
    if shape := getattr(stack.grid, "array_shape", None):
        cells = math.prod(shape) // settings.factor**2
    return 4 * per_pixel * cells * math.prod(layout.shape)


def require_room(layout: Layout, settings: Settings) -> None:
    """Refuse a result that memory cannot hold. A lone plane's run checks for itself."""
    if (count := math.prod(layout.shape)) > 1:
        height, width = (size * settings.factor for size in layout.stack.frame_shape)
        require_memory(output_bytes(layout, settings), (count * height, width))
