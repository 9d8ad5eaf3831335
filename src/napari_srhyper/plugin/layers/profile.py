"""The values of image layers along a line."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_srhyper.plugin.layers.geometry import current_plane, full_resolution, in_pixels

SAMPLES_PER_PIXEL = 8


def line_profile(
    layer: Image, ends: np.ndarray, viewer: ViewerModel
) -> tuple[np.ndarray, np.ndarray]:
    """Distances along the line between two canvas points, and the pixel that lies at each.

    Nothing is interpolated, so coarse pixels show as steps. Colours are averaged.
    """
    start, end = in_pixels(ends, layer, viewer)
    along = np.linspace(0, 1, 2 + int(SAMPLES_PER_PIXEL * np.linalg.norm(end - start)))
    pixels = np.round(start + along[:, None] * (end - start)).astype(int)
    data = full_resolution(layer)
    inside = ((pixels >= 0) & (pixels < data.shape[layer.ndim - 2 : layer.ndim])).all(axis=1)
    if not inside.any():
        return np.empty(0), np.empty(0)
    pixels = pixels[inside]
    low, high = pixels.min(axis=0), pixels.max(axis=0) + 1
    patch = np.asarray(data[*current_plane(layer, viewer), low[0] : high[0], low[1] : high[1]])
    values = patch[tuple((pixels - low).T)].reshape(len(pixels), -1)[:, :3].mean(axis=1)
    return along[inside] * np.linalg.norm(ends[1] - ends[0]), values
