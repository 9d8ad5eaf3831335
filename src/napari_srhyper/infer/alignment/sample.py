"""Align a sample of the frames among themselves, which gives a template for all the others."""

import numpy as np

from napari_srhyper.cancel import checkpoint
from napari_srhyper.data.filters import spaced
from napari_srhyper.infer.alignment.features import equalised
from napari_srhyper.infer.alignment.matching import (
    BEYOND_CHANCE,
    Expectation,
    Match,
    Template,
    steepest_pixels,
)
from napari_srhyper.infer.alignment.sensor import (
    fixed_pattern,
    middle,
    without_interference,
    without_pattern,
)
from napari_srhyper.infer.alignment.views import View
from napari_srhyper.infer.alignment.warps import shifted, warped

#: The prior's least spread, in binned pixels: a usual dither.
DITHER = 1.5
#: A frame's position is expected from this many frames near it in time.
NEIGHBOURS = 5
#: This many frames are tried as the first template, since any one may be bad.
ANCHORS = 4
#: Frames are matched again to the mean of the others until they move less than this, in pixels.
SETTLED, MOST_ROUNDS = 0.05, 6
#: A frame that shows the scene reaches this share of the usual correlation.
LIKE_THE_OTHERS = 0.6
#: Frames whose given positions overlap by less than this share are not compared.
REACH = 0.3


class Sample:
    """With `sensor`, interference and a fixed pattern are taken out of every frame first."""

    def __init__(self, views: list[View], turning: bool, sensor: bool = False) -> None:
        self.views, self.turning, self.sensor = views, turning, sensor
        self.bands = np.array([self._cleaned(view) for view in views])
        self._use(middle(self.bands) if sensor else np.zeros_like(self.bands[0]))
        self._match_to_one()
        if sensor or not all(match.is_close for match in self.matches.values()):
            self._match_to_all()

    def _cleaned(self, view: View) -> np.ndarray:
        return without_interference(view.band) if self.sensor else view.band

    def _use(self, pattern: np.ndarray) -> None:
        self.pattern, self.features = (
            pattern,
            [equalised(without_pattern(band, pattern)) for band in self.bands],
        )

    def _match_to_one(self) -> None:
        """To the first frame, from the middle on, that half of the others clearly match."""
        count, trials = len(self.views), []
        for anchor in dict.fromkeys([count // 2, *spaced(count, ANCHORS - 1).tolist()]):
            self.anchor, self.template = anchor, Template(self.features[anchor])
            self.matches = {anchor: Match(shifted(np.zeros(2)), 1.0, 0.0, np.inf, True)}
            others = [k for k in range(count) if k != anchor and self.reaches(self.views[k])]
            others.sort(key=lambda k: abs(k - anchor))
            for k in others:
                checkpoint()
                expected = self.expected(self.views[k])
                self.matches[k] = self.template.match(self.features[k], expected, self.turning)
            best = max((self.matches[k].snr for k in others), default=0)
            for k in others:
                self.matches[k] = self._or_turned(
                    self.template, self.features[k], self.views[k], self.matches[k], best
                )
            if 2 * sum(self.matches[k].is_clear for k in others) >= len(others):
                break
            evidence = sum(self.matches[k].evidence for k in others)
            trials.append((evidence, anchor, self.template, self.matches))
        else:
            _, self.anchor, self.template, self.matches = max(trials)
        self._take_stock()

    def _or_turned(
        self, template: Template, features: np.ndarray, view: View, match: Match, snr: float
    ) -> Match:
        """Search all angles if the match is doubtful, or far poorer than `snr`."""
        if not self.turning or match.is_close or (match.is_clear and 2 * match.snr > snr):
            return match
        return template.match_at_any_angle(features, self.expected(view), match)

    def _match_to_all(self) -> None:
        """To the mean of the other frames, which has less noise, aliasing and cosmic rays."""
        for _ in range(MOST_ROUNDS):
            kept = self.kept
            if self.sensor:
                self._use(fixed_pattern(self.bands[kept], self.affines(kept), self.pattern)[0])
            parts = {k: np.array(warped(self.features[k], self.matches[k].affine)) for k in kept}
            sums = np.sum(list(parts.values()), 0)
            self.template = Template(_pooled(sums), pixels := steepest_pixels(_pooled(sums)))
            moves = []
            for k, before in self.matches.items():
                checkpoint()
                sums -= parts.get(k, 0)
                expected = self.expected(self.views[k])
                match = Template(_pooled(sums), pixels).match(
                    self.features[k], expected, self.turning, before
                )
                self.matches[k] = match
                if k in parts:
                    sums += np.array(warped(self.features[k], match.affine))
                    moves.append(abs(match.affine - before.affine)[:, 2].max())
            self._take_stock()
            if np.mean(moves) < SETTLED:
                break
        self.template = Template(_pooled(sums), pixels)

    def _take_stock(self) -> None:
        others = [m for m in self.matches.values() if m.samples] or self.matches.values()
        #: The match of median correlation.
        self.usual = sorted(others, key=lambda m: m.correlation)[len(others) // 2]
        self.kept = [k for k, match in self.matches.items() if self.shows_scene(match)]

    def affines(self, frames: list[int]) -> list[np.ndarray]:
        return [self.matches[k].affine for k in frames]

    def reaches(self, view: View) -> bool:
        apart = abs(view.given - self.views[self.anchor].given) / view.band.shape
        return bool(np.clip(1 - apart, 0, 1).prod() >= REACH)

    def expected(self, view: View) -> Expectation:
        """The given position, moved and turned like the frames nearest in time that are sure."""
        known = [
            (abs(other.number - view.number), k)
            for k, match in self.matches.items()
            if match.is_clear and (other := self.views[k]) is not view
        ]
        near = [k for _, k in sorted(known)[:NEIGHBOURS]]
        if not near:
            return Expectation(shifted(view.given - self.views[self.anchor].given), DITHER)
        errors = np.array([self.matches[k].affine[:, 2] - self.views[k].given for k in near])
        centre = middle(errors)
        spread = max(DITHER, float(middle(np.hypot(*(errors - centre).T))))
        return Expectation(
            shifted(view.given + centre, self.matches[near[0]].affine[:, :2]), spread
        )

    def shows_scene(self, match: Match) -> bool:
        """True unless the frame's correlation falls short of the others' beyond chance."""
        correlations = LIKE_THE_OTHERS * self.usual.correlation, match.correlation
        wanted, found = np.arctanh(np.clip(correlations, -0.99, 0.99))  # Fisher's z
        return match.is_clear or max(wanted - found, 0) ** 2 * match.samples / 2 < BEYOND_CHANCE

    @property
    def is_aligned(self) -> bool:
        """Whether most frames match beyond chance."""
        return 2 * sum(self.matches[k].is_sure for k in self.kept) > len(self.matches)

    def locate(self, view: View) -> Match:
        """A frame that is not in the sample."""
        features = equalised(without_pattern(self._cleaned(view), self.pattern))
        match = self.template.match(features, self.expected(view), self.turning)
        snr = self.usual.snr
        if 2 * match.snr > snr:
            return match
        return self._or_turned(self.template, features, view, match, snr)


def _pooled(sums: np.ndarray) -> np.ndarray:
    """From the `(2, y, x)` sums of values and of coverage: a mean, weighted by its precision."""
    return sums[0] / np.sqrt(np.maximum(sums[1], 1))
