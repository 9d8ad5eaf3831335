"""Choose the few regions of a large frame on which everything shared is estimated."""

import numpy as np

from napari_srhyper.data.filters import binned, despiked
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Regions
from napari_srhyper.model.parameters import Parameters

FEWEST_REGIONS = 4
SIDES = (20, 28, 36, 48)  # with the pad, sizes that the FFT likes


def choose_regions(
    frames: Frames, parameters: Parameters, cells: int, side: int = 0, frame: int | None = None
) -> Regions:
    """About `cells` input pixels of what the most central frame shows, or `parameters[frame]`.

    Regions are drawn in proportion to their detail, which registration needs, and carry the
    inverse as their share, which keeps averages over the frame unbiased.
    """
    motion, shape = parameters.motion, np.array(frames.shape)
    if frame is None:
        frame = int(np.argmin(np.hypot(*(motion.shifts - np.median(motion.shifts, axis=0)).T)))
    shifts = motion.shifts - motion.shifts[frame]
    low, high = np.ceil(shifts.max(0)).astype(int), shape + np.floor(shifts.min(0)).astype(int)
    if shape.prod() <= cells or (high - low < 0.6 * shape).any():
        low, high = np.zeros(2, int), shape
    side = side or max([SIDES[0], *(n for n in SIDES if n * n * FEWEST_REGIONS <= cells)])
    size = np.minimum(side, high - low)
    counts = (high - low) // size
    if shape.prod() <= cells or counts.prod() * size.prod() <= cells:
        corner = (low + motion.shifts[frame]).round().astype(int)
        return Regions.single(corner, (int(high[0] - low[0]), int(high[1] - low[1])))
    low += (high - low - counts * size) // 2
    height, width = (counts * size).tolist()
    crop = frames.read(parameters.indices[[frame]], low[None], (height, width))
    detail = _detail(crop.values[0], crop.valid[0], counts)
    odds = (detail / max(detail.mean(), 1e-30) + 0.3).ravel()
    wanted = max(cells // int(size.prod()), 1)
    # Even steps through the cumulative odds spread the regions over the frame.
    steps = (np.arange(wanted) + (np.arange(wanted) * 0.618 + 0.5) % 1) / wanted
    chosen, times = np.unique(
        np.searchsorted(odds.cumsum(), steps * odds.sum()), return_counts=True
    )
    centres = low + (np.column_stack(np.divmod(chosen, counts[1])) + 0.5) * size
    corners = (motion[[frame]].to_grid(centres)[0] - size / 2).round().astype(int)
    shares = times / odds[chosen]
    return Regions(corners, (int(size[0]), int(size[1])), shares / shares.mean())


def _detail(values: np.ndarray, valid: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each block's gradient energy above that of the quietest ones, which is noise."""
    if min(values.shape) >= 4 * counts.max():
        values, valid = binned(despiked(values), 2), binned(valid.astype(np.float32), 2) == 1
    energy = np.zeros_like(values)
    energy[1:] += np.diff(values, axis=0) ** 2 * (valid[1:] & valid[:-1])
    energy[:, 1:] += np.diff(values, axis=1) ** 2 * (valid[:, 1:] & valid[:, :-1])
    for axis, count in enumerate(counts):
        energy = np.add.reduceat(energy, np.arange(count) * energy.shape[axis] // count, axis)
    return energy - 0.9 * np.percentile(energy, 10)
