"""Find every frame's position to a fraction of a pixel, as a start for the joint fit."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.estimate.filters import binned, despiked, filled, spaced
from napari_srhyper.estimate.frames import Frames
from napari_srhyper.estimate.matching import Features, Match, Template
from napari_srhyper.model.compiled import in_parts
from napari_srhyper.model.motion import Motion, lattice

#: Frames are binned to at most this size for the search, and refined on finer binnings.
SEARCH_SIDE = 256
SMALLEST_SIDE = 8
#: Above this share of scene in its variance, a frame that matches nothing shows something else.
STRUCTURED = 0.5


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
    matches: list = [None] * count

    def work(part: slice) -> None:
        for k in range(count)[part]:
            matches[k] = aligner.locate(k)

    in_parts(
        work,
        count,
        smallest=1 + 2**18 // int(np.prod(frames.shape)) + count * (max(frames.shape) > 4096),
    )
    matched = np.array([match is not None for match in matches])
    out_of_reach = ~matched & aligner.out_of_reach()
    if 2 * (matched | out_of_reach).sum() <= count:
        if aligner.templates[0].structure > STRUCTURED:
            raise InputError(
                f"Only {matched.sum()} of the {count} frames show the same scene. Check that the "
                "frame axis is right, and that the frames overlap and are not turned by more than "
                "30 degrees; otherwise give their positions."
            )
        if matched.sum() <= max(2, count // 4):
            return Alignment(start, np.zeros(count, bool))
    points = lattice(frames.shape)
    places = start.to_grid(points)
    for k in np.flatnonzero(matched):
        linear, offset = matches[k][:, :2], matches[k][:, 2]
        upright = places[k] - start.shifts[k]
        places[k] = (upright - offset) @ np.linalg.inv(linear).T + start.shifts[aligner.template]
    return Alignment(Motion.from_points(points, places, frames.shape), matched | out_of_reach)


class _Aligner:
    """Compares frames with one of them, after undoing all of their given motion but the shift."""

    def __init__(self, frames: Frames, indices: np.ndarray, start: Motion, turning: bool) -> None:
        self.frames, self.indices, self.start, self.turning = frames, indices, start, turning
        coarsest = min(-(-max(frames.shape) // SEARCH_SIDE), max(1, min(frames.shape) // 16))
        self.binnings = [coarsest]
        while self.binnings[-1] > 3:
            self.binnings.append(max(2, self.binnings[-1] // 3))
        self._probed: dict[int, np.ndarray | None] = {}

    def pyramid(self, k: int) -> list[Features]:
        checkpoint()
        crop = self.frames.whole(self.indices[k])
        image = despiked(filled(crop.values, crop.valid))
        return [Features(self._upright(binned(image, by), k, by)) for by in self.binnings]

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
        count = len(self.indices)
        probes, best = spaced(count, 5), (-1, 0)
        for candidate in dict.fromkeys([count // 2, *probes]):
            self._use(candidate)
            self._probed = {k: self.locate(k) for k in probes}
            votes = sum(match is not None for k, match in self._probed.items() if k != candidate)
            if 2 * votes >= len(probes) - (candidate in probes):
                return
            best = max(best, (votes, candidate))
        self._use(best[1])

    def _use(self, template: int) -> None:
        self.template, self._probed = template, {template: np.eye(2, 3)}
        self.templates = [Template(features) for features in self.pyramid(template)]

    def out_of_reach(self) -> np.ndarray:
        """Frames whose given positions barely overlap the template, and so must be trusted."""
        apart = abs(self.start.shifts - self.start.shifts[self.template]) / self.frames.shape
        return np.clip(1 - apart, 0, 1).prod(1) < 0.3

    def locate(self, k: int) -> np.ndarray | None:
        """The affine map from the template's pixels to upright frame k's, if they match."""
        if k in self._probed:
            return self._probed[k]
        levels, template, by = self.pyramid(k), self.templates[0], self.binnings[0]
        image, hoped = levels[0].image, np.sqrt(template.structure * levels[0].structure)
        match = template.match(
            image, (self.start.shifts[self.template] - self.start.shifts[k]) / by
        )
        if self.turning:
            match = template.improve(image, match)
            if hoped > STRUCTURED and match.correlation < 0.8 * hoped:
                turned = template.match_turned(image)
                if turned.correlation > match.correlation + 0.1 and _convincing(turned, hoped):
                    match = turned
        if not _convincing(match, hoped):
            return None
        for features, template, finer in zip(
            levels[1:], self.templates[1:], self.binnings[1:], strict=True
        ):
            affine, by = _rebinned(match.affine, by / finer), finer
            turned_already = not np.array_equal(affine[:, :2], np.eye(2))
            match = template.refine(features.image, affine, turned_already)
            if self.turning and not turned_already:
                match = template.improve(features.image, match)
        return _rebinned(match.affine, by)


def _convincing(match: Match, hoped: float) -> bool:
    return (match.distinct and match.correlation > 0.25 * hoped) or match.correlation > max(
        0.75 * hoped, 0.4
    )


def _rebinned(affine: np.ndarray, ratio: float) -> np.ndarray:
    """The same map on pixels that are `ratio` times smaller."""
    linear, half = affine[:, :2], np.full(2, (ratio - 1) / 2)
    return np.column_stack([linear, affine[:, 2] * ratio + half - linear @ half])
