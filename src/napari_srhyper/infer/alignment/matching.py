"""Where one frame lies on a template, and how far that is beyond chance.

Two images with correlation r over n independent pixels have the log likelihood ratio
`-n/2 log(1 - r²)` against being unrelated. n follows from their spectra (Bartlett's formula), so
correlated noise and repetitive scenes count for as little as they tell. With a prior on the
position, that gives a Bayes factor, which pays for every position that was tried.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import binned
from napari_srhyper.infer.alignment.features import NEIGHBOURHOOD, blurred
from napari_srhyper.infer.alignment.turns import likely_turns, log_polar_spectrum
from napari_srhyper.infer.alignment.warps import is_shift, refined, shifted, warped

#: The fit uses this many of the template's steepest pixels.
POINTS = 1500
SMALLEST_OVERLAP = 0.2
#: A log Bayes factor that chance reaches about once in a thousand times.
BEYOND_CHANCE = 7.0
#: The `snr` from which a match need only be likelier than chance.
PLAIN_TO_SEE = 1.5
#: Whole-pixel sampling and partial overlap can lower the true peak to this share of a false one.
RIVAL = 0.6
#: This many of the highest rivals are fitted, and as many of the nearest.
RIVALS = 3
#: Aliasing leaves up to this share of the variance, so a closer fit is not a better one.
ALIASING = 0.05
#: A turn pays for its four parameters with this much evidence, and must add this share more, since
#: seeing and aliasing are not independent from pixel to pixel. Less is left to the joint fit.
TURN_COST, TURN_GAIN = 14.0, 0.1
#: Under the best of all turns, the stars of unrelated fields gain up to this much more.
CHANCE_TURN = 21.0
#: The side of a block that holds one sharp source, in pixels.
BLOCK = 4


@dataclass(frozen=True)
class Expectation:
    """The prior on a frame's shift: Student's t with two degrees of freedom, so jumps can occur."""

    affine: np.ndarray
    #: In pixels.
    spread: float

    def covers(self, shift: np.ndarray) -> bool:
        return math.dist(shift, self.affine[:, 2]) < 3 * self.spread

    def log_density(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        (dy, dx), variance = self.affine[:, 2].tolist(), self.spread**2
        squares = (y - dy) ** 2 + (x - dx) ** 2
        return -2 * np.log(1 + squares / (2 * variance)) - math.log(2 * math.pi * variance)


@dataclass(frozen=True)
class Match:
    affine: np.ndarray
    correlation: float = 0.0
    #: The independent pixels of a full overlap.
    samples: float = 0.0
    #: The log Bayes factor against an unrelated frame.
    evidence: float = 0.0
    #: Whether no other shift came close.
    unique: bool = False

    @property
    def is_sure(self) -> bool:
        """Beyond chance, or plain to see: a grating or a tiny frame has too few samples for it."""
        return self.evidence > (0 if self.snr > PLAIN_TO_SEE else BEYOND_CHANCE)

    @cached_property
    def is_clear(self) -> bool:
        """Whether it is also more than a few stars that fell on others."""
        return self.is_sure and (self.unique or self.snr > 1)

    @property
    def snr(self) -> float:
        """The variance that the images share, over the rest."""
        return 1 / self.misfit - 1

    @property
    def misfit(self) -> float:
        """The share of the variance that is left."""
        return 1 - (1 - ALIASING) * min(max(self.correlation, 0), 1) ** 2

    @property
    def is_close(self) -> bool:
        """Whether no other map could fit much better."""
        return self.misfit < 2 * ALIASING


def steepest_pixels(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their y, x and weights. Where a template is empty, a frame holds only noise and intruders."""
    slopes = (image[2:, 1:-1] - image[:-2, 1:-1]) ** 2 + (image[1:-1, 2:] - image[1:-1, :-2]) ** 2
    energy = blurred(slopes, NEIGHBOURHOOD).ravel()
    # One pixel in so many, so that the points of a large image lie in many places.
    step = int(np.sqrt(energy.size / POINTS) / 2) | 1
    picked = step * np.sort(np.argsort(energy[::step])[-POINTS:])
    y, x = np.divmod(picked, slopes.shape[1])
    return y + 1, x + 1, energy[picked] / (energy[picked] + energy[picked].mean() + 1e-30)


class Template:
    """Features that frames are matched to. `pixels` are the `steepest_pixels` that are fitted."""

    def __init__(self, image: np.ndarray, pixels: tuple[np.ndarray, ...] | None = None) -> None:
        y, x, weights = pixels or steepest_pixels(image)
        self.image, self.squares = image, image**2
        self.energy = float(self.squares.sum()) + 1e-30
        slopes = (image[y + 1, x] - image[y - 1, x]) / 2, (image[y, x + 1] - image[y, x - 1]) / 2
        places = (at - (n - 1) / 2 for at, n in zip((y, x), image.shape, strict=True))
        self.points = np.column_stack([*places, image[y, x], *slopes, weights]).astype(np.float32)
        self.lags, self.norm = _lags(image.shape)
        self.spectrum = fft.rfft2(image, self.norm.shape).conj()

    @cached_property
    def log_polar(self) -> np.ndarray:
        return log_polar_spectrum(self.image)

    def match(
        self, image: np.ndarray, expected: Expectation, turning: bool, before: Match | None = None
    ) -> Match:
        """The likeliest shift, or if `turning` a turn near none, the expected or that `before`."""
        best = self._shifted(image, expected, np.eye(2))
        if not turning or best.is_close:
            return best
        best = self._or_turned(image, expected, best, best)
        for hint in (before or expected, expected)[: 1 + bool(before)]:
            if not (best.is_close or is_shift(hint.affine)):
                found = self._shifted(image, expected, hint.affine[:, :2])
                best = self._or_turned(image, expected, best, found)
        return best

    def match_at_any_angle(self, image: np.ndarray, expected: Expectation, best: Match) -> Match:
        """A turned match, if there is one that is clearly better than `best`."""
        turns = [-np.eye(2), *likely_turns(self.log_polar, log_polar_spectrum(image))]
        heights = [self.correlated(image, turn)[0].max() for turn in turns]
        found = self._shifted(image, expected, turns[int(np.argmax(heights))])
        return self._or_turned(image, expected, best, found)

    def _or_turned(
        self, image: np.ndarray, expected: Expectation, best: Match, start: Match
    ) -> Match:
        """`start` with its linear part fitted too, if that clearly beats `best`."""
        if not start.is_sure:
            return best
        affine = refined(self.points, image, start.affine, True)
        turned = self._judged(image, affine, expected, start.samples)
        if start.samples / 2 * np.log(start.misfit / turned.misfit) < TURN_COST / 2:
            turned = start
        wanted = max(best.evidence * (1 + TURN_GAIN), CHANCE_TURN * (turned.snr < 1)) + TURN_COST
        is_better = turned.evidence > wanted
        return replace(turned, unique=start.unique) if is_better else best

    def correlated(self, image: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, float]:
        """Each lag's correlation in standard deviations of chance, and the independent pixels."""
        turn = shifted(np.zeros(2), linear)
        image = image if is_shift(turn) else warped(image, turn)[0]
        scores = fft.irfft2(fft.rfft2(image, self.norm.shape) * self.spectrum, self.norm.shape)
        variance = float(np.vdot(scores, scores)) / image.size + 1e-30
        scores *= self.norm
        scores *= np.float32(variance**-0.5)
        return scores, self.energy * float(np.vdot(image, image)) / variance

    def _shifted(self, image: np.ndarray, expected: Expectation, linear: np.ndarray) -> Match:
        """The likeliest shift under one linear map."""
        scores, samples = self.correlated(image, linear)
        shifts, heights = self._peaks(scores)
        if not len(shifts):
            return Match(expected.affine)
        shifts = shifts @ linear.T
        if heights[0] ** 2 / 2 < BEYOND_CHANCE + 2 * np.log(scores.size):
            mean, evidence = self._posterior(scores, expected, linear)
            if evidence < BEYOND_CHANCE and heights[0] ** 2 < samples / 2:
                vague = self._judged(image, shifted(mean, linear), expected, samples)
                return replace(vague, evidence=evidence)
        matches = []
        for start in self._starts(scores, shifts, expected, linear):
            affine = refined(self.points, image, shifted(start, linear), False)
            matches.append(self._judged(image, affine, expected, samples))
            if matches[-1].is_close and expected.covers(affine[:, 2]):
                break
        return replace(max(matches, key=lambda m: m.evidence), unique=len(shifts) == 1)

    def _starts(
        self, scores: np.ndarray, peaks: np.ndarray, expected: Expectation, linear: np.ndarray
    ) -> list[np.ndarray]:
        """The shifts worth fitting: the nearest peaks, the highest, and the best one expected."""
        nearest = np.argsort(-expected.log_density(*peaks.T))[:RIVALS].tolist()
        starts = [peaks[i] for i in dict.fromkeys([*nearest, *range(len(peaks))[:RIVALS]])]
        if not expected.covers(starts[0]):
            y, x = self._shifts(linear)
            best = np.argmax(scores + expected.log_density(y, x))
            starts.append(np.array([y.flat[best], x.flat[best]]))
        return starts

    def _shifts(self, linear: np.ndarray) -> list[np.ndarray]:
        """The shift (y, x) that each lag stands for."""
        return [a * self.lags[0][:, None] + b * self.lags[1] for a, b in linear.astype(np.float32)]

    def _peaks(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `(n, 2)` lags and the heights of the highest peak and its rivals, highest first."""
        height, width = scores.shape
        y, x = np.divmod(np.flatnonzero(scores > RIVAL * max(scores.max(), 0)), width)
        around = np.arange(-1, 2)
        patches = scores[
            (y[:, None, None] + around[:, None]) % height, (x[:, None, None] + around) % width
        ]
        heights = patches[:, 1, 1]
        tops = np.flatnonzero(heights == patches.max((1, 2), initial=0))
        tops = tops[np.argsort(-heights[tops])]
        lines = np.stack([patches[tops, :, 1], patches[tops, 1]], 1)
        # The vertex of the parabola through three values, along each axis.
        fractions = (lines @ (-0.5, 0, 0.5)) / (lines @ (-1.0, 2, -1) + 1e-9)
        lags = np.column_stack([self.lags[0][y[tops]], self.lags[1][x[tops]]])
        return lags + fractions, heights[tops]

    def _posterior(
        self, scores: np.ndarray, expected: Expectation, linear: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The shift's posterior mean and the log Bayes factor, for weak matches."""
        y, x = self._shifts(linear)
        logs = scores.clip(0) ** 2 / 2 + expected.log_density(y, x)
        odds = np.exp(logs - logs.max())
        total = odds.sum()
        mean = np.array([np.vdot(odds, y), np.vdot(odds, x)]) / total
        return mean, float(logs.max() + np.log(total))

    def _judged(
        self, image: np.ndarray, affine: np.ndarray, expected: Expectation, samples: float
    ) -> Match:
        """The match under `affine`. `samples` are the independent pixels of a full overlap."""
        seen, inside = warped(image, affine)
        energy, products = float(np.vdot(self.squares, inside)), seen * self.image
        correlation = products.sum() / np.sqrt(energy * float(np.vdot(seen, seen)) + 1e-30)
        match = Match(affine, float(correlation), samples)
        share = min(np.count_nonzero(inside) / inside.size, energy / self.energy)
        # One source can fall on another by chance, however bright: once in so many pixels.
        blocks = binned(products, BLOCK)
        places = blocks.sum() ** 2 / (np.vdot(blocks, blocks) + 1e-30)
        # It is worth more if nothing else is left unmatched, within the overlap or beyond it.
        whole = Match(affine, products.sum() / np.sqrt(self.energy * np.vdot(image, image) + 1e-30))
        sparse = places * np.log(image.size) * -np.log(whole.misfit) / (1 - whole.misfit + 1e-9)
        dense = samples * share / 2 * -np.log(match.misfit)
        prior = float(expected.log_density(*affine[:, 2]))
        return replace(match, evidence=prior + float(min(sparse, dense)))


@lru_cache(4)
def _lags(shape: tuple[int, int]) -> tuple[list[np.ndarray], np.ndarray]:
    """The padded correlation's lags along each axis, and `1 / sqrt(overlap)` or 0 at each."""
    sizes = [fft.next_fast_len(int(1.5 * n), real=True) for n in shape]
    lags = [fft.fftfreq(m, 1 / m).astype(np.float32) for m in sizes]
    overlap = np.outer(*(np.clip(1 - abs(a) / n, 0, 1) for a, n in zip(lags, shape, strict=True)))
    return lags, ((overlap > SMALLEST_OVERLAP) / np.sqrt(overlap + 1e-9)).astype(np.float32)
