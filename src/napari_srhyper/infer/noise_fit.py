"""Maximum-likelihood noise, model error and alpha, from the residuals of a sample.

A residual's expected square is `variance * (1 - leverage)`, since the image follows part of the
noise. Dividing by the second factor is MacKay's update, which has the fixed point of the papers'
EM (Eqs. 16 and 17) and reaches it much sooner.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from napari_srhyper.data.filters import binned, count_by_frame, over_3x3
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.hyperparameters import LARGEST_ALPHA, SMALLEST_VARIANCE, Constraints
from napari_srhyper.infer.likelihood import Weights
from napari_srhyper.infer.scores import LEAST_STATED
from napari_srhyper.infer.terms import scene_as_seen
from napari_srhyper.model.noise import Noise
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.sar import sar_leverage

#: The output grid cannot hold all of a sharp edge. That leaves an error of this share of the
#: local contrast, over the factor squared, even where too few frames are there to show it.
GRID_ERROR = 0.02
#: Errors of the model and of rounding also spread over the whole grid, as noise of at least this
#: share of the root mean square contrast.
LEAST_NOISE = 1e-3
#: An error is taken to be shared by at most this many frames. Deep stacks do average some away.
MOST_SHARING = 30
#: The relative error of a leverage, which assumes that all pixels of a frame count alike.
LEVERAGE_ERROR = 0.07
#: Model error, and what a frame's noise differs by, count beyond this many standard errors.
DISTINCT = 3.0
#: The noise law is regressed on this many pixels at most, and reweighted this often.
LAW_SAMPLES, LAW_ROUNDS = 75_000, 3
#: Scores above this count only as far as all frames have them. A trail would otherwise raise its
#: frame's variance until it passed for noise.
LONG_TAIL = 6.0
#: Of each pixel, at least this share is taken as left over to measure the noise with.
LEAST_SPARE = 1e-2


def least_model_error(factor: int) -> float:
    return GRID_ERROR / factor**2


def with_shared_error(parameters: Parameters) -> Parameters:
    """A camera that breaks the model does so alike in all frames, so more frames do not help.

    Counting that error once for each spare frame keeps the image from fitting it with false detail.
    """
    noise, chance = parameters.noise, 2 * least_model_error(parameters.factor)
    spare_frames = np.clip(len(parameters) - parameters.factor**2, 0, MOST_SHARING)
    variance = max(noise.model_error**2 - chance**2, 0) * spare_frames
    return replace(parameters, noise=replace(noise, shared_error=float(np.sqrt(variance))))


def interior(patch: Patch) -> np.ndarray:
    """`(y, x)`: how much of the whole frame each cell stands for.

    It is zero near borders and gaps, where the leverage is not that of a periodic grid.
    """
    counts = patch.valid.sum(0, dtype=np.float32)
    inner = over_3x3(np.add, counts) >= 0.7 * 9 * counts.max()
    inner[[0, -1]] = inner[:, [0, -1]] = False
    inner = over_3x3(np.logical_and, inner)
    if inner.sum() < 0.2 * np.count_nonzero(counts):
        inner = counts > 0
    regions = patch.regions
    return inner * patch.joined([np.full(regions.shape, s, np.float32) for s in regions.shares])


def fit_alpha(estimate: Estimate, cells: np.ndarray) -> float:
    """Degrees of freedom over `|C f|²`, on the `interior` `cells`."""
    patch, grid = estimate.patch, estimate.patch.grid
    bends = patch.inside(grid.image(estimate.spectrum, grid.laplacian.astype(np.float32)))
    roughness = float(np.vdot(binned(bends**2, grid.factor), cells.astype(float))) * grid.factor**2
    dof = max(float(sar_leverage(estimate.parameters).sum() * cells.sum()) - 1, 0.1)
    return dof / max(roughness, dof / LARGEST_ALPHA)


def fit_noise(
    solved: Estimate,
    weights: Weights,
    residuals: np.ndarray,
    cells: np.ndarray,
    given: Constraints,
    photon_noise: bool,
) -> Noise:
    """`residuals` are those of `solved`, which was solved for with `weights`."""
    patch, parameters = solved.patch, solved.parameters
    noise, sound = parameters.noise, patch.valid & ~weights.gross
    if patch.near_saturated is not None:
        sound &= ~patch.near_saturated
    counted = sound * cells
    if not counted.any():
        return noise
    leverage = solved.prior.leverage()
    spare = counted * np.maximum(1 - leverage, LEAST_SPARE)
    squares = np.square(residuals)
    # Outliers by their neighbours count, or the noise would be cut short. But where a passer-by
    # covers a star they are gross too, and would pass for the model's error.
    squares[weights.outliers] = np.minimum(squares, LONG_TAIL / (weights.precision + 1e-30))[
        weights.outliers
    ]
    squares *= counted
    brightness = scene_as_seen(solved, residuals)
    dark = float(np.percentile(brightness[counted > 0][::7], 2))
    above = np.maximum(brightness - dark, 0)
    base = np.broadcast_to(per_frame(noise.variances), above.shape)
    floor, slope, leak = 1.0, 0.0, 0.0
    is_stated = patch.frames.variance is not None
    if patch.variance is not None:
        known = patch.variance
        if is_stated:
            table = _thinned([np.ones_like(above), above, residuals, known, counted])
            floor, slope, leak = _regress(table[:-1], table[-1] / table[-2] ** 2).tolist()
            known = np.maximum(known - leak * residuals, LEAST_STATED * known)
        base = base * known
    span = solved.likelihood.unmodelled * per_frame(parameters.gains**2)
    # Under a stated variance the last column only takes up what the image still misses of bright
    # stars. That would else raise all of the variance, and so flatten the stars further.
    columns = [span, base, *([base * above] if photon_noise or is_stated else [])]
    typical = float(np.median(noise.variances))
    mean_span, mean_above = (float(np.vdot(a, counted) / counted.sum()) for a in (span, above))
    # Where frames disagree locally, that is allowed for there, and says nothing of the rest.
    unbiased = squares / (weights.misfit * spare + 1e-20)
    table = _thinned([*columns, unbiased, spare, weights.precision])
    precision, trusted = table[-1], table[-2]
    for _ in range(LAW_ROUNDS):
        trust = trusted * precision**2
        shares = _regress(table[:-2], trust)
        chance = DISTINCT * np.sqrt(2 / (trust @ table[0] ** 2 + 1e-30))
        shares[0] = max(shares[0] - chance, least_model_error(parameters.factor) ** 2)
        photon = typical * shares[2] if photon_noise and not is_stated else 0.0
        mean = typical * shares[1] + photon * mean_above
        least = max(LEAST_NOISE**2 * mean_span, _counting_variance(photon, mean, patch.frames))
        shares[1] = max(shares[1], least / typical, 1e-2 * noise.floor)
        precision = 1 / (shares @ table[:-3])
    scores = squares / sum(float(share) * a for share, a in zip(shares, columns, strict=True))
    if not is_stated:
        floor, slope = float(shares[1]), float(shares[2]) if photon_noise else 0.0
    floor = max(floor, 1e-6)
    mean = floor + slope * mean_above
    level = float(shares[1]) if is_stated else mean

    variances = given.variances
    if variances is None:
        variances = _frame_variances(noise.variances * level, scores, spare, counted, given)
        if not solved.prior.adapts:  # one smoothness has no use for the law, only for its mean
            even = weights.even * per_frame(noise.variances / variances)
            variances = variances * float(np.vdot(squares, even) / spare.sum())
            least = max(least, shares[0] * mean_span)
        variances = np.maximum(variances, max(least, SMALLEST_VARIANCE))
    rates = outlier_rates(weights.outliers, patch.valid)
    return Noise(
        variances, rates, dark, floor / mean, slope / mean, float(np.sqrt(shares[0])), leak
    )


def outlier_rates(outliers: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`(frame,)`. One outlier does not count, since chance gives that."""
    return np.maximum(count_by_frame(outliers) - 1, 0) / np.maximum(count_by_frame(valid), 1)


def _counting_variance(photon: float, mean: float, frames: Frames) -> float:
    """The least variance of values that come in steps: of one `photon`, or else of one digit.

    Without it, a black background would seem to be measured exactly.
    """
    digit = frames.digit / frames.scale
    return min(photon**2 / 4, mean) if 2 * photon > digit else digit**2 / 12


def _thinned(arrays: list[np.ndarray]) -> np.ndarray:
    """`(array, sample)`: some of the frames, which are enough for the few numbers of the law."""
    step = arrays[0].size // LAW_SAMPLES + 1
    return np.array([a[::step] for a in arrays], float).reshape(len(arrays), -1)


def _regress(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The last row on the others, by weighted least squares without negative coefficients."""
    gram = (table * weights) @ table.T
    norms = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), np.inf))[:-1]  # empty columns get 0
    root = np.linalg.cholesky(gram[:-1, :-1] / np.outer(norms, norms) + 1e-9 * np.eye(len(norms)))
    return optimize.nnls(root.T, np.linalg.solve(root, gram[-1, :-1] / norms))[0] / norms


def _frame_variances(
    variances: np.ndarray,
    scores: np.ndarray,
    spare: np.ndarray,
    counted: np.ndarray,
    given: Constraints,
) -> np.ndarray:
    """Each frame's variance, drawn towards the typical one by as much as it is uncertain.

    A frame that the image can fit by itself would otherwise drive its own variance to zero.
    """
    sums, spares, pixels = (a.sum((1, 2), float) + 1e-6 for a in (scores, spare, counted))
    plain_shares = (np.minimum(scores, LONG_TAIL).sum((1, 2), float) + 1e-6) / sums
    sums *= plain_shares / np.median(plain_shares)
    sums, spares, pixels = (given.pooled(a) for a in (sums * variances, spares, pixels))
    logs = np.log(sums / spares)
    errors = 2 / spares + (LEVERAGE_ERROR * (pixels / spares - 1)) ** 2
    errors = np.maximum(errors, np.median(errors))  # or one frame could take the blame for all
    apart = logs - np.median(logs)
    kept = np.maximum(1 - DISTINCT**2 * errors / (apart**2 + 1e-30), 0)
    # The centre is a mean, so that the pull leaves the overall noise level unbiased.
    centre = np.log(np.average(np.exp(logs - kept * apart), weights=spares * (1.001 - kept)))
    return np.exp(centre + kept * apart)
