"""Small bursts with a pattern that stays on the sensor, or with local motion."""

import numpy as np
from scipy import ndimage
from simulated import binned, photo, simulate, texture


def patterned(seed=0):
    """Frames, their shifts, and the offset of each pixel."""
    rng = np.random.default_rng(seed)
    shifts = np.random.default_rng(0).uniform(-3, 3, (16, 2))
    shifts[0] = 0
    frames = simulate(photo(208)[:192], shifts=shifts, seed=seed).frames
    offsets = rng.normal(0, 8, frames.shape[1:])
    return (frames + offsets).astype(np.float32), shifts, offsets


def warped(side=48, count=12):
    """Frames, and the `(frame, 2, y, x)` steps from each pixel to what it sees, of 0.5 pixels."""
    rng, scene = np.random.default_rng(0), ndimage.gaussian_filter(texture(2 * side), 1.2)
    fields = ndimage.gaussian_filter(rng.normal(size=(count, 2, *scene.shape)), (0, 0, 14, 14))
    fields -= fields.mean(0)
    fields /= fields.std()
    cells = np.indices(scene.shape)
    frames = [binned(ndimage.map_coordinates(scene, cells + f, mode="reflect"), 2) for f in fields]
    noise = rng.normal(0, 1, (count, side, side))
    return (frames + noise).astype(np.float32), fields[..., ::2, ::2] / 2
