"""Compiled filters on one periodic output image, for the adaptive prior."""

import numpy as np
from numba import uint64

from napari_srhyper.model.compiled import kernel

#: The four directions (dy, dx) along which the prior measures bending.
DIRECTIONS = ((1, 0), (0, 1), (1, 1), (1, -1))


def with_halo(image: np.ndarray) -> np.ndarray:
    return np.pad(image, 1, "wrap")


def bends_response(cycles_y: np.ndarray, cycles_x: np.ndarray, softness: float) -> np.ndarray:
    """The summed power of the four filters of `bends`, at cycles per output pixel."""
    laplacian = 1 - (np.cos(2 * np.pi * cycles_y) + np.cos(2 * np.pi * cycles_x)) / 2
    return (laplacian + softness) ** 2 * sum(
        (4 * np.sin(np.pi * (dy * cycles_y + dx * cycles_x)) ** 2 / (dy**2 + dx**2)) ** 2
        for dy, dx in DIRECTIONS
    )


def bends(image: np.ndarray, softness: float) -> np.ndarray:
    """`(4, y + 2, x + 2)`, with a halo: second differences of `(C + softness) image`."""
    sharpened = np.empty((image.shape[0] + 2, image.shape[1] + 2), np.float32)
    out = np.empty((4, *sharpened.shape), np.float32)
    _sharpen(with_halo(image), np.float32(softness), sharpened)
    _differences(sharpened, out)
    return out


def unbend(values: np.ndarray, softness: float) -> np.ndarray:
    """The adjoint of `bends`."""
    summed, out = np.empty_like(values[0]), np.empty_like(values[0])
    _sum_differences(values, summed)
    _sharpen(summed, np.float32(softness), out)
    return out[1:-1, 1:-1]


def smoothed(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur."""
    reach = np.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    out = np.zeros(image.shape, np.float32)
    _convolve(np.ascontiguousarray(image, np.float32), (taps / taps.sum()).astype(np.float32), out)
    return out


@kernel
def _wrap(image: np.ndarray) -> None:
    height, width = image.shape
    for y in range(height):
        image[y, 0], image[y, width - 1] = image[y, width - 2], image[y, 1]
    for x in range(width):
        image[0, x], image[height - 1, x] = image[height - 2, x], image[1, x]


@kernel
def _sharpen(image: np.ndarray, softness: float, out: np.ndarray) -> None:
    for y in range(image.shape[0] - 2):
        for x in range(image.shape[1] - 2):
            around = image[y, x + 1] + image[y + 2, x + 1] + image[y + 1, x] + image[y + 1, x + 2]
            centre = image[y + 1, x + 1]
            out[y + 1, x + 1] = centre + softness * centre - np.float32(0.25) * around
    _wrap(out)


@kernel
def _differences(image: np.ndarray, out: np.ndarray) -> None:
    for b in range(4):
        dy, dx = DIRECTIONS[b]
        scale = np.float32(1 / (dy * dy + dx * dx))
        before, after = uint64(1 - dx), uint64(1 + dx)
        for y in range(image.shape[0] - 2):
            for x in range(image.shape[1] - 2):
                ends = image[y + 1 - dy, uint64(x) + before] + image[y + 1 + dy, uint64(x) + after]
                out[b, y + 1, x + 1] = scale * (ends - np.float32(2) * image[y + 1, x + 1])
        _wrap(out[b])


@kernel
def _sum_differences(v: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0] - 2):
        for x in range(out.shape[1] - 2):
            straight = v[0, y, x + 1] + v[0, y + 2, x + 1] + v[1, y + 1, x] + v[1, y + 1, x + 2]
            slanted = v[2, y, x] + v[2, y + 2, x + 2] + v[3, y, x + 2] + v[3, y + 2, x]
            centre = np.float32(2) * (v[0, y + 1, x + 1] + v[1, y + 1, x + 1])
            centre += v[2, y + 1, x + 1] + v[3, y + 1, x + 1]
            out[y + 1, x + 1] = straight + np.float32(0.5) * slanted - centre
    _wrap(out)


@kernel
def _convolve(image: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    height, width = image.shape
    reach = len(taps) // 2
    line = np.empty(width + 2 * reach, np.float32)
    for y in range(height):
        for x in range(width + 2 * reach):
            line[x] = 0
        for t in range(len(taps)):
            weight, row = taps[t], uint64((y + t - reach) % height)
            for x in range(width):
                line[uint64(reach) + uint64(x)] += weight * image[row, x]
        for x in range(reach):
            line[x] = line[reach + (x - reach) % width]
            line[reach + width + x] = line[reach + x % width]
        for t in range(len(taps)):
            weight = taps[t]
            for x in range(width):
                out[y, x] += weight * line[uint64(t) + uint64(x)]
