"""Compiled filters on one periodic output image, for the adaptive prior."""

from functools import lru_cache

import numpy as np
from numba import uint64

from napari_srhyper.model.compiled import kernel, subroutine

#: The four directions (dy, dx) along which the prior measures bending.
DIRECTIONS = ((1, 0), (0, 1), (1, 1), (1, -1))


def bends_response(cycles_y: np.ndarray, cycles_x: np.ndarray, softness: float) -> np.ndarray:
    """The summed power of the four filters of `bends`, at cycles per output pixel."""
    (cy, sy), (cx, sx) = (
        (np.cos(2 * np.pi * c), np.sin(2 * np.pi * c)) for c in (cycles_y, cycles_x)
    )
    straight = 4 * (1 - cy) ** 2 + 4 * (1 - cx) ** 2
    slanted = 2 * (1 - cy * cx) ** 2 + 2 * (sy * sx) ** 2
    return (1 - (cy + cx) / 2 + softness) ** 2 * (straight + slanted)


def bends(image: np.ndarray, softness: float) -> np.ndarray:
    """`(4, y, x)`: the squared second differences of `(C + softness) image`."""
    out = np.empty((len(DIRECTIONS), *image.shape), np.float32)
    _bends(np.ascontiguousarray(image), np.float32(softness), out)
    return out


def bending_force(image: np.ndarray, softness: float, strengths: np.ndarray) -> np.ndarray:
    """Half the gradient of `sum(strengths * bends(image))`."""
    out = np.empty(image.shape, np.float32)
    _bending_force(np.ascontiguousarray(image), np.float32(softness), strengths, out)
    return out


def smoothed(image: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """A Gaussian blur."""
    out = np.empty(image.shape, np.float32) if out is None else out
    _convolve(np.ascontiguousarray(image, np.float32), _gaussian_taps(sigma), out)
    return out


@lru_cache(maxsize=32)
def _gaussian_taps(sigma: float) -> np.ndarray:
    """From the centre outwards, for symmetric pairs of pixels. Zeros fill the last triple."""
    reach = int(np.ceil(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(reach + 1) / sigma) ** 2)
    taps[0] /= 2
    return np.pad(taps / (2 * taps.sum()), (0, -len(taps) % 3)).astype(np.float32)


# The stencils pass rows through rings of four, so that nothing in between leaves the cache. Row y
# is at `y % 4`, between two pixels from its opposite ends.


@subroutine
def _wrap(ring: np.ndarray, y: int) -> None:
    width = ring.shape[1] - 2
    ring[y & 3, 0], ring[y & 3, width + 1] = ring[y & 3, width], ring[y & 3, 1]


@subroutine
def _load(image: np.ndarray, y: int, ring: np.ndarray) -> None:
    source, row = uint64(y % len(image)), uint64(y & 3)
    for x in range(image.shape[1]):
        ring[row, x + 1] = image[source, x]
    _wrap(ring, y)


@subroutine
def _sharpen(ring: np.ndarray, y: int, softness: float, out: np.ndarray) -> None:
    above, row, below = uint64((y - 1) & 3), uint64(y & 3), uint64((y + 1) & 3)
    for x in range(ring.shape[1] - 2):
        around = ring[above, x + 1] + ring[below, x + 1] + ring[row, x] + ring[row, x + 2]
        out[row, x + 1] = (np.float32(1) + softness) * ring[row, x + 1] - np.float32(0.25) * around
    _wrap(out, y)


@subroutine
def _second_difference(ring: np.ndarray, y: int, x: int, dy: int, dx: int) -> float:
    before = ring[uint64((y - dy) & 3), uint64(x + 1 - dx)]
    after = ring[uint64((y + dy) & 3), uint64(x + 1 + dx)]
    scale = np.float32(1) / np.float32(dy * dy + dx * dx)
    return scale * (before + after - np.float32(2) * ring[uint64(y & 3), uint64(x + 1)])


@kernel
def _bends(image: np.ndarray, softness: float, out: np.ndarray) -> None:
    height, width = image.shape
    plain, sharp = np.zeros((4, width + 2), np.float32), np.zeros((4, width + 2), np.float32)
    for y in range(-4, height):
        _load(image, y + 2, plain)
        _sharpen(plain, y + 1, softness, sharp)
        for direction in range(4 if y >= 0 else 0):
            dy, dx = DIRECTIONS[direction]
            for x in range(width):
                bend = _second_difference(sharp, y, x, dy, dx)
                out[direction, y, x] = bend * bend


@kernel
def _bending_force(
    image: np.ndarray, softness: float, strengths: np.ndarray, out: np.ndarray
) -> None:
    height, width = image.shape
    plain, sharp = np.zeros((4, width + 2), np.float32), np.zeros((4, width + 2), np.float32)
    summed, force = np.zeros((4, width + 2), np.float32), np.zeros((4, width + 2), np.float32)
    bent = np.zeros((4, 4, width + 2), np.float32)
    down, across, falling, rising = bent[0], bent[1], bent[2], bent[3]
    for y in range(-8, height):
        _load(image, y + 4, plain)
        _sharpen(plain, y + 3, softness, sharp)
        source, row = uint64((y + 2) % height), uint64((y + 2) & 3)
        for direction in range(4):
            dy, dx = DIRECTIONS[direction]
            for x in range(width):
                bend = _second_difference(sharp, y + 2, x, dy, dx)
                bent[direction, row, x + 1] = strengths[direction, source, x] * bend
            _wrap(bent[direction], y + 2)
        row = uint64((y + 1) & 3)
        for x in range(width):
            summed[row, x + 1] = (
                _second_difference(down, y + 1, x, 1, 0)
                + _second_difference(across, y + 1, x, 0, 1)
                + _second_difference(falling, y + 1, x, 1, 1)
                + _second_difference(rising, y + 1, x, 1, -1)
            )
        _wrap(summed, y + 1)
        _sharpen(summed, y, softness, force)
        for x in range(width if y >= 0 else 0):
            out[y, x] = force[uint64(y & 3), x + 1]


@kernel
def _convolve(image: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    height, width = image.shape
    reach, flat = len(taps), image.reshape(-1)
    line, offsets = np.empty(width + 2 * reach, np.float32), np.empty((2, reach), np.uint64)
    for y in range(height):
        for t in range(reach):
            offsets[0, t], offsets[1, t] = (y - t) % height * width, (y + t) % height * width
        _sum_pairs(flat, offsets, taps, line[reach : reach + width])
        for t in range(reach):
            line[reach - 1 - t] = line[reach - 1 - t + width]
            line[reach + width + t] = line[reach + t]
            offsets[0, t], offsets[1, t] = reach - t, reach + t
        _sum_pairs(line, offsets, taps, out[y])


@subroutine
def _sum_pairs(values: np.ndarray, offsets: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Three pairs at a time, which spares most loads and stores of the sums."""
    for x in range(len(out)):
        out[x] = 0
    for t in range(0, len(taps), 3):
        a, b, c = taps[t], taps[t + 1], taps[t + 2]
        a0, b0, c0 = offsets[0, t], offsets[0, t + 1], offsets[0, t + 2]
        a1, b1, c1 = offsets[1, t], offsets[1, t + 1], offsets[1, t + 2]
        for x in range(len(out)):
            i = uint64(x)
            out[x] += (
                a * (values[a0 + i] + values[a1 + i])
                + b * (values[b0 + i] + values[b1 + i])
                + c * (values[c0 + i] + values[c1 + i])
            )
