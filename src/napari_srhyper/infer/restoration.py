"""The image of one patch, once the parameters are fitted."""

from dataclasses import replace

import numpy as np
from scipy import sparse, spatial

from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.estimate import Estimate, step, step_with_backgrounds
from napari_srhyper.infer.flow_fit import first_flow, with_refitted_flow
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.adaptive import AdaptivePrior
from napari_srhyper.priors.colour import ColourAdaptivePrior
from napari_srhyper.priors.floor import needs_floor
from napari_srhyper.priors.sar import with_spare_data

#: Every tile takes the same number, so that all end alike; or one more, if it holds bright points.
ADAPTIVE_ROUNDS = 3
#: Under the papers' prior, solves go on only while they bring new outliers to light, whose mark
#: on the image stands this many standard deviations high.
MOST_ROUNDS, MARK_SIGMAS = 4, 3.0
#: Local motion and the image are fitted in turn, with this many solver steps. A sharp image would
#: take the motion for detail, so alpha is these many times too large: before and after the motion's
#: doubt falls below the last figure, in input pixels.
FLOW_STEPS, STIFFENINGS, NEARLY_KNOWN = 2, (1000, 100), 0.28
#: That goes on for at most this many rounds, until none moves a pixel by more than this many.
MOST_FLOW_ROUNDS, SETTLED_FLOW = 7, 0.5
#: Light that the frame before or after shows this share of, at this many standard deviations, is
#: not a hit on one frame.
LINGERING, LINGERING_SIGMAS = 0.15, 4.0
#: Where there are no data, the spline's tails leave specks of up to this share of the usual weight.
SPECK_WEIGHT = 0.02
#: In cycles per input pixel. Beyond it, the frames' mean holds only noise and the pixels' edges.
BEAM_LIMIT = 0.6


def restore(
    patch: Patch,
    parameters: Parameters,
    adaptive_scale: float | None,
    rounds: int = ADAPTIVE_ROUNDS,
) -> Estimate:
    """Under the papers' prior, or under the adaptive one with its strengths so scaled."""
    if adaptive_scale is not None:
        parameters = parameters.shared(with_spare_data)
    estimate = Estimate.start(patch, parameters)
    if parameters.has_flow:
        estimate = _with_rough_flow(estimate)
    for _ in range(MOST_ROUNDS):
        known = estimate.weights.outliers
        estimate = step_with_backgrounds(estimate)
        if not _has_marred(estimate, known):
            break
    if adaptive_scale is not None:
        estimate = _adapted(estimate.adapting(adaptive_scale), rounds)
    return estimate


def _adapted(estimate: Estimate, rounds: int) -> Estimate:
    """The adaptive rounds. The first removes most rings of the papers' prior by itself."""
    estimate = step_with_backgrounds(estimate, is_interim=rounds > 1)
    if rounds == 1:
        return estimate
    assert isinstance(estimate.prior, AdaptivePrior | ColourAdaptivePrior)
    if has_points := needs_floor(estimate.prior.slope):
        estimate = estimate.with_floor()
    if estimate.parameters.has_flow:
        estimate = with_refitted_flow(estimate, keeps_power=True)
    for number in range(2, rounds + has_points + 1):
        estimate = step_with_backgrounds(estimate, is_interim=number < rounds)
    return estimate


def _has_marred(estimate: Estimate, known: np.ndarray) -> bool:
    """Whether outliers that were not `known` left a mark on the image that stands out.

    Its chi-square is the pixel's, times the leverage.
    """
    new = np.flatnonzero(estimate.weights.gross > known)
    scores = estimate.residuals.take(new) ** 2 * estimate.weights.precision.take(new)
    return bool((scores * estimate.prior.leverage().max() > MARK_SIGMAS**2).any())


def _with_rough_flow(estimate: Estimate) -> Estimate:
    """The local motion, from images that are at first far too smooth."""
    parameters = estimate.parameters
    flow = first_flow(estimate.patch, parameters.two_way)
    estimate = estimate.flowing(flow)
    for number in range(MOST_FLOW_ROUNDS):
        # Rows that jitter can shear the scene's own rows, which only its smoothness undoes, slowly.
        jitters = bool(np.ndim(flow.rows))
        times = STIFFENINGS[bool(flow.doubt < NEARLY_KNOWN)]
        estimate = estimate.under_alpha_of(parameters.shared(_stiffer, times))
        for turn in range(1 + jitters):  # refitting the power is costly
            estimate = step(estimate, most_steps=FLOW_STEPS)
            estimate = with_refitted_flow(estimate, keeps_power=number % 2 == 0 or turn > 0)
        before, flow = flow, estimate.patch.flow or flow
        moved = abs((flow.field - before.field) * estimate.patch.valid[:, None]).max()
        if number and moved < SETTLED_FLOW and not jitters:
            break
    return estimate.at(parameters)


def _stiffer(parameters: Parameters, times: float) -> Parameters:
    return replace(parameters, alpha=times * parameters.alpha)


def back_projected(estimate: Estimate, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`W^T w r / W^T w 1`, which radio astronomers add to restore a cleaned map.

    What the prior passed over is then there as in the frames' mean: faint sources with their
    flux, and plain noise.
    """
    camera, grid = estimate.camera, estimate.patch.grid
    if (estimate.parameters.extra_blur[:, :2] < 0).any():
        camera = estimate.patch.camera(estimate.parameters.shared(_never_sharper))
    gains = estimate.parameters.gains.astype(np.float32)[:, None, None]
    beam = 1 / (1 + ((grid.fy[:, None] ** 2 + grid.fx**2) / BEAM_LIMIT**2).astype(np.float32) ** 3)
    sums, totals = (grid.image(camera.adjoint(weights * a), beam) for a in (residuals, gains))
    speck = SPECK_WEIGHT * np.median(totals[::5, ::5].clip(0))
    return sums * totals / (totals * totals + speck**2 + 1e-30)


def _never_sharper(parameters: Parameters) -> Parameters:
    """A frame that is sharper than the typical one would amplify the noise in its residuals."""
    blur = parameters.extra_blur
    return replace(parameters, extra_blur=blur * (blur[:, :2].min(1, keepdims=True) >= 0))


def varying(estimate: Estimate) -> np.ndarray:
    """`(frame, y, x)`: the outliers that are light which moves or varies, not hits on one frame.

    A blob of outliers is such light if the frame before or after has part of it in the same place.
    """
    outliers, precision = estimate.weights.outliers, estimate.weights.precision
    if not outliers.any():
        return outliers
    k, y, x = np.unravel_index(np.flatnonzero(outliers), outliers.shape)
    # Frames lie far apart on the first axis, so that only pixels within one frame touch.
    pairs = spatial.KDTree(np.column_stack([2 * k, y, x])).query_pairs(1.5, output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(k), len(k)))
    count, blobs = sparse.csgraph.connected_components(links, directed=False)
    own, lingers = estimate.residuals[k, y, x], np.zeros(count, bool)
    for other in (k - 1, k + 1):
        inside = (other >= 0) & (other < len(outliers))
        other = other.clip(0, len(outliers) - 1)
        weighted = own * precision[other, y, x] * inside
        shared, whole = (
            np.bincount(blobs, weighted * r, count) for r in (estimate.residuals[other, y, x], own)
        )
        lingers |= shared > np.maximum(LINGERING * whole, LINGERING_SIGMAS * np.sqrt(whole))
    found = np.zeros_like(outliers)
    found[k, y, x] = lingers[blobs]
    return found
