"""Fit the parameters on a sample: under the papers' prior, then under the adaptive one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from napari_srhyper.data.filters import high_pass, over_3x3, robust_sigma, spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.infer.colour_fit import fit_palette
from napari_srhyper.infer.estimate import Estimate, step
from napari_srhyper.infer.flow_fit import first_flow, with_refitted_flow
from napari_srhyper.infer.hyperparameters import SMALLEST_VARIANCE, Constraints
from napari_srhyper.infer.noise_fit import LEAST_NOISE, fit_alpha, fit_noise, interior
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.infer.term_fit import TermFit
from napari_srhyper.infer.terms import TERMS, Blur, Term
from napari_srhyper.model.parameters import BLUR_ERROR, Parameters

#: The most rounds under the papers' prior, and the fewest and most under the adaptive one.
MOST_ROUNDS, ADAPTIVE_ROUNDS = 25, (3, 8)
#: The fit has settled once a round gains less chi-square per pixel than the first by the terms,
#: and changes alpha, the noise and every gain by less than the second share.
SETTLED = (0.003, 0.04)
#: Within this many times of that, a term that is not in use can be told from the others' errors.
NEARLY = 10
#: The solver's steps in a round under the papers' prior, and the chi-square that each must gain
#: for a pixel. More would be undone by the next round.
SAR_STEPS, SAR_TOLERANCE = 8, 0.001


@dataclass(frozen=True)
class Task:
    """What a fit may change."""

    #: The parameters that were given, where the terms' priors centre.
    given: Parameters
    fixed: Constraints
    #: The names of the terms and corrections that may be used.
    allowed: Collection[str]
    adaptive: bool

    def without(self, *names: str) -> Task:
        return replace(self, allowed=set(self.allowed) - set(names))

    def __getitem__(self, kept: np.ndarray) -> Task:
        """Only for the frames at the positions `kept`."""
        return replace(self, given=self.given[kept], fixed=self.fixed[kept])


@dataclass(frozen=True, eq=False)
class Fit:
    estimate: Estimate
    #: The last estimate under the papers' prior.
    sar: Estimate
    #: The terms that are in use, and the variance of each of their `(frame, value)` estimates.
    errors: dict[str, np.ndarray] = field(default_factory=dict)
    #: Each round's alpha and median noise variance, under the papers' prior.
    history: tuple[tuple[float, float], ...] = ()
    #: How far the last round was from `SETTLED`; below 1 it had settled.
    unrest: float = np.inf
    #: Whether the residuals show a pattern on the sensor. The fit is then not to be trusted.
    has_pattern: bool = False


def fit_sample(frames: Frames, start: Parameters, regions: Regions, task: Task) -> Fit:
    """`start` holds positions that are good to a fraction of a pixel."""
    patch = Patch(frames, start, regions)
    estimate = Estimate.start(patch, _first_values(patch, start, task))
    if start.has_flow:
        estimate = estimate.flowing(first_flow(patch, start.two_way))
    fit = _round(Fit(estimate, estimate), task, [])
    # A strong pattern would pull the frames onto each other, and then pass for the scene.
    if "pattern" in task.allowed and shows_pattern(fit.estimate, is_rough=True):
        return replace(fit, has_pattern=True)
    fit = _converged(fit, task, (1, MOST_ROUNDS))
    if task.adaptive:
        fit = _converged(replace(fit, estimate=fit.estimate.adapting()), task, ADAPTIVE_ROUNDS)
    if "pattern" in task.allowed:
        return replace(fit, has_pattern=shows_pattern(fit.estimate))
    return fit


def _converged(fit: Fit, task: Task, rounds: tuple[int, int]) -> Fit:
    allowed = [term for term in TERMS if term.name in task.allowed and len(task.given) > 1]
    tested = False
    for number in range(1, rounds[1] + 1):
        # Terms that cost time are tried only now and then, unless they are in use already.
        tries = not tested and (fit.unrest < NEARLY or number % 6 == 0) and number >= rounds[0] - 1
        terms = [t for t in allowed if tries or not t.negligible or _in_use(t, fit, task)]
        before, fit = set(fit.errors), _round(fit, task, terms)
        if tries:
            fit = _with_backgrounds_tested(fit, task)
        tested = (tested or len(terms) == len(allowed)) and set(fit.errors) <= before
        if tested and fit.unrest < 1 and number >= rounds[0]:
            break
    return fit


def _with_backgrounds_tested(fit: Fit, task: Task) -> Fit:
    estimate = fit.estimate
    if "backgrounds" not in task.allowed or estimate.parameters.has_backgrounds:
        return fit
    if not estimate.backgrounds.is_needed:
        return fit
    estimate = estimate.at(replace(estimate.parameters, has_backgrounds=True))
    return replace(fit, estimate=estimate, unrest=np.inf)


def _in_use(term: Term, fit: Fit, task: Task) -> bool:
    return not np.allclose(term.read(fit.estimate.parameters), term.read(task.given), 0, 1e-9)


def _round(fit: Fit, task: Task, terms: Sequence[Term]) -> Fit:
    """One `step`, with the terms, the noise and alpha updated after it."""
    estimate, cells = fit.estimate, interior(fit.estimate.patch)
    before, adapts = estimate.parameters, estimate.prior.adapts
    if before.has_flow and estimate.is_solved and estimate.inherited is None:
        estimate = with_refitted_flow(estimate)
    if before.has_backgrounds:
        estimate = replace(
            estimate.less_backgrounds(estimate.backgrounds), inherited=estimate.inherited
        )
    if adapts:
        solve = partial(step, estimate, is_interim=True)
    else:
        tolerance = SAR_TOLERANCE * estimate.residuals.size
        solve = partial(step, estimate, most_steps=SAR_STEPS, tolerance=tolerance)
    parameters, errors, moved = before, {}, 0.0
    if terms:
        linear = TermFit(terms, estimate, task.given)
        solved = solve((linear.weigh_residuals, linear.weigh))
        residuals = solved.likelihood.censored(solved.residuals)
        change = linear.best_step(residuals)
        parameters, residuals = linear.applied(change, before), linear.unexplained(residuals)
        errors = {term.name: linear.part(linear.errors, term) for term in linear.needed}
        moved = linear.chi_square(change) / residuals.size
    else:
        solved = solve()
        residuals = solved.residuals
    photon_noise = "photon_noise" in task.allowed
    noise = fit_noise(solved, estimate.weights, residuals, cells, task.fixed, photon_noise)
    if before.palette and not adapts:
        palette, alpha = fit_palette(solved, cells)
        parameters, alpha = replace(parameters, palette=palette), task.fixed.alpha or alpha
    else:
        alpha = before.alpha if adapts else task.fixed.alpha or fit_alpha(solved, cells)
    # With nothing left for the image to say, alpha grows for ever and changes nothing.
    alpha_matters = solved.prior.leverage().sum() * cells.sum() > 3
    changed = max(
        abs(np.log(alpha / before.alpha)) * alpha_matters,
        np.median(abs(np.log(noise.variances / before.noise.variances))),
        abs(parameters.gains - before.gains).max(),  # of a defocused frame, as its blur is found
    )
    after = solved.at(replace(parameters, noise=noise, alpha=alpha))
    history = fit.history + (() if adapts else ((alpha, float(np.median(noise.variances))),))
    # The optics only approximate the blurs, and each round would mend that in vain.
    unrest = max(moved / (SETTLED[0] + BLUR_ERROR**2 * (Blur.name in errors)), changed / SETTLED[1])
    return Fit(after, fit.sar if adapts else after, errors, history, unrest)


def _first_values(patch: Patch, start: Parameters, task: Task) -> Parameters:
    """Offsets from each frame's median, and noise and alpha from its roughness."""
    offsets = start.offsets
    if "levels" in task.allowed:
        common = patch.valid.mean(0) > 0.9
        seen = [
            frame[ok & common][::3] for frame, ok in zip(patch.values, patch.valid, strict=True)
        ]
        if all(map(len, seen)):
            offsets = np.array([np.median(values) for values in seen], float)
            offsets -= np.median(offsets)
    some = np.lexsort(start.motion.shifts.T)[spaced(len(start), 3)]
    whole = over_3x3(np.logical_and, patch.valid[some])
    detail = high_pass(patch.values[some])[whole if whole.any() else patch.valid[some]]
    variance = max(robust_sigma(detail) ** 2 / 1.25, SMALLEST_VARIANCE)
    variance = max(
        variance, LEAST_NOISE * float(np.square(detail, dtype=float).sum()) / (detail.size + 1)
    )
    energy = float(np.mean(np.minimum(detail**2, 1e4 * variance))) if detail.size else 0.0
    roughness = 4 * max(energy - variance / 2, 0.1 * variance) / start.factor**2
    ones = np.ones(len(start))
    alpha, variances = task.fixed.apply(1, roughness, variance * ones, ones)
    noise = replace(start.noise, variances=variances)
    return replace(start, offsets=offsets, noise=noise, alpha=alpha)
