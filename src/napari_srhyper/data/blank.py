"""Field stops, padding and burnt-in text: patches that never change while the scene moves.

A black sky or a saturated star never changes either. But where other frames show the same place
of the scene, they agree with it, and they contradict a blank patch.
"""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import over_3x3, robust_sigma, spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.model.motion import Motion

#: In input pixels. Frames that are closer may disagree about an edge just by their sampling.
LEAST_TRAVEL = 2
#: Fewer pixels may be equal by chance.
SMALLEST_PATCH = 8
#: Behind a field stop, pixels stay within this many sigmas of the darkest level.
DARK_SIGMAS = 6.0
#: Exactly equal pixels may differ from the scene by this much of the frames' spread, by rounding.
ROUNDING = 1e-2
#: A contradiction is this many times larger than either, and this share of the rim shows one.
CONTRADICTION, MOST = 3.0, 0.8
#: A first glance takes about this many pixels.
GLANCE_PIXELS = 130**2
#: The most pixels of all rims that are compared.
RIM_SAMPLES = 4000


def blank_pixels(frames: Frames, indices: np.ndarray, motion: Motion) -> np.ndarray | None:
    """`(y, x)`, or None if there are none."""
    shifts = motion.shifts
    chosen = np.unique([shifts.argmin(0), shifts.argmax(0), [0, len(shifts) // 2]])
    if np.ptp(shifts, axis=0).max() < LEAST_TRAVEL - 1 or len(chosen) < 3:
        return None
    raw, rounding = (
        replace(frames, dark=None, flat=None),
        max(ROUNDING, frames.digit / frames.scale / 2),
    )

    # Most stacks are ruled out on a few of their pixels.
    step = math.isqrt(frames.shape[0] * frames.shape[1] // GLANCE_PIXELS) | 1
    crop = raw.read(indices[chosen], np.zeros((len(chosen), 2), int), frames.shape)
    values, valid = crop.values, np.logical_and.reduce(crop.valid)
    if not valid[::step, ::step].any():
        return None
    some = values[:, ::step, ::step][:, valid[::step, ::step]]
    floor = np.percentile(some[:2].mean(0), 1)
    dark = DARK_SIGMAS * robust_sigma(np.diff(some[:2, some[:2].mean(0) <= floor], axis=0)) / 2**0.5
    above = some.max(0) - floor
    # Between a field stop and the scene, few pixels have a level in between.
    has_gap = np.count_nonzero(above < CONTRADICTION * dark) < 2 * np.count_nonzero(above < dark)
    has_equals = np.count_nonzero(np.ptp(some, axis=0) == 0) > 1
    if not (has_gap or has_equals):
        return None
    low, high, blank = values.min(0), values.max(0), np.zeros_like(valid)
    for steady, tolerance in ((low == high, rounding), (high < floor + dark, max(dark, rounding))):
        if np.count_nonzero(steady := steady & valid) >= SMALLEST_PATCH:
            blank |= _contradicted(steady, values, valid, motion[chosen], CONTRADICTION * tolerance)
    return blank if blank.any() else None


def _contradicted(
    steady: np.ndarray, values: np.ndarray, valid: np.ndarray, motion: Motion, least: float
) -> np.ndarray:
    """The `steady` patches from whose rims the other frames' `values` differ by at `least`."""
    places = np.flatnonzero(steady & over_3x3(np.logical_or, valid & ~steady))
    places = places[spaced(len(places), RIM_SAMPLES)]
    rim, last = np.column_stack(np.divmod(places, steady.shape[1])), np.subtract(steady.shape, 1)
    asked, contradicted = np.zeros((2, len(rim)))
    for a, b in itertools.permutations(range(len(values)), 2):
        there = motion[[b]].to_frames(motion[[a]].to_grid(rim)[0])[0]
        y, x = there.round().astype(int).clip(0, last).T
        counts = valid[y, x] & ~steady[y, x] & (abs(there - rim).max(1) > LEAST_TRAVEL - 0.5)
        counts &= ((there > -0.5) & (there < last + 0.5)).all(1)
        asked += counts
        contradicted += counts & (abs(values[b, y, x] - values[a].take(places)) > least)
    if np.count_nonzero(contradicted > MOST * asked) < SMALLEST_PATCH:
        return np.zeros_like(steady)
    patches, count = ndimage.label(steady, np.ones((3, 3)))
    votes = np.bincount(patches.take(places), contradicted - MOST * asked, count + 1)
    is_blank = (votes > 0) & (np.bincount(patches.ravel()) >= SMALLEST_PATCH)
    return is_blank[patches]
