"""A colour estimate as grey ones, for all that is written for grey frames."""

from copy import copy
from dataclasses import replace

import numpy as np

from napari_srhyper.data.filters import enlarged
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.restoration import back_projected
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import smoothed
from napari_srhyper.priors.colour import ColourAdaptivePrior, ColourSarPrior
from napari_srhyper.priors.colour_leverage import palette_of

#: The Gaussian, in input pixels, through which the residuals' hue is added back. It spans the
#: pattern, and adds little noise.
HUE_WINDOW = 1.5


def of_colour(estimate: Estimate, colour: int) -> Estimate:
    """One colour's scene, with only that colour's pixels."""
    patch = _as_grey(estimate.patch)
    patch.valid = estimate.patch.valid_by_colour()[colour]
    return replace(_on(patch, estimate.parameters, estimate), spectrum=estimate.spectrum[colour])


def components(estimate: Estimate) -> list[Estimate]:
    """For `Errors`: each component under its adaptive prior."""
    estimate = estimate if estimate.prior.adapts else estimate.adapting()
    parameters, patch, views = estimate.parameters, _as_grey(estimate.patch), []
    prior = estimate.prior.refitted(parameters, estimate.spectrum, estimate.diagonal)
    assert isinstance(prior, ColourAdaptivePrior)
    for part in prior.parts:
        views.append(replace(_on(patch, part.parameters, estimate), prior=part))
    return views


def back_projected_colours(
    estimate: Estimate, residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`(colour, y, x)`: `back_projected` for the first component, and more smoothly for the others.

    A faint star thus keeps its flux in each colour, and the sky gains little coloured noise.
    """
    patch, parameters = estimate.patch, estimate.parameters
    palette, gains = palette_of(parameters), parameters.gains.astype(np.float32)
    sums, totals = (
        [
            smoothed(patch.padded(np.tensordot(by, a * (patch.colours == c), 1)), HUE_WINDOW)
            for c in range(3)
        ]
        for by, a in ((gains, weights * residuals), (gains * gains, weights))
    )
    hues = palette.components(np.divide(sums, np.add(totals, np.float32(1e-30))))[1:]
    seen = palette.mixing[:, 0].astype(np.float32)[patch.colours]
    # A frame that is sharper than the typical one would amplify its noise.
    alike = replace(parameters, extra_blur=np.zeros_like(parameters.extra_blur))
    grey = _on(_as_grey(patch), alike, estimate)
    # The mean of seen² is 1. Its local value may be nearly 0, as between the pixels of a red scene.
    first = back_projected(grey, residuals * seen, weights)
    return palette.colours(np.array([first, *(enlarged(hue, parameters.factor) for hue in hues)]))


def without_colour(estimate: Estimate) -> Estimate:
    """The first component, and the frames that a grey sensor would have taken of it."""
    patch, parameters = _as_grey(estimate.patch), replace(estimate.parameters, palette=None)
    grey = replace(_on(patch, parameters, estimate), spectrum=estimate.grey_spectrum)
    patch.values = grey.camera.forward(grey.spectrum) + per_frame(parameters.offsets)
    patch.values += estimate.residuals
    assert isinstance(estimate.prior, ColourAdaptivePrior | ColourSarPrior)
    return replace(grey, prior=estimate.prior.parts[0], inherited=estimate.weights)


def _as_grey(patch: Patch) -> Patch:
    grey = copy(patch)
    grey.colours = None
    return grey


def _on(patch: Patch, parameters: Parameters, estimate: Estimate) -> Estimate:
    likelihood = replace(estimate.likelihood, patch=patch, parameters=parameters)
    return replace(estimate, likelihood=likelihood, camera=patch.camera(parameters))
