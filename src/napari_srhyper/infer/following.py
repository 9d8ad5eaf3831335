"""The many frames of a deep stack, fitted in batches against the scene that a few of them gave."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.filters import MAD_TO_SIGMA, count_by_frame
from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.bad_frames import bad_frames
from napari_srhyper.infer.estimate import Estimate, residuals_of
from napari_srhyper.infer.fit import Fit, Task
from napari_srhyper.infer.flow_fit import first_flow, with_refitted_flow
from napari_srhyper.infer.likelihood import Likelihood
from napari_srhyper.infer.noise_fit import DISTINCT, outlier_rates
from napari_srhyper.infer.term_fit import TermFit
from napari_srhyper.infer.terms import TERMS, Blur
from napari_srhyper.model.compiled import on_all_cores
from napari_srhyper.model.parameters import PER_FRAME, Parameters

#: A batch holds about this many pixels, in at least this many frames, so that it has a majority.
BATCH_PIXELS, SMALLEST_BATCH = 600_000, 12
#: Gauss-Newton steps for the terms at most, and the chi-square per pixel at which they stop.
MOST_ROUNDS, SETTLED = 6, 0.05
#: A score of this many times its frame's usual one is an outlier's.
OUTLYING = 25.0
#: Each frame counts this many pixels of the usual noise too, since it may miss the sample.
USUAL_PIXELS = 30
#: Steps for the local motion.
FLOW_ROUNDS = 4


def batches(count: int, pixels: int) -> list[np.ndarray]:
    """Runs of positions among `count` frames of so many `pixels`."""
    return np.array_split(
        np.arange(count), max(count // max(BATCH_PIXELS // pixels, SMALLEST_BATCH), 1)
    )


def against(known: Estimate, parameters: Parameters) -> Estimate:
    """Other frames on the same regions, with their own local motion and backgrounds."""
    patch = Patch(known.patch.frames, parameters, known.patch.regions)
    if known.patch.flow is not None:
        patch = patch.flowing(first_flow(patch, known.patch.flow.two_way, known.patch.flow.power))
    camera = patch.camera(parameters)
    residuals = residuals_of(known.spectrum, patch, parameters, camera)
    estimate = Estimate(
        Likelihood(patch, parameters), known.prior, camera, known.spectrum, residuals
    )
    for _ in range(FLOW_ROUNDS * parameters.has_flow):
        estimate = with_refitted_flow(estimate, scene_is_known=True)
    return (
        estimate.less_backgrounds(estimate.backgrounds) if parameters.has_backgrounds else estimate
    )


def followed(fit: Fit, start: Parameters, task: Task) -> tuple[Parameters, dict[int, str]]:
    """The terms and noise of all frames in `start`, and why some, by position, are bad."""
    known, count = fit.estimate.parameters, len(start)
    noise = known.noise[np.zeros(count, int)]
    noise = replace(noise, variances=np.full(count, np.median(known.noise.variances)))
    own = {name: getattr(start, name) for name in (*PER_FRAME, "psfs", "motion")}
    start = replace(known, noise=noise, **own)
    chunks = batches(count, fit.estimate.patch.values[0].size)
    parts, scores, bads = zip(
        *on_all_cores(lambda chunk: _fitted(fit, start[chunk], task[chunk]), chunks), strict=True
    )
    fitted = Parameters.joined(list(parts))
    bad = {int(c[k]): why for c, own in zip(chunks, bads, strict=True) for k, why in own.items()}
    if task.fixed.variances is not None:
        return replace(fitted, noise=replace(fitted.noise, variances=task.fixed.variances)), bad
    sums, pixels = map(task.fixed.pooled, np.hstack(scores))
    # The known scene's errors are in every frame's residuals, so only their ratios are used.
    logs = np.log(sums / pixels / np.median(sums / pixels))
    logs *= np.maximum(1 - DISTINCT**2 * 2 / pixels / (logs**2 + 1e-30), 0)
    variances = noise.variances * np.exp(logs)
    return replace(fitted, noise=replace(fitted.noise, variances=variances)), bad


def _usual(scores: np.ndarray) -> np.ndarray:
    """`(frame, 1, 1)`, at least 1: how many times noisier than stated most of a frame is."""
    median = np.median(scores[:, ::3, ::3], (1, 2), keepdims=True)
    return np.maximum(MAD_TO_SIGMA**2 * median, 1)


def _fitted(
    fit: Fit, start: Parameters, task: Task
) -> tuple[Parameters, np.ndarray, dict[int, str]]:
    """The parameters, each frame's summed scores and pixels, and the bad frames."""
    blurs = {Blur.name} if start.extra_blur.any() else set()
    terms = [
        t
        for t in TERMS
        if t.name in task.allowed and (not t.negligible or t.name in {*fit.errors, *blurs})
    ]
    estimate, errors = against(fit.estimate, start), {}
    for _ in range(MOST_ROUNDS * bool(terms)):
        # A frame of another level or blur would be all outliers, and could never be fitted.
        weights = estimate.weights
        scores = np.square(estimate.residuals) * weights.precision
        precision = weights.precision / (_usual(scores) + scores / OUTLYING)
        tolerant = replace(weights, precision=precision, even=precision, outliers=scores < 0)
        estimate = replace(estimate, inherited=replace(tolerant, find_misfit=lambda: 1.0))
        linear = TermFit(terms, estimate, task.given, scene_is_known=True)
        change = linear.best_step(estimate.likelihood.censored(estimate.residuals))
        errors = {term.name: linear.part(linear.errors, term) for term in linear.needed}
        estimate = estimate.at(linear.applied(change, estimate.parameters))
        if linear.chi_square(change) < SETTLED * estimate.residuals.size:
            break
        if start.has_flow:
            estimate = with_refitted_flow(estimate, scene_is_known=True)
    weights, parameters = estimate.weights, estimate.parameters
    scores = np.square(estimate.likelihood.censored(estimate.residuals)) * weights.precision
    pixels = np.maximum(count_by_frame(estimate.patch.valid), 1)
    sums = np.minimum(scores, OUTLYING * _usual(scores)).sum((1, 2), float) + 1e-6
    rates = outlier_rates(weights.outliers, estimate.patch.valid)
    parameters = replace(parameters, noise=replace(parameters.noise, outlier_rates=rates))
    bad: dict[int, str] = {}
    if "bad_frames" in task.allowed:
        ratios = np.maximum(sums / pixels, 1)
        if ratios.max() > 2 * np.median(ratios) or "levels" in errors:
            noise = replace(parameters.noise, variances=parameters.noise.variances * ratios)
            judged = estimate.at(replace(parameters, noise=noise))
            bad = bad_frames(Fit(judged, judged, errors))
    return parameters, np.array([sums, pixels]) + USUAL_PIXELS, bad
