"""One grid for a whole movie: drafts of its images are registered to one another."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Area, Settings
from napari_srhyper.pipeline.tasks import Steps, run_task, within
from napari_srhyper.stacks.draft_matching import Draft, match
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.plane_settings import drafting, follows_drift
from napari_srhyper.stacks.planes import run_planes

#: In input pixels. Where the key image and the previous one place an image further apart than
#: this, the scene has changed too much since the key image for that to be trusted.
AGREEMENT = 0.1
#: A key image serves until the scene has drifted by this share of the field.
KEY_DRIFT = 0.25
#: Windows whose drafts are in memory together.
DRAFTS_AT_ONCE = 16


def steadied(
    layout: Layout, jobs: dict[Index, Settings]
) -> Steps[tuple[dict[Index, Settings], list[Index]]]:
    """`jobs` with starting shifts on their movie's grid, and the windows that matched no other."""
    indices, placed, unmatched = sorted(jobs, key=layout.grid_group), {}, []
    for first in range(0, len(indices), DRAFTS_AT_ONCE):
        part = {
            i: _with_area(drafting(jobs[i]), layout)
            for i in indices[first : first + DRAFTS_AT_ONCE]
        }
        span = first / len(indices), (first + len(part)) / len(indices)
        drafts = yield from within(run_planes(layout, part, None), span)
        for index in part:
            settings = jobs[index]
            if layout.frames(index).start == 0:
                fits_rotation = settings.rotation and settings.method != "published"
                steadier = Steadier(fits_rotation, drifts=not follows_drift(settings))
            place = partial(steadier.place, drafts[index])
            motion, is_matched = yield from run_task(place, layout.describe(index), span[1])
            placed[index] = replace(_with_area(settings, layout), shifts=motion, refine=True)
            unmatched += [] if is_matched else [index]
    return placed, unmatched


def _with_area(settings: Settings, layout: Layout) -> Settings:
    """The reference extent as an `Area`, which a window may drift off without being refused."""
    if settings.extent != "reference" or settings.method == "published":
        return settings
    return replace(settings, extent=Area((0, 0), layout.stack.frame_shape))


@dataclass(frozen=True)
class _PlacedDraft:
    """A draft, and where its pixels lie among the movie's."""

    draft: Draft
    place: Motion


class Steadier:
    """Places the windows of one movie, in order, on the grid of the first.

    Each is registered to a key image, so that errors do not add up along the movie. A scene that
    changes is followed from one image to the next, and the key image is then renewed.
    """

    def __init__(self, fits_rotation: bool, drifts: bool) -> None:
        """`drifts` is False if the drafts already lie on one grid, but for small errors."""
        self._fits_rotation, self._drifts = fits_rotation, drifts
        self._guides: tuple[_PlacedDraft, _PlacedDraft] | None = None

    def place(self, draft: Result) -> tuple[Motion, bool]:
        """The motion of a window's frames on the movie's grid, and whether a match gave it."""
        image = Draft.of(draft)
        still = Motion.from_shifts(np.zeros((1, 2)), draft.image.shape)
        if self._guides is None:
            self._guides = (_PlacedDraft(image, still),) * 2
            return draft.motion, True
        key, previous = self._guides
        expected = previous.place if self._drifts else still
        by_key = self._registered(image, key, expected)
        by_previous = by_key if key is previous else self._registered(image, previous, expected)
        apart = _distance(by_key, by_previous) / draft.settings.factor
        holds = by_key is not None and apart < AGREEMENT
        found = by_key if holds else by_previous
        placed = _PlacedDraft(image, expected if found is None else found)
        drift = abs(placed.place.shifts - key.place.shifts) / still.shape
        is_renewed = found is not None and (not holds or drift.max() > KEY_DRIFT)
        self._guides = (placed if is_renewed else key), placed
        return _moved(draft, placed.place), found is not None

    def _registered(self, image: Draft, guide: _PlacedDraft, expected: Motion) -> Motion | None:
        offset = expected.shifts[0] - guide.place.shifts[0]
        if (found := match(image, guide.draft, offset, self._fits_rotation)) is None:
            return None
        points = lattice(found.shape)
        return Motion.from_points(points, guide.place.to_grid(found.to_grid(points)), found.shape)


def _distance(one: Motion | None, other: Motion | None) -> float:
    """The largest difference of two motions at the corners, in pixels. Zero if one is None."""
    if one is None or other is None:
        return 0.0
    corners = lattice(one.shape, 2)
    return float(abs(one.to_grid(corners) - other.to_grid(corners)).max())


def _moved(draft: Result, place: Motion) -> Motion:
    """The draft's motion, followed by the move of its output pixels to `place`."""
    motion, factor = draft.motion, draft.settings.factor
    if place.is_translation:
        coefficients = motion.coefficients.copy()
        coefficients[:, :, 0] += place.shifts / factor
        return replace(motion, coefficients=coefficients)
    first_pixel = np.add(draft.origin, (1 / factor - 1) / 2)
    points = lattice(motion.shape)
    pixels = (motion.to_grid(points) - first_pixel) * factor
    moved = place.to_grid(pixels.reshape(-1, 2)).reshape(pixels.shape)
    return Motion.from_points(points, moved / factor + first_pixel, motion.shape)
