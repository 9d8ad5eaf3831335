"""Flux per pixel as surface brightness, where distortion makes the pixels' areas differ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import dask.array as da
import numpy as np
from astropy.wcs import WCS
from scipy.interpolate import RectBivariateSpline

from napari_srhyper.notes import Routine
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.stack import Exposure
from napari_srhyper.stacks.value_units import Quantity, quantity_of
from napari_srhyper.stacks.wcs_grids import pixel_sides

#: Areas that are this close to that of a grid pixel need no correction.
NEGLIGIBLE_SHARE = 1e-4
#: Areas vary smoothly, so they are computed at this many points a side and interpolated.
NODES = 17
#: The map is made in squares of this side, only where a tile asks for it.
CHUNK_SIDE = 512


def with_pixel_areas(
    layout: Layout, grid: WCS, placed: Sequence[Exposure], anchor: int
) -> tuple[Layout, da.Array | None]:
    """`layout`, with a flat that turns the flux in each pixel into flux per pixel of `grid`.

    A flat field has already evened out the areas of pixels that count. On a chosen grid they are
    scaled as one, by the area in the middle of the frame `anchor`. `placed` has each frame's WCS.
    The `(y, x)` areas of that frame come second, if any were applied.
    """
    stack = layout.stack
    quantity = quantity_of(stack.value_unit)
    if quantity is Quantity.INTENSITY or (quantity is Quantity.COUNTS and stack.grid is None):
        return layout, None
    rows, columns = (np.linspace(-0.5, size - 0.5, NODES) for size in stack.frame_shape)
    areas = np.ones((layout.frame_count, NODES, NODES))
    of = cache(partial(_jacobian_determinant, grid=grid, rows=rows, columns=columns))
    if quantity is Quantity.FLUX:
        areas[:] = [of(exposure.wcs) for exposure in placed]
    else:
        areas[:] = of(placed[anchor].wcs)[NODES // 2, NODES // 2]
    if abs(areas - 1).max() < NEGLIGIBLE_SHARE:
        return layout, None
    splines = [RectBivariateSpline(rows, columns, nodes) for nodes in areas]
    sizes, chunks = (len(areas), *stack.frame_shape), (1, CHUNK_SIDE, CHUNK_SIDE)
    frames, y, x = (da.arange(size, chunks=n) for size, n in zip(sizes, chunks, strict=True))
    meta = np.empty((0, 0, 0), np.float32)
    flat = da.blockwise(partial(_evaluated, splines), "fyx", frames, "f", y, "y", x, "x", meta=meta)
    of_anchor = flat[anchor]
    flat = da.moveaxis(flat, 0, -1) if layout.frame_axis > stack.y_axis else flat
    flat = flat[
        tuple(
            slice(None) if i == layout.frame_axis or a in "YX" else None
            for i, a in enumerate(stack.axes)
        )
    ]
    if stack.flat is not None:
        is_grey = stack.flat.ndim == 2 and stack.axes.endswith("S")
        flat = flat * (stack.flat[..., None] if is_grey else stack.flat)
    note = Routine(
        f"Values in {stack.value_unit or 'counts'} were divided by their pixels' areas, which are "
        f"{areas.min():.4f} to {areas.max():.4f} of those of the result's grid."
    )
    return replace(layout, stack=replace(stack, flat=flat, notes=(*stack.notes, note))), of_anchor


def _jacobian_determinant(wcs: WCS, grid: WCS, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The area, in pixels of `grid`, of the pixels of `wcs` at these rows and columns."""
    points = np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1).reshape(-1, 2)
    areas = abs(np.linalg.det(pixel_sides(wcs, points, grid)))
    return np.reshape(areas, (len(rows), len(columns)))


def _evaluated(
    splines: list[RectBivariateSpline], frames: np.ndarray, y: np.ndarray, x: np.ndarray
) -> np.ndarray:
    return np.array([splines[frame](y, x) for frame in frames], np.float32)
