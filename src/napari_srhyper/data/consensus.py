"""What most frames show around each cell, with no reconstruction and whatever a minority shows."""

import numpy as np

from napari_srhyper.model.compiled import kernel, subroutine

#: Stands for infinity, which the kernels may not meet.
HUGE = np.float32(1e30)


def extremes_3x3(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest valid value around each pixel of `(frame, y, x)` values."""
    low, high = np.empty_like(values), np.empty_like(values)
    _extremes(values, valid, low, high)
    return low, high


def means_3x3(values: np.ndarray) -> np.ndarray:
    """The mean around each pixel of `(frame, y, x)` values. Edges are repeated."""
    means = np.empty_like(values)
    _means(values, means)
    return means


def quantile_of_frames(values: np.ndarray, valid: np.ndarray, share: float) -> np.ndarray:
    """`(2, y, x)`: of n valid frames' sorted values, number `share * (n - 1)` and one less.

    It is zero where no frame is valid. The cost grows as the square of the number of frames.
    """
    out = np.empty((2, *values.shape[1:]), np.float32)
    _quantile(values, valid, np.float32(share), out)
    return out


@kernel
def _extremes(values: np.ndarray, valid: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    count, height, width = values.shape
    least, most = np.empty(width + 2, np.float32), np.empty(width + 2, np.float32)
    for k in range(count):
        for y in range(height):
            least[:], most[:] = HUGE, -HUGE
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for x in range(width):
                    value, counts = values[k, row, x], valid[k, row, x]
                    least[x + 1] = min(least[x + 1], value if counts else HUGE)
                    most[x + 1] = max(most[x + 1], value if counts else -HUGE)
            for x in range(width):
                low[k, y, x] = min(least[x], least[x + 1], least[x + 2])
                high[k, y, x] = max(most[x], most[x + 1], most[x + 2])


@kernel
def _means(values: np.ndarray, means: np.ndarray) -> None:
    count, height, width = values.shape
    line = np.empty(width + 2, np.float32)
    for k in range(count):
        for y in range(height):
            above, below = values[k, max(y - 1, 0)], values[k, min(y + 1, height - 1)]
            for x in range(width):
                line[x + 1] = above[x] + values[k, y, x] + below[x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                means[k, y, x] = (line[x] + line[x + 1] + line[x + 2]) * np.float32(1 / 9)


@kernel
def _quantile(values: np.ndarray, valid: np.ndarray, share: float, out: np.ndarray) -> None:
    count, height, width = values.shape
    rows, places = np.empty((count, width), np.float32), np.empty(width, np.float32)
    for y in range(height):
        places[:] = np.float32(1e-3) - share
        for k in range(count):
            _load(values[k, y], valid[k, y], share, rows[k], places)
            for j in range(k):  # an insertion sort without branches, for a whole row at once
                _order(rows[j], rows[k])
        out[:, y] = 0
        for k in range(min(int(share * (count - 1)) + 2, count)):
            _pick(rows[k], places, np.float32(k), out[0, y])
            _pick(rows[k], places, np.float32(k + 1 if k else 0.0), out[1, y])


@subroutine
def _load(
    values: np.ndarray, valid: np.ndarray, share: float, row: np.ndarray, places: np.ndarray
) -> None:
    for x in range(len(row)):
        value = values[x]
        row[x] = value if valid[x] else HUGE
        places[x] += share * np.float32(valid[x])


@subroutine
def _order(low: np.ndarray, high: np.ndarray) -> None:
    for x in range(len(low)):
        a, b = low[x], high[x]
        low[x] = a if a < b else b
        high[x] = b if a < b else a


@subroutine
def _pick(row: np.ndarray, places: np.ndarray, least: float, out: np.ndarray) -> None:
    for x in range(len(row)):
        new, old = row[x], out[x]
        out[x] = new if places[x] >= least else old
