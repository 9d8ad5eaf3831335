"""One Gauss-Newton step for the terms, together with the image, under priors that are estimated.

Each value of a term is drawn, frame by frame, from a Gaussian about what was given for it. Its
variance is what the frames' own estimates scatter by, beyond their errors. A term that the data do
not need thus has variance zero, and costs nothing.

The terms are eliminated from the image's equations (variable projection). Solving for image and
terms in turn would crawl when the frames are few, since the image absorbs most of each error.
"""

from collections.abc import Sequence

import numpy as np

from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import Derivatives, Term
from napari_srhyper.model.parameters import Parameters

#: The chi-square that chance gives each frame's estimate, and all of them on top of that. It is
#: above 1 since misfits come in clumps.
CHANCE_EACH, CHANCE_ALL = 2.5, 15.0
#: A frame whose own estimate is this many errors out may differ more than the others do.
EXCEPTIONAL = 6.0


class TermFit:
    """The prediction, linearised in `terms` about `estimate`. `given` is where the priors centre.

    If the `scene_is_known`, each frame is fitted to it alone. Else what all share is the scene's.
    Arrays are `(frame, value)`, with the terms' values side by side.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        estimate: Estimate,
        given: Parameters,
        scene_is_known: bool = False,
    ) -> None:
        self.terms, self.weights, self._scene_is_known = terms, estimate.diagonal, scene_is_known
        self._owners = np.repeat(np.arange(len(terms)), [len(term.plausible) for term in terms])
        self._given = np.hstack([term.read(given) for term in terms])
        self._values = np.hstack([term.read(estimate.parameters) for term in terms]) - self._given
        derivatives = Derivatives(estimate)
        columns = [column for term in terms for column in term.jacobian(derivatives)]
        #: `(frame, value, cell)`
        self._jacobian = np.stack(columns, axis=1).reshape(len(given), len(columns), -1)
        weighted = self._jacobian * self.weights.reshape(len(given), 1, -1)
        curvature = (weighted @ self._jacobian.swapaxes(1, 2)).astype(float)
        information = np.einsum("kaa->ka", curvature).copy()
        # The second part is more than single precision's rounding.
        damping = np.concatenate([term.plausible for term in terms]) ** -2.0 + 1e-5 * information
        moves = np.array([term.moves for term in terms])[self._owners]
        if moves.any() and not scene_is_known:
            damping += moves * information * _lost_curvature(estimate, information[:, :2].sum())
        occam = np.zeros_like(self._values)
        if not scene_is_known:
            known = estimate.prior.leverage() * (self.weights > 0), estimate.parameters
            occam = np.hstack([term.occam(*known) for term in terms])
            for number, term in enumerate(terms):
                damping[:, self._owners == number] += term.occam_curvature(*known)
        self._set_curvature(curvature, damping)

        residuals = estimate.likelihood.censored(estimate.residuals)
        self._pull = occam
        self._dropped: np.ndarray | float = 0.0
        unshrunk = self.best_step(residuals)
        # The errors follow from what is left where each term acts (a sandwich estimate).
        left = np.square(residuals - self.effect(unshrunk)).reshape(len(given), -1, 1)
        dispersion = (np.square(weighted, out=weighted) @ left)[..., 0] / (information + 1e-30)
        #: The variance of each frame's own estimate.
        self.errors = abs(np.einsum("kaa->ka", self._covariance)) * np.where(
            dispersion, dispersion, 1
        )
        negligible = np.array([term.negligible for term in terms])[self._owners]
        # The damping is no evidence, and `occam` is rough. Counted as evidence, they would let a
        # costly term creep in step by step, on a scene too smooth to show it.
        alone = (1 + np.square(occam) / (information + 1e-9)) / (information + 1e-9)
        unaided = np.maximum(self.errors, (negligible > 0) * alone)
        doubts = unaided + negligible**2
        common = 0 if scene_is_known else np.average(self._values + unshrunk, 0, 1 / doubts)
        centred = self._values - common
        #: Each frame's own estimate, less what is common to all.
        self.estimates = centred + unshrunk
        variances = prior_variances(self.estimates, doubts)

        self._free = free = variances.any(0)
        if self._values[:, ~free].any():
            self._dropped = self.effect(centred * ~free)
        precisions = 1 / np.maximum(variances, 1e-3 * self.errors)[:, free]
        self._jacobian = self._jacobian[:, free]
        self._pull = precisions * centred[:, free] + occam[:, free]
        self._set_curvature(curvature[:, free][:, :, free], damping[:, free] + precisions)

    def _set_curvature(self, curvature: np.ndarray, diagonal: np.ndarray) -> None:
        self._curvature = curvature + diagonal[:, None] * np.eye(diagonal.shape[1])
        self._covariance = np.linalg.inv(self._curvature)
        self._common = np.linalg.inv(self._curvature.sum(0)) * (not self._scene_is_known)

    @property
    def needed(self) -> list[Term]:
        """The terms whose variance is not zero."""
        return [self.terms[i] for i in np.unique(self._owners[self._free])]

    def part(self, table: np.ndarray, term: Term) -> np.ndarray:
        """A term's columns of `errors` or `estimates`."""
        return table[:, self._owners == self.terms.index(term)]

    def _step(self, residuals: np.ndarray, pull: np.ndarray | float) -> np.ndarray:
        """Less the part that is common to all frames, which belongs to the image."""
        weighted = (residuals * self.weights).reshape(len(residuals), -1, 1)
        slopes = ((self._jacobian @ weighted)[..., 0] - pull).astype(float)[..., None]
        return (self._covariance @ slopes - self._common @ slopes.sum(0))[..., 0]

    def best_step(self, residuals: np.ndarray) -> np.ndarray:
        return self._step(residuals + self._dropped, self._pull)

    def effect(self, step: np.ndarray) -> np.ndarray:
        """`(frame, y, x)`: how a step changes the prediction."""
        return (step.astype(np.float32)[:, None] @ self._jacobian).reshape(self.weights.shape)

    def unexplained(self, residuals: np.ndarray) -> np.ndarray:
        return residuals + self._dropped - self.effect(self.best_step(residuals))

    def weigh_residuals(self, residuals: np.ndarray) -> np.ndarray:
        return self.unexplained(residuals) * self.weights

    def weigh(self, change: np.ndarray) -> np.ndarray:
        """The linear part of `weigh_residuals`."""
        return (change - self.effect(self._step(change, 0.0))) * self.weights

    def chi_square(self, step: np.ndarray) -> float:
        return float(np.einsum("ka,kab,kb->", step, self._curvature, step))

    def applied(self, step: np.ndarray, parameters: Parameters) -> Parameters:
        values = self._given.copy()
        values[:, self._free] += self._values[:, self._free] + step
        for term in self.terms:
            own = self.part(values, term)
            parameters = term.written(
                parameters, own if self._scene_is_known else term.gauged(parameters, own)
            )
        return parameters


def prior_variances(estimates: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """`(frame, value)`: the variance of the truth behind centred `estimates`, by moments.

    `errors` are variances. The sum of `estimates² / errors` exceeds what chance gives by
    `variance * sum(1 / errors)`.
    """
    excess = (estimates**2 / errors).sum(0) - CHANCE_EACH * (len(estimates) - 1) - CHANCE_ALL
    shared = np.maximum(excess, 0) / (1 / errors).sum(0)
    return np.maximum(shared, estimates**2 - EXCEPTIONAL**2 * errors)


def _lost_curvature(estimate: Estimate, information: float) -> float:
    """The share by which a smoothed image understates the curvature in the shifts.

    Frames match it with their own, steeper slopes. The excess is the prior's energy in the slopes,
    and without it the steps swing for ever on faint scenes.
    """
    grid = estimate.patch.grid
    steepness = (2 * np.pi) ** 2 * (grid.fy[:, None] ** 2 + grid.fx**2).astype(np.float32)
    pull = estimate.camera.adjoint(estimate.residuals * estimate.diagonal)
    return max(grid.dot(pull, steepness * estimate.spectrum), 0) / (information + 1e-30)
