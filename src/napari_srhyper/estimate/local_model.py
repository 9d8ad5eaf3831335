"""The posterior as if each place had the data and the prior that it has, but everywhere.

With `density` times the typical data and a prior of strength `level`, the precision at frequency f
is `density * data(f) + level * prior(f)`. That gives degrees of freedom, a preconditioner and
errors for a prior that varies from place to place, where the Fourier blocks no longer apply.
"""

import numpy as np

from napari_srhyper.model.grid import Grid

#: Natural logarithms of `level / density`, relative to the data's precision at frequency zero.
LOG_RATIOS = np.linspace(-25, 30, 221)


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
        """Filters whose first j squares add up to the covariance at the j-th of falling `ratios`."""
        covariances = 1 / (self.data + ratios.astype(np.float32)[:, None, None] * self.prior)
        covariances[1:] -= covariances[:-1].copy()
        return np.sqrt(np.maximum(covariances, 0))
