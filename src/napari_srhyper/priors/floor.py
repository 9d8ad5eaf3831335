"""The part of the adaptive prior that keeps rings out of the sky around bright sources.

Its energy is `((floor - f) / span)²` wherever the image f lay well below the floor of its `Stretch`
at the last refit. Smoothness alone allows deep rings, since it is weakest beside a star.
"""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.priors.stretch import POWER, Stretch

#: In spans. Shallower dips come and go from round to round, and would only unsettle the image.
DEEP = 0.5
#: Sources that stand this many spans above the sky get moats. The edges in a photograph do not.
TOWERING = 100


def needs_floor(slope: np.ndarray) -> bool:
    """From the slope of a `Stretch` at each pixel of the image."""
    return bool(slope.min() < TOWERING ** (POWER - 1))


@dataclass(frozen=True, eq=False)
class Floor:
    #: The pixels below it, as flat indices, with their weights and their `f - floor`.
    pixels: np.ndarray
    weights: np.ndarray
    depths: np.ndarray

    @classmethod
    def under(cls, stretch: Stretch, image: np.ndarray, data: np.ndarray, unit: float) -> Floor:
        """`data * unit` is the `(y, x)` precision that the frames give an output pixel."""
        pixels = np.flatnonzero(image < stretch.floor - DEEP * stretch.span)
        spans, depths = stretch.span.take(pixels), image.take(pixels) - stretch.floor.take(pixels)
        # With more weight than the data have, the solver would stall.
        weights = np.minimum(spans**-2, unit * data.take(pixels))
        return cls(pixels, weights, depths)

    def add_force(self, force: np.ndarray, change: np.ndarray | None) -> None:
        """Half the Hessian of the energy times a `change`; or without one, half its gradient."""
        depths = self.depths if change is None else change.take(self.pixels)
        force.reshape(-1)[self.pixels] += self.weights * depths
