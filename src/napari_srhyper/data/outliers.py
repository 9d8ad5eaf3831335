"""Pixels that the other frames contradict: cosmic rays, trails, hot pixels, passers-by."""

import numpy as np

from napari_srhyper.data.filters import (
    median_of_frames,
    over_3x3,
    robust_sigma,
    spaced,
)
from napari_srhyper.data.patch import Patch

#: With fewer frames there is no majority.
FEWEST_FRAMES = 3
SIGMAS, RIM_SIGMAS = 5.5, 3
#: The share of the local contrast by which a sound pixel may be missed.
CONTRAST = 0.3
#: The frames that are asked what the scene looks like.
WITNESSES = 7
EDGE = [0, -1]


def far_outside(patch: Patch, precision: np.ndarray) -> np.ndarray:
    """Outliers so gross that no image is needed to see them.

    They lie far beyond the darkest and brightest that most frames show around their cell. Taking
    each frame's extreme before the median across frames keeps a sharp star inside, whichever pixel
    it falls on.
    """
    some = spaced(patch.values.shape[1], WITNESSES)
    values, valid = patch.values[:, some], patch.valid[:, some]
    seen = over_3x3(np.logical_and, valid)
    seen |= valid & (seen.sum(1, keepdims=True) < FEWEST_FRAMES)
    high = median_of_frames(over_3x3(np.maximum, np.where(valid, values, -np.inf)), seen)
    low = median_of_frames(over_3x3(np.minimum, np.where(valid, values, np.inf)), seen)
    judged = seen.sum(1) >= FEWEST_FRAMES
    high, low = np.where(judged, high, -np.inf), np.where(judged, low, np.inf)
    for _ in range(2):  # at the edge of the data, nearby cells speak for those that few frames saw
        high = np.where(judged, high, over_3x3(np.maximum, high))
        low = np.where(judged, low, over_3x3(np.minimum, low))
    high, low = np.where(high >= low, high, 1e15), np.where(high >= low, low, -1e15)
    limit = 3.5 * (high - low) + robust_sigma((high - low)[judged])
    beyond = abs(patch.values - ((high + low) / 2)[:, None]) - limit[:, None]
    return beyond * np.sqrt(precision) > SIGMAS


def contradicted(
    patch: Patch, residuals: np.ndarray, precision: np.ndarray, rejected: np.ndarray
) -> np.ndarray:
    """Pixels whose residual neither noise nor a too smooth image explains.

    An image that cannot follow a star's core misses it in every frame. So a pixel must stand out
    from the other frames' residuals in its cell, and from the scene's contrast there. Next to one
    that is `rejected` already less will do, so that an outlier's fainter rim goes with it.
    """
    squares = residuals * residuals
    squares *= precision
    worst, found = squares.max(1), np.zeros(residuals.shape, bool)
    # An image that is stopped early has not settled along the window's edges.
    worst[:, EDGE] /= 9
    worst[:, :, EDGE] /= 9
    suspects = (worst > RIM_SIGMAS**2) & over_3x3(np.logical_or, worst > SIGMAS**2)
    w, y, x = np.unravel_index(np.flatnonzero(suspects), suspects.shape)
    if not len(w):
        return found
    valid = patch.valid[w, :, y, x].T[:, None]  # cells go last, as an image of one row

    def deviations(samples: np.ndarray) -> np.ndarray:
        in_cells = samples[w, :, y, x].T[:, None]
        return abs(in_cells - median_of_frames(in_cells, valid))

    apart = deviations(residuals)
    scatter = median_of_frames(apart, valid)[0, :, None]
    rows = np.clip(y + np.repeat([-1, 0, 1], 3)[:, None], 0, suspects.shape[1] - 1)
    columns = np.clip(x + np.tile([-1, 0, 1], 3)[:, None], 0, suspects.shape[2] - 1)
    around = w, spaced(residuals.shape[1], WITNESSES)[:, None, None], rows, columns
    seen = patch.valid[around]
    predicted = patch.values[around] - residuals[around]
    spans = np.ptp(np.where(seen, patch.values[around], predicted), axis=1)
    contrast = median_of_frames(spans[:, None], seen.any(1)[:, None])[0, :, None]
    apart, judged = apart[:, 0].T, valid.sum(0).T >= FEWEST_FRAMES
    scale = np.sqrt(precision[w, :, y, x]) * judged
    # Where the frames agree with each other, it is the image that is wrong.
    unlike = deviations(patch.values)[:, 0].T
    scale *= unlike > 0.5 * apart
    scores = (apart - np.maximum(4 * scatter, CONTRAST * contrast)) * scale
    found[w, :, y, x] = (scores > RIM_SIGMAS) & (apart * scale > SIGMAS)
    if (held := found & rejected).any():
        rim = (apart - np.maximum(3 * scatter, 0.03 * contrast)) * scale > 1
        found[w, :, y, x] |= (
            rim & (apart * scale > RIM_SIGMAS) & over_3x3(np.logical_or, held)[w, :, y, x]
        )
        # On a star the image hides an outlier, but its height still matches that of its other part.
        heights = np.zeros(residuals.shape, np.float32)
        heights[w, :, y, x] = unlike * held[w, :, y, x]
        beside = over_3x3(np.maximum, heights)[w, :, y, x]
        found[w, :, y, x] |= (unlike > 0.7 * beside) & (beside * scale > 4 * SIGMAS)
        # Where a trail crosses a star it cannot be seen, but it is known to be there.
        found[w, :, y, x] |= over_3x3(np.add, held.view(np.uint8))[w, :, y, x] >= 4
    return found
