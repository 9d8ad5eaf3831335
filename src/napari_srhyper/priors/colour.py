"""The priors of a colour scene: a grey prior on each component of its `Palette`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_srhyper.data.patch import Patch
from napari_srhyper.model.palette import SHARES, Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import bending_force
from napari_srhyper.priors.adaptive import SOFTNESS, AdaptivePrior
from napari_srhyper.priors.colour_leverage import (
    MOST_LEVERAGE,
    Sharing,
    of_components,
    palette_of,
    weights_for,
)
from napari_srhyper.priors.floor import Floor
from napari_srhyper.priors.sar import SarPrior
from napari_srhyper.priors.stretch import Stretch


@dataclass(frozen=True, eq=False)
class _ColourPrior:
    """Spectra are `(colour, fy, fx)`. The preconditioner takes each component as a grey scene."""

    patch: Patch
    parameters: Parameters
    parts: tuple[Any, ...]

    @property
    def palette(self) -> Palette:
        return palette_of(self.parameters)

    def precondition(self, spectrum: np.ndarray) -> np.ndarray:
        solvers = (part.precondition for part in self.parts)
        return self.palette.colours(_each(solvers, self.palette.on_components(spectrum)))

    def leverage(self) -> np.ndarray:
        shares = self.parameters.shared(Sharing).leverages.T
        total = sum(
            part.leverage() * share[self.patch.colours]
            for part, share in zip(self.parts, shares, strict=True)
        )
        return np.minimum(total, np.float32(MOST_LEVERAGE))

    def tolerance(self) -> float:
        return float(sum(part.tolerance() for part in self.parts))


@dataclass(frozen=True, eq=False)
class ColourSarPrior(_ColourPrior):
    """`(C f)^T Sigma⁻¹ (C f)`, for the covariance Sigma of the colours' Laplacians."""

    adapts: bool = False

    @classmethod
    def of(cls, patch: Patch, parameters: Parameters) -> ColourSarPrior:
        owns = parameters.shared(of_components)
        return cls(patch, parameters, tuple(SarPrior.of(patch, own) for own in owns))

    def refitted(
        self, parameters: Parameters, spectrum: np.ndarray, weights: np.ndarray
    ) -> ColourSarPrior:
        parts = (
            replace(part, patch=self.patch).refitted(own, spectrum, weights)
            for part, own in zip(self.parts, parameters.shared(of_components), strict=True)
        )
        return replace(self, parameters=parameters, parts=tuple(parts))

    def precision(self, direction: np.ndarray) -> np.ndarray:
        forces = (part.precision for part in self.parts)
        return self.palette.on_colours(_each(forces, self.palette.components(direction)))

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        return self.precision(spectrum)


@dataclass(frozen=True, eq=False)
class ColourAdaptivePrior(_ColourPrior):
    """The adaptive prior on the components of the stretched colours.

    It is each colour that has a sky and cannot ring below it. So the colours are stretched first
    and mixed after, which also makes a star's hue gentle.
    """

    stretches: tuple[Stretch, ...]
    #: `(colour, y, x)`
    slope: Any = None
    has_floor: bool = False
    floors: tuple[Floor, ...] = ()
    adapts: bool = True

    @classmethod
    def after_sar(
        cls,
        patch: Patch,
        parameters: Parameters,
        scale: float,
        spectrum: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[ColourAdaptivePrior, np.ndarray]:
        """As `AdaptivePrior.after_sar`."""
        palette, (means, precision) = palette_of(parameters), patch.mean(parameters, weights)
        owns, spectra = parameters.shared(of_components), palette.components(spectrum)
        noises = np.sqrt(parameters.noise.floor / parameters.betas.sum() / SHARES)
        stretches = tuple(map(Stretch, means, noises, [parameters.factor] * 3, strict=True))
        starts = [
            AdaptivePrior.starting(patch, own, scale, part, mean, precision, None)
            for own, part, mean in zip(owns, spectra, palette.components(means), strict=True)
        ]
        parts, faded = zip(*starts, strict=True)
        return cls(patch, parameters, parts, stretches), palette.colours(np.array(faded))

    def refitted(
        self, parameters: Parameters, spectrum: np.ndarray, weights: np.ndarray
    ) -> ColourAdaptivePrior:
        palette, image = palette_of(parameters), self.patch.grid.image(spectrum)
        each = (stretch(colour) for stretch, colour in zip(self.stretches, image, strict=True))
        stretched, slope, below = map(np.array, zip(*each, strict=True))
        slopes = np.sqrt(palette.mean_squares(slope))
        on_scale = zip(
            palette.components(stretched), slopes, palette.components(below), strict=True
        )
        owns = parameters.shared(of_components)
        parts = tuple(
            replace(part, patch=self.patch).refitted_to(
                own, scaled, weights_for(own, parameters, weights)
            )
            for part, own, scaled in zip(self.parts, owns, on_scale, strict=True)
        )
        floors = (
            tuple(map(parts[0].floor_under, self.stretches, image, strict=True))
            if self.has_floor
            else ()
        )
        return replace(self, parameters=parameters, parts=parts, slope=slope, floors=floors)

    def _pull(self, components: np.ndarray, change: np.ndarray | None = None) -> np.ndarray:
        for part, component in zip(self.parts, components, strict=True):
            component[...] = bending_force(component, SOFTNESS, part.strengths)
        pull = self.palette.on_colours(components)
        pull *= self.slope
        for colour, floor in enumerate(self.floors):
            floor.add_force(pull[colour], None if change is None else change[colour])
        return self.patch.grid.spectrum(pull)

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        return self._pull(np.array([part.stretched for part in self.parts]))

    def precision(self, direction: np.ndarray) -> np.ndarray:
        image = self.patch.grid.image(direction)
        return self._pull(self.palette.components(image * self.slope), image)


def _each(
    operators: Iterable[Callable[[np.ndarray], np.ndarray]], spectra: np.ndarray
) -> np.ndarray:
    """In place."""
    for operator, spectrum in zip(operators, spectra, strict=True):
        spectrum[...] = operator(spectrum)
    return spectra
