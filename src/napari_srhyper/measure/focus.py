"""How far the focus has drifted between z-stacks of one specimen."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.data.filters import binned, despiked, filled
from napari_srhyper.data.frames import Frames
from napari_srhyper.errors import InputError
from napari_srhyper.infer.alignment import align
from napari_srhyper.model.motion import Motion

#: Gaussians, in input pixels. Finer detail is aliased, and wider looks alike in all planes.
BAND = (1.0, 4.0)
#: The planes are cut into this many blocks a side, which are left out in turn to give the errors.
BLOCKS = 4
#: A drift counts from this many standard errors, and from this share of a plane.
SIGMAS, NEGLIGIBLE = 4.0, 0.1
#: Where the correlation rises less, the stacks are unrelated, or the same at any depth.
LEAST_PEAK = 0.1
#: A frame whose drift is less certain than this, in planes, is left where it is.
LARGEST_ERROR = 0.5


def focus_drift(volume: Callable[[int], np.ndarray], count: int, reference: int) -> np.ndarray:
    """`(frame,)`: what the reference shows in plane z, frame k shows in plane `z + drift[k]`.

    `volume(k)` gives frame k's `(z, y, x)` values. The drift is the peak of their normalised
    correlation along z, once they are aligned in y and x. It is all zero unless it is distinct.
    """
    drifts, errors = np.zeros(count), np.full(count, np.inf)
    tops = np.array([_finite(volume(k)).max(0) for k in range(count)])
    frames = Frames(tops, centre=float(np.median(tops)), scale=float(tops.std()) or 1.0)
    still = Motion.from_shifts(np.zeros((count, 2)), frames.shape)
    try:
        found = align(frames, np.arange(count), still, turning=False)
    except InputError:  # the planes' own runs will say what is wrong
        return drifts
    shifts, guide = found.motion.shifts - found.motion.shifts[reference], _detail(volume(reference))
    for k in np.flatnonzero(found.matched & found.matched[reference]).tolist():
        if k != reference:
            moved = ndimage.shift(_detail(volume(k)), (0, *shifts[k]), order=1)
            drifts[k], errors[k] = _offset(guide * moved.any(0), moved)
    is_distinct = abs(drifts) > np.maximum(SIGMAS * errors, NEGLIGIBLE)
    return drifts * (errors < LARGEST_ERROR) * is_distinct.any()


def _finite(volume: np.ndarray) -> np.ndarray:
    checkpoint()
    known = np.isfinite(volume)
    return filled(np.where(known, volume, 0), known)


def _detail(volume: np.ndarray) -> np.ndarray:
    """Without hot pixels, which lie in every plane."""
    plain = despiked(_finite(volume))
    fine, wide = (ndimage.gaussian_filter(plain, (0, sigma, sigma)) for sigma in BAND)
    return np.asarray(fine - wide)


def _offset(guide: np.ndarray, moved: np.ndarray) -> tuple[float, float]:
    """The offset in planes, and its standard error by the jackknife."""
    a, b = (_in_blocks(volume) for volume in (guide, moved))
    depth = a.shape[1]
    products, (squares_a, squares_b) = a @ b.swapaxes(1, 2), ((v * v).sum(2) for v in (a, b))
    reach = (depth + 1) // 2
    steps, table = np.arange(-reach, reach + 1), []
    for step in steps:
        z = np.arange(max(-step, 0), min(depth - step, depth))
        table.append([products[:, z, z + step], squares_a[:, z], squares_b[:, z + step]])
    sums = np.array([[part.sum(1) for part in row] for row in table])
    whole = sums.sum(2, keepdims=True)
    sums = np.concatenate([whole, whole - sums], axis=2)
    curves = sums[:, 0] / np.sqrt(np.maximum(sums[:, 1] * sums[:, 2], 1e-300))
    peaks = curves.argmax(0)
    if np.isin(peaks, (0, len(steps) - 1)).any() or np.ptp(curves[:, 0]) < LEAST_PEAK:
        return 0.0, np.inf
    # A Gaussian through three points. Detail that one plane alone shows leaves no neighbours.
    around = np.take_along_axis(curves, peaks + np.arange(-1, 2)[:, None], 0)
    before, at, after = np.log(np.maximum(around, LEAST_PEAK / 4))
    offsets = steps[peaks] + (after - before) / np.maximum(2 * (2 * at - before - after), 1e-9)
    return float(offsets[0]), float(offsets[1:].std() * np.sqrt(len(offsets) - 2))


def _in_blocks(volume: np.ndarray) -> np.ndarray:
    """`(block, z, pixel)`."""
    depth, height, width = len(volume), *(n // BLOCKS for n in volume.shape[1:])
    blocks = volume[:, : height * BLOCKS, : width * BLOCKS].reshape(
        depth, BLOCKS, height, BLOCKS, -1
    )
    return blocks.transpose(1, 3, 0, 2, 4).reshape(BLOCKS**2, depth, -1).astype(float)


def busiest(plane: np.ndarray, side: int) -> tuple[slice, slice]:
    """The square of a `(y, x)` plane, of at most `side` pixels, that has the most detail."""
    energy = binned(np.square(_detail(plane[None])[0]), 4)
    sums = ndimage.uniform_filter(energy, side // 4, mode="constant")
    middle = 4 * np.array(np.unravel_index(sums.argmax(), sums.shape))
    top, left = np.clip(
        middle - side // 2, 0, np.maximum(np.subtract(plane.shape, side), 0)
    ).tolist()
    return slice(top, top + side), slice(left, left + side)
