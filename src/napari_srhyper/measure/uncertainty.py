"""The image's errors: their standard deviation, and draws that have their correlations.

An error is noise that the image kept plus detail that it could not recover. The second part is an
extrapolation, so it uses a more cautious scene than the image does: one whose power falls only as
1 / frequency², with the degrees of freedom that the image has at each place.
"""

import numpy as np

from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.model.grid import laplacian_response
from napari_srhyper.model.stencils import smoothed
from napari_srhyper.priors.adaptive import AdaptivePrior
from napari_srhyper.priors.leverage import StrengthTable
from napari_srhyper.priors.local_model import LocalModel
from napari_srhyper.priors.sar import sar_leverage

BANDS = 7
#: Texture that is too faint to show in one window may still be there. So no place gets less than
#: this share of the degrees of freedom under one global smoothness, or this many per input pixel.
LEAST_SHARE, LEAST_DOF = 0.7, 1.6


class Errors:
    """A sum of independent frequency bands, each with its own strength at each place."""

    def __init__(
        self, estimate: Estimate, hidden_detail: float, response: np.ndarray | float
    ) -> None:
        """`response` is the output PSF's transfer function."""
        parameters, grid = estimate.parameters, estimate.patch.grid
        self.grid, least = grid, sar_leverage(parameters).sum() / grid.factor**2
        if estimate.prior.adapts:
            least = min(LEAST_SHARE * least, LEAST_DOF / grid.factor**2)
        else:
            estimate = estimate.adapting()
        adapted = estimate.prior.refitted(parameters, estimate.spectrum, estimate.diagonal)
        assert isinstance(adapted, AdaptivePrior)
        dof, prior = np.maximum(adapted.dof, least), grid.laplacian + 1e-12
        data, table = (
            parameters.data_spectrum(grid),
            parameters.shared(StrengthTable, laplacian_response),
        )
        # Aliases that the shifts cannot tell apart add to each other's error.
        if parameters.motion.is_translation:
            typical = table.strength_for(np.percentile(dof, 90)) * prior
            posterior = parameters.blocks(grid).posterior(typical, parameters.betas, exact=False)
            data = np.clip(1 / posterior.variances() - typical, 0, data)
        else:
            data = data * min(1.0, len(parameters) / grid.factor**2)
        looseness = smoothed(hidden_detail / table.strength_for(dof), 1.0)
        low, high = np.percentile(looseness[adapted.seen], [1, 100])
        steps = np.geomspace(0.99 * low, high, BANDS)
        self.bands: np.ndarray = LocalModel(grid, data, prior).bands(1 / steps) * response
        edges = np.r_[0, steps].astype(np.float32)[:, None, None]
        self.variances: np.ndarray = np.clip(
            (looseness - edges[:-1]) / np.diff(edges, axis=0), 0, 1
        )
        self.variances[0] = 1
        self.variances /= adapted.density

    def deviation(self) -> np.ndarray:
        grid, total = self.grid, 0
        for band, variance in zip(self.bands, self.variances, strict=True):
            spread = grid.image(band.astype(complex)) ** 2
            total += grid.spectrum(spread) * grid.spectrum(variance.astype(float))
        variances = grid.image(np.asarray(total)) / np.sqrt(np.prod(grid.fine_shape))
        return np.sqrt(np.maximum(variances, 0)).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal(self.variances.shape, np.float32)
        spectra = self.grid.spectrum(white * np.sqrt(self.variances))
        return self.grid.image((spectra * self.bands).sum(0))
