"""Small bursts with a pattern that stays on the sensor, or with local motion."""

import numpy as np
from scipy import ndimage
from simulated import photo, simulate


def patterned(seed=0):
    """Frames, their shifts, and the offset of each pixel."""
    rng = np.random.default_rng(seed)
    shifts = np.random.default_rng(0).uniform(-3, 3, (16, 2))
    shifts[0] = 0
    frames = simulate(photo(208)[:192], shifts=shifts, seed=seed).frames
    offsets = rng.normal(0, 8, frames.shape[1:])
    return (frames + offsets).astype(np.float32), shifts, offsets


def warped(scene, count=12):
    """Frames, and the `(frame, 2, y, x)` steps from each pixel to what it sees."""
    rng, cells = np.random.default_rng(0), np.indices(scene.shape)
    fields = ndimage.gaussian_filter(rng.normal(size=(count, *cells.shape)), (0, 0, 7, 7))
    fields -= fields.mean(0)
    fields *= 0.5 / fields.std()
    frames = np.array([ndimage.map_coordinates(scene, cells + f, mode="reflect") for f in fields])
    return (frames + rng.normal(0, 1, frames.shape)).astype(np.float32), fields
