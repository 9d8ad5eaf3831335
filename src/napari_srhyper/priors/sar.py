"""The papers' prior, `alpha |C f|²` (Eq. 2): one smoothness for the whole scene."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.model.blocks import Posterior
from napari_srhyper.model.grid import Grid, laplacian_response
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.leverage import StrengthTable, table_for

#: The chi-square that a step must gain, for each input pixel along the patch's sides, since the
#: first step is exact but for borders and gaps. With warps it is nowhere exact.
TOLERANCE, WARPED_TOLERANCE = 20.0, 5.0

#: Where the phases leave aliases wholly open, Q⁻¹ would blow the spline's small errors up into
#: stripes. So it is inverted for an alpha of at least this share of the data's precision.
THIN_COVERAGE, LEAST_PRIOR = 0.4, 0.03
#: The mean leverage of the image from which the adaptive prior starts, at most.
MOST_LEVERAGE = 0.6


@dataclass(frozen=True, eq=False)
class SarPrior:
    """Its preconditioner is the papers' Q⁻¹, as it would be without borders, masks or warps."""

    patch: Patch
    parameters: Parameters
    #: The parameters that Q is inverted for. That is costly, so similar ones will do.
    inverted: Parameters
    adapts: bool = False

    @classmethod
    def of(cls, patch: Patch, parameters: Parameters) -> SarPrior:
        return cls(patch, parameters, parameters)

    def refitted(
        self, parameters: Parameters, spectrum: np.ndarray, weights: np.ndarray
    ) -> SarPrior:
        inverted = self.inverted if _have_similar_q(parameters, self.inverted) else parameters
        return replace(self, parameters=parameters, inverted=inverted)

    def precision(self, direction: np.ndarray) -> np.ndarray:
        return np.float32(self.parameters.alpha) * self.patch.grid.roughness * direction

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        return self.precision(spectrum)

    def precondition(self, spectrum: np.ndarray) -> np.ndarray:
        return self.inverted.shared(_periodic_posterior, self.patch.grid).solve(spectrum)

    def leverage(self) -> np.ndarray:
        return per_frame(sar_leverage(self.parameters))

    def tolerance(self) -> float:
        return (TOLERANCE if self.parameters.is_shifted else WARPED_TOLERANCE) * sum(
            self.patch.shape
        )


def sar_table(parameters: Parameters) -> StrengthTable:
    return parameters.shared(table_for, _response)


def sar_leverage(parameters: Parameters) -> np.ndarray:
    """`(frame,)`: the share of each frame's noise that the image follows at `parameters.alpha`."""
    return sar_table(parameters).leverage_at(parameters.alpha)


def log_evidence(parameters: Parameters, trust: float) -> float:
    """Per input pixel and up to a constant, where alpha and the noise are at their likeliest.

    The image's price rests on the prior's spectrum, which real scenes only roughly follow. So it
    is multiplied by `trust`.
    """
    price = sar_table(parameters).log_determinant(parameters.alpha)
    return -0.5 * (trust * price + float(np.log(parameters.noise.variances).sum()))


def with_spare_data(parameters: Parameters) -> Parameters:
    """With alpha raised, if need be, until the image follows only `MOST_LEVERAGE` of the noise.

    Few frames of bright stars are likeliest under an image that fits every pixel, and rings.
    """
    most = MOST_LEVERAGE * len(parameters) / parameters.factor**2
    least = float(sar_table(parameters).strength_for(most))
    return replace(parameters, alpha=least) if least > parameters.alpha else parameters


def _response(cycles_y: np.ndarray, cycles_x: np.ndarray) -> np.ndarray:
    return laplacian_response(cycles_y, cycles_x) ** 2


def _periodic_posterior(parameters: Parameters, grid: Grid) -> Posterior:
    blocks = parameters.blocks(grid, any_phase=not parameters.is_shifted)
    alpha = parameters.alpha
    if parameters.is_shifted and parameters.phase_coverage < THIN_COVERAGE:
        alpha = max(alpha, LEAST_PRIOR * parameters.betas.sum() / parameters.factor**2)
    return blocks.posterior(alpha * grid.laplacian**2, parameters.betas, exact=False)


def _have_similar_q(a: Parameters, b: Parameters) -> bool:
    """Up to a factor, and closely enough for one to precondition the other."""
    return a is b or (
        abs(a.motion.shifts - b.motion.shifts).max() < 0.01
        and abs(a.extra_blur - b.extra_blur).max() < 0.01
        and np.ptp(ratios := np.log(a.betas / b.betas)) < 0.4
        and abs(np.log(a.alpha / b.alpha) - ratios.mean()) < 0.5
    )
