"""The part of a stack that a preview reconstructs."""

from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.io.read import EAGER_BYTES
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.model.bayer import NO_MOSAIC, mosaic_from
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.notes import warnings_among
from napari_srhyper.plugin.layers import geometry
from napari_srhyper.plugin.layers.drawing import last_drawn
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.stack import COMPANIONS, Stack
lazy from napari_srhyper.stacks.colour import find_mosaic
lazy from napari_srhyper.stacks.plane_settings import for_window

#: Of the current view, only the middle is previewed, so that it stays quick.
VIEW_SIDE = 128
SMALLEST_SIDE = 16
#: A preview can be cancelled between its reads.
FRAMES_PER_READ = 16


@dataclass(frozen=True)
class Region:
    rows: slice
    columns: slice
    #: Where the sliders stand along the layer's leading axes.
    plane: tuple[int, ...]


def region_in_view(layer: Image, viewer: ViewerModel) -> Region:
    low, high = _bounds(geometry.view_corners(viewer), layer, viewer, "view")
    spare = np.maximum(high - low - VIEW_SIDE, 0)
    return _region(low + spare // 2, high - (spare + 1) // 2, layer, viewer)


def region_in_rectangle(layer: Image, viewer: ViewerModel) -> Region:
    if (corners := last_drawn("rectangle", viewer)) is None:
        raise InputError("No rectangle is drawn. Press Draw, and drag over the frames.")
    low, high = _bounds(corners, layer, viewer, "rectangle")
    return _region(low, high, layer, viewer)


def _bounds(corners: np.ndarray, layer: Image, viewer: ViewerModel, what: str) -> np.ndarray:
    if viewer.dims.displayed != (viewer.dims.ndim - 2, viewer.dims.ndim - 1):
        raise InputError("A preview needs the 2D view of the frames' y and x. Switch to it first.")
    edges = geometry.in_pixels(corners, layer, viewer) + 0.5
    shape = geometry.full_resolution(layer).shape[layer.ndim - 2 : layer.ndim]
    low, high = bounds = np.clip([edges.min(0), edges.max(0)], 0, shape).round().astype(int)
    if (high - low < np.minimum(SMALLEST_SIDE, shape)).any():
        raise InputError(
            f"The {what} covers {high[0] - low[0]} x {high[1] - low[1]} pixels of the frames. "
            f"Make it cover at least {SMALLEST_SIDE} x {SMALLEST_SIDE}."
        )
    return np.asarray(bounds)


def _region(low: np.ndarray, high: np.ndarray, layer: Image, viewer: ViewerModel) -> Region:
    rows, columns = map(slice, low.tolist(), high.tolist(), strict=True)
    return Region(rows, columns, geometry.current_plane(layer, viewer))


def cropped(
    stack: Stack, choices: SavedSettings, region: Region
) -> tuple[Stack, SavedSettings, tuple[int, ...]]:
    """The region's plane and window, the settings for it, and where it starts on each axis."""
    layout = Layout(stack, stack.find_frame_axis(choices.frame_axis), choices.window)
    # A crop may show too little of the mosaic, and would guess at red and blue differently.
    mosaic, notes = find_mosaic(layout, choices.settings)
    if mosaic != NO_MOSAIC:
        mosaic = mosaic_from(mosaic, region.rows.start, region.columns.start)
    key = [slice(0, size) for size in stack.shape]
    key[stack.y_axis : stack.y_axis + 2] = region.rows, region.columns
    for axis, index in enumerate(region.plane):
        if axis == layout.frame_axis:
            first = layout.window_at(index) * layout.step
            key[axis] = slice(first, first + layout.length)
        elif stack.axes[axis] != "C":
            key[axis] = slice(index, index + 1)
    if not region.plane:  # 2D layers have no slider, so take their first window
        key[layout.frame_axis] = slice(0, layout.length)
    frames = key[layout.frame_axis]

    exposures = [
        replace(exposure, wcs=exposure.wcs and exposure.wcs[region.rows, region.columns])
        for exposure in (stack.exposures[key[0]] if stack.exposures[1:] else stack.exposures)
    ]
    arrays = {name: _crop(getattr(stack, name), layout, key) for name in ("data", *COMPANIONS)}
    part = replace(
        stack,
        exposures=tuple(exposures),
        grid=None,  # a preview shows its region, on the frames' own grid
        mosaic=None if mosaic == NO_MOSAIC else mosaic,
        notes=stack.notes + warnings_among(notes),
        position_names=stack.position_names[key[stack.axes.index("R")]]
        if "R" in stack.axes
        else (),
        **arrays,
    )
    settings = for_window(choices.settings, range(frames.start, frames.stop), layout.frame_count)
    settings = replace(settings, shifts=_on_crop(settings.shifts, stack, part, region))
    if settings.mosaic:
        settings = replace(settings, mosaic=mosaic)
    if len(part.detectors) > 1:  # the region shows other parts of the sky on the others
        shown = stack.exposures[region.plane[0]].detector
        others = {k for k, exposure in enumerate(exposures) if exposure.detector != shown}
        reference = None if settings.reference in others else settings.reference
        settings = replace(
            settings, exclude=sorted({*settings.exclude, *others}), reference=reference
        )
    return (
        part,
        SavedSettings(settings, layout.frame_axis, choices.window),
        tuple(k.start for k in key),
    )


def _crop(array: Any, layout: Layout, key: list[slice]) -> Any:
    """Part of the frames or of a companion, in memory if it is small.

    A run reads each lazy frame several times, and a video's or raw file's is decoded each time.
    """
    stack, axis = layout.stack, layout.frame_axis
    if array is None:
        return None
    if len(array.shape) == 2:
        return array[*key[stack.y_axis : stack.y_axis + 2]]
    crop = (array if array.shape == stack.shape else np.broadcast_to(array, stack.shape))[*key]
    if not isinstance(crop, da.Array) or crop.nbytes > EAGER_BYTES:
        return crop
    pieces = []
    for first in range(0, crop.shape[axis], FRAMES_PER_READ):
        checkpoint()
        piece = crop[*[slice(None)] * axis, first : first + FRAMES_PER_READ]
        pieces.append(piece.compute(scheduler=dask.get))
    return (np.ma.concatenate if np.ma.isMA(pieces[0]) else np.concatenate)(pieces, axis)


def _on_crop(shifts: Any, stack: Stack, part: Stack, region: Region) -> Any:
    """The `shifts` setting for the cropped frames. Only plain shifts stay as they are."""
    if isinstance(shifts, np.ndarray) and shifts.ndim == 3:
        shifts = Motion.from_matrices(shifts, stack.frame_shape)
    if not isinstance(shifts, Motion):
        return shifts
    corner, points = (region.rows.start, region.columns.start), lattice(part.frame_shape)
    return Motion.from_points(points, shifts.to_grid(points + corner) - corner, part.frame_shape)
