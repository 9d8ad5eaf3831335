"""Quick tests of whether the frames need local motion."""

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import Derivatives

#: Shifts are measured in blocks of this many input pixels a side, which count as far as they could
#: show the second shift. A scene finer than the grid fakes shifts up to the third.
BLOCKS, VISIBLE, NEGLIGIBLE = (6, 18), 0.2, 0.1
#: Bands shorter than this, in input pixels, show no more than the blocks do.
LONG_BAND = 72
#: A block with less than this share of the steepest one's squared slope counts little.
FAINTEST = 1e-3
#: Chance moves 5% of the blocks, and this share must. Fewer are things that move in a still scene.
MOVING_SHARE = 0.17
#: A two-way offset is measured on this many frames, up to this many input pixels.
TWO_WAY_FRAMES, WIDEST_TWO_WAY = 8, 4
#: It must stand this many standard errors above zero.
SIGMAS = 7.0


def shows_local_motion(estimate: Estimate) -> bool:
    """Whether the residuals lie along the scene's slopes, block by block or band by band."""
    weights = estimate.weights.precision * ~estimate.weights.outliers
    residuals = estimate.likelihood.censored(estimate.residuals)
    slopes, (height, width) = Derivatives(estimate).slopes, estimate.patch.shape
    trials = [(slopes, (side, side)) for side in BLOCKS if 2 * side <= min(height, width)]
    # A scanner moves whole rows, and mostly one way. On noisy frames only long bands show that.
    if width >= LONG_BAND and height >= 2 * BLOCKS[-1]:
        trials += [([slope], (BLOCKS[-1], width)) for slope in slopes]
    return any(_blocks_move(residuals, weights, *trial) for trial in trials)


def _blocks_move(
    residuals: np.ndarray, weights: np.ndarray, slopes: list[np.ndarray], block: tuple[int, int]
) -> bool:
    def means(values: np.ndarray) -> np.ndarray:
        rows, columns = (n // side for n, side in zip(values.shape[1:], block, strict=True))
        whole = values[:, : rows * block[0], : columns * block[1]]
        bands = whole.reshape(len(values), rows, block[0], -1).mean(2)
        return bands.reshape(len(values), rows, columns, -1).mean(3)

    pulls = weights * residuals
    noise = (means(pulls * residuals) + 1e-6) / (block[0] * block[1])

    def shifts_and_scores(slope: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        information = means(weights * slope**2) + 1e-15
        shifts = means(pulls * slope) / information
        return shifts, shifts**2 * information / noise, information / noise

    moved = seen = 0.0
    for slope in slopes:
        shifts, scores, precisions = shifts_and_scores(slope)
        trust = 1 / (1 + 1 / (VISIBLE**2 * precisions))
        energies = means(slope**2)  # without noise, the faintest tail would count in full
        trust *= energies / (energies + FAINTEST * energies.max() + 1e-30)
        # Noise that is correlated follows the slopes of another place just as well.
        elsewhere = shifts_and_scores(np.roll(slope, block[0], 2))[1]
        chance = max(np.average(elsewhere, weights=trust + 1e-20), 1)
        moved += np.vdot(trust, (scores > 4 * chance) & (abs(shifts) > NEGLIGIBLE))
        seen += trust.sum()
    return bool(moved > MOVING_SHARE * seen + 2 * np.sqrt(seen + 1))


def two_way_offset(patch: Patch, indices: np.ndarray, shifts: np.ndarray) -> float:
    """How far along x odd rows see ahead, and even ones behind; or 0.

    It is half the lag at which each row best matches the mean of the two beside it.
    """
    (height, width), some = patch.regions.shape, spaced(len(indices), TWO_WAY_FRAMES)
    if min(height, width) < 4 * WIDEST_TWO_WAY or patch.colours is not None:  # no scanner
        return 0.0
    products = []
    for corner in patch.regions.corners:
        corners = corner - shifts[some].round().astype(int)
        crop = patch.frames.read(indices[some], corners, (height, width))
        steps = np.diff(crop.values) * (crop.valid[..., 1:] & crop.valid[..., :-1])
        spectra = fft.rfft(steps, 2 * width)
        product = spectra[:, 1:-1] * (spectra[:, 2:] + spectra[:, :-2]).conj()
        product.imag *= ((corners[:, :1] + np.arange(1, height - 1)) % 2 * 2 - 1)[..., None]
        products.append(product.reshape(-1, width + 1)[:, : width // 2 + 1])
    rows = np.concatenate(products)  # up to a quarter cycle per pixel, where aliasing is weak
    lags = np.linspace(-2 * WIDEST_TWO_WAY, 2 * WIDEST_TWO_WAY, 801)
    turns = np.exp(-2j * np.pi * np.outer(np.arange(rows.shape[1]) / (2 * width), lags))
    best = int((rows.sum(0) @ turns).real.argmax())
    leads = rows.imag @ turns[:, best].imag
    is_sure = abs(leads.sum()) > SIGMAS * np.sqrt(np.square(leads).sum())
    return float(lags[best] / 2) if is_sure and abs(lags[best]) > NEGLIGIBLE else 0.0
