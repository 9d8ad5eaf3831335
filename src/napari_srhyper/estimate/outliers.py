"""Pixels that the other frames contradict: cosmic rays, trails, hot pixels, passers-by."""

import numpy as np

from napari_srhyper.estimate.filters import (
    median_of_frames,
    neighbours,
    over_3x3,
    robust_sigma,
    spaced,
)
from napari_srhyper.estimate.frames import Frames
from napari_srhyper.estimate.patch import Patch

#: With fewer frames there is no majority.
FEWEST_FRAMES = 3
SIGMAS, RIM_SIGMAS = 5, 3
#: The share of the local contrast by which a sound pixel may be missed.
CONTRAST = 0.2
#: The frames that are asked what the scene looks like.
WITNESSES = 7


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
    limit = np.where(judged, 3.5 * (high - low) + robust_sigma((high - low)[judged]), np.float32(1e15))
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
    suspects = (worst > RIM_SIGMAS**2) & over_3x3(np.logical_or, worst > SIGMAS**2)
    w, y, x = np.unravel_index(np.flatnonzero(suspects), suspects.shape)
    if not len(w):
        return found
    # Cells go last, as an image of one row.
    misses, valid = (a[w, :, y, x].T[:, None] for a in (residuals, patch.valid))
    apart = abs(misses - median_of_frames(misses, valid))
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
    scores = (apart - np.maximum(4 * scatter, CONTRAST * contrast)) * scale
    found[w, :, y, x] = (scores > RIM_SIGMAS) & (apart * scale > SIGMAS)
    if (held := found & rejected).any():
        rim = (apart - np.maximum(3 * scatter, 0.03 * contrast)) * scale > 1
        found[w, :, y, x] |= rim & (apart * scale > RIM_SIGMAS) & over_3x3(np.logical_or, held)[w, :, y, x]
    return found


def sensor_defects(frames: Frames, indices: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """`(n, 2)` pixels that are a lone spike in every frame, though the scene moves under them."""
    chosen = np.unique([*shifts.argmin(0), *shifts.argmax(0), *spaced(len(indices), 3)])
    if len(chosen) < FEWEST_FRAMES or np.ptp(shifts, axis=0).max() < 0.5 or min(frames.shape) < 8:
        return np.empty((0, 2), int)  # a star that stays on one pixel looks the same
    first = frames.whole(indices[chosen[0]]).values
    above, below = neighbours(first, -2)
    sharpness = abs(2 * first - above - below)
    sigma = robust_sigma(sharpness) / np.sqrt(6)
    places = np.column_stack(np.divmod(np.flatnonzero(sharpness > 12 * sigma), first.shape[1]))
    steps = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
    last = np.array(frames.shape) - 1
    for k in chosen:
        if not len(places):
            break
        values = frames.whole(indices[k]).values
        around = last - abs(last - abs(places[:, None] + steps))
        ring, centre = values[around[..., 0], around[..., 1]], values[places[:, 0], places[:, 1]]
        spike = np.maximum(centre - ring.max(1), ring.min(1) - centre)
        places = places[spike > np.maximum(2 * np.ptp(ring, axis=1), SIGMAS * sigma)]
    return places
