"""The leader of planes that were exposed together: the one on which their motion is found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.lazy import in_memory

#: Planes are compared in a central square of at most this many pixels a side, in this many frames.
SAMPLE_SIDE = 1024
SAMPLE_FRAMES = 3


def leaders_of(layout: Layout) -> dict[Index, Index]:
    """For each plane, the one whose motion it takes, which may be itself."""
    groups = defaultdict(list)
    for index in np.ndindex(layout.shape):
        groups[layout.motion_group(index)].append(index)
    leaders = {
        key: best_to_register(layout, _least_drifted(layout, group))
        for key, group in groups.items()
    }
    if layout.is_steady:  # only images of one channel and plane can be registered to each other
        votes: dict[Index, Counter[Index]] = defaultdict(Counter)
        for leader in leaders.values():
            votes[layout.grid_group(leader)][layout.in_window(leader, 0)] += 1
        for key, leader in leaders.items():
            ((usual, _),) = votes[layout.grid_group(leader)].most_common(1)
            leaders[key] = layout.in_window(usual, layout.frames(leader).start // layout.step)
    return {index: leaders[key] for key, group in groups.items() for index in group}


def _least_drifted(layout: Layout, group: list[Index]) -> list[Index]:
    """The planes that the fewest frames have drifted past. A leader cannot place those frames."""
    lost = [0 if d is None else np.isnan(d).sum() for d in map(layout.depths, group)]
    return [index for index, count in zip(group, lost, strict=True) if count == min(lost)]


def best_to_register(layout: Layout, group: Sequence[Index]) -> Index:
    """The plane of `group` that will register best: the most gradient above its noise."""
    if len(group) == 1:
        return group[0]
    middle = [
        slice(max(size - SAMPLE_SIDE, 0) // 2, (size + SAMPLE_SIDE) // 2)
        for size in layout.stack.frame_shape
    ]

    def score(index: Index) -> float:
        checkpoint()
        frames = layout.stack.select("data", layout.key(index))
        picked = np.linspace(0, layout.length - 1, SAMPLE_FRAMES).astype(int).tolist()
        return float(np.median([_gradient_to_noise(frames[k, *middle]) for k in picked]))

    return max(group, key=score)


def _gradient_to_noise(frame: Any) -> float:
    """The mean squared gradient of a smoothed `(y, x)` frame, over a measure of its noise power."""
    image = in_memory(frame).astype(float)
    good = np.isfinite(image)
    if not good.any() or min(image.shape) < 2:
        return 0.0
    image[~good] = np.median(image[good])
    # Hot pixels stay with the sensor, so they must not count as structure.
    smooth = ndimage.gaussian_filter(ndimage.median_filter(image, 3), 1.0)
    gradient = sum(np.mean(np.diff(smooth, axis=axis) ** 2) for axis in (0, 1))
    noise = np.mean(abs(np.diff(np.diff(image, axis=0), axis=1)))
    return float(gradient / noise**2) if noise else 0.0
