"""Carry points, regions and pixels from one layer's data coordinates to another's."""

import itertools
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from scipy import ndimage


def full_resolution(layer: Layer) -> Any:
    """A layer's array. `np.asarray` of a multiscale layer would give the coarsest level."""
    return layer.data[0] if layer.multiscale else layer.data


def to_world(layer: Layer) -> np.ndarray:
    """The homogeneous matrix from a layer's data coordinates to the world, in its own units."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, :-1] = np.transpose([layer.data_to_world(e) - origin for e in np.eye(layer.ndim)])
    matrix[:-1, -1] = origin
    return matrix


def to_canvas(layer: Layer, viewer: ViewerModel) -> np.ndarray:
    """As `to_world`, in the units that the viewer draws in, which it converts layers to."""
    matrix = to_world(layer)
    if (shown := viewer.layers.units) is not None:
        for axis, (own, unit) in enumerate(zip(layer.units, shown[-layer.ndim :], strict=True)):
            matrix[axis] *= (1 * own).to(unit).magnitude
    return matrix


def trailing(matrix: np.ndarray, ndim: int) -> np.ndarray:
    """The part of a homogeneous matrix that acts on the last `ndim` axes."""
    return matrix[-ndim - 1 :, -ndim - 1 :]


def apply(matrix: np.ndarray, points: Any) -> np.ndarray:
    """`(..., n)` points under a homogeneous `(n + 1, n + 1)` matrix."""
    return np.asarray(np.asarray(points, float) @ matrix[:-1, :-1].T + matrix[:-1, -1])


def in_pixels(points: Any, layer: Layer, viewer: ViewerModel) -> np.ndarray:
    """The (y, x) in a layer's data of `(..., 2)` points on the canvas."""
    return apply(np.linalg.inv(trailing(to_canvas(layer, viewer), 2)), points)


def slider_point(layer: Layer, viewer: ViewerModel) -> np.ndarray:
    """The nearest indices in a layer's data to where the sliders stand. They may lie outside it."""
    point = apply(np.linalg.inv(to_canvas(layer, viewer)), viewer.dims.point[-layer.ndim :])
    return point.round().astype(int)


def current_plane(layer: Layer, viewer: ViewerModel) -> tuple[int, ...]:
    """The index of the plane that the sliders choose, along a layer's leading axes."""
    sizes = np.array(full_resolution(layer).shape[: layer.ndim - 2])
    return tuple(int(i) for i in np.clip(slider_point(layer, viewer)[:-2], 0, sizes - 1))


def view_corners(viewer: ViewerModel) -> np.ndarray:
    """The canvas (y, x) of the four corners of what is in view."""
    camera = viewer.scene.camera
    half = np.array(viewer.canvas.viewbox_size(viewer.layers)) / camera.zoom / 2
    return np.asarray(camera.center[-2:] + half * list(itertools.product((-1, 1), repeat=2)))


def painted(labels: Any, to_labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels of a grid that are painted in `labels`, which may be finer or coarser."""
    marked: np.ndarray = np.asarray(labels) != 0
    if marked.shape == shape and np.allclose(to_labels, np.eye(len(to_labels))):
        return marked
    mask: np.ndarray = ndimage.affine_transform(
        marked, to_labels, output_shape=shape, order=0, mode="grid-constant"
    )
    # A fine stroke may pass between the pixel centres that were just sampled.
    hits = np.round(apply(np.linalg.inv(to_labels), np.argwhere(marked))).astype(int)
    mask[tuple(hits[((hits >= 0) & (hits < shape)).all(axis=1)].T)] = True
    return mask
