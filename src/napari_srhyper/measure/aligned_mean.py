"""The baseline: the frames, aligned and averaged on the output grid, with nothing rejected."""

import numpy as np

from napari_srhyper.data.patch import Patch
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.parameters import Parameters


def aligned_mean(patch: Patch, parameters: Parameters, displacements: np.ndarray) -> np.ndarray:
    """Each pixel counts by the area that it covers, as in drizzle with whole drops.

    It is `sum(frame - offset) / sum(gain)`, in the scene's levels, and NaN where no frame is.
    """
    factor = parameters.factor
    starts = ((displacements.clip(-1, 1) + 1) * factor).astype(np.float32)
    levels = np.column_stack([parameters.gains, parameters.offsets]).astype(np.float32)
    corners = np.zeros((2, *((n + 3) * factor for n in patch.shape)), np.float32)
    starts = starts[:, :, None, None] if starts.ndim == 2 else starts
    _drop_corners(patch.values, patch.valid, starts, levels, factor, corners)
    height, width = (n * factor for n in patch.shape)
    rows = np.add.reduce([corners[:, 1 + i : 1 + i + height] for i in range(factor)])
    sums, gains = np.add.reduce([rows[:, :, 1 + i : 1 + i + width] for i in range(factor)])
    return np.divide(sums, gains, out=np.full_like(sums, np.nan), where=gains > 0)


@kernel
def _drop_corners(
    values: np.ndarray,
    valid: np.ndarray,
    starts: np.ndarray,
    levels: np.ndarray,
    factor: int,
    out: np.ndarray,
) -> None:
    """Share each pixel among the four output pixels around its first corner."""
    count, height, width = values.shape
    varying, one = int(starts.shape[2] * starts.shape[3] > 1), np.float32(1)
    for y in range(height):
        for k in range(count):
            for x in range(width):
                if valid[k, y, x]:
                    down = starts[k, 0, y * varying, x * varying]
                    across = starts[k, 1, y * varying, x * varying]
                    row, column = (
                        np.uint64(y * factor + int(down)),
                        np.uint64(x * factor + int(across)),
                    )
                    down, across = down - np.floor(down), across - np.floor(across)
                    value, gain, next_one = (
                        values[k, y, x] - levels[k, 1],
                        levels[k, 0],
                        np.uint64(1),
                    )
                    for r, share in ((row, one - down), (row + next_one, down)):
                        for c, part in ((column, one - across), (column + next_one, across)):
                            out[0, r, c] += share * part * value
                            out[1, r, c] += share * part * gain
