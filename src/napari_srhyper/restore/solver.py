"""The MAP image (Eq. 13) for any weights and prior, by preconditioned conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_srhyper.cancel import checkpoint
from napari_srhyper.data.calibration import Calibration
from napari_srhyper.model.blocks import Posterior
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.grid import Grid

Operator = Callable[[np.ndarray], np.ndarray]
SHORT_STEP = 0.3


@dataclass
class Scene:
    """An estimate's spectra, and the frames minus what it predicts for them."""

    spectra: np.ndarray
    residuals: np.ndarray


def solve(
    camera: Camera,
    weigh: Operator,
    prior: Operator,
    precondition: Operator,
    scene: Scene,
    tolerance: float,
    most_steps: int,
    resistance: np.ndarray | None = None,
) -> int:
    """Move `scene` to the minimum of `r . weigh(r) + f . prior(f)`, for residuals r.

    If the prior is not centred on zero, `resistance` is its gradient at the start.

    Stops when a step lowers that sum, a chi-square, by less than `tolerance`. Returns the number
    of steps.
    """
    dot = camera.grid.dot
    downhill = camera.adjoint(weigh(scene.residuals))
    downhill -= prior(scene.spectra) if resistance is None else resistance
    direction = precondition(downhill)
    slope = dot(downhill, direction)
    for step in range(1, most_steps + 1):
        checkpoint()
        change = camera.forward(direction)
        weighted, bend = weigh(change), prior(direction)
        curvature = float(np.vdot(change, weighted)) + dot(direction, bend)
        if not (slope > 0 and curvature > 0):
            return step
        length = slope / curvature
        scene.spectra += length * direction
        change *= length
        scene.residuals -= change
        # A short step means that the direction was poor, not that the minimum is near.
        if max(length, SHORT_STEP) * slope < tolerance or step == most_steps:
            return step
        bend += camera.adjoint(weighted)
        bend *= length
        downhill -= bend
        preferred = precondition(downhill)
        previous, slope = slope, dot(downhill, preferred)
        direction *= slope / previous
        direction += preferred
    return 0


def solve_sar(
    camera: Camera,
    weigh: Operator,
    calibration: Calibration,
    scene: Scene,
    tolerance: float,
    most_steps: int,
    similar: Calibration | None = None,
) -> int:
    """`solve` under the papers' prior, with their periodic Q as the preconditioner.

    That of a `similar` calibration will do, and may be inverted already.
    """
    prior = np.float32(calibration.alpha) * camera.grid.roughness
    precondition = (similar or calibration).shared(_periodic_posterior, camera.grid).solve
    return solve(camera, weigh, prior.__mul__, precondition, scene, tolerance, most_steps)


def _periodic_posterior(calibration: Calibration, grid: Grid) -> Posterior:
    """Q⁻¹ as it would be without borders, masks or warps."""
    blocks = calibration.blocks(grid, any_phase=not calibration.motion.is_translation)
    return blocks.posterior(calibration.alpha * grid.laplacian**2, calibration.betas, exact=False)
