"""What the solver and the fit need of a prior."""

from typing import Protocol

import numpy as np

from napari_srhyper.model.parameters import Parameters


class Prior(Protocol):
    """A Gaussian, or a local Gaussian approximation, on the half spectrum of one patch's grid."""

    @property
    def adapts(self) -> bool:
        """Whether its strength varies from place to place.

        One that does not would flatten stars if their pixels counted less for being noisier, so
        it gets weights that ignore brightness.
        """

    def refitted(self, parameters: Parameters, spectrum: np.ndarray, weights: np.ndarray) -> Prior:
        """The prior for the next solve, from the last image and the `(frame, y, x)` weights."""

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        """Half the gradient of its energy at the image that it was last refitted to."""

    def precision(self, direction: np.ndarray) -> np.ndarray:
        """Half the Hessian of its energy, times a spectrum."""

    def precondition(self, spectrum: np.ndarray) -> np.ndarray:
        """Roughly the posterior covariance Q⁻¹, times a spectrum."""

    def leverage(self) -> np.ndarray:
        """The share of each pixel's noise that the image follows. Broadcasts to `(frame, y, x)`."""

    def tolerance(self) -> float:
        """The chi-square that a step of the solver must gain to be worth taking."""
