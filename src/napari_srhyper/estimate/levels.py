"""First values for each frame's gain and offset, good enough to compare frames."""

import numpy as np

from napari_srhyper.estimate.filters import median_of_frames, over_3x3, spaced
from napari_srhyper.estimate.patch import Patch


def rough_levels(patch: Patch, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Gains and offsets against the median frame. Those that chance explains are left at 1 and 0."""
    count = patch.values.shape[1]
    some = spaced(count, 5)
    seen = patch.valid[:, some]
    typical = (
        patch.values[:, some]
        - np.array(
            [
                np.median(patch.values[:, k][patch.valid[:, k]][::7])
                if patch.valid[:, k].any()
                else 0
                for k in some
            ],
            np.float32,
        )[:, None, None]
    )
    typical = median_of_frames(over_3x3(np.add, typical) / 9, over_3x3(np.logical_and, seen))
    cells = np.flatnonzero(over_3x3(np.logical_and, seen).any(1))
    if len(cells) < 50:
        return np.ones(count), np.zeros(count)
    cells = cells[np.argsort(typical.ravel()[cells])]
    ends = max(9, len(cells) // 100)
    groups = cells[: len(cells) // 4], cells[-ends:], cells[len(cells) // 4 : -len(cells) // 4]
    dark, bright, middle = (_level(patch, group[spaced(len(group), 60)]) for group in groups)
    spans = bright - dark
    known = np.isfinite(spans + middle)
    if not known.any():
        return np.ones(count), np.zeros(count)
    span = np.median(spans[known])
    gains = np.where(known, spans / span, 1) if span > 4 * sigma else np.ones(count)
    if (abs(gains - 1) < 0.3).all():
        gains[:] = 1
    offsets = np.where(known, middle - gains * np.median(middle[known]), 0)
    if (gains == 1).all() and abs(offsets).max() < sigma + 0.05 * abs(span):
        offsets[:] = 0
    return gains, offsets


def _level(patch: Patch, cells: np.ndarray) -> np.ndarray:
    """Each frame's median over `cells` of its 3 x 3 means; NaN where it sees none of them."""
    windows, _, height, width = patch.values.shape
    w, y, x = (i[:, None] for i in np.unravel_index(cells, (windows, height, width)))
    y = np.clip(y + np.repeat([-1, 0, 1], 3), 0, height - 1)
    x = np.clip(x + np.tile([-1, 0, 1], 3), 0, width - 1)
    means, seen = patch.values[w, :, y, x].mean(1), patch.valid[w, :, y, x].all(1)
    return np.where(seen.any(0), median_of_frames(means[:, None], seen[:, None])[0], np.nan)
