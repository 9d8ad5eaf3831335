"""Tell short exposures from long ones, which differ too much to be fitted as one burst."""

import itertools
import math
from dataclasses import replace

import numpy as np

from napari_srhyper.data.filters import binned, high_pass, robust_sigma
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.data.screening import find_saturation
from napari_srhyper.model.parameters import Parameters

#: Frames fall into classes where their gains, in order, step by this many times.
STEP = 3.0
#: Longer bursts are videos, whose exposure does not jump.
MOST_FRAMES = 100
#: The middle of the frames is compared, up to this many input pixels a side, in blocks that hold
#: the light of a defocused star too.
SIDE, BLOCK = 384, 6
#: The quick test takes about this many pixels of all frames together, at most.
GLANCE_PIXELS = 2**20
#: The share of the blocks that count as bright, and their least number.
BRIGHTEST, FEWEST = 0.03, 5


def may_differ(frames: Frames, indices: np.ndarray) -> bool:
    """A quick test that needs no positions: whether the contrast steps between frames."""
    if not 1 < len(indices) <= MOST_FRAMES or min(frames.shape) < FEWEST * BLOCK:
        return False
    corner, shape = _middle(frames, math.isqrt(GLANCE_PIXELS // len(indices)))
    crop, contrasts = frames.read(indices, np.tile(corner, (len(indices), 1)), shape), []
    wholes = binned(crop.valid.astype(np.float32), BLOCK) == 1
    for means, whole in zip(binned(crop.values, BLOCK), wholes, strict=True):
        if (blocks := means[whole]).size > FEWEST:
            heights = abs(blocks - np.median(blocks))
            contrasts.append(np.median(heights[_brightest(heights)]))
    # Noise and saturation hide part of the step.
    return any(high > STEP / 2 * low for low, high in itertools.pairwise(sorted(contrasts)))


def exposure_classes(frames: Frames, aligned: Parameters) -> np.ndarray:
    """`(frame,)`: the rough gain of each frame's class. It is 1 for the longest exposures."""
    corner, shape = _middle(frames)
    regions = Regions.single(corner + np.median(aligned.motion.shifts, 0).astype(int), shape)
    patch = Patch(frames, aligned, regions)
    if frames.saturation is None:
        longest = aligned.indices[[np.argmax(patch.values.std((1, 2)))]]
        patch = Patch(
            replace(frames, saturation=find_saturation(frames, longest)), aligned, regions
        )
    sound = (patch.valid if patch.saturated is None else patch.valid & ~patch.saturated).all(0)
    common, ones = binned(sound.astype(np.float32), BLOCK) == 1, np.ones(len(aligned))
    if np.count_nonzero(common) < 2 * FEWEST:
        return ones
    blocks = binned(patch.values, BLOCK)[:, common]
    heights = blocks - np.median(blocks, axis=1, keepdims=True)
    scene = np.median(heights, axis=0)
    top = _brightest(abs(scene))
    low, gains = np.percentile(heights[:, top] / (scene[top] + 1e-30), (25, 50), axis=1)
    noises = np.array([robust_sigma(high_pass(a)[sound]) for a in patch.values]) / BLOCK
    # A frame that shows something else, or too little, is left for the fit to judge.
    is_clear = (2 * low > gains) & (gains * np.median(abs(scene[top])) > 3 * noises)
    order = np.flatnonzero(is_clear)[np.argsort(-gains[is_clear])]
    longest, *shorter = np.split(
        order, np.flatnonzero(gains[order[:-1]] > STEP * gains[order[1:]]) + 1
    )
    for members in shorter:
        ones[members] = np.median(gains[members]) / np.median(gains[longest])
    return ones


def _middle(frames: Frames, most: int = SIDE) -> tuple[np.ndarray, tuple[int, int]]:
    height, width = (min(size, most, SIDE) for size in frames.shape)
    return np.subtract(frames.shape, (height, width)) // 2, (height, width)


def _brightest(heights: np.ndarray) -> np.ndarray:
    return np.argsort(-heights)[: max(int(BRIGHTEST * len(heights)), FEWEST)]
