"""The image of one patch under the SAR prior, given a finished calibration."""

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.patch import Patch
from napari_srhyper.data.weights import Weights
from napari_srhyper.restore.solver import Scene, solve_sar

#: The chi-square that a step must gain, for each input pixel along the patch's sides. The first
#: step is exact but for borders and gaps.
TOLERANCE = 20.0
#: The same for a rough image.
ROUGH_TOLERANCE = 50.0
#: Steps before the first look for outliers.
FIRST_STEPS = 8
#: Above this leverage, the image can absorb an outlier so well that no residual shows it.
ABSORBING = 0.45
MOST_STEPS = 40
MOST_REVIEWS = 6


class Restoration:
    """Solves, and reviews the pixels' weights until they agree with the image.

    A `rough` image is only a start for another prior, so its borders need not settle.
    """

    def __init__(
        self, patch: Patch, calibration: Calibration, find_outliers: bool, rough: bool = False
    ) -> None:
        self.patch, self.calibration, self.grid = patch, calibration, patch.grid
        self.camera = patch.camera(calibration)
        weights = self.weights = Weights(patch, calibration, find_outliers)
        self.tolerance = (ROUGH_TOLERANCE if rough else TOLERANCE) * sum(patch.windows.shape)
        if patch.warped:  # the preconditioner is then nowhere exact
            self.tolerance /= 4
        if screened := calibration.leverage > ABSORBING:
            weights.screen(calibration)
        self._restart()
        settled = self._solve(FIRST_STEPS)
        weights.review(calibration, self.scene.residuals)
        if np.count_nonzero(weights.rejected) > 1 and not screened:
            # The image has absorbed part of each outlier, so it is begun again without them.
            weights.screen(calibration)
            self._restart()
        if weights.rejected.any() or not settled:
            self._solve(MOST_STEPS)
        for _ in range(MOST_REVIEWS):
            if not (weights.rejected.any() and weights.review(calibration, self.scene.residuals)):
                break
            self._solve(MOST_STEPS)

    def _restart(self) -> None:
        spectra = self.patch.first_guess(self.weights.values)
        self.scene = Scene(spectra, self.patch.values - self.camera.forward(spectra))

    def _solve(self, most_steps: int) -> bool:
        """Returns whether it converged."""
        arguments = self.camera, self.weights, self.calibration, self.scene
        return solve_sar(*arguments, self.tolerance, most_steps) < most_steps
