"""The posterior as if each place had the data and the prior that it has, but everywhere.

With `density` times the typical data and a prior of strength `level`, the precision at frequency f
is `density * data(f) + level * prior(f)`. That gives degrees of freedom, a preconditioner and
errors for a prior that varies from place to place, where the Fourier blocks no longer apply.
"""

import numpy as np

from napari_srhyper.model.grid import Grid
from napari_srhyper.restore.solver import Operator

#: Natural logarithms of `level / density`, relative to the data's precision at frequency zero.
LOG_RATIOS = np.linspace(-25, 30, 221)
#: The range of those logarithms that the preconditioner can span with two bands instead of three.
TWO_BANDS = 7.0


class LocalModel:
    def __init__(self, grid: Grid, data: np.ndarray, prior: np.ndarray) -> None:
        self.grid, self.data, self.prior = grid, data.astype(np.float32), prior.astype(np.float32)
        self.log_ratios = LOG_RATIOS + np.log(data[0, 0])
        # Frequencies are pooled by the ratio at which the prior takes over from the data.
        takeover = np.log((self.data + np.float32(1e-30)) / (self.prior + np.float32(1e-20)))
        counts = np.bincount(self._bins(takeover).ravel(), minlength=len(LOG_RATIOS)) / data.size
        shares = 1 / (1 + np.exp(LOG_RATIOS[:, None] - LOG_RATIOS))
        self._dof = (shares @ counts + 1e-5).astype(np.float32)

    def _bins(self, logs: np.ndarray) -> np.ndarray:
        places = (logs - float(self.log_ratios[0])) * float(1 / (LOG_RATIOS[1] - LOG_RATIOS[0]))
        return np.clip(places + 0.5, 0, len(LOG_RATIOS) - 1).astype(np.intp)

    def dof(self, ratios: np.ndarray) -> np.ndarray:
        """Degrees of freedom per output pixel, at each `level / density`."""
        return self._dof.take(self._bins(np.log(ratios)))

    def ratio_for(self, dof: np.ndarray | float) -> np.ndarray:
        """The inverse of `dof`."""
        return np.exp(np.interp(-np.asarray(dof), -self._dof, self.log_ratios))

    def bands(self, ratios: np.ndarray) -> np.ndarray:
        """Filters whose first j squares sum to the covariance at the j-th of falling `ratios`."""
        covariances = np.multiply.outer(ratios.astype(np.float32), self.prior)
        covariances += self.data
        np.reciprocal(covariances, out=covariances)
        for j in range(len(ratios) - 1, 0, -1):
            covariances[j] -= covariances[j - 1]
        return np.sqrt(np.abs(covariances, out=covariances), out=covariances)

    def preconditioner(self, density: np.ndarray, level: np.ndarray, seen: np.ndarray) -> Operator:
        """Frequency bands, each scaled by how soft the problem is there at each place."""
        some = (slice(None, None, 2),) * 2
        logs = np.log((level[some] / density[some])[seen[some]])
        stiff, soft = np.percentile(logs, [70, 0.03])
        ratios = np.exp(np.linspace(stiff, soft, 2 if stiff - soft < TWO_BANDS else 3))
        bands = self.bands(ratios)
        scales = [1 / (density + 2.5 / ratio * level) for ratio in ratios.tolist()]

        def through(spectra: np.ndarray, band: np.ndarray, scale: np.ndarray) -> np.ndarray:
            image = self.grid.image(spectra, band)
            image *= scale
            part = self.grid.spectrum(image)
            part *= band
            return part

        def precondition(spectra: np.ndarray) -> np.ndarray:
            total = through(spectra, bands[0], scales[0])
            for band, scale in zip(bands[1:], scales[1:], strict=True):
                total += through(spectra, band, scale)
            return total

        return precondition
