"""An elliptical Moffat profile as the sensor's pixels see it, fitted to a table of a PSF."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from napari_srhyper.model.psf import PSF, GaussianPSF, MoffatPSF

#: With a smaller beta, the wings would hold more light than those of any optics. From the second
#: on, the profile is given as a Gaussian, and at the third it is one.
SMALLEST_BETA, GAUSSIAN_BETA, LARGEST_BETA = 1.5, 20, 1000
#: The FWHM is sought between these, in input pixels.
WIDTHS = (0.15, 16)
#: A profile is round up to this ratio of its axes.
ROUND = 1.05


@dataclass(frozen=True)
class Moffat:
    """The optics alone. `shape` is (log FWHM along y, log FWHM along x, slant, 1 / beta)."""

    shape: np.ndarray
    fill_factor: float

    @classmethod
    def about(cls, fwhm: float, fill_factor: float) -> Moffat:
        return cls(np.array([np.log(fwhm), np.log(fwhm), 0, 0.3]), fill_factor)

    @property
    def _metric(self) -> np.ndarray:
        """The matrix whose quadratic form is 1 at one FWHM from the centre."""
        root = np.array([[np.exp(-self.shape[0]), self.shape[2]], [0, np.exp(-self.shape[1])]])
        return root.T @ root

    @property
    def fwhm(self) -> float:
        return float(np.linalg.det(self._metric) ** -0.25)

    def formula(self) -> PSF | None:
        """None if it is not round."""
        if np.linalg.cond(self._metric) > ROUND**2:
            return None
        beta = float(1 / self.shape[3])
        return MoffatPSF(self.fwhm, beta) if beta < GAUSSIAN_BETA else GaussianPSF(self.fwhm)

    def table(self, axis: np.ndarray) -> np.ndarray:
        """Integrated over a pixel at each of the places `axis` x `axis`, with a peak of 1."""
        nodes, weights = np.polynomial.legendre.leggauss(6 if axis[1] - axis[0] < 0.5 else 2)
        x = (axis[:, None] + nodes / 2 * np.sqrt(self.fill_factor)).ravel()
        (yy, yx), (_, xx) = self._metric
        squared = yy * x[:, None] ** 2 + 2 * yx * x[:, None] * x + xx * x**2
        fine = (1 + 4 * (2 ** self.shape[3] - 1) * squared) ** (-1 / self.shape[3])
        table = weights @ (fine.reshape(len(axis), len(nodes), len(axis), len(nodes)) @ weights)
        return table / table.max()

    def fitted(
        self, axis: np.ndarray, values: np.ndarray, precisions: np.ndarray
    ) -> tuple[Moffat, np.ndarray]:
        """The profile that is nearest to a table, and its own table at that height."""

        def scaled(shape: np.ndarray) -> np.ndarray:
            model = Moffat(shape, self.fill_factor).table(axis)
            weighted = model * precisions
            return model * np.vdot(weighted, values) / (np.vdot(weighted, model) + 1e-30)

        def misses(shape: np.ndarray) -> np.ndarray:
            return ((scaled(shape) - values) * np.sqrt(precisions)).ravel()

        narrowest, widest = np.log(WIDTHS)
        bounds = [narrowest] * 2 + [-3, 1 / LARGEST_BETA], [widest] * 2 + [3, 1 / SMALLEST_BETA]
        fit = optimize.least_squares(misses, self.shape, bounds=bounds, ftol=1e-3, max_nfev=8)
        return Moffat(fit.x, self.fill_factor), scaled(fit.x)
