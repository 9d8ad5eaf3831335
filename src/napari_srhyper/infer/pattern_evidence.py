"""Residuals, summed by sensor pixel: what they say of a pattern that stays on the sensor.

Each sum has two controls, the same sum with weights for the frames that add up to zero. They hold
the same noise, misfit and moving light, but no pattern, and so show what chance gives.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import high_pass
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import scene_as_seen
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import smoothed

#: Residuals are cut off at this many standard deviations, so that one frame's outlier is not a
#: pattern.
CLIP = 3.0
#: A pattern is worth its time if it raises the power of the sums by this share,
NOTABLE = 0.3
#: and by this many standard errors. A speck must stand `SPECK_SIGMAS` above its control.
SIGMAS, SPECK_SIGMAS = 6.0, 7.0
#: The share of the local contrast that a scene finer than the grid may leave in the residuals,
#: once the positions are fitted and before. Its sums may have this many times their control.
MISFIT, ROUGH_MISFIT, MISFIT_CHANCE = 0.05, 0.15, 6.0
#: A sharp edge's contrast over its rms Laplacian.
RANGE_PER_BEND = 5.0
#: A speck explains at least this share of the residuals there. Light that moves explains little.
EXPLAINED = 0.3
#: Gaussian windows, in input pixels: for a speck of dust, and for the control around it.
SPECK, AROUND = 1.2, 15


@dataclass(eq=False)
class SensorSums:
    """Sums over frames for each sensor pixel, as `(name, y, x)`, from the pixel `corner` on.

    With weights w, residuals r and the predicted scene m, they are `w r`, its two controls, `w`,
    `w m`, `w m²`, `w r m`, `w r²`, the number of valid pixels, and for outliers their number and
    their `r`.
    """

    corner: np.ndarray
    table: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> SensorSums:
        return cls(np.zeros(2, int), np.zeros((11, *shape), np.float32))

    @classmethod
    def of(cls, estimate: Estimate, core: tuple[slice, slice]) -> SensorSums:
        """From the `core` cells of a solved tile."""
        patch, parameters, box = estimate.patch, estimate.parameters, (slice(None), *core)
        residuals = estimate.likelihood.censored(estimate.residuals) + estimate.stripes
        scene = (scene_as_seen(estimate, estimate.residuals) * per_frame(parameters.gains))[box]
        weights, residuals, valid = estimate.diagonal[box], residuals[box], patch.valid[box]
        outliers = estimate.weights.outliers[box]
        pulls = weights * residuals
        layers = [pulls, *(pulls * per_frame(a) for a in _slow_controls(len(pulls))), weights]
        layers += [weights * scene, weights * scene**2, pulls * scene, pulls * residuals]
        layers += [valid, outliers, outliers * residuals]
        return cls(*patch.summed_by_pixel(layers, core))

    def add(self, part: SensorSums) -> None:
        start = part.corner - self.corner
        self.table[:, *map(slice, start, start + part.table.shape[1:], strict=True)] += part.table


def _slow_controls(count: int) -> np.ndarray:
    """`(2, frame)`: the two slowest waves in time.

    A scene that changes while it drifts, as living cells do, leaves the same sums as a pattern
    that is wider than the drift. Both show in these controls, so neither is removed.
    """
    return np.cos(np.pi * np.outer((1, 2), np.arange(count) + 0.5) / count)


def _phases(parameters: Parameters) -> np.ndarray:
    """`(frame,)`, of modulus 1 and mean near 0. They ignore the order of the frames."""
    count = len(parameters)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).permutation(count) / count)
    return phases[np.argsort(np.lexsort(parameters.motion.shifts.T))]


def shows_pattern(estimate: Estimate, is_rough: bool = False) -> bool:
    """From frames that are whole pixels apart. It is quick enough for every tile.

    An estimate that `is_rough` has errors of position or traces of waves. It can only show
    a strong pattern.
    """
    patch, precision = estimate.patch, estimate.weights.precision
    is_rough |= estimate.parameters.has_backgrounds and estimate.backgrounds.waves is not None
    misfit = (ROUGH_MISFIT * estimate.likelihood.contrast) ** 2
    if not is_rough:  # a smooth slope, however steep, fits the grid
        bends = smoothed(high_pass(patch.values[0] - estimate.residuals[0]) ** 2, 1.0)
        misfit = MISFIT**2 * np.minimum(estimate.likelihood.contrast**2, RANGE_PER_BEND**2 * bends)
    misfit *= precision.mean(0)
    scores = estimate.likelihood.censored(estimate.residuals) + estimate.stripes
    scores *= np.sqrt(precision)
    np.clip(scores, -CLIP, CLIP, out=scores)
    for alike in patch.valid_by_colour():
        scores -= alike * ((scores * alike).sum(0) / np.maximum(alike.sum(0, np.float32), 1))
    scores /= np.sqrt(1 + misfit)
    phases = _phases(estimate.parameters)
    sums, *controls = patch.on_sensor(scores, np.array([abs(phases), phases.real, phases.imag]))
    energies = np.einsum("kyx,kyx->yx", scores, scores)
    # A misfit follows the frames' phases, so it has few degrees of freedom however large it is.
    doubts = energies * (1 + MISFIT_CHANCE * np.maximum(misfit / (1 + misfit), is_rough / 2))
    doubt = doubts.sum() / (energies.sum() + 1e-30)
    for axis in (None, 0, 1):
        found, *chance = (a if axis is None else a.sum(axis) for a in (sums, *controls))
        control = doubt * max(np.vdot(chance, chance), energies.sum())
        if np.vdot(found, found) > control * (1 + max(NOTABLE, SIGMAS * np.sqrt(3 / found.size))):
            return True
    speck, *chance = (smoothed(a, SPECK) ** 2 for a in (sums, *controls))
    control = ndimage.uniform_filter(np.add(*chance), AROUND)
    specks = speck > doubt * SPECK_SIGMAS**2 * np.maximum(control, control.mean())
    if not specks.any():
        return False
    (whole,) = patch.on_sensor(scores**2, abs(phases)[None])
    return bool((speck > EXPLAINED * len(scores) * smoothed(whole, SPECK))[specks].any())
