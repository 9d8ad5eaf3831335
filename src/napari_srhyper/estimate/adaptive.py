"""The adaptive prior: a smoothness for every place and direction, estimated from the data.

Its energy is `sum strength_d(p) * bend_d(stretch(f))(p)²` over places p and four directions d. Each
round updates the strengths as `fast_update` does alpha, degrees of freedom over roughness, but
within small windows; the image is then solved again under that Gaussian prior.
"""

import numpy as np

from napari_srhyper.estimate.filters import over_3x3
from napari_srhyper.estimate.local_model import LocalModel
from napari_srhyper.estimate.restoration import Restoration
from napari_srhyper.estimate.solver import Operator, solve
from napari_srhyper.estimate.stretch import Stretch, enlarged
from napari_srhyper.estimate.weights import Follow
from napari_srhyper.model.stencils import bends, bends_response, smoothed, unbend

ROUNDS = 4
MOST_STEPS = 25
#: The chi-square that a step must gain, for each input pixel.
TOLERANCE = 0.02
#: The prior is of fourth order at fine scales and of second order at coarse ones; see `bends`.
SOFTNESS = 0.1
#: Gaussian windows, in output pixels at factor 2: for strength, direction and surroundings.
NEAR, DIRECTED, AROUND = 0.65, 1.2, 2.8
#: The surroundings count as this many degrees of freedom per pixel in the near window.
AROUND_DOF = 0.025
#: Strengths that are fitted to the data they then smooth come out a little too low.
CAUTION = 1.3
#: The share of the roughness that every direction is granted.
UNDIRECTED = 0.33
#: Where there are no data, the density that keeps ratios finite.
THINNEST = 0.05
#: The output grid cannot hold all of a sharp edge. That leaves an error of this share of the
#: local contrast, over the factor squared.
MODEL_ERROR = 0.02
#: Flux is conserved within a Gaussian of this sigma, in input pixels.
FLUX_SCALE = 2.0


class Adaptation:
    """Turns a finished SAR restoration into the adaptive one, in place."""

    def __init__(self, restoration: Restoration, alpha_scale: float) -> None:
        self.restoration, self.alpha_scale = restoration, alpha_scale
        calibration, weights = restoration.calibration, restoration.weights
        grid = self.grid = restoration.grid
        self.even_weights, weights.follow = weights.values, Follow.FULLY
        mean = restoration.patch.mean(weights.values)[0]
        self.stretch = Stretch(mean, grid.factor)
        contrast = over_3x3(np.maximum, mean) - over_3x3(np.minimum, mean)
        weights.allow(restoration.patch.cells_of(MODEL_ERROR / grid.factor**2 * contrast) ** 2, calibration)
        self._measure_density()
        data = calibration.data_spectrum(grid)
        response = bends_response(grid.fy[:, None] / grid.factor, grid.fx / grid.factor, SOFTNESS)
        self.model = LocalModel(grid, data, response)
        self.sar_dof = float(
            grid.mean(data / (data + calibration.alpha * grid.laplacian**2 + 1e-30))
        )
        self.start_level = np.float32(self.model.ratio_for(self.sar_dof))
        #: The prior's strength on brightness itself, averaged over directions.
        self.level = np.full(grid.fine_shape, self.start_level)

    @property
    def dof(self) -> np.ndarray:
        return self.model.dof(self.level / self.density)

    def estimate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Update `level`. Returns the strengths, and the slope and intercept of the stretch."""
        image = self.grid.image(self.restoration.scene.spectra[0])
        stretched, slope, intercept = self.stretch(image)
        energies = np.square(bends(stretched, SOFTNESS)[:, 1:-1, 1:-1])
        near, directed, around = (
            w * (self.grid.factor / 2) ** 0.4 for w in (NEAR, DIRECTED, AROUND)
        )
        energy, dof = energies.sum(0), self.dof
        roughness = smoothed(energy, near) + AROUND_DOF * smoothed(energy, around) / smoothed(
            dof, around
        )
        roughness /= smoothed(dof, near) + AROUND_DOF
        strength = CAUTION * self.alpha_scale / (roughness + 1e-4 / self.start_level)
        self.level = strength / smoothed(1 / slope, 1.5) ** 2
        shares = np.array([smoothed(e, directed) for e in energies])
        shares *= (1 - UNDIRECTED) / (shares.mean(0) + np.float32(1e-25))
        shares += UNDIRECTED
        shares *= np.sqrt(shares)
        return strength / shares, slope, intercept

    def run(self) -> None:
        restoration = self.restoration
        weights, calibration = restoration.weights, restoration.calibration
        for number in range(ROUNDS):
            self._round()
            if number == 1 and (calibration.law is not None or weights.rejected.any()):
                # This image predicts the sky with less noise, and the stars with less bias.
                weights.review(calibration, restoration.scene.residuals)
                self._measure_density()
        self._restore_flux()

    def _measure_density(self) -> None:
        restoration, factor = self.restoration, self.grid.factor
        cells = restoration.patch.padded(restoration.weights.values.sum(1))[0]
        cells /= restoration.calibration.betas.sum()
        thinnest = THINNEST * float(np.median(cells[cells > 0])) if cells.any() else THINNEST
        #: The data's weight at each output pixel, relative to a typical one that all frames saw.
        self.density = enlarged(cells, factor)
        self.seen = (self.density > thinnest / 2) | ~cells.any()
        self.density += thinnest * np.maximum(1 - enlarged(cells > 0, factor), 1e-6)

    def _restore_flux(self) -> None:
        """Give back what the residuals hold at large scales, so that sums follow the frames.

        Neither the stretch nor weights that depend on brightness conserve flux exactly.
        """
        patch, scene = self.restoration.patch, self.restoration.scene
        weights = self.even_weights * ~self.restoration.weights.rejected
        sums = patch.padded(np.einsum("wkyx,wkyx->wyx", weights, scene.residuals))[0]
        totals = smoothed(patch.padded(weights.sum(1))[0], FLUX_SCALE)
        missing = smoothed(sums, FLUX_SCALE) / (totals + 0.01 * weights.max() + 1e-30)
        scene.spectra += self.grid.spectrum(enlarged(missing, self.grid.factor))
        scene.residuals -= patch.cells_of(missing)

    def _round(self) -> None:
        grid, restoration = self.grid, self.restoration
        strengths, slope, intercept = self.estimate()
        precondition = self._preconditioner(smoothed(strengths.mean(0) * slope**2, 0.7))
        strengths = np.pad(strengths, ((0, 0), (1, 1), (1, 1)), "wrap")

        def gradient(stretched: np.ndarray) -> np.ndarray:
            forces = bends(stretched, SOFTNESS)
            forces *= strengths
            return grid.spectrum(unbend(forces, SOFTNESS) * slope)[None]

        ITS.append(
            solve(
                restoration.camera,
                restoration.weights,
                lambda spectra: gradient(grid.image(spectra[0]) * slope),
                precondition,
                restoration.scene,
                TOLERANCE * np.prod(restoration.patch.windows.shape),
                MOST_STEPS,
                pull=gradient(-intercept),
            )
        )

    def _preconditioner(self, level: np.ndarray) -> Operator:
        """Three frequency bands, each scaled by how soft the problem is there at each place."""
        logs = np.log((level / self.density)[self.seen][::5])
        ratios = np.exp(np.linspace(*np.percentile(logs, [70, 0.03]), 3)).astype(np.float32)
        bands = self.model.bands(ratios)
        scales = 1 / (self.density + 2.5 * level / ratios[:, None, None])

        def precondition(spectra: np.ndarray) -> np.ndarray:
            total = np.zeros_like(spectra)
            for band, scale in zip(bands, scales, strict=True):
                part = self.grid.image(spectra * band)
                part *= scale
                total += self.grid.spectrum(part) * band
            return total

        return precondition


ITS = []
