"""Noise that grows with brightness, fitted to residuals."""

import numpy as np
from scipy.optimize import nnls

from napari_srhyper.estimate.calibration import NoiseLaw

BINS = 12


def fit_noise_law(
    brightness: np.ndarray, squares: np.ndarray, shares: np.ndarray
) -> NoiseLaw | None:
    """The law of the residuals' `squares`, with mean 1 under `shares`; None if they are alike."""
    if len(brightness) < 40 * BINS:
        return None
    ordered = np.sort(brightness[:: len(brightness) // 20000 | 1])
    dark, top = ordered[len(ordered) // 50], ordered[-5]
    if top <= dark:
        return None
    above = np.maximum(brightness - dark, 0) / (top - dark)
    # Stars hold few pixels and the sky many, so there are bins of both equal count and equal ratio.
    by_count = (ordered[np.arange(1, 4) * len(ordered) // 4] - dark) / (top - dark)
    edges = np.unique([*by_count, *np.geomspace(max(by_count[-1], 1e-4), 1, BINS - 3)])
    bins = np.searchsorted(edges.astype(above.dtype), above)
    counts = np.bincount(bins)
    full = counts >= 8
    counts, level, power, means = (
        counts[full],
        *(np.bincount(bins, v)[full] / counts[full] for v in (above, above**2, squares)),
    )
    if len(counts) < 2 or not means.min() > 0:
        return None
    means /= np.average(means, weights=counts)
    design = np.column_stack([np.ones(len(counts)), level, power])
    # No bin is trusted to better than a few percent, or the sky would decide the stars' noise.
    trust = 1 / np.sqrt(2 / counts + 0.03**2)
    fitted = means
    for _ in range(4):
        terms = nnls(design * (trust / fitted)[:, None], means * trust / fitted)[0]
        terms[0] = max(terms[0], 0.1 * means.min())
        fitted = design @ terms
    flat_misfit, misfit = (np.sum((trust * np.log(means / m)) ** 2) for m in (1, fitted))
    if flat_misfit - misfit < 40 or fitted.max() < 1.5 * fitted.min():
        return None
    terms /= np.average(terms[0] + above * (terms[1] + terms[2] * above), weights=shares)
    a, b, c = terms / (top - dark) ** np.arange(3)
    return NoiseLaw(float(dark), (a, b, c))
