"""A series of z-stacks whose focus drifts: each frame is read at the reference frame's depths."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.measure.focus import BLOCKS, busiest, focus_drift
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.lazy import FileArray, FilePlanes, in_memory
from napari_srhyper.stacks.leaders import best_to_register
from napari_srhyper.stacks.stack import COMPANIONS, RECORDED

#: Locating a peak along z takes a plane on each side of it.
FEWEST_PLANES = 3
#: The side of the square that the drift is measured in, at least and at most, in input pixels.
SIDES = (4 * BLOCKS, 192)
#: How many focal planes are compared to choose the channel that the drift is measured on.
SAMPLE_PLANES = 5


def with_focus(layout: Layout, jobs: dict[Index, Settings]) -> Layout:
    """With the drift of each set of planes that was exposed together, where there is one."""
    place, settings = layout.depth_place, next(iter(jobs.values()))
    if place is None or not settings.frame_blur or settings.method == "published":
        return layout
    if layout.shape[place] < FEWEST_PLANES or min(layout.stack.frame_shape) < SIDES[0]:
        return layout
    groups, sampled = defaultdict(list), spaced(layout.shape[place], SAMPLE_PLANES)
    for index in (index for index in jobs if index[place] in sampled):
        groups[layout.motion_group(index)].append(index)
    leaders = {key: best_to_register(layout, group) for key, group in groups.items()}
    drifts = {key: _drift(layout, index, jobs[index]) for key, index in leaders.items()}
    return replace(layout, focus={key: drift for key, drift in drifts.items() if drift.any()})


def _drift(layout: Layout, index: Index, settings: Settings) -> np.ndarray:
    """`(frame,)`: how many planes deeper than the reference frame each frame shows the scene."""
    planes, drift = _planes(layout, index, "data"), np.zeros(layout.length)
    kept = settings.kept_frames(layout.length)
    if len(kept) > 1:
        reference = settings.reference_among(kept)
        own = layout.stack.select("data", layout.key(index))
        square = busiest(in_memory(own[reference]), SIDES[1])

        def volume(k: int) -> np.ndarray:
            return np.array([in_memory(plane[kept[k], *square]) for plane in planes])

        drift[kept] = focus_drift(volume, len(kept), kept.index(reference))
    return drift


def _planes(layout: Layout, index: Index, name: str) -> list[Any]:
    """The frames of `index` at every depth, unread."""
    place = layout.depth_place
    assert place is not None
    others = ((*index[:place], z, *index[place + 1 :]) for z in range(layout.shape[place]))
    return [layout.stack.select(name, layout.key(other)) for other in others]


def in_focus(layout: Layout, index: Index, saturation: float | None) -> dict[str, Any]:
    """The "data" and the companions of one plane, as `(frame, y, x)` or `(y, x)`.

    The planes of one z-stack share their pixels, so interpolating between them blurs nothing in y
    or x. A frame that has drifted past the plane is NaN.
    """
    arrays = {name: layout.stack.select(name, layout.key(index)) for name in ("data", *COMPANIONS)}
    if (depths := layout.depths(index)) is None:
        return arrays
    for name in RECORDED:  # a dark and a flat stay with the sensor
        if arrays[name] is not None and len(arrays[name].shape) == 3:
            level = saturation if name == "data" else None
            reader = partial(_interpolated, _planes(layout, index, name), depths, name, level)
            dtype = np.result_type(arrays[name].dtype, np.float32)
            arrays[name] = FileArray(
                FilePlanes.of(reader, depths.shape, layout.stack.frame_shape, dtype)
            )
    return arrays


def _interpolated(
    planes: list[Any],
    depths: np.ndarray,
    name: str,
    saturation: float | None,
    frames: Sequence[int],
    rows: slice,
    columns: slice,
) -> Iterator[np.ndarray]:
    """A `PlaneReader` of the array `name`, interpolated along z at each frame's depth."""
    for k in frames:
        if np.isnan(depths[k]):
            yield np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan)
            continue
        weights = cubic_weights(depths[k], len(planes))
        used = np.flatnonzero(weights)
        crops = np.array([in_memory(planes[z][k % len(planes[z]), rows, columns]) for z in used])
        shares = {"data": weights, "mask": abs(weights), "variance": weights**2}[name]
        crop = np.tensordot(shares[used], crops, 1)
        # A saturated value only bounds the scene from below, and so does any mixture with it.
        yield crop if saturation is None else np.where(crops.max(0) >= saturation, saturation, crop)


def cubic_weights(depth: float, count: int) -> np.ndarray:
    """`(count,)`: Keys' cubic, which keeps the sum over planes. The end planes are repeated."""
    near = np.floor(depth) + np.arange(-1, 3)
    t = abs(near - depth)
    taps = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return np.bincount(near.clip(0, count - 1).astype(int), taps, count)
