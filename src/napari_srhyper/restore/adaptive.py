"""The adaptive prior: a smoothness for every place and direction, estimated from the data.

Its energy is `sum strength_d(p) * bend_d(stretch(f))(p)²` over places p and four directions d. Each
round updates the strengths as `fast_update` does alpha, degrees of freedom over roughness, but
within small windows; the image is then solved again under that Gaussian prior.
"""

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import over_3x3, repeated
from napari_srhyper.data.weights import Follow
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.motion import is_undithered
from napari_srhyper.model.stencils import bends, bends_response, smoothed, unbend
from napari_srhyper.restore.flux import REACH, settle_flux
from napari_srhyper.restore.local_model import LocalModel
from napari_srhyper.restore.restoration import Restoration
from napari_srhyper.restore.solver import solve
from napari_srhyper.restore.stretch import Stretch, enlarged

#: Rounds beyond the fewest run only until the recent ones are easy.
FEWEST_ROUNDS, MOST_ROUNDS = 3, 6
EASY_STEPS, MOST_STEPS = 4, 25
#: The chi-square that a step must gain, for each input pixel.
TOLERANCE = 0.04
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


class Adaptation:
    """Turns a SAR restoration into the adaptive one, in place."""

    def __init__(self, restoration: Restoration, alpha_scale: float) -> None:
        self.restoration, self.alpha_scale = restoration, alpha_scale
        calibration, patch, weights = (
            restoration.calibration,
            restoration.patch,
            restoration.weights,
        )
        grid = self.grid = restoration.grid
        self.even_weights, weights.follow = weights.values, Follow.FULLY
        mean = patch.mean(weights.values)[0]
        self.stretch = Stretch(mean, grid.factor)
        contrast = over_3x3(np.maximum, mean) - over_3x3(np.minimum, mean)
        weights.allow(patch.cells_of(_model_error(calibration) * contrast) ** 2, calibration)
        self._measure_density()
        self.model, self.sar_dof = calibration.shared(_local_model, grid)
        self.start_level = float(self.model.ratio_for(self.sar_dof))
        #: The prior's strength on brightness itself, averaged over directions.
        self.level = np.full(grid.fine_shape, self.start_level, np.float32)

    @property
    def dof(self) -> np.ndarray:
        """Degrees of freedom per output pixel."""
        return self.model.dof(self.level / self.density)

    def estimate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Update `level`. Returns the strengths, the stretch's slope and the stretched image."""
        stretched, slope, below = self.stretch(self.grid.image(self.restoration.scene.spectra[0]))
        energies = bends(stretched, SOFTNESS)[:, 1:-1, 1:-1]
        near, directed, around = (
            w * (self.grid.factor / 2) ** 0.4 for w in (NEAR, DIRECTED, AROUND)
        )
        energy, dof = energies.sum(0), self.dof
        surroundings = smoothed(energy, around) / smoothed(dof, around)
        roughness = smoothed(energy, near) + AROUND_DOF * surroundings
        roughness /= smoothed(dof, near) + AROUND_DOF
        strength = CAUTION * self.alpha_scale / (roughness + 1e-10 / self.start_level)
        self.level = strength / smoothed(1 / slope, 1.5) ** 2
        strengths = np.empty(energies.shape, np.float32)
        for along, one in zip(strengths, energies, strict=True):
            smoothed(one, directed, out=along)
        scale = 4 * (1 - UNDIRECTED) / (strengths.sum(0) + 1e-25)
        for along in strengths:
            along *= scale
            along += UNDIRECTED
            along *= np.sqrt(along)
            np.divide(strength, along, out=along)
        return strengths, slope, stretched + below

    def run(self) -> None:
        weights, calibration = self.restoration.weights, self.restoration.calibration
        steps: list[int] = []
        for number in range(1, MOST_ROUNDS + 1):
            steps.append(self._round(TOLERANCE if number <= FEWEST_ROUNDS else TOLERANCE / 10))
            if (
                number >= FEWEST_ROUNDS
                and steps[-1] <= EASY_STEPS
                and np.mean(steps[-3:]) <= 1.6 * EASY_STEPS
            ):
                break
            if number == 2:
                # This image predicts the sky with less noise, and the stars with less bias.
                residuals, before = self.restoration.scene.residuals, weights.values
                if calibration.law is not None or weights.rejected.any():
                    weights.review(calibration, residuals)
                if weights.allow_for_misfit(calibration, residuals):
                    steps.append(MOST_STEPS)  # what the image made of the misfit must fade
                if weights.values is not before:
                    self._measure_density()
        self._settle_flux()

    def _round(self, tolerance: float) -> int:
        grid, restoration = self.grid, self.restoration
        # Beyond factor 4, more steps only settle frequencies that hold next to nothing.
        tolerance *= max(grid.factor / 4, 1) ** 2
        strengths, slope, stretched = self.estimate()
        level = smoothed(strengths.sum(0) * (slope * slope / 4), 0.7)

        def gradient(stretched: np.ndarray) -> np.ndarray:
            return grid.spectrum(unbend(bends(stretched, SOFTNESS, strengths), SOFTNESS) * slope)[
                None
            ]

        def prior(spectra: np.ndarray) -> np.ndarray:
            image = grid.image(spectra[0])
            image *= slope
            return gradient(image)

        return solve(
            restoration.camera,
            restoration.weights,
            prior,
            self.model.preconditioner(self.density, level, self.seen),
            restoration.scene,
            tolerance * np.prod(restoration.patch.windows.shape),
            MOST_STEPS,
            resistance=gradient(stretched),
        )

    def _measure_density(self) -> None:
        restoration, factor = self.restoration, self.grid.factor
        cells = restoration.patch.padded(restoration.weights.values.sum(1))[0]
        cells /= restoration.calibration.betas.sum()
        thinnest = THINNEST * float(np.median(cells[cells > 0])) if cells.any() else THINNEST
        empty = cells == 0
        #: The data's weight at each output pixel, relative to a typical one that all frames saw.
        self.density = enlarged(cells + thinnest * np.maximum(empty, 1e-6), factor)
        self.seen = repeated(~empty | empty.all(), factor)

    def _settle_flux(self) -> None:
        patch, scene = self.restoration.patch, self.restoration.scene
        weights = self.even_weights * ~self.restoration.weights.rejected
        sums = patch.padded(np.einsum("wkyx,wkyx->wyx", weights, scene.residuals))[0]
        totals = smoothed(patch.padded(weights.sum(1))[0], REACH) + 0.01 * weights.max() + 1e-30
        image = self.grid.image(scene.spectra[0])
        settle_flux(image, sums / totals, self.stretch, self.grid.factor)
        scene.spectra = self.grid.spectrum(image[None])


def _model_error(calibration: Calibration) -> float:
    """As a share of the local contrast."""
    error = MODEL_ERROR / calibration.factor**2
    if is_undithered(calibration.motion):
        # Such small shifts would turn any flaw that the frames share into false fine detail.
        phases = calibration.motion.shifts - calibration.motion.shifts[0]
        error += (
            float(np.std(phases - phases.round(), axis=0).max()) * np.sqrt(len(calibration)) / 2
        )
    return float(error)


def _local_model(calibration: Calibration, grid: Grid) -> tuple[LocalModel, float]:
    """With the degrees of freedom per output pixel under one global smoothness."""
    data = calibration.data_spectrum(grid)
    response = bends_response(grid.fy[:, None] / grid.factor, grid.fx / grid.factor, SOFTNESS)
    sar_dof = grid.mean(data / (data + calibration.alpha * grid.roughness + 1e-30))
    return LocalModel(grid, data, response), float(sar_dof)
