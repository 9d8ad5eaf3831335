"""Affine maps between images of one shape, and their robust Lucas-Kanade fit.

A map is `(2, 3)`: `affine @ (y, x, 1)` takes a template position to a frame's. Both are measured
from the image's centre, so the last column is the shift.
"""

import numpy as np

from napari_srhyper.model.compiled import kernel, subroutine

#: The fit ends with a step below this, in pixels, or after this many.
SMALLEST_STEP, MOST_STEPS = 0.02, 20
#: A residual has half weight at this many of its standard deviations (Cauchy's 95% efficiency).
CAUCHY = 2.4
#: Aliasing and blur change a source by up to about this share of its height.
SHAPE_ERROR = 0.1


def shifted(shift: np.ndarray, linear: np.ndarray | None = None) -> np.ndarray:
    affine = np.empty((2, 3))
    affine[:, :2], affine[:, 2] = ((1, 0), (0, 1)) if linear is None else linear, shift
    return affine


def inverse(affine: np.ndarray) -> np.ndarray:
    linear = np.linalg.inv(affine[:, :2])
    return shifted(-linear @ affine[:, 2], linear)


def is_shift(affine: np.ndarray) -> bool:
    return affine[:, :2].tolist() == [[1, 0], [0, 1]]


@subroutine
def _sample(image: np.ndarray, affine: np.ndarray, v: float, u: float) -> tuple[float, bool]:
    """The bilinear value at `affine @ (v, u, 1)`, and whether that is inside the image."""
    height, width = image.shape
    y = affine[0, 0] * v + affine[0, 1] * u + affine[0, 2] + (height - 1) / 2
    x = affine[1, 0] * v + affine[1, 1] * u + affine[1, 2] + (width - 1) / 2
    if not (0 <= y <= height - 1 and 0 <= x <= width - 1):
        return 0.0, False
    i, j = np.uint32(min(int(y), height - 2)), np.uint32(min(int(x), width - 2))
    top = image[i, j] + (x - j) * (image[i, j + 1] - image[i, j])
    bottom = image[i + 1, j] + (x - j) * (image[i + 1, j + 1] - image[i + 1, j])
    return top + (y - i) * (bottom - top), True


@kernel
def warped(image: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`image(affine @ p)` at each pixel p, or zero, and where it is inside."""
    height, width = image.shape
    out, inside = np.empty((height, width), np.float32), np.empty((height, width), np.bool_)
    if affine[0, 0] == 1 == affine[1, 1] and affine[0, 1] == 0 == affine[1, 0]:
        _shift(image, affine[0, 2], affine[1, 2], out, inside)
        return out, inside
    for y in range(height):
        for x in range(width):
            out[y, x], inside[y, x] = _sample(
                image, affine, y - (height - 1) / 2, x - (width - 1) / 2
            )
    return out, inside


@subroutine
def _shift(image: np.ndarray, dy: float, dx: float, out: np.ndarray, inside: np.ndarray) -> None:
    """`warped` for a shift, whose weights are the same for whole rows."""
    height, width = image.shape
    i, j, next_i, next_j = int(np.floor(dy)), int(np.floor(dx)), int(np.ceil(dy)), int(np.ceil(dx))
    v, u, first = np.float32(dy - i), np.float32(dx - j), max(-j, 0)
    out[:], inside[:] = 0, False
    for y in range(max(-i, 0), min(height - next_i, height)):
        a, b = image[y + i, first + j :], image[y + i, first + next_j :]
        c, d = image[y + next_i, first + j :], image[y + next_i, first + next_j :]
        row, flags = out[y, first:], inside[y, first:]
        for x in range(min(width - next_j, width) - first):
            top = a[x] + u * (b[x] - a[x])
            row[x], flags[x] = top + v * (c[x] + u * (d[x] - c[x]) - top), True


def refined(points: np.ndarray, image: np.ndarray, affine: np.ndarray, turning: bool) -> np.ndarray:
    """The map near `affine` under which `image` is most nearly a multiple of the template.

    `points` is `(n, 6)`: y, x, the template's value and its two slopes, and a weight. Only the
    shift changes, unless `turning`.
    """
    affine, radius, count = affine.copy(), max(image.shape) / 2, 7 if turning else 3
    for _ in range(MOST_STEPS):
        sums = _normal_equations(points, image, affine, count)
        normal = sums[:, :-1]
        # The ridge holds still what the scene does not constrain, as along a line.
        normal.flat[:: count + 1] += 1e-3 * normal.trace() / count + 1e-20
        gain, *fit = np.linalg.solve(normal, sums[:, -1])
        if gain <= 0:
            break
        step = np.array(fit) / -max(gain, *map(abs, fit))
        affine[:, 2] += affine[:, :2] @ step[:2]
        if turning:
            affine[:, :2] += affine[:, :2] @ step[2:].reshape(2, 2) / radius
        if abs(step).max() < SMALLEST_STEP:
            break
    return affine


@kernel
def _normal_equations(
    points: np.ndarray, image: np.ndarray, affine: np.ndarray, count: int
) -> np.ndarray:
    """`Jᵀ w (J, values)` for the gain, the shift and, if `count` is 7, the linear part."""
    n, radius = len(points), max(image.shape) / 2
    rows, weights = np.empty((count + 1, n), np.float32), np.empty(n, np.float32)
    for i in range(n):
        v, u, slope_y, slope_x = points[i, 0], points[i, 1], points[i, 3], points[i, 4]
        rows[count, i], inside = _sample(image, affine, v, u)
        rows[0, i], rows[1, i], rows[2, i] = points[i, 2], slope_y, slope_x
        weights[i] = points[i, 5] * inside
        if count > 3:
            rows[3, i], rows[4, i] = slope_y * v / radius, slope_y * u / radius
            rows[5, i], rows[6, i] = slope_x * v / radius, slope_x * u / radius
    product, energy, total, spread = 0.0, 1e-30, 1e-30, 0.0
    for i in range(n):
        product += weights[i] * rows[0, i] * rows[count, i]
        energy += weights[i] * rows[0, i] ** 2
        total += weights[i]
    gain = product / energy
    for i in range(n):
        spread += weights[i] * abs(rows[count, i] - gain * rows[0, i])
    variance = np.pi / 2 * (spread / total) ** 2 + 1e-30
    for i in range(n):
        height = gain**2 * (rows[0, i] ** 2 + rows[1, i] ** 2 + rows[2, i] ** 2)
        allowed = CAUCHY**2 * (variance + SHAPE_ERROR**2 * height)
        weights[i] /= 1 + (rows[count, i] - gain * rows[0, i]) ** 2 / allowed
    sums = np.empty((count, count + 1))
    for a in range(count):
        for b in range(count + 1):
            entry = np.float32(0)
            for i in range(n):
                entry += weights[i] * rows[a, i] * rows[b, i]
            sums[a, b] = entry
    return sums
