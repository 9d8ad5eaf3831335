"""The width of a Gaussian PSF by maximum likelihood under the SAR prior."""

from collections.abc import Callable

import numpy as np

from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.noise_fit import interior
from napari_srhyper.model.grid import Grid, grid_of
from napari_srhyper.model.psf import PSF, GaussianPSF
from napari_srhyper.priors.colour_leverage import of_components

#: In input pixels. Beyond these a blur cannot be told from a smooth scene.
WIDTHS = (0.15, 0.4, 0.6, 0.8, 1.0, 1.2, 1.45)
#: With fewer degrees of freedom per input pixel, the frames show too little of the blur's tail.
FEWEST_DOF = 1.6


def likeliest_psf(fit_with: Callable[[PSF], Estimate]) -> tuple[PSF | None, str]:
    """The PSF, or None when the data cannot decide, and a sentence that says which."""
    previous = None
    for width in WIDTHS:
        slope, dof = _slope(fit_with(GaussianPSF(width)))
        if dof < FEWEST_DOF:
            break
        if slope <= 0:
            if previous is None:
                return None, "The frames are likeliest with no optical blur, so none was undone."
            narrower, rise = previous
            fwhm = float(np.sqrt(narrower**2 + (width**2 - narrower**2) * rise / (rise - slope)))
            return GaussianPSF(fwhm), (
                f"The likeliest PSF is a Gaussian of FWHM {fwhm:.2f} input pixels. Blur in the "
                "scene itself counts towards it, so check the image for rings."
            )
        previous = width, slope
    return None, (
        "The frames cannot decide the PSF's width, since a smooth scene would look the same. "
        "No optical blur was undone. Give the PSF if you know it."
    )


def _slope(fit: Estimate) -> tuple[float, float]:
    """The log-likelihood's derivative by the PSF's variance, and the degrees of freedom."""

    def sensitivity(grid: Grid) -> np.ndarray:
        return -2 * np.pi**2 * (grid.fy[:, None] ** 2 + grid.fx**2)

    grid, parameters, cells = fit.patch.grid, fit.parameters, interior(fit.patch)
    change = fit.camera.forward(fit.spectrum * sensitivity(grid).astype(np.float32))
    fits_better = np.einsum("kyx,kyx,yx->", change, fit.diagonal * fit.residuals, cells)
    small = grid_of((24, 24), grid.factor)  # traces per pixel hardly depend on the grid's size
    resolved = np.zeros_like(small.laplacian)
    for own in parameters.shared(of_components) if parameters.palette else [parameters]:
        prior = own.alpha * small.laplacian**2
        resolved += 1 - prior * own.blocks(small).posterior(prior, own.betas).variances()
    log_determinant = small.mean(resolved * sensitivity(small)) * cells.sum() * grid.factor**2
    return float(fits_better - log_determinant), float(small.mean(resolved)) * grid.factor**2
