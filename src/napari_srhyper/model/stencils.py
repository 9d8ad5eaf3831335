"""Compiled filters on one periodic output image, for the adaptive prior."""

import numpy as np

from napari_srhyper.model.compiled import kernel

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


def with_halo(images: np.ndarray) -> np.ndarray:
    """With one more row and column from the opposite side, all around."""
    return np.pad(images, [(0, 0)] * (images.ndim - 2) + [(1, 1), (1, 1)], "wrap")


def bends(image: np.ndarray, softness: float, weights: np.ndarray | None = None) -> np.ndarray:
    """`(4, y + 2, x + 2)`, with a halo: second differences of `(C + softness) image`.

    They are multiplied by the `(4, y, x)` `weights`, or else by themselves.
    """
    sharpened = np.empty((image.shape[0] + 2, image.shape[1] + 2), np.float32)
    out = np.empty((4, *sharpened.shape), np.float32)
    _sharpen(with_halo(image), np.float32(softness), sharpened)
    _differences(sharpened, out if weights is None else weights, weights is None, out)
    return out


def unbend(values: np.ndarray, softness: float) -> np.ndarray:
    """The adjoint of the differences in `bends`."""
    summed, out = np.empty_like(values[0]), np.empty_like(values[0])
    _sum_differences(values, summed)
    _sharpen(summed, np.float32(softness), out)
    return out[1:-1, 1:-1]


def smoothed(image: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """A Gaussian blur."""
    reach = np.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    out = np.empty(image.shape, np.float32) if out is None else out
    halves = (taps / taps.sum()).astype(np.float32)
    halves[int(reach)] /= 2  # taps are applied in symmetric pairs
    _convolve(np.ascontiguousarray(image, np.float32), halves, out)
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
def _differences(image: np.ndarray, weights: np.ndarray, square: bool, out: np.ndarray) -> None:
    width = image.shape[1] - 2
    for y in range(image.shape[0] - 2):
        for b in range(4):
            dy, dx = DIRECTIONS[b]
            scale = np.float32(1 / (dy * dy + dx * dx))
            before, after = image[y + 1 - dy, 1 - dx :], image[y + 1 + dy, 1 + dx :]
            centre, row, factors = image[y + 1, 1:], out[b, y + 1, 1:], weights[b, y]
            for x in range(width):
                bend = scale * (before[x] + after[x] - np.float32(2) * centre[x])
                row[x] = bend * (bend if square else factors[x])
    for b in range(4):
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
    line, total = np.empty(width + 2 * reach, np.float32), np.empty(width, np.float32)
    for y in range(height):
        total[:] = 0
        for t in range(reach + 1):
            above, below = image[(y + t - reach) % height], image[(y + reach - t) % height]
            _add_pair(total, taps[t], above, below)
        for x in range(reach):
            line[x], line[reach + width + x] = total[(x - reach) % width], total[x % width]
        middle, row = line[reach:], out[y]
        for x in range(width):
            middle[x], row[x] = total[x], 0
        for t in range(reach + 1):
            _add_pair(row, taps[t], line[t:], line[2 * reach - t :])


@kernel
def _add_pair(total: np.ndarray, weight: float, first: np.ndarray, second: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] += weight * (first[x] + second[x])
