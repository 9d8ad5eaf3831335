"""Find every frame's position to a fraction of a pixel, as a start for the joint fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.data.filters import binned, filled, median_of_frames, spaced, without_spikes
from napari_srhyper.data.frames import Frames
from napari_srhyper.errors import InputError
from napari_srhyper.infer.matching import Features, Match, Template
from napari_srhyper.model.compiled import in_parts
from napari_srhyper.model.motion import Motion, lattice

#: Frames are binned to at most this size for the search, and refined on finer binnings.
SEARCH_SIDE = 256
SMALLEST_SIDE = 8
#: Above this share of scene in its variance, a frame that matches nothing shows something else.
STRUCTURED = 0.3
#: A match with a lower correlation is made again, against several frames together.
SURE = 0.8


@dataclass(frozen=True)
class Alignment:
    motion: Motion
    matched: np.ndarray


def align(frames: Frames, indices: np.ndarray, start: Motion, turning: bool) -> Alignment:
    """Positions on the grid of `start`. No frame is matched if there is too little detail."""
    count = len(indices)
    if count == 1 or min(frames.shape) < SMALLEST_SIDE:
        return Alignment(start, np.zeros(count, bool))
    aligner = _Aligner(frames, indices, start, turning)
    aligner.choose_template()
    structure, matches = aligner.templates[0].structure, aligner.matches
    aligner.locate([k for k in range(count) if k not in matches])
    unsure = [k for k, m in matches.items() if not (m and m.distinct and m.correlation > SURE)]
    if unsure and sum(map(bool, matches.values())) >= 3:
        aligner.pool_template()
        aligner.locate(unsure)
    matched = np.array([matches[k] is not None for k in range(count)])
    trusted = matched | aligner.out_of_reach()
    if 2 * trusted.sum() <= count:
        if structure > STRUCTURED:
            raise InputError(
                f"Only {matched.sum()} of the {count} frames show the same scene. Check that the "
                "frame axis is right, and that the frames overlap and are not turned by more than "
                "30 degrees; otherwise give their positions."
            )
        if matched.sum() <= max(2, count // 4):
            return Alignment(start, np.zeros(count, bool))
    points = lattice(frames.shape)
    places = start.to_grid(points)
    for k, match in matches.items():
        if match is not None:
            upright = places[k] - start.shifts[k] - match.affine[:, 2]
            places[k] = (
                upright @ np.linalg.inv(match.affine[:, :2]).T + start.shifts[aligner.template]
            )
    return Alignment(Motion.from_points(points, places, frames.shape), trusted)


class _Aligner:
    """Compares frames with one of them, after undoing all of their given motion but the shift."""

    def __init__(self, frames: Frames, indices: np.ndarray, start: Motion, turning: bool) -> None:
        self.frames, self.indices, self.start, self.turning = frames, indices, start, turning
        self.binnings = [min(-(-max(frames.shape) // SEARCH_SIDE), max(1, min(frames.shape) // 16))]
        while self.binnings[-1] > 3:
            self.binnings.append(max(2, self.binnings[-1] // 3))
        #: By frame, the match from the template's pixels to the upright frame's, if there is one.
        self.matches: dict[int, Match | None] = {}

    def pyramid(self, k: int, levels: int | None = None) -> list[Features]:
        checkpoint()
        crop = self.frames.whole(self.indices[k])
        image = without_spikes(filled(crop.values, crop.valid))
        return [
            Features.of(self._upright(binned(image, by), k, by)) for by in self.binnings[:levels]
        ]

    def _upright(self, image: np.ndarray, k: int, by: int) -> np.ndarray:
        motion = self.start[[k]]
        if motion.is_translation:
            return image
        cells = np.indices(image.shape).reshape(2, -1).T * by + (by - 1) / 2
        sources = (motion.to_frames(cells + motion.shifts)[0] - (by - 1) / 2) / by
        turned = ndimage.map_coordinates(image, sources.T, order=1, cval=np.nan).reshape(
            image.shape
        )
        return filled(np.nan_to_num(turned), np.isfinite(turned))

    def choose_template(self) -> None:
        """The first frame, from the middle outwards, that most of a few others match."""
        probes, best = spaced(len(self.indices), 5).tolist(), (-1, 0)
        for candidate in dict.fromkeys([len(self.indices) // 2, *probes]):
            self._use(candidate)
            self.locate(others := [k for k in probes if k != candidate])
            votes = sum(self.matches[k] is not None for k in others)
            if 2 * votes >= len(others):
                return
            best = max(best, (votes, candidate))
        self._use(best[1])

    def _use(self, template: int) -> None:
        self.template, self.matches = template, {template: Match(np.eye(2, 3), 1.0, 1.0, True)}
        self.templates = [Template(features) for features in self.pyramid(template)]

    def pool_template(self) -> None:
        """Search against the median of matched frames: less noise, aliasing and cosmic rays."""
        good = {k: match for k, match in self.matches.items() if match is not None}
        images = []
        for k in np.array(sorted(good))[spaced(len(good), 11)]:
            affine = _rebinned(good[k].affine, 1 / self.binnings[0])
            image = self.pyramid(k, 1)[0].image
            images.append(ndimage.affine_transform(image, affine, order=1, cval=np.nan))
        median = median_of_frames(np.array(images), np.isfinite(images)).astype(np.float32)
        self.templates[0] = Template(Features(median, self.templates[0].structure))

    def out_of_reach(self) -> np.ndarray:
        """Frames whose given positions barely overlap the template, and so must be trusted."""
        apart = abs(self.start.shifts - self.start.shifts[self.template]) / self.frames.shape
        return np.clip(1 - apart, 0, 1).prod(1) < 0.3

    def locate(self, chosen: Sequence[int]) -> None:
        def work(part: slice) -> None:
            for k in chosen[part]:
                self.matches[k] = self._match(k)

        pixels = int(np.prod(self.frames.shape))
        huge = pixels > 4096**2  # one at a time, for memory's sake
        in_parts(work, len(chosen), smallest=1 + (len(chosen) if huge else 2**18 // pixels))

    def _match(self, k: int) -> Match | None:
        levels, template, by = self.pyramid(k), self.templates[0], self.binnings[0]
        image, hoped = levels[0].image, np.sqrt(template.structure * levels[0].structure)

        def convincing(match: Match) -> bool:
            beyond_chance = match.correlation > min(
                0.7, 20 / np.sqrt(image.size * match.overlap + 1)
            )
            return beyond_chance and (match.distinct or match.correlation > max(0.8 * hoped, 0.4))

        match = template.match(
            image, (self.start.shifts[self.template] - self.start.shifts[k]) / by
        )
        if self.turning:
            match = template.improve(image, match)
            if hoped > STRUCTURED and not (convincing(match) and match.correlation > 0.8 * hoped):
                turned = template.match_turned(image)
                if turned.correlation > match.correlation + 0.15 and turned.distinct:
                    match = turned
        if not convincing(match):
            return None
        affine = match.affine
        for features, template, finer in zip(
            levels[1:], self.templates[1:], self.binnings[1:], strict=True
        ):
            turning = not np.array_equal(affine[:, :2], np.eye(2))
            refined = template.refine(features.image, _rebinned(affine, by / finer), turning)
            if self.turning and not turning:
                refined = template.improve(features.image, refined)
            affine, by = refined.affine, finer
        return replace(match, affine=_rebinned(affine, by))


def _rebinned(affine: np.ndarray, ratio: float) -> np.ndarray:
    """The same map on pixels that are `ratio` times smaller."""
    linear, half = affine[:, :2], np.full(2, (ratio - 1) / 2)
    return np.column_stack([linear, affine[:, 2] * ratio + half - linear @ half])
