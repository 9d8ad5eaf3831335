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


def bends(image: np.ndarray, softness: float) -> np.ndarray:
    """`(4, y, x)`: the squared second differences of `(C + softness) image`."""
    out = np.empty((len(DIRECTIONS), *image.shape), np.float32)
    _squared_differences(_sharpened(image, softness), out)
    return out


def bending_force(image: np.ndarray, softness: float, strengths: np.ndarray) -> np.ndarray:
    """Half the gradient of `sum(strengths * bends(image))`."""
    sharpened = _sharpened(image, softness)
    summed = np.empty_like(sharpened)
    _weighted_differences(sharpened, strengths, summed)
    _sharpen(summed, np.float32(softness), sharpened)
    return sharpened[1:-1, 1:-1]


def _sharpened(image: np.ndarray, softness: float) -> np.ndarray:
    """With a halo: one more row and column from the opposite side, all around."""
    plain, out = (np.empty(np.add(image.shape, 2), np.float32) for _ in range(2))
    plain[1:-1, 1:-1] = image
    _wrap(plain)
    _sharpen(plain, np.float32(softness), out)
    return out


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
def _second_difference(image: np.ndarray, y: int, direction: int, out: np.ndarray) -> None:
    dy, dx = DIRECTIONS[direction]
    scale = np.float32(1 / (dy * dy + dx * dx))
    before, after = image[y + 1 - dy, 1 - dx :], image[y + 1 + dy, 1 + dx :]
    centre = image[y + 1, 1:]
    for x in range(len(out)):
        out[x] = scale * (before[x] + after[x] - np.float32(2) * centre[x])


@kernel
def _squared_differences(image: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[1]):
        for direction in range(4):
            row = out[direction, y]
            _second_difference(image, y, direction, row)
            for x in range(len(row)):
                row[x] *= row[x]


@kernel
def _weighted_differences(image: np.ndarray, strengths: np.ndarray, out: np.ndarray) -> None:
    """The differences, times their strengths, through their adjoint. Three rows stay in cache."""
    _, height, width = strengths.shape
    rows = np.empty((3, 4, width + 2), np.float32)
    for y in range(height + 2):
        for direction in range(4):
            whole, factors = rows[y % 3, direction], strengths[direction, (y - 1) % height]
            row = whole[1:-1]
            _second_difference(image, (y - 1) % height, direction, row)
            for x in range(width):
                row[x] *= factors[x]
            whole[0], whole[width + 1] = whole[width], whole[1]
        if y >= 2:
            _sum_differences(rows[(y - 2) % 3], rows[(y - 1) % 3], rows[y % 3], out[y - 1, 1:-1])
    _wrap(out)


@kernel
def _sum_differences(above: np.ndarray, v: np.ndarray, below: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        straight = above[0, x + 1] + below[0, x + 1] + v[1, x] + v[1, x + 2]
        slanted = above[2, x] + below[2, x + 2] + above[3, x + 2] + below[3, x]
        centre = np.float32(2) * (v[0, x + 1] + v[1, x + 1]) + v[2, x + 1] + v[3, x + 1]
        out[x] = straight + np.float32(0.5) * slanted - centre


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
