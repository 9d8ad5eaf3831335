"""Measure the PSF on the stars or beads in the frames.

A sample at the offset d from a star is `flux * E(d) + sky`. E is the effective PSF, which holds the
sensor's pixel, and it is tabulated on steps much finer than a pixel. The stars' many sub-pixel
phases fill that table even when each is narrower than a pixel. Stars and table are fitted in turn.

E is a Moffat profile, plus those rings, spikes and knots that two halves of the stars agree on. So
it is the measured shape as far as the stars are bright enough to show it, and smooth beyond.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.measure.moffat_fit import Moffat
from napari_srhyper.measure.star_stamps import NO_STARS, Stamps
from napari_srhyper.model.psf import PSF
from napari_srhyper.model.sampled_psf import SampledPSF

ROUNDS = 6
#: The table's steps to a star's FWHM.
STEPS_PER_WIDTH = 6
#: No star follows the PSF closer than this share of the value, so the brightest do not rule alone.
STAR_ERROR = 0.02
#: Of Student's distribution, under which a neighbour in one stamp is outvoted by the other stamps.
DEGREES_OF_FREEDOM = 4
#: The Gaussian windows of coarse and fine detail, in steps of the table.
WINDOWS = (3.0, 0.8)
#: Detail counts as far as its power exceeds this many times that of its noise.
SIGNIFICANT = 4.0
#: Each pass adds the detail that the windows smoothed away in the last.
PASSES = 3
#: Detail below this share of the light does not warrant an image in place of a formula.
NEGLIGIBLE_DETAIL = 0.02
#: Peaks whose cores typically miss the PSF by this share, beyond their noise, are not stars.
UNLIKE = 0.25

Average = Callable[[np.ndarray], np.ndarray]


def measure_psf(stamps: Stamps, fill_factor: float) -> tuple[PSF, str]:
    """The PSF, and a sentence on how it was found."""
    step = stamps.width / STEPS_PER_WIDTH
    axis = np.arange(-(count := int(stamps.reach / step)), count + 1) * step
    radii = np.hypot(axis[:, None], axis)
    is_rim = abs(radii - axis[-1]) < stamps.width
    moffat = Moffat.about(max(stamps.width - 0.5, 0.6), fill_factor)
    table, stars = moffat.table(axis), _Stars.first(stamps)
    for _ in range(ROUNDS):
        checkpoint()
        stars = stars.refitted(stamps, table, step)
        halves, precisions = stars.halves(stamps, table, step)
        measured = (halves * precisions).sum(0) / (precisions.sum(0) + 1e-30)
        moffat, profile = moffat.fitted(axis, measured, precisions.sum(0))
        # Light that is spread as evenly as at the rim cannot be told from the sky.
        left, on_rim = halves - profile, precisions * is_rim
        left -= np.vdot(left, on_rim) / (on_rim.sum() + 1e-30)
        table = profile + _agreed_detail(left, precisions, radii / step)
    if np.median(stars.misfits) > UNLIKE:
        raise InputError(NO_STARS)
    used = np.count_nonzero(stars.is_sound)
    sentence = (
        f"The PSF was measured on {used} stars or beads: FWHM {moffat.fwhm:.2f} input pixels."
    )
    is_plain = abs(table - profile).sum() < NEGLIGIBLE_DETAIL * profile.sum()
    if is_plain and (formula := moffat.formula()) is not None:
        return formula, sentence
    table -= table[is_rim].mean()  # so that it ends without a step
    return SampledPSF(table * (radii < axis[-1]), step, includes_pixel=True), sentence


@dataclass(frozen=True)
class _Stars:
    #: `(star, 4)`: height, y, x and sky.
    values: np.ndarray
    #: `(star, sample)`
    weights: np.ndarray
    residuals: np.ndarray
    #: `(star,)`: the residuals in each core beyond their noise, as a share of the star.
    misfits: np.ndarray

    @classmethod
    def first(cls, stamps: Stamps) -> _Stars:
        known = np.ma.masked_where(stamps.precisions == 0, stamps.values)
        skies, is_core = np.ma.median(known, 1), np.hypot(*stamps.places) < stamps.width
        light = ((known - skies[:, None]) * is_core).filled(0).clip(0) ** 2 + 1e-30
        y, x = (stamps.places * light).sum(-1) / light.sum(-1)
        values = np.column_stack([np.sqrt(light.max(1)), y, x, skies.filled(0)])
        return cls(values, stamps.precisions, np.zeros_like(light), np.zeros(len(y)))

    @property
    def is_sound(self) -> np.ndarray:
        """Blends and galaxies fit much worse than most."""
        return self.misfits <= 2 * np.median(self.misfits) + 2 * STAR_ERROR

    def _nodes(self, stamps: Stamps, table: np.ndarray, step: float) -> np.ndarray:
        return (stamps.places - self.values.T[1:3, :, None]) / step + len(table) // 2

    def refitted(self, stamps: Stamps, table: np.ndarray, step: float) -> _Stars:
        """One Gauss-Newton step for each star, and the weights that follow from its residuals."""
        nodes = self._nodes(stamps, table, step)
        shape = ndimage.map_coordinates(table, nodes, mode="nearest")
        slopes = [ndimage.map_coordinates(a, nodes, order=1) for a in np.gradient(table, step)]
        heights, skies = self.values[:, :1], self.values[:, 3:]
        jacobian = np.stack([shape, *(-heights * a for a in slopes), np.ones_like(shape)], 1)
        residuals = stamps.values - heights * shape - skies
        weighted = jacobian * self.weights[:, None]
        change = np.linalg.pinv(weighted @ jacobian.mT) @ (weighted @ residuals[..., None])
        change[:, 1:3] = change[:, 1:3].clip(-stamps.width / 3, stamps.width / 3)
        residuals -= (change.mT @ jacobian)[:, 0]
        values = self.values + change[..., 0]
        model = values[:, :1] * shape
        precisions = stamps.precisions / (1 + stamps.precisions * (STAR_ERROR * model) ** 2)
        robust = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + precisions * residuals**2)
        core = (shape > 0.05 * table.max()) & (precisions > 0)
        excess = (core * (residuals**2 - 1 / (stamps.precisions + 1e-30))).sum(1)
        misfits = np.sqrt(excess.clip(0) / ((core * model**2).sum(1) + 1e-30))
        return _Stars(values, precisions * robust, residuals, misfits)

    def halves(
        self, stamps: Stamps, table: np.ndarray, step: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """`(2, y, x)`: the table as every other star shows it, and the precision of that."""
        nodes = self._nodes(stamps, table, step).round().astype(int)
        inside = ((nodes >= 0) & (nodes < len(table))).all(0)
        half = np.cumsum(self.is_sound)[:, None] % 2
        bins = (half * table.size + nodes[0] * len(table) + nodes[1])[inside]
        heights = self.values[:, :1].clip(0) * self.is_sound[:, None]
        sums, precisions = (
            np.bincount(bins, (self.weights * heights * a)[inside], 2 * table.size).reshape(
                2, *table.shape
            )
            for a in (self.residuals, heights)
        )
        return table + sums / (precisions + 1e-30), precisions


def _agreed_detail(halves: np.ndarray, precisions: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """What both `(2, y, x)` halves show: rings, then coarse and fine detail. `radii` are steps."""
    rings = np.round(STEPS_PER_WIDTH * np.arcsinh(radii / STEPS_PER_WIDTH), 0).astype(int)

    def around_rings(values: np.ndarray) -> np.ndarray:
        return np.bincount(rings.ravel(), values.ravel())[rings]

    detail = np.zeros(radii.shape)
    for _ in range(PASSES):
        found = _shrunk(halves - detail, precisions, around_rings, 1.0, lambda power: power)
        detail += ndimage.gaussian_filter(found, WINDOWS[-1], mode="nearest")
        for sigma in WINDOWS:
            window, wider = (partial(ndimage.gaussian_filter, sigma=s) for s in (sigma, 2 * sigma))
            detail += _shrunk(halves - detail, precisions, window, 4 * np.pi * sigma**2, wider)
    return detail


def _shrunk(
    halves: np.ndarray, precisions: np.ndarray, window: Average, area: float, pool: Average
) -> np.ndarray:
    """The weighted mean in a `window`, times the share of its `pool`ed power that is not noise.

    `area` takes the window's output to a sum. The noise is that which the precisions state, or half
    the difference of the halves if that is more.
    """
    sums, totals = (
        np.array([window(half) for half in a]) for a in (halves * precisions, precisions)
    )
    mean, (one, other) = sums.sum(0) / (totals.sum(0) + 1e-30), sums / (totals + 1e-30)
    noise = np.maximum(pool(1 / (area * totals.sum(0) + 1e-30)), pool((one - other) ** 2) / 4)
    return mean * np.clip(1 - SIGNIFICANT * noise / (pool(mean**2) + 1e-30), 0, 1)
