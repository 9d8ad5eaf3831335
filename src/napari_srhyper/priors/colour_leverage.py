"""How the components of a colour scene share the pixels of a mosaic."""

from dataclasses import replace

import numpy as np

from napari_srhyper.model.palette import SHARES, Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.sar import sar_table

#: No pixel is followed by more than this share.
MOST_LEVERAGE = 0.98
#: The multiples of the noise at which each component's grey problem is tabulated.
CROWDINGS = np.geomspace(1e3, 1e-1, 37)
#: The rounds approach the solution from one side, and this many come within a percent of it.
ROUNDS = 30


class Sharing:
    """The mosaic and the shifts mix the components much as a random matrix would.

    For the mixing M, let h_c be the leverage of colour c, and g_j the share of all pixels that
    component j takes up. What the others leave of a pixel's precision for it is then

        e_j = sum_c SHARES_c M_cj² (1 - h_c),  with  1 / (1 - h_c) = 1 + sum_j M_cj² g_j / e_j.

    Grey frames leave `1 - g`, so the component fares as in frames `(1 - g_j) / e_j` times noisier.
    """

    def __init__(self, parameters: Parameters) -> None:
        palette = palette_of(parameters)
        squares, alphas = palette.mixing**2, parameters.alpha * palette.stiffness
        dof = sar_table(parameters).dof(np.outer(alphas, CROWDINGS))
        taken = np.minimum(dof * (parameters.factor**2 / len(parameters)), MOST_LEVERAGE)
        lefts = np.maximum.accumulate((1 - taken) / CROWDINGS, axis=1)
        spare = np.ones(3)
        for _ in range(ROUNDS):
            left = (SHARES * spare) @ squares
            own = np.array(list(map(np.interp, left, lefts, taken, strict=True)))
            spare = np.maximum(1 / (1 + squares @ (own / left)), 1 - MOST_LEVERAGE)
        #: `(component,)`: how many times noisier the frames are for each.
        self.crowding = (1 - own) / left
        #: `(colour, component)`: a pixel's leverage, for each unit of g_j.
        self.leverages = (squares * spare[:, None] / left).astype(np.float32)


def palette_of(parameters: Parameters) -> Palette:
    assert parameters.palette is not None
    return parameters.palette


def of_components(parameters: Parameters) -> list[Parameters]:
    """For each component, the parameters of the grey problem that it amounts to."""
    alphas, owns = parameters.alpha * palette_of(parameters).stiffness, []
    for alpha, crowding in zip(alphas, parameters.shared(Sharing).crowding, strict=True):
        noise = replace(parameters.noise, variances=parameters.noise.variances * crowding)
        owns.append(replace(parameters, alpha=float(alpha), noise=noise, palette=None))
        vars(owns[-1])["optics"] = parameters.optics  # or each alpha would approximate its own
    return owns


def weights_for(own: Parameters, parameters: Parameters, weights: np.ndarray) -> np.ndarray:
    """The frames' `weights`, for the component that has `own` parameters."""
    return weights * np.float32(own.betas.sum() / parameters.betas.sum())
