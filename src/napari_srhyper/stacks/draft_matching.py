"""Register two draft images of a movie to about a hundredth of an input pixel."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize

from napari_srhyper.data.frames import Frames
from napari_srhyper.errors import InputError
from napari_srhyper.infer.alignment import align
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.pipeline.result import Result

#: The Gaussian's sigma, in input pixels, that removes what is left of aliasing in a draft.
SMOOTHING = 0.7
#: Input pixels next to an edge or a gap, which the smoothing mixes with what was not seen.
MARGIN = 3
#: The fit uses this many of the steepest pixels. More would cost time and add little.
POINTS = 8000
#: Rotation and scale are kept if they leave less than this share of the misfit of a shift.
ROTATION_MISFIT = 0.9


@dataclass(frozen=True)
class Draft:
    """A window's image at zero mean and unit variance."""

    image: np.ndarray
    smooth: np.ndarray
    #: True where `smooth` holds only measured pixels.
    seen: np.ndarray

    @classmethod
    def of(cls, result: Result) -> Draft:
        image, factor = np.asarray(result.image, float), result.settings.factor
        image = ((image - image.mean()) / (image.std() or 1)).astype(np.float32)
        # Masked pixels leave small gaps, which the image bridges.
        covered = ndimage.maximum_filter(np.asarray(result.coverage) > 0, 2 * factor + 1)
        seen = ndimage.minimum_filter(covered, 2 * MARGIN * factor + 1, mode="constant")
        return cls(image, ndimage.gaussian_filter(image, SMOOTHING * factor), seen)


def match(draft: Draft, guide: Draft, expected: np.ndarray, fits_rotation: bool) -> Motion | None:
    """Where the draft's pixels lie among the guide's, or None if they show different scenes.

    `expected` is the shift (dy, dx) that is preferred where the scene repeats itself.
    """
    shape, points = draft.image.shape, lattice(draft.image.shape)
    start = Motion.from_shifts(np.array([expected, (0, 0)]), shape)
    try:
        found = align(
            Frames(np.stack([draft.image, guide.image])), np.arange(2), start, fits_rotation
        )
    except InputError:  # both have structure, but not the same
        return None
    if not found.matched.all():
        return None
    in_guide = found.motion[[1]].to_frames(found.motion[[0]].to_grid(points)[0])
    return _refined(draft, guide, Motion.from_points(points, in_guide, shape), fits_rotation)


def _refined(draft: Draft, guide: Draft, rough: Motion, fits_rotation: bool) -> Motion:
    """A fit of shift, gain and offset. Its Cauchy loss lets parts of the scene move or change."""
    slope = np.hypot(*np.gradient(draft.smooth)) * draft.seen
    steepest = np.argsort(slope, axis=None)[-min(POINTS, slope.size // 4) :]
    points = np.column_stack(np.unravel_index(steepest, slope.shape))
    is_shared = ndimage.map_coordinates(guide.seen, rough.to_grid(points)[0].T, order=0)
    points = points[is_shared & draft.seen[*points.T]]
    if not len(points):
        return rough

    def motion(values: np.ndarray) -> Motion:
        """`values` are gain, offset, dy and dx, and perhaps the scale's and rotation's terms."""
        _, _, dy, dx, zoom, turn = np.pad(values, (0, 6 - len(values)))
        terms = np.array([[(dy, zoom, -turn), (dx, turn, zoom)]])
        return Motion(terms if len(values) > 4 else terms[:, :, :1], rough.shape)

    def sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
        # Without the prefilter, the spline smooths nearly alike at any fraction of a pixel.
        return np.asarray(ndimage.map_coordinates(image, places.T, float, prefilter=False))

    def misfit(values: np.ndarray) -> np.ndarray:
        gain, offset = values[:2].tolist()
        seen = sampled(guide.smooth, motion(values).to_grid(points)[0])
        return np.asarray(gain * seen + offset - own)

    own, terms = sampled(draft.smooth, points), rough.with_terms(3).coefficients[0]
    zoom, turn = (terms[0, 1] + terms[1, 2]) / 2, (terms[1, 1] - terms[0, 2]) / 2
    start = np.array([1, 0, *terms[:, 0], zoom, turn])
    scale = float(np.median(abs(misfit(start)))) or 1.0
    shifted, *turned = (
        optimize.least_squares(misfit, start[:count], loss="cauchy", f_scale=scale)
        for count in ((4, 6) if fits_rotation else (4,))
    )
    is_turned = turned and turned[0].cost < ROTATION_MISFIT * shifted.cost
    return motion(turned[0].x if is_turned else shifted.x)
