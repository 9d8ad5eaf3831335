"""Vignetting and broad glow: a gain and an offset that are even polynomials in the sensor's radius.

The scene absorbs nearly all of them. What is left is how a place's light changes as it moves over
the sensor, beyond each frame's own gain and offset.
"""

import numpy as np

from napari_srhyper.data.patch import per_frame
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import scene_as_seen

#: The chi-square from which they are told from chance, and from a sky gradient for each frame.
EVIDENCE = 60.0
#: The prior's standard deviations at the corners: of the gain's r² and r⁴, and of the offset's in
#: units of the frames' spread.
PLAUSIBLE = np.array([0.3, 0.1, 10, 3])
#: A smaller change of gain, or of offset in those units, is not worth correcting.
NEGLIGIBLE = 0.03
#: The frames' scatter shows the errors only if there are more of them than unknowns.
FEWEST_FRAMES = 6


def vignetting(estimate: Estimate) -> SensorPattern | None:
    """One Gauss-Newton step, or None if the frames show none."""
    patch, weights, count = estimate.patch, estimate.diagonal, len(estimate.parameters)
    if count < FEWEST_FRAMES:
        return None
    moves, shape = estimate.camera.displacements, estimate.parameters.motion.shape
    moves = np.moveaxis(moves, 1, -1) if patch.warped else moves[:, None, None]
    frame, y, x = np.ix_(*map(np.arange, weights.shape))
    pixels = patch.pixels(frame, y, x) - moves
    squares = _squared_radius(pixels[..., 0], pixels[..., 1], shape)
    totals = weights.sum(0) + 1e-30
    changes = [a - (a * weights).sum(0) / totals for a in (squares, squares**2)]
    scene = scene_as_seen(estimate, estimate.residuals) * per_frame(estimate.parameters.gains)
    residuals = estimate.likelihood.censored(estimate.residuals) + patch.background
    columns = [scene, np.ones_like(scene), *(a * scene for a in changes), *changes, residuals]
    table = np.stack(columns, axis=1).reshape(count, len(columns), -1)
    grams = ((table * weights.reshape(count, 1, -1)) @ table.swapaxes(1, 2)).astype(float)
    own = np.linalg.solve(grams[:, :2, :2] + 1e-6 * np.eye(2), grams[:, :2, 2:])
    grams = grams[:, 2:, 2:] - grams[:, 2:, :2] @ own
    curvatures, slopes = grams[:, :-1, :-1], grams[:, :-1, -1]
    curvature, prior = curvatures.sum(0), np.diag(PLAUSIBLE**-2.0)
    # The errors are the noise's plus the frames' scatter about the fit (a sandwich estimate).
    left = slopes - curvatures @ np.linalg.solve(curvature + prior, slopes.sum(0))
    errors = curvature + left.T @ left * count / (count - len(PLAUSIBLE)) + 1e-9 * prior
    gain = curvature @ np.linalg.inv(errors)
    step = np.linalg.solve(gain @ curvature + prior, gain @ slopes.sum(0))
    if step @ gain @ slopes.sum(0) < EVIDENCE or abs(step).max() < NEGLIGIBLE:
        return None
    squares = _squared_radius(*np.indices(shape, sparse=True), shape)
    gains, offsets = (a * squares + b * squares**2 for a, b in step.reshape(2, 2).tolist())
    return SensorPattern.from_levels(
        offsets, np.expm1(gains), patch.frames.centre, patch.frames.scale
    )


def _squared_radius(y: np.ndarray, x: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """0 at the sensor's centre, and 1 at its corners."""
    squares = (2 * y + 1 - shape[0]) ** 2 + (2 * x + 1 - shape[1]) ** 2
    return (squares / (shape[0] ** 2 + shape[1] ** 2)).astype(np.float32)
