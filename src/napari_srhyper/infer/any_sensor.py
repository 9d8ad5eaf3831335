"""The first looks at whole frames, which must not take a colour mosaic for detail."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data import blank
from napari_srhyper.data.filters import over_3x3, repeated
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.raw import RawFrames, Superpixels
from napari_srhyper.infer import alignment, defects
from napari_srhyper.model.bayer import PHASES
from napari_srhyper.model.motion import Motion, lattice


def align(frames: Frames, indices: np.ndarray, start: Motion, turning: bool) -> alignment.Alignment:
    """`alignment.align`, for raw frames on their 2 x 2 blocks."""
    if not isinstance(frames, RawFrames):
        return alignment.align(frames, indices, start, turning)
    blocks = Superpixels.of(frames)
    found = alignment.align(blocks, indices, _resampled(start, blocks.shape, 2, 0.5), turning)
    return replace(found, motion=_resampled(found.motion, frames.shape, 0.5, -0.25))


def blank_pixels(frames: Frames, indices: np.ndarray, motion: Motion) -> np.ndarray | None:
    """`blank.blank_pixels`, for raw frames in whole blocks, since an empty colour is not blank."""
    if not isinstance(frames, RawFrames):
        return blank.blank_pixels(frames, indices, motion)
    blocks = Superpixels.of(replace(frames, dark=None, flat=None))
    if (
        found := blank.blank_pixels(blocks, indices, _resampled(motion, blocks.shape, 2, 0.5))
    ) is None:
        return None
    odd = [(0, n % 2) for n in frames.shape]
    return over_3x3(np.logical_or, np.pad(repeated(found, 2), odd, "edge"))


def sensor_defects(frames: Frames, indices: np.ndarray, motion: Motion) -> np.ndarray:
    """`defects.sensor_defects`, for raw frames among the pixels of one place in the pattern."""
    if not isinstance(frames, RawFrames):
        return defects.sensor_defects(frames, indices, motion)
    found = []
    for place in PHASES:
        part = frames.phase(*place)
        halved = _resampled(motion, part.shape, 2, np.array(place))
        found.append(2 * defects.sensor_defects(part, indices, halved) + place)
    return np.concatenate(found)


def _resampled(
    motion: Motion, shape: tuple[int, int], pitch: float, first: np.ndarray | float
) -> Motion:
    """The motion of frames of `shape`, whose pixel p lies at `first + pitch * p` in `motion`'s."""
    if motion.is_translation:
        return Motion.from_shifts(motion.shifts / pitch, shape)
    points = lattice(shape)
    mapped = (motion.to_grid(first + pitch * points) - first) / pitch
    return Motion.from_points(points, mapped, shape)
