"""A pattern on the sensor, where the frames move too little to tell it from the scene.

Its power can still be measured. A frame that is moved by d differs from the mean m by `d . slope`,
where for any scene seen through whole pixels the slope is at least m's central difference. The
share of the finest detail that fails to move so is the pattern's.
"""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.data.filters import high_pass, neighbours, over_3x3, robust_sigma
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate

#: The frames' rms motion along an axis, in input pixels, up to which the first order holds.
SMALL_MOTION = 0.35
#: The variance of white noise after `high_pass` twice.
WHITE_GAIN = 676 / 256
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
    shifts = parameters.motion.shifts - parameters.motion.shifts.mean(0)
    if len(shifts) < 2 or shifts.std(0).max() > SMALL_MOTION:
        return StillDetail()
    wholes = patch.pixels(np.arange(len(shifts)), 0, 0)
    moves = (wholes - np.median(wholes, axis=0).round()).astype(int)
    sound = patch.valid & ~estimate.weights.outliers
    values, sound = (
        np.array([np.roll(frame, move, (0, 1)) for frame, move in zip(a, moves, strict=True)])
        for a in (patch.values / per_frame(parameters.gains), sound)
    )
    inner = np.logical_and.reduce(sound)
    for _ in range(3):
        inner = over_3x3(np.logical_and, inner)
    if not inner.any():
        return StillDetail()
    detail = high_pass(high_pass(values))
    mean = detail.mean(0)
    slopes = np.array([np.subtract(*neighbours(mean, axis)[::-1])[inner] / 2 for axis in (0, 1)])
    changes = (detail - mean)[:, inner]
    noise = robust_sigma(changes) ** 2 / (len(shifts) - 1)
    still = robust_sigma(mean[inner]) ** 2 - noise  # of the sky, and not of its stars
    if still < SIGMAS * noise * np.sqrt(10 / inner.sum()):
        return StillDetail()
    # The mean's noise is in the slopes too, and does not move.
    expected = shifts @ slopes
    energy = np.vdot(expected, expected) * max(1 - noise / np.mean(mean[inner] ** 2), 0) + 1e-30
    share = 1 - np.vdot(changes, expected) / energy
    error = np.sqrt(3 * np.square((changes * expected).sum(0)).sum()) / energy
    if not expected.any():
        share, error = 0, 1
    variance = float(still / WHITE_GAIN)

    if share - SIGMAS * error > STILL:
        return StillDetail(variance, variance)
    return StillDetail(0.0, variance * float(np.clip(share + SIGMAS * error, 0, 1)))
