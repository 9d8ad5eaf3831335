"""The MAP image (Eq. 13) for any weights and prior, by preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from napari_srhyper.cancel import checkpoint
from napari_srhyper.model.camera import Camera
from napari_srhyper.priors.prior import Prior

#: A shorter step means that the direction was poor, not that the minimum is near.
SHORT_STEP = 0.3
#: A solve that only serves to refit the prior may stop at this many times the tolerance, if its
#: last step moved no pixel by this many standard deviations. Bright stars would be left with rings.
INTERIM, CALM = 4.0, 0.7


def solve(
    camera: Camera,
    weigh: Callable[[np.ndarray], np.ndarray],
    prior: Prior,
    downhill: np.ndarray,
    tolerance: float,
    most_steps: int,
    is_interim: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve `(W^T weigh W + prior) d = downhill` for the half spectrum d. Returns d and `W d`.

    Stops once a step lowers the chi-square, `d . Q d - 2 d . downhill`, by less than `tolerance`.
    """
    dot = camera.grid.dot
    total, seen = np.zeros_like(downhill), np.zeros((camera.count, *camera.shape), np.float32)
    direction = prior.precondition(downhill)
    slope = dot(downhill, direction)
    for step in range(1, most_steps + 1):
        checkpoint()
        change = camera.forward(direction)
        weighted, bend = weigh(change), prior.precision(direction)
        curvature = float(np.vdot(change, weighted)) + dot(direction, bend)
        if not (slope > 0 and curvature > 0):
            break
        length = slope / curvature
        total = _plus(total, length, direction)
        seen = _plus(seen, length, change)
        gain = max(length, SHORT_STEP) * slope
        if gain < tolerance or step == most_steps:
            break
        may_stop = is_interim and gain < INTERIM * tolerance
        if may_stop and length**2 * np.multiply(change, weighted, out=change).max() < CALM**2:
            break
        bend += camera.adjoint(weighted)
        bend *= -length
        downhill = np.add(bend, downhill, out=bend)
        preferred = prior.precondition(downhill)
        previous, slope = slope, dot(downhill, preferred)
        direction = _plus(preferred, slope / previous, direction)
    return total, seen


def _plus(total: np.ndarray, number: float, values: np.ndarray) -> np.ndarray:
    """`total + number * values`, in one pass and in the memory of `total`."""
    axpy = linalg.get_blas_funcs("axpy", (total,))
    return axpy(values.ravel(), total.ravel(), a=number).reshape(total.shape)
