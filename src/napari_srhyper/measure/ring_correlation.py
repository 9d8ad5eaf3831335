"""Measure resolution on two halves of the frames that share no noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from napari_srhyper.data.filters import filled, high_pass
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions, per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.restoration import restore
from napari_srhyper.measure.resolution import THRESHOLD, Resolution
from napari_srhyper.model.grid import Grid, grid_of
from napari_srhyper.model.palette import SHARES
from napari_srhyper.model.parameters import Parameters

RINGS_PER_CYCLE = 32
#: A smaller transfer is the rounding of a PSF's table.
NOTHING_PASSED = 1e-4


def measure_resolution(
    frames: Frames, parameters: Parameters, regions: Regions, pattern: Callable[[Grid], np.ndarray]
) -> Resolution:
    """The halves are solved under the SAR prior, whatever the method.

    An adaptive prior would sharpen both halves alike, and that agreement is no evidence. Nor
    is a pattern on the sensor: `pattern(grid)` is the power that the halves may share by it, over
    that of one half's noise.
    """
    # A filter changes no correlation, until it leaves a ring nothing but leakage from lower ones.
    grid = grid_of((8, 8), parameters.factor)
    gentle = float(parameters.data_spectrum(grid)[0, 0] / grid.roughness[0, 4] / 10)
    parameters = replace(parameters, alpha=min(parameters.alpha, gentle))
    images, means = [], []
    for first in (0, 1):
        half = parameters[np.arange(first, len(parameters), 2)]
        patch = Patch(frames, half, regions)
        estimate = restore(patch, half, None)
        images.append(patch.split(patch.inside(patch.grid.image(estimate.grey_spectrum))))
        means.append(patch.split(_interpolated_mean(estimate)))
    per_cycle = min(RINGS_PER_CYCLE, max(min(regions.shape) // 2, 2))
    frequencies, ours, chance = _correlation(images, parameters.factor, per_cycle, pattern)
    _, theirs, _ = _correlation(means, 1, per_cycle, pattern)
    limit = min(_unaliased_limit(parameters), _cut_off(parameters))
    ours[frequencies > limit] = 0
    return Resolution(
        frequencies,
        ours,
        np.pad(theirs, (0, len(ours) - len(theirs))),
        period := _period(frequencies, ours, chance, limit),
        _period(frequencies, theirs, chance, min(limit, 0.5)),
        is_grid_limit=bool(period <= 2 / parameters.factor),
    )


def _interpolated_mean(estimate: Estimate) -> np.ndarray:
    """The frames, interpolated onto one grid of their own pixel size and averaged."""
    patch, moves = estimate.patch, estimate.camera.displacements
    counted = patch.valid & ~estimate.weights.outliers
    if palette := estimate.parameters.palette:  # one colour stands for the demosaiced frames
        counted &= patch.colours == np.argmax(SHARES * palette.mixing[:, 0] ** 2)
    values = filled(patch.values - per_frame(estimate.parameters.offsets), counted)
    total, cells = np.zeros_like(values[0]), np.indices(patch.shape)
    for frame, move, counts in zip(values, moves, counted, strict=True):
        places = cells - (move if move.ndim == 3 else move[:, None, None])
        total += ndimage.map_coordinates(frame, places, mode="nearest") * counts
    gains = np.tensordot(estimate.parameters.gains, counted, 1)
    return filled(total / (gains + 1e-30), gains > 0)


def _rings(grid: Grid, per_cycle: int) -> np.ndarray:
    return (np.hypot(grid.fy[:, None], grid.fx) * per_cycle + 0.5).astype(int)


def _correlation(
    pair: list[np.ndarray], factor: int, per_cycle: int, pattern: Callable[[Grid], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each ring's frequency and correlation, and the correlation that chance rarely exceeds."""
    count, height, width = pair[0].shape
    taper = np.outer(*(np.sin(np.pi * (np.arange(n) + 0.5) / n) ** 2 for n in (height, width)))
    # Flattening the spectrum first keeps strong low frequencies from leaking into every ring.
    a, b = (fft.rfft2(high_pass(image.astype(float)) * taper) for image in pair)
    grid = Grid((height // factor, width // factor), factor)
    rings = _rings(grid, per_cycle).ravel()
    size = per_cycle * factor // 2 + 1
    cross, power_a, power_b = (
        np.bincount(rings, (u * v.conj()).real.sum(0).ravel(), size)[1:size]
        for u, v in ((a, b), (a, a), (b, b))
    )
    noise = (abs(a - b) ** 2).sum(0) / 2
    cross -= np.bincount(rings, (noise * pattern(grid)).ravel(), size)[1:size]
    independent = count * np.bincount(rings, minlength=size)[1:size] / 2  # the taper halves them
    correlation = np.maximum(cross / np.sqrt(power_a * power_b + 1e-300), -1)
    return np.arange(1, size) / per_cycle, correlation, np.tanh(3 / np.sqrt(independent + 1))


def _unaliased_limit(parameters: Parameters) -> float:
    """The frequency up to which the shifts tell aliases apart.

    Halves with the same shifts agree on their aliases too, which would pass for detail.
    """
    if parameters.is_undithered:
        return 0.5
    if not parameters.is_shifted:
        return parameters.factor / 2
    grid = grid_of((32, 32), parameters.factor)
    # Weak enough that noise, which the halves do measure, does not set this limit.
    weak = min(parameters.alpha / 10, parameters.betas.sum() / 1000) * grid.laplacian**2
    resolved = 1 - weak * parameters.blocks(grid).posterior(weak, parameters.betas).variances()
    rings = _rings(grid, 32)
    for ring in range(16, 16 * grid.factor):
        if np.mean(resolved[rings == ring] > 0.5) < 0.5:
            return ring / 32 if ring > 18 else 0.5
    return grid.factor / 2


def _cut_off(parameters: Parameters) -> float:
    """The frequency beyond which no frame's PSF passes anything."""
    grid = grid_of((RINGS_PER_CYCLE, RINGS_PER_CYCLE), parameters.factor)
    passed = np.zeros(grid.laplacian.shape, bool)
    for psf in set(parameters.psfs):
        passed |= True if psf is None else abs(psf.otf(grid.fy, grid.fx)) > NOTHING_PASSED
    return float(np.hypot(grid.fy[:, None], grid.fx)[passed].max(initial=1 / RINGS_PER_CYCLE))


def _period(
    frequencies: np.ndarray, correlation: np.ndarray, chance: np.ndarray, limit: float
) -> float:
    """The period at which the curve first falls below the threshold, once it beats chance."""
    above = np.flatnonzero(correlation > np.maximum(chance[: len(correlation)], THRESHOLD))
    if len(above) < 2 or above[0] > len(correlation) / 2:
        return np.inf
    last = above[0] + np.argmax(np.append(correlation[above[0] :], 0) < THRESHOLD) - 1
    if last + 1 == len(correlation):
        return float(1 / min(frequencies[last], limit))
    pair = [last + 1, last]
    return float(1 / min(np.interp(THRESHOLD, correlation[pair], frequencies[pair]), limit))
