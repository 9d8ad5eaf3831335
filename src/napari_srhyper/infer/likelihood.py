"""The one likelihood, which decides what each pixel counts for.

A pixel is its prediction plus noise and model error, or else it is an outlier:

    variance = variances[k] * law(brightness) + (gain_k * model_error * contrast)²
    score = residual² / variance

Where most frames score high, it is the model that fails, and the variance there is raised by that
`misfit`. Where a minority does, its pixels are outliers. A saturated pixel only bounds the scene
from below.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_srhyper.data.consensus import extremes_3x3, means_3x3, quantile_of_frames
from napari_srhyper.data.filters import over_3x3, spaced
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.model.compiled import kernel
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
#: How far a sound pixel may lie from the consensus and from the image, as standard deviations in
#: units of the local contrast. A point that one frame spreads over four pixels can fill a single
#: one in another, 3.5 contrasts above the middle of the first one's range.
CONSENSUS_SLACK, IMAGE_SLACK = 0.65, 0.06
#: How many times the contrast that was seen a source across the border may have.
BORDER_CONTRAST = 4.0
#: The share of the model's error that rings around its place, and how far, in input pixels.
RINGING_SHARE, RINGING_WIDTH = 0.1, 2.0
#: The share of outliers that is expected of any frame.
LEAST_RATE = 1e-5
#: Twice the logarithm of how many times more widely outliers are spread than noise.
OUTLIER_SPREAD = 12.0
#: The score that makes an outlier, beside 1 to 8 others in its frame. They come in tracks and
#: blobs, whose rims are faint, and which go on behind a star.
BESIDE_OUTLIERS = np.array([9, 6.5, 4, 0, 0, 0, 0, 0], np.float32)
#: The mean score of 3 x 3 pixels that noise alone hardly gives to most frames at once.
CHANCE_MISFIT = 2.0
#: A saturated pixel's error, as a share of its height. A tight bound would cause rings.
SATURATED_ERROR = 0.1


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
    #: `(y, x)`, at least 1: how many times the variance most frames miss the image by.
    misfit: np.ndarray
    #: `(y, x)`: the errors that all frames share, over the variance.
    shared: np.ndarray | float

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

    @cached_property
    def _witnesses(self) -> np.ndarray:
        """Chosen by position, so that they span the field and ignore the order of the frames."""
        by_position = np.lexsort(self.parameters.motion.shifts.T)
        return by_position[spaced(len(by_position), WITNESSES)]

    @cached_property
    def _seen(self) -> np.ndarray:
        """Where each witness has a pixel; or one nearby, where that leaves a frame unchecked."""
        valid = self.patch.valid[self._witnesses]
        return valid | (over_3x3(np.logical_or, valid) & (valid.sum(0, np.uint8) < 2))

    @cached_property
    def consensus(self) -> tuple[np.ndarray, np.ndarray]:
        """`(y, x)`: the middle of the scene's range within 3 x 3 cells, and that range less noise."""
        some, parameters = self._witnesses, self.parameters
        values = self.patch.values[some]
        values -= per_frame(parameters.offsets[some])
        values /= per_frame(parameters.gains[some])
        low, high = extremes_3x3(values, self.patch.valid[some])
        high -= low
        low, noise = quantile_of_frames(low, self._seen, 0.5)[0], parameters.noise
        spans = quantile_of_frames(high, self._seen, MOST)
        law = noise.floor + noise.slope * np.maximum(low + spans[1] / 2 - noise.dark, 0)
        by_noise = float(NOISE_RANGE**2 / np.median(parameters.betas)) * law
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
    def _against_consensus(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parameters = self.parameters
        residuals = self.consensus[0] * -per_frame(parameters.gains)
        residuals -= per_frame(parameters.offsets)
        residuals += self.patch.values
        precision, even, scores = self._scored(
            residuals, CONSENSUS_SLACK * self._widened_contrast()
        )
        scores *= (self._seen.sum(0) > 1) / self._misfit(scores[self._witnesses])
        return precision, even, scores

    def _widened_contrast(self) -> np.ndarray:
        """At a border, the scene may rise further than most frames can see."""
        counts = self.patch.valid[self._witnesses].sum(0, np.uint8)
        is_border = 2 * over_3x3(np.minimum, counts) <= over_3x3(np.maximum, counts)
        return np.where(is_border, BORDER_CONTRAST * self.contrast, self.contrast)

    def weights(self, residuals: np.ndarray | None = None) -> Weights:
        """For the frames minus an image's prediction, or before there is an image."""
        precision, even, scores = self._against_consensus
        misfit = np.ones(self.patch.shape, np.float32)
        if residuals is not None:
            precision, even, against_image = self._scored(residuals, IMAGE_SLACK * self.contrast)
            some = self._witnesses
            misfit = self._misfit(residuals[some] ** 2 * precision[some])
            against_image *= self._has_majority / self._misfit(against_image[some])
            scores = np.maximum(against_image, scores, out=against_image)
        outliers, gross = np.zeros((2, *scores.shape), bool)
        if len(scores) >= FEWEST_FRAMES:
            rates = np.clip(self.parameters.noise.outlier_rates, LEAST_RATE, 0.1)
            alone = (2 * np.log((1 - rates) / rates) + OUTLIER_SPREAD).astype(np.float32)
            _find_outliers(scores, self.patch.valid, alone, BESIDE_OUTLIERS, outliers, gross)
        shared: np.ndarray | float = 0.0
        if error := self.parameters.noise.shared_error:
            shared = error**2 * self.unmodelled * precision.mean(0)
        return Weights(precision, even, outliers, gross, misfit, shared)

    @cached_property
    def _has_majority(self) -> np.ndarray:
        return self.patch.valid.sum(0, np.uint16) >= FEWEST_FRAMES

    def _misfit(self, scores: np.ndarray) -> np.ndarray:
        """From the witnesses' scores."""
        typical = quantile_of_frames(means_3x3(scores), self._seen, MOST)
        return 1 + 2 * _confirmed(typical - CHANCE_MISFIT)

    def censored(self, residuals: np.ndarray) -> np.ndarray:
        """The residuals, but zero where a saturated pixel is predicted to be brighter still."""
        saturated = self.patch.saturated
        return residuals if saturated is None else residuals * ~(saturated & (residuals < 0))

    def _scored(
        self, residuals: np.ndarray, slack: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pixel's precision, its even precision, and its score with `slack`."""
        patch, parameters, noise = self.patch, self.parameters, self.parameters.noise
        precision, even, scores = (np.empty_like(residuals) for _ in range(3))
        _score(
            patch.values,
            self.censored(residuals),
            patch.valid,
            patch.variance,
            patch.saturated,
            slack,
            self.unmodelled,
            np.column_stack([parameters.gains, parameters.offsets, noise.variances]).astype("f4"),
            np.array([noise.dark, noise.floor, noise.slope, noise.leak], np.float32),
            np.array([noise.model_error, SATURATED_ERROR], np.float32),
            patch.frames.variance is not None,
            (precision, even, scores),
        )
        return precision, even, scores


def _confirmed(energies: np.ndarray) -> np.ndarray:
    """What most frames show, as far as one more frame shows a part of it."""
    return np.maximum(np.minimum(energies[0], energies[1] / CONFIRMING_SHARE), 0)


@kernel
def _score(
    values: np.ndarray,
    residuals: np.ndarray,
    valid: np.ndarray,
    known: np.ndarray | None,
    saturated: np.ndarray | None,
    slack: np.ndarray,
    unmodelled: np.ndarray,
    frames: np.ndarray,
    law_terms: np.ndarray,
    errors: np.ndarray,
    is_stated: bool,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """A `known` variance that `is_stated` by the user holds the law already. A flat's does not."""
    dark, floor, slope, leak = law_terms
    model_error, saturated_error = errors
    precision, even, scores = out
    zero, one = np.float32(0), np.float32(1)
    for k in range(len(values)):
        gain, offset, scale = frames[k]
        black, rise = offset + gain * dark, slope / gain
        for y in range(values.shape[1]):
            for x in range(values.shape[2]):
                residual, height = residuals[k, y, x], values[k, y, x] - black
                law = floor + rise * max(height - residual, zero)
                typical, bound = scale, zero
                if known is not None:
                    own = max(known[k, y, x] - leak * residual, np.float32(0.05) * known[k, y, x])
                    typical *= own / law if is_stated else own
                if saturated is not None:
                    bound = (saturated_error * height) ** 2 if saturated[k, y, x] else zero
                variance = typical * law + (model_error * gain) ** 2 * unmodelled[y, x] + bound
                # Few photons have a long bright tail, which Bernstein's inequality bounds.
                tail = typical * rise * max(residual, zero) * np.float32(1 / 3)
                counts = one if valid[k, y, x] else zero
                precision[k, y, x] = counts / variance if valid[k, y, x] else zero
                even[k, y, x] = counts / (typical + bound) if valid[k, y, x] else zero
                score = residual * residual / (variance + (gain * slack[y, x]) ** 2 + tail)
                scores[k, y, x] = score if valid[k, y, x] else zero


@kernel
def _find_outliers(
    scores: np.ndarray,
    valid: np.ndarray,
    alone: np.ndarray,
    beside: np.ndarray,
    out: np.ndarray,
    gross: np.ndarray,
) -> None:
    """Pixels that score above their frame's `alone`, and all that they then draw in."""
    _, height, width = scores.shape
    waiting = np.empty((height * width, 2), np.int32)
    for k in range(len(scores)):
        if scores[k].max() <= alone[k]:
            continue
        neighbours, count = np.zeros((height, width), np.uint8), 0
        for y in range(height):
            for x in range(width):
                if scores[k, y, x] > alone[k]:
                    out[k, y, x], waiting[count, 0], waiting[count, 1] = True, y, x
                    gross[k, y, x] = True
                    count += 1
        while count:
            count -= 1
            row, column = waiting[count]
            for y in range(max(row - 1, 0), min(row + 2, height)):
                for x in range(max(column - 1, 0), min(column + 2, width)):
                    if valid[k, y, x] and not out[k, y, x]:
                        neighbours[y, x] += 1
                        if scores[k, y, x] > beside[neighbours[y, x] - 1]:
                            out[k, y, x], waiting[count, 0], waiting[count, 1] = True, y, x
                            count += 1
