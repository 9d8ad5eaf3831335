"""Whole frames as outliers. A frame that is merely noisy is not one: it counts less."""

import numpy as np

from napari_srhyper.data.filters import count_by_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.fit import Fit
from napari_srhyper.infer.terms import LEAST_GAIN

#: A frame is unlike the rest if neighbouring pixels share a misfit of this many times the typical
#: frame's variance. Such errors do not average out, as its weight assumes.
UNLIKE = 9.0
#: So is one whose adjacent residuals correlate this much more than the typical frame's. Its noise
#: was smoothed, and would pass for precision.
SMOOTHED_NOISE = 0.5
#: The same for one that seems `UNLIKE` times more precise, as the image then follows that noise.
FOLLOWED_NOISE = 0.1
#: A gain or a misfit must stand this many standard errors above zero.
SIGMAS = 5.0


def bad_frames(fit: Fit) -> dict[int, str]:
    """Why each frame, by its position, should be left out. They are always a minority."""
    estimate = fit.estimate
    parameters, valid = estimate.parameters, estimate.patch.valid
    pixels = np.maximum(count_by_frame(valid), 1)
    gain_errors = np.sqrt(fit.errors["levels"][:, 0]) if "levels" in fit.errors else 0
    is_empty = parameters.gains <= np.maximum(SIGMAS * gain_errors, LEAST_GAIN)
    is_empty &= parameters.gains < np.median(parameters.gains) / SIGMAS
    shared = neighbour_covariance(estimate) - SIGMAS / np.sqrt(pixels)
    is_unlike = shared * np.median(parameters.betas) / parameters.betas > UNLIKE
    is_precise = parameters.betas > UNLIKE * np.median(parameters.betas)
    is_unlike |= shared - np.median(shared) > np.where(is_precise, FOLLOWED_NOISE, SMOOTHED_NOISE)
    is_unlike |= 2 * count_by_frame(estimate.weights.outliers) > pixels
    bad = np.flatnonzero(is_empty | is_unlike).tolist()
    reasons = ("blurred, or unlike the other frames", "shows little or none of the scene")
    return {k: reasons[int(is_empty[k])] for k in bad} if 2 * len(bad) < len(pixels) else {}


def neighbour_covariance(estimate: Estimate) -> np.ndarray:
    """`(frame,)`: the mean product of adjacent residuals, in units of their stated variance."""
    scaled = estimate.likelihood.censored(estimate.residuals) * np.sqrt(estimate.diagonal)
    pairs = (scaled[..., 1:], scaled[..., :-1]), (scaled[:, 1:], scaled[:, :-1])
    together = sum(np.einsum("kyx,kyx->k", a, b) for a, b in pairs) / 2
    return together / np.maximum(count_by_frame(scaled != 0), 1)
