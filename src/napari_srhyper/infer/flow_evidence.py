"""Quick tests of whether the frames need local motion."""

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import binned, spaced
from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import Derivatives

#: A shift for each block of this many input pixels a side must explain this many times what
#: chance does, and be this large in input pixels. A scene finer than the grid fakes smaller ones.
BLOCK, BEYOND_CHANCE, NEGLIGIBLE = 6, 2.5, 0.05
#: A two-way offset is measured on this many frames, up to this many input pixels.
TWO_WAY_FRAMES, WIDEST_TWO_WAY = 8, 4
#: It must stand this many standard errors above zero.
SIGMAS = 7.0


def shows_local_motion(estimate: Estimate) -> bool:
    """Whether the residuals lie along the scene's slopes, block by block."""
    if min(estimate.patch.shape) < 2 * BLOCK:
        return False
    weights = estimate.weights.precision * ~estimate.weights.outliers
    pulls = weights * estimate.likelihood.censored(estimate.residuals)
    squares = binned(pulls * estimate.residuals, BLOCK)
    explained = elsewhere = chance = information = 0.0
    for slope in Derivatives(estimate).slopes:
        # Noise that is correlated follows the slopes of another place just as well.
        (own, other), (total, other_total) = zip(
            *(
                (binned(pulls * s, BLOCK), binned(weights * s**2, BLOCK) + 1e-20)
                for s in (slope, np.roll(slope, (BLOCK, BLOCK), (1, 2)))
            ),
            strict=True,
        )
        # Only where the scene has slopes can it be seen to move.
        trust = total / (total + 1)
        explained += float(np.sum(trust * own**2 / total))
        elsewhere += float(np.sum(trust * other**2 / other_total))
        chance += float(np.sum(trust * squares)) / BLOCK**2
        information += float(np.sum(trust * total))
    chance = max(chance, elsewhere)
    return explained > max(BEYOND_CHANCE * chance, chance + NEGLIGIBLE**2 * information)


def two_way_offset(patch: Patch, indices: np.ndarray, shifts: np.ndarray) -> float:
    """How far along x odd rows see ahead, and even ones behind; or 0.

    It is half the lag at which each row best matches the mean of the two beside it.
    """
    (height, width), some = patch.regions.shape, spaced(len(indices), TWO_WAY_FRAMES)
    if min(height, width) < 4 * WIDEST_TWO_WAY:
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
    return float(lags[best] / 2) if is_sure and abs(lags[best]) > 2 * NEGLIGIBLE else 0.0
