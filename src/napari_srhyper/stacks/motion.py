"""Which settings each part of a stack gets, and which plane's motion the others share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS, Motion
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Index, Layout

PER_FRAME = ("psf", "shifts", "noise_variance", "noise_groups")
SAMPLE_SIDE = 1024
SAMPLE_FRAMES = 3


def for_window(settings: Settings, frames: range, total: int) -> Settings:
    """The settings for some of a stack's `total` frames.

    What is given per frame may cover the stack, or one window, and then repeats in each.
    """
    if len(frames) == total:
        return settings
    if outside := [frame for frame in settings.exclude if not 0 <= frame < total]:
        raise InputError(f"Frame {outside[0]} cannot be excluded: the frames are 0 to {total - 1}.")
    changes: dict[str, Any] = {
        name: value[frames.start : frames.stop]
        for name in PER_FRAME
        if _length(value := getattr(settings, name)) == total
    }
    exclude = [frame - frames.start for frame in settings.exclude if frame in frames]
    return replace(settings, exclude=exclude, **changes)


def following(settings: Settings, leader: Result) -> Settings:
    """The settings for a plane that was exposed together with `leader`."""
    if not finds_motion(settings):
        return settings
    # Where the leader left a frame out, it did not find that frame's position.
    unplaced = np.flatnonzero(~leader.used).tolist()
    motion = replace(leader.motion, certain=True)
    return replace(
        settings, shifts=motion, refine=False, exclude=unplaced, extent=leader.settings.extent
    )


def drafting(settings: Settings) -> Settings:
    """The settings for the quickest image that has the same motion and levels."""
    return replace(
        settings,
        method="published" if settings.method == "published" else "sar",
        # Drafts that are compared must cover the same area.
        extent="reference" if settings.extent == "union" else settings.extent,
        output_psf=None,
        uncertainty=False,
        resolution=False,
        residuals=False,
        draws=0,
    )


def follows_drift(settings: Settings) -> bool:
    """Whether the starting positions say how the frames move. One WCS for all of them does not."""
    if isinstance(settings.shifts, Motion):
        return bool(np.ptp(settings.shifts.coefficients, axis=0).max() > NEGLIGIBLE_PIXELS)
    return settings.shifts is not None


def finds_motion(settings: Settings) -> bool:
    return settings.shifts is None or settings.refine


def leaders_of(layout: Layout) -> dict[Index, Index]:
    """For each plane, the one whose motion it takes, which may be itself."""
    groups = defaultdict(list)
    for index in np.ndindex(layout.shape):
        groups[layout.motion_group(index)].append(index)
    leaders = {key: clearest(layout, _fullest(layout, group)) for key, group in groups.items()}
    if layout.is_steady:  # only images of one channel and plane can be registered to each other
        votes: dict[Index, Counter[Index]] = defaultdict(Counter)
        for leader in leaders.values():
            votes[layout.grid_group(leader)][layout.in_window(leader, 0)] += 1
        for key, leader in leaders.items():
            ((usual, _),) = votes[layout.grid_group(leader)].most_common(1)
            leaders[key] = layout.in_window(usual, layout.frames(leader).start // layout.step)
    return {index: leaders[key] for key, group in groups.items() for index in group}


def _fullest(layout: Layout, group: list[Index]) -> list[Index]:
    """The planes that the fewest frames have drifted past. A leader cannot place those frames."""
    lost = [0 if d is None else np.isnan(d).sum() for d in map(layout.depths, group)]
    return [index for index, count in zip(group, lost, strict=True) if count == min(lost)]


def clearest(layout: Layout, group: Sequence[Index]) -> Index:
    """The plane of `group` that will register best: the most gradient above its noise."""
    if len(group) == 1:
        return group[0]
    middle = [
        slice(max(size - SAMPLE_SIDE, 0) // 2, (size + SAMPLE_SIDE) // 2)
        for size in layout.stack.frame_shape
    ]

    def clarity(index: Index) -> float:
        checkpoint()
        frames = layout.stack.select("data", layout.key(index))
        picked = np.linspace(0, layout.length - 1, SAMPLE_FRAMES).astype(int).tolist()
        return float(np.median([_clarity(frames[k, *middle]) for k in picked]))

    return max(group, key=clarity)


def _clarity(frame: Any) -> float:
    image = np.array(frame, float)
    good = np.isfinite(image)
    if not good.any() or min(image.shape) < 2:
        return 0.0
    image[~good] = np.median(image[good])
    # Hot pixels stay with the sensor, so they must not count as structure.
    smooth = ndimage.gaussian_filter(ndimage.median_filter(image, 3), 1.0)
    gradient = sum(np.mean(np.diff(smooth, axis=axis) ** 2) for axis in (0, 1))
    noise = np.mean(abs(np.diff(np.diff(image, axis=0), axis=1)))
    return float(gradient / noise**2) if noise else 0.0


def _length(value: Any) -> int | None:
    try:
        return None if isinstance(value, str) else len(value)
    except TypeError:
        return None
