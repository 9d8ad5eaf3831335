"""Noise that grows with brightness, fitted to residuals."""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.data.filters import over_3x3

BINS = 12


@dataclass(frozen=True)
class NoiseLaw:
    """A pixel's variance relative to its frame's mean: `a + b I + c P²`.

    I is its brightness above `dark`, which brings photon noise. P is the brightest I within a
    pixel of it, since flicker and changes of shape reach a star's flanks too.
    """

    dark: float
    a: float
    b: float
    c: float

    def __call__(self, brightness: np.ndarray) -> np.ndarray:
        above = np.maximum(brightness - self.dark, 0)
        variance = self.a + self.b * above
        return variance + self.c * over_3x3(np.maximum, above) ** 2 if self.c else variance

    def relevelled(self, gain: float, offset: float) -> "NoiseLaw":
        return NoiseLaw(self.dark * gain + offset, self.a, self.b / gain, self.c / gain**2)


def fit_noise_law(
    brightness: np.ndarray, squares: np.ndarray, shares: np.ndarray
) -> NoiseLaw | None:
    """The law of the residuals' `squares`, with mean 1 under `shares`; None if they are alike."""
    chosen = np.flatnonzero(shares > 0)
    if len(chosen) < 40 * BINS:
        return None
    ordered = np.sort(brightness.take(chosen[:: len(chosen) // 20000 | 1]))
    dark, span = (
        float(ordered[len(ordered) // 50]),
        float(ordered[-5] - ordered[len(ordered) // 50]),
    )
    if span <= 0:
        return None
    above = np.maximum(brightness - dark, 0) / span
    level, peak = above.take(chosen), over_3x3(np.maximum, above).take(chosen)
    # Stars hold few pixels and the sky many, so there are bins of both equal count and equal ratio.
    quartiles = (ordered[np.arange(1, 4) * len(ordered) // 4] - dark) / span
    edges = np.unique([*quartiles, *np.geomspace(max(quartiles[-1], 1e-4), 1, BINS - 3)])
    bins = 2 * np.searchsorted(edges.astype(np.float32), level) + (peak > 2 * level + quartiles[-1])
    counts = np.bincount(bins)
    full = counts >= 8
    regressors = (level, peak**2, squares.take(chosen))
    *columns, means = (np.bincount(bins, v)[full] / counts[full] for v in regressors)
    if len(means) < 2 or not means.min() > 0:
        return None
    design = np.column_stack([np.ones(len(means)), *columns])
    # No bin is trusted to better than a tenth, or the sky would decide the stars' noise.
    trust, certainty = (1 / np.sqrt(2 / counts[full] + floor**2) for floor in (0.1, 0.03))
    fitted = means = means / np.average(means, weights=counts[full])
    for _ in range(5):
        terms = _non_negative_fit(design * (trust / fitted)[:, None], means * trust / fitted)
        terms[0] = max(terms[0], 0.1 * means.min())
        fitted = design @ terms
    flat_misfit, misfit = (np.sum((certainty * np.log(means / m)) ** 2) for m in (1, fitted))
    if flat_misfit - misfit < 40 or fitted.max() < 1.5 * fitted.min():
        return None
    terms /= np.average(
        terms[0] + terms[1] * level + terms[2] * peak**2, weights=shares.take(chosen)
    )
    return NoiseLaw(dark, *(terms / span ** np.arange(3)).tolist())


def _non_negative_fit(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares without negative terms. SciPy's would add a quarter second to every start."""
    kept = np.ones(design.shape[1], bool)
    while (terms := np.linalg.lstsq(design * kept, target)[0] * kept).min() < 0:
        kept[terms.argmin()] = False
    return terms
