"""The image of one patch, once the parameters are fitted."""

import numpy as np
from scipy import ndimage

from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.estimate import Estimate, step
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.sar import with_spare_data

#: Every tile takes the same number, so that all end alike.
ADAPTIVE_ROUNDS = 3
#: Under the papers' prior, solves go on only while they bring new outliers to light.
MOST_ROUNDS = 4
#: Light that the frame before or after shows this share of, at this many standard deviations, is
#: not a hit on one frame.
LINGERING, LINGERING_SIGMAS = 0.15, 4.0
#: In cycles per input pixel. Beyond it, the frames' mean holds only noise and the pixels' edges.
BEAM_LIMIT = 0.6
#: Pixels that touch within one frame.
IN_FRAME = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


def restore(patch: Patch, parameters: Parameters, adaptive_scale: float | None) -> Estimate:
    """Under the papers' prior, or under the adaptive one with its strengths so scaled."""
    if adaptive_scale is not None:
        parameters = parameters.shared(with_spare_data)
    estimate = Estimate.start(patch, parameters)
    for _ in range(MOST_ROUNDS):
        known = estimate.weights.outliers
        estimate = step(estimate)
        if not (estimate.weights.gross > known).any():
            break
    if adaptive_scale is not None:
        estimate = estimate.adapting(adaptive_scale)
        for _ in range(ADAPTIVE_ROUNDS):
            estimate = step(estimate)
    return estimate


def back_projected(estimate: Estimate, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`W^T w r / W^T w 1`, which radio astronomers add to restore a cleaned map.

    What the prior passed over is then there as in the frames' mean: faint sources with their
    flux, and plain noise.
    """
    camera, grid = estimate.camera, estimate.patch.grid
    gains = estimate.parameters.gains.astype(np.float32)[:, None, None]
    beam = 1 / (1 + ((grid.fy[:, None] ** 2 + grid.fx**2) / BEAM_LIMIT**2).astype(np.float32) ** 3)
    sums, totals = (grid.image(camera.adjoint(weights * a), beam) for a in (residuals, gains))
    # The spline's tails leave specks of weight where there are no data.
    return (
        sums
        * totals
        / (totals * totals + (0.02 * np.median(totals[::5, ::5].clip(0))) ** 2 + 1e-30)
    )


def varying(estimate: Estimate) -> np.ndarray:
    """`(frame, y, x)`: the outliers that are light which moves or varies, not hits on one frame.

    A blob of outliers is such light if the frame before or after has part of it in the same place.
    """
    outliers, precision = estimate.weights.outliers, estimate.weights.precision
    if not outliers.any():
        return outliers
    labels, count = ndimage.label(outliers, IN_FRAME)
    k, y, x = np.nonzero(outliers)
    blobs, own, lingers = labels[k, y, x], estimate.residuals[k, y, x], np.zeros(count + 1, bool)
    for other in (k - 1, k + 1):
        inside = (other >= 0) & (other < len(outliers))
        other = other.clip(0, len(outliers) - 1)
        weighted = own * precision[other, y, x] * inside
        shared, whole = (
            np.bincount(blobs, weighted * r, count + 1)
            for r in (estimate.residuals[other, y, x], own)
        )
        lingers |= shared > np.maximum(LINGERING * whole, LINGERING_SIGMAS * np.sqrt(whole))
    return lingers[labels]
