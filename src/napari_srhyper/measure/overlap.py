"""How two images of the same sky differ in brightness and position, with honest errors.

    second(p) = gain * first(p + shift) + offset

Both are smoothed, so that aliasing does not count, and a difference in seeing is fitted along. The
errors are a jackknife over the sources. So one star, or a cosmic ray in each image, proves nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import robust_sigma

#: Each Gauss-Newton step's Gaussian in input pixels, and what a source may differ by at that step
#: without counting as an outlier, as a share of its height. The first reaches about 4 pixels.
STEPS = ((4, 1), (4, 1), (2.5, 0.5), (1.5, 0.2), (1.5, 0.05), (1.5, 0.01), (1.5, 0.01))
#: A step of more than this is unlikely: in log gain, input pixels twice, input pixels², offset.
PLAUSIBLE = np.array([0.5, 2, 2, 2, np.inf])
#: Input pixels this near a gap are not compared, since a source that is cut off does alias.
MARGIN = 5
#: Both images show a source where each is this many standard deviations from its median.
SHARED = 3.0
#: Peaks within this many input pixels of a higher one belong to its source.
SOURCE_RADIUS = 6


@dataclass(frozen=True)
class Difference:
    #: Log gain, dy and dx in input pixels, and the variance of each.
    values: np.ndarray
    variances: np.ndarray
    #: A level of the first image, that of the second at the same places, and the variance of that.
    levels: tuple[float, float]
    level_variance: float


def difference(
    images: np.ndarray, noises: list[float], seen: np.ndarray, factor: int, gain: float
) -> Difference | None:
    """Of `(2, y, x)` images with `factor` pixels to an input pixel, where both are `seen`.

    `noises` are their variances, up to a common factor, and `gain` is a first guess.
    """
    used = ndimage.minimum_filter(seen[::factor, ::factor], 2 * MARGIN + 1, mode="constant")
    if not used.any():
        return None
    medians = np.median(images[:, seen], axis=1)
    images = (images - medians[:, None, None]) * seen
    values = np.array([np.log(gain), 0, 0, 0, 0])
    for width, tolerance in STEPS:
        first, second = ndimage.gaussian_filter(images, (0, width * factor, width * factor))
        first = ndimage.shift(first, -values[1:3] * factor, order=1)[::factor, ::factor]
        second = second[::factor, ::factor] * np.exp(-values[0])
        # The mean with the noise's weights shares no noise with the difference.
        scene = first + (second - first) / (1 + noises[1] / noises[0] * np.exp(-2 * values[0]))
        columns = [scene, *np.gradient(scene), ndimage.laplace(scene) / 2, np.ones_like(scene)]
        design = np.array([column[used] for column in columns], float).T
        misses = (second - first)[used] - design[:, 3:] @ values[3:]
        heights = np.hypot(design[:, 0], width * np.hypot(design[:, 1], design[:, 2]))
        noise = robust_sigma(misses)
        variances = noise**2 + (tolerance * heights) ** 2 + 1e-20
        # Noise, and what only one image shows, say nothing of gain or position.
        is_shared = (np.minimum(abs(first), abs(second)) > SHARED * noise) & (first * second > 0)
        design[:, :4] *= ndimage.maximum_filter(is_shared, round(2 * width) | 1)[used][:, None]
        # Cauchy's weights, for pixels of which only one in the Gaussian's area is independent.
        weights = 1 / (variances + misses**2 / 4) / (4 * np.pi * width**2)
        terms = design * weights[:, None]
        curvature = terms.T @ design + np.diag(PLAUSIBLE**-2.0)
        step = np.linalg.solve(curvature, terms.T @ misses)
        values += step
    owners = _nearest_source(scene)[used]
    errors = _jackknife(terms, design, misses - design @ step, curvature, owners)
    errors = np.maximum(errors, np.diag(np.linalg.inv(curvature))) + step**2
    gain = np.exp(values[0])
    levels = float(medians[0]), float(medians[1] + gain * values[4])
    return Difference(values[:3], errors[:3], levels, float(gain**2 * errors[4]))


def _nearest_source(scene: np.ndarray) -> np.ndarray:
    """`(y, x)` labels from 0."""
    peaks, _ = ndimage.label(scene == ndimage.maximum_filter(scene, 2 * SOURCE_RADIUS + 1))
    nearest = ndimage.distance_transform_edt(peaks == 0, None, False, True)
    return peaks[tuple(nearest)] - 1


def _jackknife(
    terms: np.ndarray,
    design: np.ndarray,
    misses: np.ndarray,
    curvature: np.ndarray,
    owners: np.ndarray,
) -> np.ndarray:
    """The variance of each value, from how it changes when each owner's pixels are left out."""
    parts, slopes = np.zeros((owners.max() + 1, *curvature.shape)), np.zeros((owners.max() + 1, 5))
    np.add.at(parts, owners, terms[:, :, None] * design[:, None])
    np.add.at(slopes, owners, terms * misses[:, None])
    without = np.linalg.pinv(curvature - parts)
    scatter = ((without @ slopes[..., None])[..., 0] ** 2).sum(0)
    # A source that decides a value alone leaves no residual, and so does not show in the scatter.
    return np.maximum(scatter, np.einsum("saa->sa", without).max(0))
