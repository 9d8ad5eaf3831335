"""A brightness scale that is linear on the sky and compressed above it.

Stars, beads and filaments are steep in brightness but gentle on this scale, and a dark ring around
them is a large step on it. Where the scene dips as much as it rises, the scale is almost linear.
"""

import numpy as np

from napari_srhyper.data.filters import despiked, enlarged, over_3x3
from napari_srhyper.model.stencils import smoothed

#: Steps of the filters that find the sky and the dips below it: 15 and 31 input pixels across.
STEPS, WIDE_STEPS = (1, 2, 4), (8,)
#: The scale follows brightness to this power, from `KNEE` dips above the sky.
POWER = 1 / 3
KNEE = 3.0
#: Deconvolution deepens dips, so the floor lies this many of them below the sky.
FLOOR = 1.7


class Stretch:
    """Made from the aligned mean, which has no rings."""

    def __init__(self, mean: np.ndarray, noise: float, factor: int) -> None:
        """`noise` is the standard deviation of the mean on the sky."""
        sky, dip = _sky_and_dip(mean, mean, STEPS)
        wide_sky, wide_dip = _sky_and_dip(sky, sky - dip, WIDE_STEPS)
        # In a crowded place the nearby sky is not the true one.
        floor = np.maximum(sky - FLOOR * dip, wide_sky - FLOOR * wide_dip)
        self.sky, dip, floor = (enlarged(smoothed(a, 2), factor) for a in (sky, dip, floor))
        self.span = KNEE * np.maximum(dip, np.float32(noise))
        self.lowest = 1 + np.clip((floor - self.sky) / self.span, -FLOOR / KNEE, 0)
        self.floor = self.sky + self.span * (self.lowest - 1)

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`image` on this scale, cut off at the floor; the slope; and the part that was cut off.

        Rings below the floor then count as errors, and cannot excuse themselves as roughness.
        """
        height = image - self.sky
        height /= self.span
        height += 1
        kept = np.maximum(height, self.lowest)
        root = np.log(kept)
        root *= POWER
        np.exp(root, out=root)
        height -= kept
        slope = np.divide(root, kept, out=kept)
        height *= self.span
        height *= slope
        root -= 1
        root *= self.span
        root *= 1 / POWER
        root += self.sky
        return root, slope, height


def _sky_and_dip(
    levels: np.ndarray, darkest: np.ndarray, steps: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    sky = despiked(levels, steps)
    for step in steps:
        darkest = over_3x3(np.minimum, darkest, step)
    return sky, sky - darkest
