"""The image of one patch, under a finished calibration."""

import numpy as np

from napari_srhyper.estimate.calibration import Calibration
from napari_srhyper.estimate.patch import Patch
from napari_srhyper.estimate.solver import Scene, solve
from napari_srhyper.estimate.weights import Weights

#: The chi-square that a step must gain, for each input pixel along the patch's sides.
TOLERANCE = 1.0
MOST_STEPS = 40
MOST_REVIEWS = 4
STEPS = []


class Restoration:
    """Solves under the SAR prior, and reviews the pixels' weights until they agree with the image."""

    def __init__(self, patch: Patch, calibration: Calibration, find_outliers: bool) -> None:
        self.patch, self.calibration, self.grid = patch, calibration, patch.grid
        self.camera = patch.camera(calibration)
        self.weights = Weights(patch, calibration, find_outliers)
        self.tolerance = TOLERANCE * sum(patch.windows.shape)
        self.restart()
        self.solve(2)
        self.weights.review(calibration, self.scene)
        if self.weights.rejected.any():
            # The image has absorbed part of each outlier, so the gross ones go before it is made.
            self.weights.screen(calibration)
            self.restart()
        for _ in range(MOST_REVIEWS):
            self.solve(MOST_STEPS)
            if self.weights.exceeded is None and not self.weights.rejected.any():
                break
            if not self.weights.review(calibration, self.scene):
                break
        else:
            self.solve(MOST_STEPS)

    def restart(self) -> None:
        spectra = self.patch.first_guess(self.weights.values)
        self.scene = Scene(spectra, self.patch.values - self.camera.forward(spectra))

    def solve(self, most_steps: int) -> None:
        prior = (self.calibration.alpha * self.grid.laplacian**2).astype(np.float32)
        precondition = self.calibration.preconditioner(self.grid).solve
        STEPS.append(
            solve(
                self.camera,
                self.weights,
                prior.__mul__,
                precondition,
                self.scene,
                self.tolerance,
                most_steps,
            )
        )
