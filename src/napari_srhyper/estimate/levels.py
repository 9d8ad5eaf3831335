"""First values for each frame's gain and offset, good enough to compare frames."""

import numpy as np

from napari_srhyper.data.filters import median_of_frames, over_3x3, spaced
from napari_srhyper.data.patch import Patch

CELLS = 60
#: Smaller differences in gain than this are left to the joint fit to find.
CLEAR_GAIN = 0.25


def rough_levels(patch: Patch, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Gains and offsets against the median frame; all 1 and 0 unless they clearly differ."""
    count = patch.values.shape[1]
    gains, some = np.ones(count), spaced(count, 5)
    seen = over_3x3(np.logical_and, patch.valid[:, some])
    means = over_3x3(np.add, patch.values[:, some]) / 9
    for k in np.flatnonzero(seen.sum((0, 2, 3))):
        means[:, k] -= np.median(means[:, k][seen[:, k]][::7])
    cells = np.flatnonzero(seen.sum(1))
    if len(cells) < CELLS:
        return gains, 0 * gains
    cells = cells[np.argsort(median_of_frames(means, seen).ravel()[cells])]
    quarter, top = len(cells) // 4, max(9, len(cells) // 100)
    dark, middle, bright = (
        _means(patch, group[spaced(len(group), CELLS)])
        for group in (cells[:quarter], cells[quarter:-quarter], cells[-top:])
    )
    black, grey = (median_of_frames(*part)[0] for part in (dark, middle))
    in_dark, in_middle, in_bright = (part[1].mean(0)[0] for part in (dark, middle, bright))
    known = (in_dark > 0) & (in_middle > 0) & (in_bright == 1)
    if known.any():
        # The mean is thrown by outliers and the median by where stars fall, so both must agree.
        spans = np.array([bright[0].mean(0)[0], np.median(bright[0], 0)[0]]) - black
        typical = np.median(spans[:, known], axis=1, keepdims=True)
        if (
            typical.min() > 4 * sigma
            and (abs(spans / typical - 1) > CLEAR_GAIN).all(0)[known].any()
        ):
            gains = np.where(known, spans[1] / typical[1], 1)
    known = in_middle > 0
    offsets = np.where(known, grey - gains * np.median(grey[known]), 0)
    if (gains == 1).all() and abs(offsets).max() < sigma + 0.1 * np.median((grey - black)[known]):
        offsets[:] = 0
    return gains, offsets


def _means(patch: Patch, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`(cell, 1, frame)` means over 3 x 3 pixels, and whether all nine are valid."""
    windows, _, height, width = patch.values.shape
    w, y, x = (i[:, None] for i in np.unravel_index(cells, (windows, height, width)))
    y = np.clip(y + np.repeat([-1, 0, 1], 3), 0, height - 1)
    x = np.clip(x + np.tile([-1, 0, 1], 3), 0, width - 1)
    means, valid = patch.values[w, :, y, x].mean(1), patch.valid[w, :, y, x].min(1)
    return means[:, None], valid[:, None]
