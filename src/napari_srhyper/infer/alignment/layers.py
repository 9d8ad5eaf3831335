"""Tell the scene from what else the frames share: a pattern on the sensor, or interference.

Frames are first aligned as they are. If that leaves a second layer behind, they are aligned again
without what the camera may have added, and the account that leaves less is taken.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from napari_srhyper.data.filters import binned, spaced
from napari_srhyper.infer.alignment.features import local_energy
from napari_srhyper.infer.alignment.matching import BEYOND_CHANCE, Template
from napari_srhyper.infer.alignment.sample import Sample
from napari_srhyper.infer.alignment.sensor import (
    fixed_pattern,
    without_interference,
    without_stripes,
)
from napari_srhyper.infer.alignment.views import Views
from napari_srhyper.infer.alignment.warps import warped

#: The difference of two frames cannot tell a pattern from a scene.
FEWEST_FRAMES = 3
#: If aligning leaves less than this share of the frames' differences, nothing else is in play.
EXPLAINED = 0.1
#: Residuals are interference if its removal leaves less than this share of them.
WITHOUT_INTERFERENCE = 0.25
#: A fringe fills a few Fourier coefficients, so it counts as fewer independent pixels than this.
FRINGE_SAMPLES = 30
#: Cameras do not shear. By this many pixels at the edge, a fit may be stretching from a fixed edge
#: to a scene that moves.
SHEAR = 0.3
#: Layers are measured on this many frames, and their extent in this many blocks a side.
PROBES, BLOCKS = 5, 6
#: What the camera adds must explain more than this share of the misfit.
CLEARLY = 0.1


def aligned_on_the_scene(views: Views, chosen: list[int], turning: bool) -> Sample:
    """The sample of the `chosen` frames."""
    plain = Sample(list(views.of(chosen)), turning)
    if len(plain.matches) < FEWEST_FRAMES or not _has_second_layer(views, plain):
        return plain
    cleaned = Sample(plain.views, turning, sensor=True)
    is_clear = 2 * sum(match.is_clear for match in cleaned.matches.values()) > len(cleaned.matches)
    if not is_clear:
        return plain
    is_patterned = views.share_sharp_pixels(plain.views[0], plain.views[-1])
    # One thing that moves over a still scene is not the scene, unless that is a pattern.
    if not is_patterned and _is_broadband(plain) and 2 * _extent(cleaned) < _extent(plain):
        return plain
    return cleaned if _leaves_less(cleaned, plain, is_patterned) else plain


def _is_broadband(sample: Sample) -> bool:
    """Whether the frames were aligned, and on more than a fringe."""
    return sample.is_aligned and sample.usual.samples > FRINGE_SAMPLES


def _probes(sample: Sample) -> tuple[list[int], np.ndarray]:
    """A few frames, and their aligned features where all of them overlap."""
    some = [sample.kept[i] for i in spaced(len(sample.kept), PROBES)]
    views, seen = zip(
        *(warped(sample.features[k], sample.matches[k].affine) for k in some), strict=True
    )
    return some, np.array(views) * np.all(seen, 0)


def _has_second_layer(frames: Views, sample: Sample) -> bool:
    """The signs: shear, shared sharp pixels, and residuals that are narrow-band or correlate."""
    if not sample.is_aligned or len(sample.kept) < FEWEST_FRAMES:
        return True
    (a, b), (c, d) = np.array(sample.affines(sample.kept))[:, :, :2].transpose(1, 2, 0)
    if np.hypot(a - d, b + c).max() * max(sample.pattern.shape) / 4 > SHEAR:
        return True
    some, views = _probes(sample)
    residuals = views - views.mean(0)
    differences = np.var([sample.features[k] for k in some], 0) * views.any(0)
    energy = float(np.vdot(residuals, residuals))
    if _is_broadband(sample) and energy <= EXPLAINED * len(some) * differences.sum():
        return False
    if frames.share_sharp_pixels(sample.views[0], sample.views[-1]):
        return True
    residuals = np.array([without_interference(r) for r in residuals])
    if np.vdot(residuals, residuals) < WITHOUT_INTERFERENCE * energy:
        return True
    heights = [Template(a).correlated(b, np.eye(2))[0].max() for a, b in pairwise(residuals)]
    return bool(np.median(heights) ** 2 / 2 > np.log(views[0].size) + BEYOND_CHANCE / 2)


def _leaves_less(cleaned: Sample, plain: Sample, is_patterned: bool) -> bool:
    """Whether its positions fit clearly better, when both may fit a pattern and interference.

    Each neighbourhood has one vote, so a comet cannot outvote the stars. Against a known pattern
    the size of the misfit counts too, or one planet could never win.
    """
    kept = [k for k in cleaned.kept if k in plain.matches]
    if len(kept) < FEWEST_FRAMES:
        return False
    bands = np.array([plain.views[k].band for k in kept])
    residuals = (fixed_pattern(bands, s.affines(kept), s.pattern)[1] for s in (cleaned, plain))
    pairs = list(zip(*residuals, strict=True))

    def cost_ratio(forgiven: Callable[[np.ndarray], np.ndarray]) -> float:
        costs = np.zeros(2)
        for pair in pairs:  # stacked, so that they share one floor
            energy, floor = local_energy(np.vstack([forgiven(r) for r in pair]))
            votes = np.log1p(energy / floor) if is_patterned else energy / (energy + floor)
            costs += votes.reshape(2, -1).sum(1)
        # Frames that move let the pattern absorb one more frame's worth of the noise.
        return costs[0] / (len(kept) - 2) / (costs[1] / (len(kept) - 1))

    # A lattice of beads has the spikes of interference, but too many of them to align by chance.
    return cost_ratio(without_interference) < 1 - CLEARLY and not (
        _is_broadband(plain) and cost_ratio(without_stripes) > 1
    )


def _extent(sample: Sample) -> float:
    """The effective number of blocks in which the aligned frames share detail."""
    views = _probes(sample)[1]
    shared = views.sum(0) ** 2 - (views**2).sum(0)
    blocks = binned(shared, min(shared.shape) // BLOCKS)
    return float(blocks.sum() ** 2 / (np.vdot(blocks, blocks) + 1e-30))
