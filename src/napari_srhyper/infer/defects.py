"""Hot and cold pixels, pairs and columns: spikes that stay on the sensor while the scene moves."""

import numpy as np

from napari_srhyper.data.filters import despiked, robust_sigma
from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.likelihood import FEWEST_FRAMES
from napari_srhyper.model.motion import Motion

#: A spike must stand this far above the frames' typical roughness.
SIGMAS = 5.5
#: The eight neighbours, those that share an edge first.
RING = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1)])


def sensor_defects(frames: Frames, indices: np.ndarray, motion: Motion) -> np.ndarray:
    """`(n, 2)` pixels, judged on the frames that moved farthest in each direction."""
    along = motion.shifts @ RING.T
    middle = np.hypot(*(motion.shifts - motion.shifts.mean(0)).T).argmin()
    chosen = list(dict.fromkeys([*along.argmax(0), middle]))
    if len(chosen) < FEWEST_FRAMES or min(frames.shape) < 8:
        return np.empty((0, 2), int)
    places, sigma = _sharp_pixels(frames.whole(indices[middle]).values)
    probes = places[:1] if motion.is_translation else places
    travels = np.ptp(motion[chosen].to_grid(probes) @ RING.T / np.hypot(*RING.T), axis=0)
    travels = np.broadcast_to(travels, (len(places), len(RING)))
    # A star's peak must change pixels if it moves by more than one. If it moves by half of one, a
    # neighbour must rise. If it moves less, it cannot be told from a defect.
    strictness = np.interp(travels[:, :4].max(1), (0.5, 1.3), (2, 0))
    # A line may slide along itself, so groups of pixels need motion in every direction.
    lone, grouped = travels[:, :4].max(1) > 0.5, travels.min(1) > 1.2
    first, last = np.zeros(len(places)), np.array(frames.shape) - 1
    for k in chosen:
        kept = lone | grouped
        places, strictness, first = places[kept], strictness[kept], first[kept]
        lone, grouped = lone[kept], grouped[kept]
        if not len(places):
            break
        values = frames.whole(indices[k]).values
        around = last - abs(last - abs(places[:, None] + RING))
        above = values[places[:, 0], places[:, 1], None] - values[around[..., 0], around[..., 1]]
        if k == chosen[0]:
            first = np.median(above, axis=1)
        above *= np.sign(first)[:, None]
        lone &= above[:, :4].min(1) > np.maximum(
            strictness * np.ptp(above[:, :4], axis=1), SIGMAS * sigma
        )
        above.sort()
        grouped &= above[:, 2] > np.maximum(0.5 * abs(first), SIGMAS * sigma)
        grouped &= above[:, 4] < 2 * abs(first)
    return places[lone | grouped]


def _sharp_pixels(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Pixels that stand out along a row or a column, and the frame's typical roughness."""
    sigma = robust_sigma(np.diff(values[:: len(values) // 64 + 1], 2)) / np.sqrt(6)
    spikes = values - despiked(values)
    sharp = np.flatnonzero(abs(spikes) > SIGMAS * sigma)
    return np.column_stack(np.divmod(sharp, values.shape[1])), sigma
