"""A pattern on the sensor, where the frames move too little to tell it from the scene.

Its power can still be measured. A frame that is moved by d differs from the mean m by `d . slope`,
where for any scene seen through whole pixels the slope is at least m's central difference. The
share of the finest detail that fails to move so is the pattern's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from napari_srhyper.data.filters import robust_sigma
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate

#: In input pixels: the first order holds for frames this close to a central one. With more rms
#: motion than the second, the residuals show a pattern anyway.
CLOSE, SMALL_MOTION = 0.45, 0.8
#: Motion along one axis is measured on differences of this order along the other. They leave only
#: periods near two pixels, where a scene is weakest.
ORDER = 12
#: So many of those differences count as one.
CORRELATED = 4
#: A pattern is sure if more than this share stays still, by this many standard errors.
STILL, SIGMAS = 0.4, 3.0


@dataclass(frozen=True)
class StillDetail:
    """Variances of a white pattern, in the scene's levels."""

    #: Zero unless the frames show that it does not move.
    sure: float = 0.0
    #: As much as the frames allow.
    possible: float = 0.0


def still_detail(estimate: Estimate) -> StillDetail:
    patch, parameters = estimate.patch, estimate.parameters
    shifts = parameters.motion.shifts
    is_raw = patch.colours is not None  # a mosaic is still detail too
    if is_raw or shifts.std(0).max() > SMALL_MOTION or min(patch.shape) < 2 * ORDER:
        return StillDetail()
    near = abs(shifts[:, None] - shifts).max(2) < CLOSE
    close = np.flatnonzero(near[near.sum(1).argmax()])
    if len(close) < 2:
        return StillDetail()
    shifts, firsts = shifts[close] - shifts[close].mean(0), patch.pixels(close, 0, 0)
    sound = patch.valid & ~estimate.weights.outliers
    values, sound = (  # on the sensor
        np.array(
            [
                np.roll(a[k], first - firsts[0], (0, 1))
                for k, first in zip(close, firsts, strict=True)
            ]
        )
        for a in (patch.values / per_frame(parameters.gains), sound)
    )
    inner = ndimage.minimum_filter(np.logical_and.reduce(sound), ORDER + 1, mode="constant")
    if not inner.any():
        return StillDetail()
    taps = special.comb(ORDER, np.arange(ORDER + 1)) * (-1.0) ** np.arange(ORDER + 1)
    changes, means, expected = [], [], []
    for axis in (0, 1):
        detail = ndimage.convolve1d(values, taps / np.linalg.norm(taps), 2 - axis)
        mean = detail.mean(0)
        changes.append((detail - mean)[:, inner])
        means.append(mean[inner])
        expected.append(np.outer(shifts[:, axis], np.gradient(mean, axis=axis)[inner]))
    return _judged(np.hstack(changes), np.hstack(means), np.hstack(expected))


def _judged(changes: np.ndarray, mean: np.ndarray, expected: np.ndarray) -> StillDetail:
    """`(frame, n)` differences from the `mean`, and what they would be if all of it moved."""
    noise = robust_sigma(changes) ** 2 / (len(changes) - 1)
    variance = robust_sigma(mean) ** 2 - noise  # of the sky, and not of its stars
    if variance <= SIGMAS * noise * np.sqrt(CORRELATED * 5 / mean.size):
        return StillDetail()
    # The mean's noise is in the slopes too, and does not move.
    energy = np.vdot(expected, expected) * (1 - noise / np.mean(mean**2))
    if energy <= 0:
        return StillDetail(0.0, variance)
    share = 1 - np.vdot(changes, expected) / energy
    error = np.sqrt(CORRELATED * np.square((changes * expected).sum(0)).sum()) / energy
    if share - SIGMAS * error > STILL:
        return StillDetail(variance, variance)
    return StillDetail(0.0, variance * float(np.clip(share + SIGMAS * error, 0, 1)))
