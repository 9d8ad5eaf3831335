"""The one likelihood, which decides what each pixel counts for.

A pixel is its prediction plus noise and model error, or else it is an outlier:

    variance = variances[k] * law(brightness) + (gain_k * model_error * contrast)²
    score = residual² / variance

Where most frames score high, it is the model that fails, and the variance there is raised by that
`misfit`. Where a minority does, its pixels are outliers. A saturated pixel only bounds the scene
from below.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_srhyper.data.consensus import extremes_3x3, means_3x3, quantile_of_frames
from napari_srhyper.data.filters import closed, over_3x3, spaced
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.colour_consensus import colour_consensus
from napari_srhyper.infer.outliers import find_outliers, gross_scores
from napari_srhyper.infer.scores import SATURATED_ERROR, Scores, scores_of
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import smoothed

#: With fewer frames there is no majority, and so no outlier.
FEWEST_FRAMES = 3
#: The frames that are asked what most frames show.
WITNESSES = 7
#: The quantile over frames that stands for "most": up to two thirds may have an outlier nearby.
MOST = 1 / 3
#: A source shows in every frame, with at least this share of its energy. Hits that happen to lie
#: close together in several frames do not.
CONFIRMING_SHARE = 1 / 9
#: The range of nine samples of noise, in standard deviations.
NOISE_RANGE = 3.0
#: How far a sound pixel may lie from the consensus, as a standard deviation in units of the local
#: contrast. A point that one frame spreads over four pixels can fill a single one in another, 3.5
#: contrasts above the middle of the first one's range. Beside an outlier, that is not allowed for.
CONSENSUS_SLACK, NEIGHBOUR_SLACK = 0.65, 0.23
#: The same from the image.
IMAGE_SLACK = 0.06
#: How many times the contrast that was seen a source across the border may have.
BORDER_CONTRAST = 4.0
#: The share of the model's error that rings around its place, and how far, in input pixels.
RINGING_SHARE, RINGING_WIDTH = 0.1, 2.0
#: The mean score of 3 x 3 pixels that noise alone hardly gives to most frames at once.
CHANCE_MISFIT = 2.0
#: The rows around a gross outlier in which its faint rim is looked for with the misfit known.
RIM_ROWS = 3
#: Local motion is less certain where less than this share of the frames reach, unless they are
#: still this many for each phase of the output.
AMPLE_SHARE, AMPLE_PER_PHASE = 0.6, 3
#: Its error there rises to this share of the contrast, which the image would fit with false detail.
UNSEEN_FLOW = 0.7


@dataclass(frozen=True, eq=False)
class Weights:
    """What each pixel of a patch counts for: `(frame, y, x)`, in each frame's own levels."""

    #: One over the variance, and the same for a pixel of typical brightness and contrast. Both
    #: are zero for invalid pixels, but not for outliers.
    precision: np.ndarray
    even: np.ndarray
    outliers: np.ndarray
    #: The outliers that are so by themselves, and not by their neighbours.
    gross: np.ndarray
    #: Gives `misfit`, which only some priors need.
    find_misfit: Callable[[], np.ndarray | float]
    #: `(y, x)`: the errors that all frames share, over the variance.
    shared: np.ndarray | float

    @cached_property
    def misfit(self) -> np.ndarray | float:
        """`(y, x)`, at least 1: how many times the variance most frames miss the image by."""
        return self.find_misfit()

    def for_prior(self, adapts: bool) -> np.ndarray:
        """The diagonal that stands where the papers have beta_k."""
        weights = self.precision / (self.misfit + self.shared) if adapts else self.even
        return weights * ~self.outliers if self.outliers.any() else weights


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Pixels are judged against the image, and against the consensus of the frames.

    The consensus is crude, but unlike an image from few frames it cannot absorb a cosmic ray.
    """

    patch: Patch
    parameters: Parameters

    def kept_for(self, patch: Patch, parameters: Parameters) -> Likelihood:
        """With all that it has worked out, for the same pixels and noise."""
        other = copy(self)
        vars(other).update(patch=patch, parameters=parameters)
        return other

    @cached_property
    def _witnesses(self) -> np.ndarray:
        """Chosen by position, so that they span the field and ignore the order of the frames."""
        by_position = np.lexsort(self.parameters.motion.shifts.T)
        valid = self.patch.valid[:, ::4, ::4]  # each pointing of a mosaic needs its own
        pointings = round(len(valid) * valid.any(0).sum() / max(valid.sum(), 1))
        return by_position[spaced(len(by_position), WITNESSES * max(pointings, 1))]

    @cached_property
    def _witness_counts(self) -> np.ndarray:
        return self.patch.valid[self._witnesses].sum(0, np.uint8)

    @cached_property
    def _seen(self) -> np.ndarray:
        """Where each witness has a pixel; or one nearby, where that leaves a frame unchecked.

        One at its border may miss the top of a source, and gives way to those that see all around,
        unless they are so few that two hits could outvote the rest.
        """
        valid = self.patch.valid[self._witnesses]
        seen = valid | (over_3x3(np.logical_or, valid) & (self._witness_counts < 2))
        inner = seen & over_3x3(np.logical_and, self._covered)
        enough = inner.sum(0, np.uint8) >= np.minimum(
            (seen.sum(0, np.uint8) + 1) // 2, FEWEST_FRAMES
        )
        return inner | (seen & ~enough)

    @cached_property
    def _covered(self) -> np.ndarray:
        """The witnesses' valid pixels and small gaps, such as a turned frame leaves."""
        return closed(self.patch.valid[self._witnesses])

    @cached_property
    def consensus(self) -> tuple[np.ndarray, np.ndarray]:
        """`(y, x)`: the middle of the scene's range in 3 x 3 cells, and that range less noise."""
        some, parameters = self._witnesses, self.parameters
        if self.patch.colours is not None:
            few = parameters[some]
            return colour_consensus(self.patch, some, lambda grey: Likelihood(grey, few).consensus)
        values = self.patch.values[some]
        values -= per_frame(parameters.offsets[some])
        values /= per_frame(parameters.gains[some])
        low, high = extremes_3x3(values, self.patch.valid[some])
        high -= low
        low, noise = quantile_of_frames(low, self._seen, 0.5)[0], parameters.noise
        spans = quantile_of_frames(high, self._seen, MOST)
        law = noise.floor + noise.slope * np.maximum(low + spans[1] / 2 - noise.dark, 0)
        by_noise = (float(NOISE_RANGE**2 / np.median(parameters.betas)) * law).astype(np.float32)
        energy = _confirmed(spans * spans - by_noise)
        span = np.minimum(spans[0], np.sqrt(energy + by_noise))
        return low + span / 2, np.sqrt(energy)

    @property
    def contrast(self) -> np.ndarray:
        return self.consensus[1]

    @cached_property
    def unmodelled(self) -> np.ndarray:
        """`(y, x)`: the squared contrast, with the wings over which the model's errors ring."""
        squares = np.square(self.contrast)
        return squares + RINGING_SHARE * smoothed(squares, RINGING_WIDTH)

    @cached_property
    def _against_consensus(self) -> Scores:
        parameters, counts = self.parameters, self._witness_counts
        residuals = self.consensus[0] * -per_frame(parameters.gains)
        residuals -= per_frame(parameters.offsets)
        residuals += self.patch.values
        # At a border, the scene may rise further than most frames can see.
        is_border = 2 * over_3x3(np.minimum, counts) <= over_3x3(np.maximum, counts)
        slack = CONSENSUS_SLACK * np.where(
            is_border, BORDER_CONTRAST * self.contrast, self.contrast
        )
        if self.patch.saturated is not None:  # the consensus says nothing of what lies above
            residuals[self.patch.saturated] = 0
        if self.patch.flow is not None:  # a frame's star may lie cells away from the others'
            slack = BORDER_CONTRAST * over_3x3(np.maximum, over_3x3(np.maximum, slack), 2)
        found = scores_of(residuals, self.patch, parameters, self.unmodelled, slack)
        self._discount(found, self._seen.sum(0, np.uint8) > 1)
        return found

    @cached_property
    def first_weights(self) -> Weights:
        """Before there is an image."""
        return self._weights(self._against_consensus, lambda: 1.0)

    def weights(self, residuals: np.ndarray) -> Weights:
        """For the frames minus an image's prediction."""
        residuals, some = self.censored(residuals), self._witnesses
        slack = IMAGE_SLACK * self.contrast
        found = scores_of(residuals, self.patch, self.parameters, self.unmodelled, slack)
        self._discount(found, self._has_majority)
        if not self.parameters.noise.has_outliers:
            return self._weights(found, lambda: 1.0)
        precision = found.precision
        return self._weights(
            found, lambda: _misfit(residuals[some] ** 2 * precision[some], self._seen)
        )

    def _discount(self, found: Scores, can_judge: np.ndarray) -> None:
        """Divide the scores by the misfit, in the few rows where there may be an outlier."""
        limits = gross_scores(self.parameters.noise.outlier_rates)
        scores, suspect = found.scores, (found.highest > limits[:, None]).any(0)
        if suspect.any():
            rows = np.flatnonzero(ndimage.maximum_filter1d(suspect, 2 * RIM_ROWS + 1))
            some = scores[self._witnesses[:, None], rows]
            scores[:, rows] *= can_judge[rows] / _misfit(some, self._seen.take(rows, 1))

    def _weights(self, found: Scores, misfit: Callable[[], np.ndarray | float]) -> Weights:
        noise, valid = self.parameters.noise, self.patch.valid
        outliers = gross = np.zeros_like(valid)
        other, limits = self._against_consensus, gross_scores(noise.outlier_rates)
        suspect = np.maximum(found.highest, other.highest) > limits[:, None]
        can_reject = noise.has_outliers and len(valid) >= FEWEST_FRAMES
        if can_reject and suspect.any():
            scores = found.scores, other.scores
            outliers, gross = find_outliers(scores, self._sharpening, valid, limits, suspect)
        shared: np.ndarray | float = 0.0
        if noise.shared_error:
            shared = noise.shared_error**2 * self.unmodelled * found.precision.mean(0)
        if self.patch.flow is not None:
            shared = shared + self._misplacement * found.precision.max(0)
        return Weights(found.precision, found.even, outliers, gross, misfit, shared)

    @cached_property
    def _misplacement(self) -> np.ndarray:
        """`(y, x)`: the variance from local motion that too few frames are there to show."""
        counts = self.patch.valid.sum(0, np.float32)
        ample = min(AMPLE_SHARE * float(counts.max()), AMPLE_PER_PHASE * self.parameters.factor**2)
        lacking = np.maximum(1 - over_3x3(np.add, counts) / (9 * max(ample, 1)), 0)
        return (UNSEEN_FLOW * lacking) ** 2 * self.unmodelled

    @cached_property
    def _sharpening(self) -> np.ndarray:
        """`(y, x)`: what `NEIGHBOUR_SLACK` multiplies a score against the consensus by."""
        precision = self._against_consensus.precision[self._witnesses].max(0)
        ratios = np.square(self.contrast) * precision
        return (1 + CONSENSUS_SLACK**2 * ratios) / (1 + NEIGHBOUR_SLACK**2 * ratios)

    @cached_property
    def _has_majority(self) -> np.ndarray:
        counts = (a.sum(0, np.uint16) for a in (self._covered, self.patch.valid))
        return np.maximum(*counts) >= FEWEST_FRAMES

    def censored(self, residuals: np.ndarray) -> np.ndarray:
        """The residuals, but for saturated pixels only how far the image falls short of them.

        Their true values are expected one `SATURATED_ERROR` above what they show.
        """
        saturated = self.patch.saturated
        if saturated is None:
            return residuals
        short = np.maximum(residuals + SATURATED_ERROR * self.patch.values, 0)
        return np.where(saturated, short, residuals)


def _misfit(scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """From the witnesses' scores. A misfit comes in clumps, and so counts twice."""
    return 1 + 2 * _confirmed(quantile_of_frames(means_3x3(scores), seen, MOST) - CHANCE_MISFIT)


def _confirmed(energies: np.ndarray) -> np.ndarray:
    """What most frames show, as far as one more frame shows a part of it."""
    return np.maximum(np.minimum(energies[0], energies[1] / CONFIRMING_SHARE), 0)
