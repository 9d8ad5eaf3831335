"""What only raw colour frames need fitted: how the colours vary together."""

import numpy as np

from napari_srhyper.data.filters import repeated
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.hyperparameters import LARGEST_ALPHA
from napari_srhyper.model.palette import Palette
from napari_srhyper.priors.colour_leverage import of_components, palette_of
from napari_srhyper.priors.sar import sar_leverage


def fit_palette(solved: Estimate, cells: np.ndarray) -> tuple[Palette, float]:
    """The palette and alpha by MacKay's update, on the `interior` `cells`.

    The components' covariance is `(C u_i) . (C u_j) / sqrt(dof_i dof_j)`.
    """
    patch, grid, palette = solved.patch, solved.patch.grid, palette_of(solved.parameters)
    bends = grid.image(palette.components(solved.spectrum), grid.laplacian.astype(np.float32))
    bends = (patch.inside(bends) * np.sqrt(repeated(cells, grid.factor))).reshape(3, -1)
    owns = solved.parameters.shared(of_components)
    dof = np.maximum([sar_leverage(own).sum() * cells.sum() - 1 for own in owns], 0.1)
    covariance = bends.astype(float) @ bends.T / np.sqrt(np.outer(dof, dof))
    covariance += np.eye(3) / LARGEST_ALPHA
    return Palette.of(palette.mixing @ covariance @ palette.mixing.T)
