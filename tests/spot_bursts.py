"""A small burst of spots at known places, for the plugin's tests."""

from typing import NamedTuple

import numpy as np
from star_fields import render


class Burst(NamedTuple):
    frames: np.ndarray
    shifts: np.ndarray
    #: The (y, x) in frame 0 of the brightest spot, which has no close neighbour.
    spot: np.ndarray


def burst(count: int = 8, shape: tuple[int, int] = (32, 40), seed: int = 0) -> Burst:
    rng = np.random.default_rng(seed)
    shifts = (np.arange(count)[:, None] * (0.618, 0.41) + 0.5) % 1 - 0.5
    spot = np.array([12.3, 21.7])
    others = rng.uniform(0, shape, (shape[0] * shape[1] // 25, 2))
    places = np.vstack([spot, others[np.linalg.norm(others - spot, axis=1) > 6]])
    fluxes = np.r_[3000, rng.uniform(300, 1000, len(places) - 1)]
    frames = 100 + np.array([render(places - shift, fluxes, shape) for shift in shifts])
    return Burst((frames + rng.normal(0, 2, frames.shape)).astype(np.float32), shifts, spot)


def brightest_place(image: np.ndarray, reach: int = 5) -> np.ndarray:
    """The centroid around an image's peak, in its own pixels."""
    peak = np.array(np.unravel_index(np.argmax(image), image.shape))
    patch = image[tuple(slice(p - reach, p + reach + 1) for p in peak)] - np.median(image)
    return peak - reach + np.tensordot(np.indices(patch.shape), patch) / patch.sum()
