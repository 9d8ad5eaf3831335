"""The state of a restoration, and the one step that improves it, on a sample or on a tile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft

from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.backgrounds import Backgrounds
from napari_srhyper.infer.likelihood import Likelihood, Weights
from napari_srhyper.infer.solver import solve
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.flow import Flow
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.adaptive import AdaptivePrior
from napari_srhyper.priors.colour import ColourAdaptivePrior, ColourSarPrior
from napari_srhyper.priors.prior import Prior
from napari_srhyper.priors.sar import SarPrior

MOST_STEPS = 25
#: A patch is read again once a pixel lies this far from its cell, in input pixels.
FARTHEST = 0.9


@dataclass(frozen=True, eq=False)
class Estimate:
    likelihood: Likelihood
    prior: Prior
    camera: Camera
    #: The scene's half spectrum, on the patch's grid.
    spectrum: np.ndarray
    #: `(frame, y, x)`: the frames minus what the scene predicts for them.
    residuals: np.ndarray
    #: Whether the scene was solved for, so that pixels can be judged against it.
    is_solved: bool = True
    #: Weights that stand in for a judgement against this scene.
    inherited: Weights | None = None

    @classmethod
    def start(cls, patch: Patch, parameters: Parameters) -> Estimate:
        """The frames' mean without gross outliers, under the papers' prior."""
        likelihood, camera = Likelihood(patch, parameters), patch.camera(parameters)
        mean, _ = patch.mean(parameters, likelihood.first_weights.for_prior(adapts=False))
        spectrum = _interpolated(mean, patch.grid)
        residuals = residuals_of(spectrum, patch, parameters, camera)
        prior = (ColourSarPrior if parameters.palette else SarPrior).of(patch, parameters)
        return cls(likelihood, prior, camera, spectrum, residuals, False)

    @property
    def patch(self) -> Patch:
        return self.likelihood.patch

    @property
    def parameters(self) -> Parameters:
        return self.likelihood.parameters

    @property
    def grey_spectrum(self) -> np.ndarray:
        """`spectrum`, or of a colour scene that of the component with the most detail."""
        palette = self.parameters.palette
        return palette.components(self.spectrum)[0] if palette else self.spectrum

    @cached_property
    def weights(self) -> Weights:
        return self.inherited or (
            self.likelihood.weights(self.residuals)
            if self.is_solved
            else self.likelihood.first_weights
        )

    @cached_property
    def diagonal(self) -> np.ndarray:
        """`(frame, y, x)`: the weights of the next solve."""
        return self.weights.for_prior(self.prior.adapts)

    def adapting(self, scale: float = 1.0) -> Estimate:
        """From the papers' prior to the adaptive one, whose strengths are multiplied by `scale`."""
        patch, parameters = self.patch, self.parameters
        weights = self.weights.precision * ~self.weights.outliers
        kind = ColourAdaptivePrior if parameters.palette else AdaptivePrior
        prior, spectrum = kind.after_sar(patch, parameters, scale, self.spectrum, weights)
        residuals = residuals_of(spectrum, patch, parameters, self.camera)
        # What one smoothness misses on stars and edges is its own fault, not the frames'.
        kept = replace(self.weights, find_misfit=lambda: 1.0)
        return replace(self, prior=prior, spectrum=spectrum, residuals=residuals, inherited=kept)

    def with_floor(self) -> Estimate:
        """For an adaptive prior. A fit goes without, since the floor would bias the terms."""
        return replace(self, prior=replace(self.prior, has_floor=True))  # type: ignore[type-var]

    @cached_property
    def backgrounds(self) -> Backgrounds:
        """Their variances, as these residuals show them."""
        residuals = self.likelihood.censored(self.residuals) + self.patch.background
        # A whole row may have been taken for outliers, and must be able to come back.
        doubtful = self.weights.outliers / (self.residuals**2 + 1e-20)
        weights = self.diagonal + np.minimum(doubtful, self.weights.precision)
        return Backgrounds(self.patch, residuals, weights, self.patch.values - self.residuals)

    @property
    def stripes(self) -> np.ndarray | float:
        """The rows and columns among the backgrounds. They may be the sensor's after all."""
        if not self.parameters.has_backgrounds:
            return 0.0
        return self.backgrounds.stripes

    def less_backgrounds(self, backgrounds: Backgrounds) -> Estimate:
        """The same scene, with the frames' backgrounds fitted to it."""
        before = self.patch.background
        after = backgrounds.explained(self.likelihood.censored(self.residuals) + before)
        likelihood = Likelihood(self.patch.less(after), self.parameters)
        residuals = self.residuals + (before - after)
        return replace(self, likelihood=likelihood, residuals=residuals, inherited=None)

    def flowing(self, flow: Flow) -> Estimate:
        """The same scene, under other local motion."""
        patch = self.patch.flowing(flow)
        camera = patch.camera(self.parameters)
        residuals = residuals_of(self.spectrum, patch, self.parameters, camera)
        likelihood = Likelihood(patch, self.parameters)
        if self.patch.flow is not None:  # the consensus allows for any flow alike
            likelihood = self.likelihood.kept_for(patch, self.parameters)
        return replace(
            self, likelihood=likelihood, camera=camera, residuals=residuals, inherited=None
        )

    def under_alpha_of(self, parameters: Parameters) -> Estimate:
        """`at`, for parameters that differ in nothing else."""
        likelihood = self.likelihood.kept_for(self.patch, parameters)
        return replace(self, likelihood=likelihood, is_solved=True)

    def at(self, parameters: Parameters) -> Estimate:
        """The same scene and prior, under other parameters for the same frames."""
        patch = self.patch
        camera = (
            None if patch.warped == parameters.motion.is_translation else patch.camera(parameters)
        )
        if camera is None or (patch.flow is None and abs(camera.displacements).max() > FARTHEST):
            patch = Patch(patch.frames, parameters, patch.regions)
            camera = patch.camera(parameters)
        residuals = residuals_of(self.spectrum, patch, parameters, camera)
        prior = replace(self.prior, patch=patch)  # type: ignore[type-var]
        return Estimate(Likelihood(patch, parameters), prior, camera, self.spectrum, residuals)


Weigh = Callable[[np.ndarray], np.ndarray]


def step(
    estimate: Estimate,
    marginal: tuple[Weigh, Weigh] | None = None,
    most_steps: int = MOST_STEPS,
    tolerance: float | None = None,
    is_interim: bool = False,
) -> Estimate:
    """Judge the pixels, refit the prior, and solve for the scene.

    `marginal` eliminates terms that are fitted along with it. It weighs what they leave of the
    residuals, and what they leave of a change to the prediction. See `solve` for the rest.
    """
    camera, diagonal = estimate.camera, estimate.diagonal
    prior = estimate.prior.refitted(estimate.parameters, estimate.spectrum, diagonal)
    weigh_residuals, weigh = marginal or (diagonal.__mul__, diagonal.__mul__)
    downhill = camera.adjoint(weigh_residuals(estimate.likelihood.censored(estimate.residuals)))
    downhill -= prior.gradient(estimate.spectrum)
    tolerance = prior.tolerance() if tolerance is None else tolerance
    change, explained = solve(camera, weigh, prior, downhill, tolerance, most_steps, is_interim)
    change += estimate.spectrum
    residuals = np.subtract(estimate.residuals, explained, out=explained)
    return Estimate(estimate.likelihood, prior, camera, change, residuals)


def step_with_backgrounds(estimate: Estimate, is_interim: bool = False) -> Estimate:
    """`step`, with the backgrounds eliminated, so that the prior decides what they share."""
    if not estimate.parameters.has_backgrounds:
        return step(estimate, is_interim=is_interim)
    backgrounds, diagonal, known = (
        estimate.backgrounds,
        estimate.diagonal,
        estimate.patch.background,
    )

    def weigh(change: np.ndarray) -> np.ndarray:
        return (change - backgrounds.explained(change)) * diagonal

    marginal = (lambda r: weigh(r + known), weigh)
    return step(estimate, marginal, is_interim=is_interim).less_backgrounds(backgrounds)


def residuals_of(
    spectrum: np.ndarray, patch: Patch, parameters: Parameters, camera: Camera
) -> np.ndarray:
    predicted = camera.forward(spectrum)
    predicted += per_frame(parameters.offsets)
    return np.subtract(patch.values, predicted, out=predicted)


def _interpolated(cells: np.ndarray, grid: Grid) -> np.ndarray:
    """The output grid's half spectrum for an image on its input-sized cells."""
    (height, width), factor = grid.shape, grid.factor
    rows, columns = np.arange(-((height - 1) // 2), (height + 1) // 2), (width + 1) // 2
    down, across = (
        np.exp(-1j * np.pi * f * (factor - 1) / factor).astype(np.complex64)
        for f in (grid.fy[rows, None], grid.fx[:columns])
    )
    centring = factor * down * across
    spectrum = np.zeros((*cells.shape[:-2], len(grid.fy), len(grid.fx)), np.complex64)
    spectrum[..., rows, :columns] = fft.rfft2(cells, norm="ortho")[..., rows, :columns] * centring
    return spectrum
