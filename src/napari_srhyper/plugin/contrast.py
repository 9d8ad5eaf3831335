"""The contrast limits and gamma that an image opens with, and that its results take over."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from napari_srhyper.stacks.stack import COLOURS

#: The attributes of an image layer that turn its values into colours.
DISPLAY_SETTINGS = ("contrast_limits", "gamma", "colormap")
#: How many planes set the contrast, of a stack in memory and of one that must be read.
PLANES_IN_MEMORY, PLANES_ON_DISK = 64, 9
#: Of each, about this many pixels along a side.
CONTRAST_SIDE = 1024
#: The percentiles that span a linear stretch, so that a few hot pixels do not set it.
DARKEST, BRIGHTEST = 0.1, 99.9
#: In a star field, little of the brightest light is in objects of this many pixels a side:
POINT_SIDE, EXTENDED_SHARE = 9, 0.2
#: and the peak is at least this many of the sky's standard deviations above it.
PEAK_SIGMAS = 6
#: Its black, and the least and the most that its white may be, in those units from the sky.
BLACK_SIGMAS, WHITE_SIGMAS = -2, (10, 100)
#: The grey that its sky is shown in: light enough for a faint star to stand out on a screen.
SKY_GREY = 0.15
#: The percentile that lies one standard deviation below a Gaussian's median.
ONE_SIGMA_BELOW = 15.87


def contrast_of(data: Any) -> tuple[float, float] | None:
    """Linear limits that suit the brightest plane."""
    return _limits(list(_planes(data)))


def display_of(data: Any, may_be_sky: bool) -> dict[str, Any]:
    """A layer's `contrast_limits` and `gamma`: linear, or for a star field set by its sky."""
    planes = list(_planes(data))
    limits = _limits(planes)
    if not (limits and may_be_sky and _is_star_field(planes[len(planes) // 2])):
        return {"contrast_limits": limits, "gamma": 1.0}
    skies, sigmas = np.transpose(list(map(_sky, planes)))
    sky, sigma = float(np.median(skies)), float(np.median(sigmas) or sigmas.max())
    black = float(skies.min()) + BLACK_SIGMAS * sigma
    white = float(np.clip(limits[1], *(skies.max() + np.multiply(WHITE_SIGMAS, sigma))))
    gamma = math.log(SKY_GREY) / math.log((sky - black) / (white - black))
    return {"contrast_limits": (black, white), "gamma": min(gamma, 1.0)}


def _planes(data: Any) -> Iterator[np.ndarray]:
    """A few planes that hold numbers, thinned. They lie on the diagonal, to cover each axis."""
    is_rgb = data.ndim > 2 and data.shape[-1] == len(COLOURS)
    count = PLANES_IN_MEMORY if isinstance(data, np.ndarray) else PLANES_ON_DISK
    places = np.outer((np.arange(count) + 0.5) / count, data.shape[: -2 - is_rgb]).astype(int)
    for place in sorted(set(map(tuple, places.tolist()))):
        plane = np.asarray(data[place])
        step = max(max(plane.shape) // CONTRAST_SIDE, 1)
        if np.isfinite(plane[::step, ::step]).any():
            yield plane if step == 1 else plane[::step, ::step].copy()  # which frees the rest


def _percentiles(plane: np.ndarray, *percents: float) -> list[float]:
    return list(map(float, np.percentile(plane[np.isfinite(plane)].astype(float), percents)))


def _limits(planes: list[np.ndarray]) -> tuple[float, float] | None:
    limits = [end for plane in planes for end in _percentiles(plane, DARKEST, BRIGHTEST)]
    return (min(limits), max(limits)) if len(set(limits)) > 1 else None


def _sky(plane: np.ndarray) -> tuple[float, float]:
    """Its level and standard deviation, from the darker half of the pixels, which has no stars."""
    below, level = _percentiles(plane, ONE_SIGMA_BELOW, 50)
    return level, level - below


def _is_star_field(plane: np.ndarray) -> bool:
    """Whether the light is in points, unlike that of a planet, a cell or a photograph."""
    sky, sigma = _sky(plane)
    light = np.where(np.isfinite(plane), plane.astype(float) - sky, 0)
    extended = ndimage.minimum_filter(light, POINT_SIDE, axes=(0, 1))
    bright, broad = (np.percentile(image, BRIGHTEST) for image in (light, extended))
    return bool(0 < PEAK_SIGMAS * sigma < light.max() and broad < EXTENDED_SHARE * bright)
