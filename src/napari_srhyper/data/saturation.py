"""Saturated pixels that shorter exposures make needless."""

import numpy as np

from napari_srhyper.data.filters import over_3x3

#: An exposure is shorter if its gain is at most this share of another.
SHORTER = 0.5


def outshone(saturated: np.ndarray, valid: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """`(frame, y, x)`: the saturated pixels and their neighbours, where a shorter frame is sound.

    A bound from below says nothing beside a measurement, but would hold the solver back.
    """
    near, gains = over_3x3(np.logical_or, saturated), gains[:, None, None]
    shortest = np.where(valid & ~near, gains, np.inf).min(0)
    return near & (shortest <= SHORTER * gains)
