"""The image of one patch, under a finished calibration."""

from napari_srhyper.estimate.calibration import Calibration
from napari_srhyper.estimate.patch import Patch
from napari_srhyper.estimate.solver import Scene, solve_sar
from napari_srhyper.estimate.weights import Weights

#: The chi-square that a step must gain, for each input pixel along the patch's sides.
TOLERANCE = 1.0
MOST_STEPS = 40
MOST_REVIEWS = 6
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
        if self.weights.review(calibration, self.scene.residuals):
            # The image has absorbed part of each outlier, so it is begun again without them.
            self.weights.screen(calibration)
            self.restart()
        self.solve(MOST_STEPS)
        for _ in range(MOST_REVIEWS):
            if not (
                self.weights.rejected.any()
                and self.weights.review(calibration, self.scene.residuals)
            ):
                break
            self.solve(MOST_STEPS)
        if calibration.law is not None and not self.weights.rejected.any():
            self.weights.review(calibration, self.scene.residuals)

    def restart(self) -> None:
        spectra = self.patch.first_guess(self.weights.values)
        self.scene = Scene(spectra, self.patch.values - self.camera.forward(spectra))

    def solve(self, most_steps: int) -> None:
        STEPS.append(
            solve_sar(
                self.camera, self.weights, self.calibration, self.scene, self.tolerance, most_steps
            )
        )
