"""The terms in which frames differ: a few numbers for each frame, and their Jacobian.

`infer/term_fit.py` treats them all alike.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.model.motion import Motion, terms
from napari_srhyper.model.optics import SHARPEST
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import smoothed
from napari_srhyper.priors.sar import sar_leverage

#: A frame with a smaller gain shows nothing of the scene.
LEAST_GAIN = 1e-3
#: Turn, scale and two shears, as displacement (dy, dx) per position (y, x).
LINEAR_MAPS = np.array([[[0, -1], [1, 0]], [[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]])


class Derivatives:
    """The scene's derivatives by y and x, in input pixels, as the frames would see them."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, grid = estimate, estimate.patch.grid
        self.dy, self.dx = ((2j * np.pi * f).astype("c8") for f in (grid.fy[:, None], grid.fx))

    def through(self, response: np.ndarray) -> np.ndarray:
        return self.estimate.camera.forward(self.estimate.spectrum * response)

    @cached_property
    def slopes(self) -> list[np.ndarray]:
        return [self.through(self.dy), self.through(self.dx)]


class Term(ABC):
    #: The setting that allows it.
    name: str
    #: For each value, the size of a step that is still plausible.
    plausible: tuple[float, ...]
    #: Values below this do not change the image enough to be worth the time that they cost.
    negligible: float = 0.0
    #: Whether it moves pixels.
    moves: bool = False

    @abstractmethod
    def read(self, parameters: Parameters) -> np.ndarray:
        """`(frame, value)`."""

    @abstractmethod
    def written(self, parameters: Parameters, values: np.ndarray) -> Parameters:
        """The inverse of `read`."""

    @abstractmethod
    def jacobian(self, derivatives: Derivatives) -> list[np.ndarray]:
        """For each value, the `(frame, y, x)` derivative of the prediction."""

    def gauged(self, parameters: Parameters, values: np.ndarray) -> np.ndarray:
        """With the zero that the scene is to have, where that matters."""
        return values

    def occam(self, leverage: np.ndarray, parameters: Parameters) -> np.ndarray:
        """`(frame, value)`: the derivative of `log det Q / 2`, from each pixel's leverage.

        A frame that seems brighter or sharper makes the image follow more of its noise, and then
        fits better. Without this price, that would feed on itself.
        """
        return np.zeros((len(parameters), len(self.plausible)))

    def occam_curvature(self, leverage: np.ndarray, parameters: Parameters) -> np.ndarray | float:
        """The derivative of `occam`, where it may exceed what the scene itself gives."""
        return 0.0


class Shifts(Term):
    """(dy, dx) at the frame's centre, in input pixels."""

    name, plausible, moves = "shifts", (0.5, 0.5), True

    def read(self, parameters: Parameters) -> np.ndarray:
        return parameters.motion.shifts

    def written(self, parameters: Parameters, values: np.ndarray) -> Parameters:
        coefficients = parameters.motion.coefficients.copy()
        coefficients[:, :, 0] = values
        return replace(parameters, motion=Motion(coefficients, parameters.motion.shape))

    def jacobian(self, derivatives: Derivatives) -> list[np.ndarray]:
        return derivatives.slopes


class Rotation(Term):
    """The four `LINEAR_MAPS`, in input pixels at the frame's edge."""

    name, plausible, negligible, moves = "rotation", (0.5, 0.2, 0.1, 0.1), 0.007, True

    def read(self, parameters: Parameters) -> np.ndarray:
        linear = parameters.motion.with_terms(3).coefficients[:, :, 1:3]
        return np.einsum("kab,jab->kj", linear, LINEAR_MAPS) / 2

    def written(self, parameters: Parameters, values: np.ndarray) -> Parameters:
        motion = parameters.motion.with_terms(3)
        motion.coefficients[:, :, 1:3] = np.tensordot(values, LINEAR_MAPS, 1)
        if motion.is_translation:
            motion = Motion.from_shifts(motion.shifts, motion.shape)
        return replace(parameters, motion=motion)

    def jacobian(self, derivatives: Derivatives) -> list[np.ndarray]:
        patch, motion = derivatives.estimate.patch, derivatives.estimate.parameters.motion
        pixels = patch.pixels(*np.indices(patch.values.shape, sparse=True))
        y, x = np.moveaxis(terms(pixels, motion.shape, 3), -1, 0)[1:].astype(np.float32)
        down, across = derivatives.slopes
        (yy, yx), (xy, xx) = (down * y, down * x), (across * y, across * x)
        return [xy - yx, yy + xx, yy - xx, yx + xy]


class Levels(Term):
    """Gain and offset."""

    name, plausible = "levels", (0.3, 10.0)

    def read(self, parameters: Parameters) -> np.ndarray:
        return np.column_stack([parameters.gains, parameters.offsets])

    def written(self, parameters: Parameters, values: np.ndarray) -> Parameters:
        return replace(parameters, gains=np.maximum(values[:, 0], LEAST_GAIN), offsets=values[:, 1])

    def jacobian(self, derivatives: Derivatives) -> list[np.ndarray]:
        scene = scene_as_seen(derivatives.estimate, derivatives.estimate.residuals)
        return [scene, np.ones_like(scene)]

    def occam(self, leverage: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.outer(leverage.sum((1, 2)) / parameters.gains, (1, 0))

    def occam_curvature(self, leverage: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.occam(leverage, parameters) / parameters.gains[:, None]  # as on an empty plane


class Blur(Term):
    """The covariance (yy, xx, yx) of a Gaussian beyond the typical frame's, in input pixels²."""

    name, plausible, negligible = "frame_blur", (0.1, 0.1, 0.1), 0.003

    def read(self, parameters: Parameters) -> np.ndarray:
        return parameters.extra_blur

    def written(self, parameters: Parameters, values: np.ndarray) -> Parameters:
        return replace(parameters, extra_blur=values)

    def gauged(self, parameters: Parameters, values: np.ndarray) -> np.ndarray:
        values = values - np.median(values, axis=0)
        # `Optics` cannot follow a frame that is much sharper.
        least = -SHARPEST / (2 * np.pi * sar_leverage(parameters).sum())
        widths, axes = np.linalg.eigh(values[:, [[0, 2], [2, 1]]])
        lifts = (axes * np.maximum(least - widths, 0)[:, None]) @ axes.swapaxes(1, 2)
        return values + lifts[:, [0, 1, 0], [0, 1, 1]]

    def jacobian(self, derivatives: Derivatives) -> list[np.ndarray]:
        dy, dx = derivatives.dy, derivatives.dx
        return [derivatives.through(f) for f in (dy * dy / 2, dx * dx / 2, dy * dx)]

    def occam(self, leverage: np.ndarray, parameters: Parameters) -> np.ndarray:
        # The resolved frequencies are a disc whose area is the summed leverage. The mean of
        # `2 pi² fy²` is pi times that area at its rim, where frames differ, and half within it.
        area = leverage.sum(0)
        area = smoothed(area, 1.0) if parameters.palette else area  # over the mosaic
        within = parameters.betas / parameters.betas.sum() * np.vdot(area, area)
        # A much blurred frame has hardly any leverage left to lose.
        return np.outer(
            -np.pi * np.maximum(np.tensordot(leverage, area) - within / 2, 0), (1, 1, 0)
        )


TERMS = (Shifts(), Levels(), Rotation(), Blur())


def scene_as_seen(estimate: Estimate, residuals: np.ndarray) -> np.ndarray:
    """`(frame, y, x)`: the prediction `W_k scene`, in the scene's levels."""
    parameters = estimate.parameters
    predicted = estimate.patch.values - residuals - per_frame(parameters.offsets)
    return predicted / per_frame(parameters.gains)
