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
SIGMAS = 5


class Envelope:
    """The darkest and brightest that most frames show around each cell.

    Taking each frame's extreme before the median across frames keeps a sharp star inside,
    whichever pixel it falls on.
    """

    def __init__(self, patch: Patch) -> None:
        some = spaced(patch.values.shape[1], 7)
        values, valid = patch.values[:, some], patch.valid[:, some]
        seen = over_3x3(np.logical_and, valid) if min(valid.shape[2:]) > 8 else valid
        seen |= valid & (seen.sum(1, keepdims=True) < FEWEST_FRAMES)
        self.high = median_of_frames(over_3x3(np.maximum, np.where(valid, values, -np.inf)), seen)
        self.low = median_of_frames(over_3x3(np.minimum, np.where(valid, values, np.inf)), seen)
        self.judged = seen.sum(1) >= FEWEST_FRAMES
        self.contrast = self.high - self.low

    def far_outside(self, patch: Patch, precision: np.ndarray) -> np.ndarray:
        """Outliers so gross that no image is needed to see them."""
        slack = 3 * self.contrast + robust_sigma(self.contrast[self.judged])
        distance = abs(patch.values - (self.high - self.contrast / 2)[:, None])
        far = (distance - (slack + self.contrast / 2)[:, None]) * np.sqrt(precision) > SIGMAS
        return far & patch.valid & self.judged[:, None]


def contradicted(
    patch: Patch, residuals: np.ndarray, precision: np.ndarray, rejected: np.ndarray
) -> np.ndarray:
    """Pixels whose residual neither noise nor a too smooth image explains.

    An image that cannot follow a star's core misses it in every frame. So a pixel must stand out
    from the other frames' residuals in its cell, and from the scene's contrast there.
    """
    squares = residuals * residuals
    squares *= precision
    found = np.zeros(residuals.shape, bool)
    if residuals.shape[1] < FEWEST_FRAMES or not (squares > SIGMAS**2).any():
        return found
    suspects = (squares > (SIGMAS - 2) ** 2).any(1) & over_3x3(
        np.logical_or, (squares > SIGMAS**2).any(1)
    )
    w, y, x = np.nonzero(suspects)
    misses, valid = residuals[w, :, y, x][..., None, None], patch.valid[w, :, y, x][..., None, None]
    apart = abs(misses - median_of_frames(misses, valid)[:, None])
    scatter = median_of_frames(apart, valid)[:, None]
    height, width = suspects.shape[1:]
    some = spaced(residuals.shape[1], 7)[:, None]
    rows = np.clip(y[:, None, None] + np.repeat([-1, 0, 1], 3), 0, height - 1)
    columns = np.clip(x[:, None, None] + np.tile([-1, 0, 1], 3), 0, width - 1)
    around = (w[:, None, None], some, rows, columns)
    predicted = patch.values[around] - residuals[around]
    contrast = np.median(np.ptp(predicted, axis=2), axis=1)[:, None, None, None]
    excess = np.maximum(apart - np.maximum(4 * scatter, 0.2 * contrast), 0)[..., 0, 0]
    scores = excess * np.sqrt(precision[w, :, y, x]) * (valid.sum(1)[:, 0] >= FEWEST_FRAMES)
    found[w, :, y, x] = scores > SIGMAS - 2
    # An outlier's fainter rim goes with it.
    found[w, :, y, x] |= (scores > 1) & over_3x3(np.logical_or, found & rejected)[w, :, y, x]
    return found & patch.valid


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
