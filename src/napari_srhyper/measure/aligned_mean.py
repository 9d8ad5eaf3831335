"""The baseline: the frames, aligned and averaged on the output grid, with nothing rejected."""

import numpy as np
from numba import uint64

from napari_srhyper.data.patch import Patch
from napari_srhyper.model.compiled import kernel, subroutine
from napari_srhyper.model.parameters import Parameters

#: Stands for NaN, which the kernels may not meet.
NOTHING = np.float32(-3e38)


def aligned_mean(patch: Patch, parameters: Parameters, displacements: np.ndarray) -> np.ndarray:
    """Each pixel counts by the area that it covers, as in drizzle with whole drops.

    It is `sum(frame - offset) / sum(gain)`, in the scene's levels, and NaN where no frame is.
    """
    factor = parameters.factor
    starts = ((displacements.clip(-1, 1) + 1) * factor).astype(np.float32)
    starts = starts[:, :, None, None] if starts.ndim == 2 else starts
    levels = np.column_stack([parameters.gains, parameters.offsets]).astype(np.float32)
    height, width = patch.shape
    corners = np.zeros((2, (height + 3) * factor, factor, width + 3), np.float32)
    _drop_corners(patch.values, patch.valid, starts, levels, corners)
    mean = np.empty((height * factor, width * factor), np.float32)
    _divide_boxes(corners, mean)
    return np.where(mean == NOTHING, np.float32(np.nan), mean)


@kernel
def _drop_corners(
    values: np.ndarray, valid: np.ndarray, starts: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Share each pixel among the four output pixels around its first corner.

    `out` holds sums and gains, with each row sorted by phase, so that pixels which share their
    displacement form one contiguous run.
    """
    count, height, width = values.shape
    factor, run = out.shape[2], width if starts.shape[3] == 1 else 1
    line, one = np.empty((2, width), np.float32), np.float32(1)
    for y in range(height):
        for k in range(count):
            gain, offset = levels[k]
            for x in range(width):
                counts = np.float32(valid[k, y, x])
                line[0, x], line[1, x] = counts * (values[k, y, x] - offset), counts * gain
            for first in range(0, width, run):
                down, across = starts[k, :, min(y, starts.shape[2] - 1), first]
                for i in range(2):
                    row = uint64(y * factor + int(down) + i)
                    for j in range(2):
                        cell, phase = divmod(int(across) + j, factor)
                        share = (one - abs(int(down) + i - down)) * (
                            one - abs(int(across) + j - across)
                        )
                        for a in range(2):
                            for x in range(run):
                                part = np.float32(share) * line[a, uint64(first + x)]
                                out[a, row, uint64(phase), uint64(cell + first + x)] += part


@kernel
def _divide_boxes(corners: np.ndarray, out: np.ndarray) -> None:
    """Sum each over the box of one input pixel, and divide the sums by the gains."""
    _, _, factor, cells = corners.shape
    width = out.shape[1] // factor
    rows, boxes = np.empty((2, factor, cells), np.float32), np.empty((2, width), np.float32)
    for y in range(len(out)):
        rows[:] = 0
        for a in range(2):
            for i in range(factor):
                _add(rows[a].reshape(-1), corners[a, y + 1 + i].reshape(-1))
        for phase in range(factor):
            boxes[:] = 0
            for a in range(2):
                for i in range(factor):
                    cell, source = divmod(phase + 1 + i, factor)
                    _add(boxes[a], rows[a, source, cell:])
            for x in range(width):
                mean = boxes[0, x] / max(boxes[1, x], np.float32(1e-30))
                out[y, uint64(x * factor + phase)] = mean if boxes[1, x] > 0 else NOTHING


@subroutine
def _add(total: np.ndarray, part: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] += part[x]
