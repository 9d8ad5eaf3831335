"""The posterior as if each place had the data and the prior that it has, but everywhere.

With `density` times the typical data and a prior of strength `level`, the precision at frequency f
is `density * data(f) + level * prior(f)`. That gives a preconditioner and errors for a prior that
varies from place to place, where the Fourier blocks no longer apply.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from napari_srhyper.model.grid import Grid
from napari_srhyper.model.low_pass import LowPass

#: The preconditioner's bands span these percentiles of `log(level / density)`. Two will do for a
#: range of up to `TWO_BANDS`.
SPANNED, TWO_BANDS = (85, 0.2), 7.0
#: They are taken from every so many pixels.
PERCENTILE_STEP = 11
#: A band's power lies a little above the frequency at which prior and data are equal.
STIFFENING = 2.0
#: The Gaussian that rounds off the zeros of the data's spectrum, in cycles per input pixel.
ROUNDING = 0.075
#: A band's grid reaches this many times as far as that frequency.
BAND_ROOM = 1.8


class LocalModel:
    def __init__(self, grid: Grid, data: np.ndarray, prior: np.ndarray) -> None:
        self.grid, self.data, self.prior = grid, data.astype(np.float32), prior.astype(np.float32)

    @classmethod
    def rounded(cls, grid: Grid, data: np.ndarray, prior: np.ndarray) -> LocalModel:
        """For the preconditioner. Sharp zeros would give its bands long tails, which reach from
        stars into the stiff sky and stall the solver.
        """
        widths = ROUNDING * np.array(grid.shape)
        for axis, mode in enumerate(("wrap", "mirror")):
            for _ in range(3):  # three boxes are nearly a Gaussian, at any width's cost
                data = ndimage.uniform_filter1d(data, int(2 * widths[axis]) | 1, axis, mode=mode)
        return cls(grid, np.maximum(data, 0), prior)

    def bands(self, ratios: np.ndarray) -> np.ndarray:
        """Filters whose first j squares sum to the covariance at the j-th of falling `ratios`."""
        covariances = np.multiply.outer(ratios.astype(np.float32), self.prior)
        covariances += self.data
        np.reciprocal(covariances, out=covariances)
        for j in range(len(ratios) - 1, 0, -1):
            covariances[j] -= covariances[j - 1]
        return np.sqrt(np.abs(covariances, out=covariances), out=covariances)

    def preconditioner(
        self, density: np.ndarray, level: np.ndarray, seen: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Frequency bands, each scaled by how soft the problem is there at each place.

        The stiffer bands pass only low frequencies, and so work on coarser grids.
        """
        some = np.flatnonzero(seen.ravel()[::PERCENTILE_STEP]) * PERCENTILE_STEP
        logs = np.log(level.take(some) / density.take(some)) if len(some) else np.zeros(1)
        stiff, soft = np.percentile(logs, SPANNED)
        ratios = np.exp(np.linspace(stiff, soft, 2 if stiff - soft < TWO_BANDS else 3)).tolist()
        covered, bands = np.zeros_like(self.data), []
        for number, ratio in enumerate(ratios, 1):
            low = LowPass(self.grid, self._band_limit(ratio) if number < len(ratios) else 1.0)
            power = 1 / (low.cut(self.data) + ratio * low.cut(self.prior)) - low.cut(covered)
            power = np.abs(power, out=power) * low.taper
            low.add(power, covered)
            scale = 1 / (low.sampled(density) + STIFFENING / ratio * low.sampled(level))
            bands.append((low, np.sqrt(power).astype(np.complex64), scale))

        def through(
            spectrum: np.ndarray, low: LowPass, band: np.ndarray, scale: np.ndarray
        ) -> np.ndarray:
            image = low.grid.image(low.cut(spectrum), band)
            image *= scale
            part = low.grid.spectrum(image)
            part *= band
            return part

        def precondition(spectrum: np.ndarray) -> np.ndarray:
            total = through(spectrum, *bands[-1])
            for band in bands[:-1]:
                band[0].add(through(spectrum, *band), total)
            return total

        return precondition

    def _band_limit(self, ratio: float) -> float:
        """The share of the frequencies along each axis that a band for this `ratio` needs."""
        area = np.mean(self.data[::3, ::3] > ratio * self.prior[::3, ::3])
        return float(BAND_ROOM * np.sqrt(area * 4 / np.pi))
