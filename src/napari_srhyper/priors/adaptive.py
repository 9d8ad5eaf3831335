"""The adaptive prior: a smoothness for every place and direction, estimated from the data.

Its energy is `sum strength_d(p) * bend_d(stretch(f))(p)²` over places p and four directions d. Each
refit updates the strengths as MacKay's step does alpha, degrees of freedom over roughness, but
within small windows. `priors/floor.py` adds a term against dark rings.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_srhyper.data.filters import binned, enlarged, repeated
from napari_srhyper.data.patch import Patch
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import bending_force, bends, bends_response, smoothed
from napari_srhyper.priors.floor import Floor
from napari_srhyper.priors.leverage import StrengthTable, table_for
from napari_srhyper.priors.local_model import LocalModel
from napari_srhyper.priors.sar import sar_leverage
from napari_srhyper.priors.smooth_start import faded
from napari_srhyper.priors.stretch import Stretch

#: The chi-square that a step must gain, for each of the image's degrees of freedom. Bright
#: points have few of those but most of the error, so with them it is the second.
TOLERANCE, POINT_TOLERANCE = 0.025, 0.004
#: The prior is of fourth order at fine scales and of second order at coarse ones; see `bends`.
SOFTNESS = 0.1
#: Gaussian windows, in output pixels at factor 2: for strength, direction and surroundings.
NEAR, DIRECTED, AROUND = 0.65, 1.2, 2.8
#: The Gaussian over which the stretch is undone, in output pixels.
UNSTRETCH = 1.5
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
    #: The mean of the `strengths`, on brightness itself.
    stiffness: Any = None
    has_floor: bool = False
    floor: Floor | None = None
    adapts: bool = True

    @classmethod
    def after_sar(
        cls,
        patch: Patch,
        parameters: Parameters,
        scale: float,
        spectrum: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[AdaptivePrior, np.ndarray]:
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
    ) -> tuple[AdaptivePrior, np.ndarray]:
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
    ) -> AdaptivePrior:
        if self.stretch is None:  # the colour prior refits it
            return self
        image = self.patch.grid.image(spectrum)
        prior = self.refitted_to(parameters, self.stretch(image), weights)
        if not self.has_floor:
            return prior
        return replace(prior, floor=prior.floor_under(self.stretch, image))

    def floor_under(self, stretch: Stretch, image: np.ndarray) -> Floor:
        unit = float(self.parameters.betas.sum()) / self.parameters.factor**2
        return Floor.under(stretch, image, self.density, unit)

    def refitted_to(
        self, parameters: Parameters, on_scale: Iterable[np.ndarray], weights: np.ndarray
    ) -> AdaptivePrior:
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
        energy, dof = energies.sum(0), self.dof
        windows = tuple(smoothed(a, width) for width in (near, around) for a in (energy, dof))
        strengths = np.empty_like(energies)
        for along, out in zip(energies, strengths, strict=True):
            smoothed(along, directed, out)
        stiffest = _table(parameters).strength_for(_dof_range(parameters)[0])
        numbers = np.array([self.scale, stiffest, SMOOTH_DOF / factor**2], np.float32)
        level, stiffness = smoothed(1 / slope, UNSTRETCH), np.empty_like(slope)
        _update_strengths(windows, slope, numbers, strengths, level, stiffness)
        return replace(
            self,
            parameters=parameters,
            level=level,
            stiffness=stiffness,
            density=enlarged(density, factor),
            seen=repeated(seen | ~seen.any(), factor),
            strengths=strengths,
            slope=slope,
            stretched=stretched + below,
        )

    def _pull(self, stretched: np.ndarray, change: np.ndarray | None = None) -> np.ndarray:
        pull = bending_force(stretched, SOFTNESS, self.strengths)
        pull *= self.slope
        if self.floor is not None:
            self.floor.add_force(pull, change)
        return self.patch.grid.spectrum(pull)

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        return self._pull(self.stretched)

    def precision(self, direction: np.ndarray) -> np.ndarray:
        image = self.patch.grid.image(direction)
        return self._pull(image * self.slope, image)

    @cached_property
    def _preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        level = smoothed(self.stiffness, NEAR)
        model = self.parameters.shared(_local_model, self.patch.grid)
        return model.preconditioner(self.density, level, self.seen)

    def precondition(self, spectrum: np.ndarray) -> np.ndarray:
        return self._preconditioner(spectrum)

    def leverage(self) -> np.ndarray:
        logs = binned(np.log(self.patch.inside(self.level / self.density)), self.parameters.factor)
        return _table(self.parameters).leverage(np.exp(logs))

    def tolerance(self) -> float:
        tolerance = POINT_TOLERANCE if self.has_floor else TOLERANCE
        return tolerance * float(self.patch.inside(self.dof).sum())


def _table(parameters: Parameters) -> StrengthTable:
    return parameters.shared(table_for, _response)


def _dof_range(parameters: Parameters) -> tuple[float, float]:
    """Degrees of freedom per output pixel: of empty sky, and under the papers' prior."""
    whole, area = float(sar_leverage(parameters).sum()), parameters.factor**2
    return min(EMPTY_DOF, whole / 2) / area, whole / area


@kernel
def _update_strengths(
    windows: tuple[np.ndarray, ...],
    slope: np.ndarray,
    numbers: np.ndarray,
    strengths: np.ndarray,
    level: np.ndarray,
    stiffness: np.ndarray,
) -> None:
    """Degrees of freedom over roughness; more along an edge, and less across it.

    `windows` are the energy and the degrees of freedom, near and around. `strengths` come in as
    each direction's energy, and `level` as the inverse slope.
    """
    energy, dof, energy_around, dof_around = windows
    scale, stiffest, smooth_dof = numbers[0], numbers[1], numbers[2]
    lent, undirected, one = np.float32(AROUND_DOF), np.float32(UNDIRECTED), np.float32(1)
    height, width = level.shape
    strength, shares = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        for x in range(width):
            own = dof[y, x]
            pooled = (energy[y, x] + lent * energy_around[y, x] / dof_around[y, x]) / (own + lent)
            strength[x] = pooled * own / (own + smooth_dof)
        for x in range(width):
            unstretch = level[y, x] * level[y, x]
            level[y, x] = scale / (strength[x] * unstretch + one / stiffest)
            strength[x], stiffness[y, x] = level[y, x] * unstretch, 0
        for x in range(width):
            total = (
                strengths[0, y, x] + strengths[1, y, x] + strengths[2, y, x] + strengths[3, y, x]
            )
            shares[x] = np.float32(4) * (one - undirected) / (total + np.float32(1e-25))
        for direction in range(4):
            for x in range(width):
                share = strengths[direction, y, x] * shares[x] + undirected
                strengths[direction, y, x] = along = strength[x] / (share * np.sqrt(share))
                stiffness[y, x] += along * slope[y, x] * slope[y, x] * np.float32(0.25)


def _response(cycles_y: np.ndarray, cycles_x: np.ndarray) -> np.ndarray:
    return bends_response(cycles_y, cycles_x, SOFTNESS)


def _local_model(parameters: Parameters, grid: Grid) -> LocalModel:
    response = _response(grid.fy[:, None] / grid.factor, grid.fx / grid.factor)
    return LocalModel.rounded(grid, parameters.data_spectrum(grid), response)
