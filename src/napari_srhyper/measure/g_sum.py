"""The papers' g (Eq. 10), for any shifts: each pixel placed at its nearest phase."""

import numpy as np

from napari_srhyper.model.compiled import kernel


def g_sum(values: np.ndarray, counted: np.ndarray, offsets: np.ndarray, factor: int) -> np.ndarray:
    """Average `(frame, y, x)` values where several land, and fill empty phases from neighbours.

    `offsets` is `(frame, 2)` or `(frame, 2, y, x)`. The borders are periodic. The result is NaN
    where nothing is within an input pixel.
    """
    steps = np.floor(offsets * factor + 0.5).astype(np.int32)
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
    for y in range(height):
        for x in range(width):
            total, count, radius = sums[y, x, 0], sums[y, x, 1], 0
            while count == 0 and radius < factor:
                radius += 1
                for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                    for column in range(max(x - radius, 0), min(x + radius + 1, width)):
                        total += sums[np.uint64(row), np.uint64(column), 0]
                        count += sums[np.uint64(row), np.uint64(column), 1]
            image[y, x] = total / count if count else empty
