"""The papers' g (Eq. 10), for any shifts: each pixel placed at its nearest phase."""

import numpy as np

from napari_srhyper.model.compiled import kernel, subroutine


def g_sum(values: np.ndarray, counted: np.ndarray, moves: np.ndarray, factor: int) -> np.ndarray:
    """Average `(frame, y, x)` values where several land, and fill empty phases from neighbours.

    `moves` is `(frame, 2)` or `(frame, 2, y, x)`. The borders are periodic. The result is NaN
    where nothing is within an input pixel.
    """
    steps = np.floor(moves * factor + 0.5).astype(np.int32)
    image = np.empty((values.shape[1] * factor, values.shape[2] * factor), np.float32)
    steps = steps[:, :, None, None] if steps.ndim == 2 else steps
    _place(values, counted, steps, factor, image, np.float32(np.nan))
    return image


@kernel
def _place(
    values: np.ndarray,
    counted: np.ndarray,
    steps: np.ndarray,
    factor: int,
    image: np.ndarray,
    empty: float,
) -> None:
    height, width = image.shape
    sums = np.zeros((height, width, 2), np.float32)
    varying = int(steps.shape[2] * steps.shape[3] > 1)
    for y in range(values.shape[1]):
        for k in range(values.shape[0]):
            for x in range(values.shape[2]):
                if counted[k, y, x]:
                    row = y * factor + steps[k, 0, y * varying, x * varying]
                    column = x * factor + steps[k, 1, y * varying, x * varying]
                    if not (0 <= row < height and 0 <= column < width):
                        row, column = row % height, column % width
                    sums[np.uint64(row), np.uint64(column), 0] += values[k, y, x]
                    sums[np.uint64(row), np.uint64(column), 1] += 1
    _fill(sums, factor, image, empty)


@subroutine
def _fill(sums: np.ndarray, factor: int, image: np.ndarray, empty: float) -> None:
    """From `(y, x, 2)` sums and counts."""
    height, width = image.shape
    flat, line = sums.reshape(height, -1), np.zeros(2 * width + 4, np.float32)
    for y in range(height):
        # Most empty phases have a neighbour, so those are summed for the whole row at once.
        for x in range(2 * width):
            line[x + 2] = flat[y, x]
        for row in (y - 1, y + 1):
            for x in range(2 * width if 0 <= row < height else 0):
                line[x + 2] += flat[row, x]
        for x in range(width):
            total = line[2 * x] + line[2 * x + 2] + line[2 * x + 4]
            count = line[2 * x + 1] + line[2 * x + 3] + line[2 * x + 5]
            own, own_count = flat[y, 2 * x], flat[y, 2 * x + 1]
            image[y, x] = (own if own_count else total) / max(own_count or count, np.float32(1))
        for x in range(width):
            if line[2 * x + 1] + line[2 * x + 3] + line[2 * x + 5] == 0:
                image[y, x] = _from_afar(sums, y, x, factor, empty)


@subroutine
def _from_afar(sums: np.ndarray, y: int, x: int, reach: int, empty: float) -> float:
    """The mean of the smallest square around a pixel that holds any value."""
    height, width, _ = sums.shape
    for radius in range(2, reach + 1):
        total = count = 0.0
        for row in range(max(y - radius, 0), min(y + radius + 1, height)):
            for column in range(max(x - radius, 0), min(x + radius + 1, width)):
                total += sums[row, column, 0]
                count += sums[row, column, 1]
        if count:
            return total / count
    return empty
