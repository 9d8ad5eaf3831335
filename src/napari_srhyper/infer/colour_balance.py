"""Each colour's noise, and light that changes its colour from frame to frame."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from napari_srhyper.data.patch import per_frame
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.fit import Fit, Task, fit_sample
from napari_srhyper.infer.noise_fit import DISTINCT, LEVERAGE_ERROR, interior
from napari_srhyper.infer.term_fit import prior_variances
from napari_srhyper.infer.terms import scene_as_seen
from napari_srhyper.model.palette import SHARES

#: The image absorbs part of each error, so a fit is repeated up to this often.
MOST_REBALANCINGS = 3
#: Colours whose noise variances differ by less than this ratio are weighted well enough.
NOTABLE_RATIO = 1.6
#: No camera amplifies one colour more than this many times another, squared.
LARGEST_RATIO = 16.0
#: A change of colour that explains less chi-square per pixel is not worth another fit.
NOTABLE_GAIN = 0.02
#: Of a gain, in one step. It keeps the gain positive.
LONGEST_STEP = 0.5


def in_balance(fit: Fit, task: Task) -> Fit:
    """The fit of frames whose colours need no more balancing. Grey frames need none."""
    for _ in range(MOST_REBALANCINGS):
        if (frames := _rebalanced(fit.estimate, task.allowed)) is None:
            break
        # Changes of colour may have passed for backgrounds, which are now tested for again.
        start = replace(fit.estimate.parameters, has_backgrounds=False)
        fit = fit_sample(frames, start, fit.estimate.patch.regions, task)
    return fit


def _rebalanced(estimate: Estimate, allowed: Collection[str]) -> RawFrames | None:
    """The frames with the tints and balance that the residuals ask for, if they ask for any."""
    frames, parameters = estimate.patch.frames, estimate.parameters
    if not isinstance(frames, RawFrames) or frames.keeps_balance:
        return None
    tints, rows = frames.tints.copy(), parameters.indices
    changes, offsets = np.ones_like(tints), np.zeros((len(rows), 3))
    if "levels" in allowed and (steps := _level_steps(estimate)) is not None:
        gains, offsets = steps
        changes[rows] += np.clip(gains / parameters.gains[:, None], -LONGEST_STEP, LONGEST_STEP)
    # Unfitted levels would pass for noise, so that comes second. It holds for all frames.
    elif frames.variance is None and (ratios := _noise_ratios(estimate)) is not None:
        changes *= ratios
    else:
        return None
    offsets = offsets + parameters.offsets[:, None] * (1 - changes[rows])
    tints[rows] += frames.balance[rows] * offsets
    return replace(frames, tints=tints, balance=frames.balance * changes)


def _level_steps(estimate: Estimate) -> np.ndarray | None:
    """`(2, frame, colour)`: the gains and offsets that fit the residuals, if they are notable."""
    residuals = estimate.likelihood.censored(estimate.residuals) + estimate.patch.background
    scene, steps, explained = scene_as_seen(estimate, estimate.residuals), [], 0.0
    for colour in range(3):
        weights = estimate.diagonal * (estimate.patch.colours == colour)
        middle = float(np.vdot(weights, scene) / (weights.sum() + 1e-30))
        gain, by_gain = _shrunk_slopes(scene - middle, residuals, weights)
        offset, by_offset = _shrunk_slopes(np.ones_like(scene), residuals, weights)
        steps.append((gain, offset - middle * gain))
        explained += by_gain + by_offset
    is_notable = explained > NOTABLE_GAIN * estimate.patch.valid.sum()
    return np.transpose(steps, (1, 2, 0)) if is_notable else None


def _shrunk_slopes(
    column: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each frame's regression on `column`, shrunk as a `Term` is; and the chi-square it gains."""
    weighted = weights * column
    information = (weighted * column).sum((1, 2), float) + 1e-20
    slopes = (weighted * residuals).sum((1, 2), float) / information
    left = weighted * (residuals - per_frame(slopes) * column)
    errors = np.maximum(np.square(left, dtype=float).sum((1, 2)), information) / information**2
    slopes -= np.average(slopes, weights=1 / errors)  # what all frames share is the scene's
    variances = prior_variances(slopes[:, None], errors[:, None])[:, 0]
    slopes *= variances / (variances + errors)
    return slopes, float(information @ slopes**2)


def _noise_ratios(estimate: Estimate) -> np.ndarray | None:
    """`(colour,)`: each one's standard deviation over the stated one, if they differ."""
    patch, weights = estimate.patch, estimate.weights
    counted = patch.valid & ~weights.gross & (interior(patch) > 0)
    scores = np.square(estimate.residuals) * weights.precision / weights.misfit
    spare, colours = np.broadcast_to(1 - estimate.prior.leverage(), scores.shape), patch.colours
    pixels, spares, sums = (
        np.bincount(colours[counted], a[counted], 3) + 1e-9 for a in (counted, spare, scores)
    )
    logs = np.log(sums / spares)
    logs -= SHARES @ logs
    errors = np.sqrt(2 / spares + (LEVERAGE_ERROR * (pixels / spares - 1)) ** 2)
    if np.ptp(logs) < np.log(NOTABLE_RATIO) + DISTINCT * errors.max():
        return None
    return np.exp(np.maximum(logs, logs.max() - np.log(LARGEST_RATIO)) / 2)
