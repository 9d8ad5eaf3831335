"""Isolated stars or beads, with the samples that all frames have around each."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import despiked, over_3x3, robust_sigma
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.errors import InputError
from napari_srhyper.infer.likelihood import Likelihood
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.psf import FWHM_PER_SIGMA

NO_STARS = (
    "No isolated, unsaturated stars or beads were found to measure the PSF on. "
    "Give the PSF from the optics or as an image, or use none."
)
#: In input pixels: the widest star, and the Gaussian that the search smooths the frames' mean by.
WIDEST_FWHM, SMOOTHING = 8, 0.6
#: A peak is a candidate from this many standard deviations of the smoothed mean.
DETECTION = 8.0
#: A star is isolated if nothing just outside it reaches this share of its peak, beyond the noise.
NEIGHBOUR_SHARE = 0.1
#: The wings are followed to this many widths, if that is at most so many input pixels.
WING_WIDTHS, WING_PIXELS = 8, 14
#: The brightest stars are taken, up to this many samples in all, but at least this many stars.
MOST_SAMPLES, FEWEST_STARS = 400_000, 8


@dataclass(frozen=True)
class Stamps:
    """Brightest first. Arrays are `(star, sample)`, in the scene's levels and in input pixels."""

    values: np.ndarray
    #: Zero for samples that are missing, saturated or outliers.
    precisions: np.ndarray
    #: `(2, star, sample)`: (y, x) from the star's brightest cell.
    places: np.ndarray
    #: The stars' rough FWHM in a frame, and how far the samples reach.
    width: float
    reach: int

    @classmethod
    def of(cls, patch: Patch, parameters: Parameters) -> Stamps:
        weights = Likelihood(patch, parameters).first_weights
        precisions = weights.precision * ~weights.outliers
        mean = patch.inside(patch.mean(parameters, weights.even * ~weights.outliers)[0])
        if patch.saturated is not None:
            precisions *= ~over_3x3(np.logical_or, patch.saturated)
        is_measured = over_3x3(np.logical_and, precisions.any(0))
        found, width = _find_stars(patch.split(mean), patch.split(is_measured))
        reach = round(max(min(WING_WIDTHS * width, WING_PIXELS), 3 * width))
        steps = np.argwhere(np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) <= reach)
        steps -= reach
        found = found[: max(MOST_SAMPLES // (len(steps) * len(parameters)), FEWEST_STARS)]
        cells = found[:, None, 1:] + steps
        inside = ((cells >= 0) & (cells < patch.regions.shape)).all(-1)
        y, x = np.moveaxis(cells * inside[..., None], -1, 0)
        y = y + found[:, :1] * patch.pitch

        def around(frames: np.ndarray) -> np.ndarray:
            picked = np.broadcast_to(frames, patch.values.shape)[:, y, x] * inside
            return picked.swapaxes(0, 1).reshape(len(found), -1).astype(float)

        gains, moves = per_frame(parameters.gains), patch.camera(parameters).displacements
        moves = moves[:, :, None, None] if moves.ndim == 2 else moves
        places = [around(moves[:, a]) + np.tile(steps[:, a], len(moves)) for a in (0, 1)]
        values = (patch.values - per_frame(parameters.offsets)) / gains
        return cls(around(values), around(precisions * gains**2), np.array(places), width, reach)


def _find_stars(mean: np.ndarray, is_measured: np.ndarray) -> tuple[np.ndarray, float]:
    """The `(region, y, x)` of the narrow, isolated peaks, and their FWHM in a frame."""
    image = ndimage.gaussian_filter(mean, (0, SMOOTHING, SMOOTHING))
    heights = image - despiked(image, (1, 2, 4, 8))
    # The smoothing leaves about half of the noise, and differences have root 2 times as much.
    noise = robust_sigma(np.diff(mean)[is_measured[..., 1:]]) / (2 * np.sqrt(2))
    tops = (image == ndimage.maximum_filter(image, (1, 7, 7))) & (heights > DETECTION * noise)
    tops &= is_measured
    found, half = [], round(1.5 * WIDEST_FWHM + 3)
    for region, y, x in np.argwhere(tops)[np.argsort(-heights[tops])][: MOST_SAMPLES // 500]:
        top, left = max(y - half, 0), max(x - half, 0)
        near, own = image[region, top : y + half + 1, left : x + half + 1], (y - top, x - left)
        near = near - np.median(near)
        labels = ndimage.label(near > near[own] / 2)[0]
        width = 2 * np.sqrt(np.sum(labels == labels[own]) / np.pi)
        distances = np.hypot(*(np.indices(near.shape) - np.reshape(own, (2, 1, 1))))
        ring = near[(distances > 1.5 * width) & (distances < 1.5 * width + 2)]
        bound = NEIGHBOUR_SHARE * near[own] + 3 * noise
        if width <= WIDEST_FWHM and ring.size and abs(ring).max() < bound < near[own] / 2:
            found.append((region, y, x, width))
    if not found:
        raise InputError(NO_STARS)
    table = np.array(found)
    table = table[table[:, 3] < 1.3 * np.percentile(table[:, 3], 25) + 0.5]  # not the galaxies
    squared = np.median(table[:, 3]) ** 2 - (FWHM_PER_SIGMA * SMOOTHING) ** 2
    return table[:, :3].astype(int), float(np.sqrt(max(squared, 1)))
