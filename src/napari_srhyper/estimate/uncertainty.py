"""The image's errors: their standard deviation, and draws that have their correlations."""

import numpy as np

from napari_srhyper.estimate.adaptive import Adaptation
from napari_srhyper.estimate.local_model import LocalModel
from napari_srhyper.model.stencils import smoothed

BANDS = 7
#: Beyond what the frames resolve, the scene's power is taken to fall as frequency to -2 times this.
#: That is slower than either prior assumes, since unseen detail is often finer than they expect.
FALL_OFF = 1.5
SMOOTH = 1.0
GAIN = 1.0


class Errors:
    """A sum of independent frequency bands, each with its own strength at each place.

    It holds the noise that the image kept and the detail that it could not recover.
    """

    def __init__(
        self, adaptation: Adaptation, dof: np.ndarray, response: np.ndarray | float
    ) -> None:
        """`dof` is per output pixel, and `response` is the output PSF's transfer function."""
        grid = self.grid = adaptation.grid
        calibration = adaptation.restoration.calibration
        prior = grid.laplacian**FALL_OFF + 1e-12
        data = calibration.data_spectrum(grid)
        if calibration.motion.is_translation:
            # Aliases that the shifts cannot tell apart add to each other's error.
            typical = LocalModel(grid, data, prior).ratio_for(np.percentile(dof, 90)) * prior
            posterior = calibration.blocks(grid).posterior(typical, calibration.betas, exact=False)
            left = np.clip(1 / posterior.variances() - typical, 0, data)
        else:
            left = data * min(1.0, len(calibration) / grid.factor**2)
        # One over the prior's strength, as a variance, from the same degrees of freedom.
        looseness = smoothed(1 / LocalModel(grid, data, prior).ratio_for(dof), SMOOTH) * GAIN
        low, high = np.percentile(looseness[adaptation.seen], [1, 100])
        steps = np.geomspace(0.99 * low, high, BANDS)
        self.bands = LocalModel(grid, left, prior).bands(1 / steps) * response
        edges = np.r_[0, steps].astype(np.float32)[:, None, None]
        self.variances = np.clip((looseness - edges[:-1]) / np.diff(edges, axis=0), 0, 1)
        self.variances[0] = 1
        self.variances /= adaptation.density

    def deviation(self) -> np.ndarray:
        grid, size = self.grid, np.prod(self.grid.fine_shape)
        spreads = grid.spectrum(grid.image(self.bands.astype(complex)) ** 2)
        total = grid.image((spreads * grid.spectrum(self.variances.astype(float))).sum(0))
        return np.sqrt(np.maximum(total, 0) / np.sqrt(size)).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal(self.variances.shape, np.float32)
        return self.grid.image(
            (self.grid.spectrum(white * np.sqrt(self.variances)) * self.bands).sum(0)
        )
