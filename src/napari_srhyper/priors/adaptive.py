"""The adaptive prior: a smoothness for every place and direction, estimated from the data.

Its energy is `sum strength_d(p) * bend_d(stretch(f))(p)²` over places p and four directions d. Each
refit updates the strengths as MacKay's step does alpha, degrees of freedom over roughness, but
within small windows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_srhyper.data.filters import binned, enlarged, repeated
from napari_srhyper.data.patch import Patch
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import bending_force, bends, bends_response, smoothed
from napari_srhyper.priors.leverage import StrengthTable
from napari_srhyper.priors.local_model import LocalModel
from napari_srhyper.priors.sar import sar_leverage
from napari_srhyper.priors.smooth_start import faded
from napari_srhyper.priors.stretch import Stretch

#: The chi-square that a step must gain, for each of the image's degrees of freedom.
TOLERANCE = 0.025
#: The prior is of fourth order at fine scales and of second order at coarse ones; see `bends`.
SOFTNESS = 0.1
#: Gaussian windows, in output pixels at factor 2: for strength, direction and surroundings.
NEAR, DIRECTED, AROUND = 0.65, 1.2, 2.8
#: The surroundings count as this many degrees of freedom per pixel in the near window.
AROUND_DOF = 0.025
#: A gamma hyperprior on the strengths, as degrees of freedom per input pixel that showed no
#: roughness. It is about what the back-projected residuals restore anyway.
SMOOTH_DOF = 0.45
#: Empty sky keeps this many degrees of freedom per input pixel, so that it is filtered alike
#: everywhere. It gets at most half of what the whole scene has.
EMPTY_DOF = 0.25
#: The share of the roughness that every direction is granted.
UNDIRECTED = 0.33
#: Where there are no data, the density that keeps ratios finite.
THINNEST = 0.05


@dataclass(frozen=True, eq=False)
class AdaptivePrior:
    """Maps are on the output grid. It must be refitted once before it is used."""

    patch: Patch
    parameters: Parameters
    #: Multiplies every strength.
    scale: float
    #: The strength on brightness itself, averaged over directions, for data of typical weight.
    level: np.ndarray
    #: The data's weight at each pixel, relative to a typical one that all frames saw.
    density: np.ndarray
    #: None for a component of a colour scene, whose colours are stretched before they are mixed.
    stretch: Stretch | None
    #: Where there are data.
    seen: Any = None
    #: `(direction, y, x)` strengths on the stretched scale, its slope, and the image on it.
    strengths: Any = None
    slope: Any = None
    stretched: Any = None
    adapts: bool = True

    @classmethod
    def after_sar(
        cls,
        patch: Patch,
        parameters: Parameters,
        scale: float,
        spectrum: np.ndarray,
        weights: np.ndarray,
    ) -> tuple["AdaptivePrior", np.ndarray]:
        """The prior and the spectrum to start from, given those under one global smoothness."""
        mean, precision = patch.mean(parameters, weights)
        noise = np.sqrt(parameters.noise.floor / parameters.betas.sum())
        stretch = Stretch(mean, noise, parameters.factor)
        return cls.starting(patch, parameters, scale, spectrum, mean, precision, stretch)

    @classmethod
    def starting(
        cls,
        patch: Patch,
        parameters: Parameters,
        scale: float,
        spectrum: np.ndarray,
        mean: np.ndarray,
        precision: np.ndarray,
        stretch: Stretch | None,
    ) -> tuple["AdaptivePrior", np.ndarray]:
        """`after_sar`, given what `Patch.mean` gives."""
        grid = patch.grid
        image, kept = faded(grid.image(spectrum), mean, precision, parameters)
        empty, whole = _dof_range(parameters)
        level = repeated(
            _table(parameters).strength_for(empty + kept * (whole - empty)), grid.factor
        )
        prior = cls(patch, parameters, scale, level, np.ones_like(level), stretch)
        return prior, grid.spectrum(image)

    @cached_property
    def dof(self) -> np.ndarray:
        """Degrees of freedom per output pixel."""
        return _table(self.parameters).dof(self.level / self.density)

    def refitted(
        self, parameters: Parameters, spectrum: np.ndarray, weights: np.ndarray
    ) -> "AdaptivePrior":
        if self.stretch is None:  # the colour prior refits it
            return self
        return self.refitted_to(parameters, self.stretch(self.patch.grid.image(spectrum)), weights)

    def refitted_to(
        self, parameters: Parameters, on_scale: Iterable[np.ndarray], weights: np.ndarray
    ) -> "AdaptivePrior":
        """`refitted`, given what a `Stretch` makes of the image."""
        factor = parameters.factor
        shares = (parameters.gains**2 / parameters.betas.sum()).astype(np.float32)
        density = self.patch.padded(np.tensordot(shares, weights, 1))
        seen = density > 0
        thinnest = THINNEST * float(np.median(density[seen][::7]) if seen.any() else 1)
        density += thinnest * np.maximum(~seen, 1e-6, dtype=np.float32)

        stretched, slope, below = on_scale
        energies = bends(stretched, SOFTNESS)
        near, directed, around = (w * (factor / 2) ** 0.4 for w in (NEAR, DIRECTED, AROUND))
        energy, dof = energies.sum(0), smoothed(self.dof, near)
        surroundings = smoothed(energy, around) / smoothed(self.dof, around)
        roughness = (smoothed(energy, near) + AROUND_DOF * surroundings) / (dof + AROUND_DOF)
        roughness *= dof / (dof + SMOOTH_DOF / factor**2)
        unstretch = smoothed(1 / slope, 1.5) ** 2
        stiffest = _table(parameters).strength_for(_dof_range(parameters)[0])
        strength = self.scale / (roughness + 1 / (stiffest * unstretch))
        return replace(
            self,
            parameters=parameters,
            level=strength / unstretch,
            density=enlarged(density, factor),
            seen=repeated(seen | ~seen.any(), factor),
            strengths=_by_direction(strength, energies, directed),
            slope=slope,
            stretched=stretched + below,
        )

    def _pull(self, stretched: np.ndarray) -> np.ndarray:
        pull = bending_force(stretched, SOFTNESS, self.strengths)
        return self.patch.grid.spectrum(pull * self.slope)

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        return self._pull(self.stretched)

    def precision(self, direction: np.ndarray) -> np.ndarray:
        image = self.patch.grid.image(direction)
        image *= self.slope
        return self._pull(image)

    @cached_property
    def _preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        level = smoothed(self.strengths.sum(0) * (self.slope * self.slope / 4), 0.7)
        model = self.parameters.shared(_local_model, self.patch.grid)
        return model.preconditioner(self.density, level, self.seen)

    def precondition(self, spectrum: np.ndarray) -> np.ndarray:
        return self._preconditioner(spectrum)

    def leverage(self) -> np.ndarray:
        logs = binned(np.log(self.patch.inside(self.level / self.density)), self.parameters.factor)
        return _table(self.parameters).leverage(np.exp(logs))

    def tolerance(self) -> float:
        return TOLERANCE * float(self.patch.inside(self.dof).sum())


def _table(parameters: Parameters) -> StrengthTable:
    return parameters.shared(StrengthTable, _response)


def _dof_range(parameters: Parameters) -> tuple[float, float]:
    """Degrees of freedom per output pixel: of empty sky, and under the papers' prior."""
    whole, area = float(sar_leverage(parameters).sum()), parameters.factor**2
    return min(EMPTY_DOF, whole / 2) / area, whole / area


def _by_direction(strength: np.ndarray, energies: np.ndarray, window: float) -> np.ndarray:
    """`(direction, y, x)`: more than `strength` along an edge, and less across it."""
    strengths = np.empty(energies.shape, np.float32)
    for along, energy in zip(strengths, energies, strict=True):
        smoothed(energy, window, out=along)
    scale = 4 * (1 - UNDIRECTED) / (strengths.sum(0) + 1e-25)
    for along in strengths:
        along *= scale
        along += UNDIRECTED
        along *= np.sqrt(along)
        np.divide(strength, along, out=along)
    return strengths


def _response(cycles_y: np.ndarray, cycles_x: np.ndarray) -> np.ndarray:
    return bends_response(cycles_y, cycles_x, SOFTNESS)


def _local_model(parameters: Parameters, grid: Grid) -> LocalModel:
    response = _response(grid.fy[:, None] / grid.factor, grid.fx / grid.factor)
    return LocalModel.rounded(grid, parameters.data_spectrum(grid), response)
