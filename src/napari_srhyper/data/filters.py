"""Small image filters that the estimators share. They work on the last two axes."""

import itertools
from collections.abc import Callable

import numpy as np

from napari_srhyper.model.stencils import smoothed

MAD_TO_SIGMA = 1.4826


def robust_sigma(values: np.ndarray) -> float:
    """The standard deviation of zero-centred values, ignoring outliers, from a sample of them."""
    sample = abs(values.ravel()[:: values.size // 4000 | 1])
    if not sample.size:
        return 0.0
    # Sparse counts are mostly exact zeros, which say nothing about the spread.
    sample.sort()  # quicker than `np.median`
    median = (sample[(sample.size - 1) // 2] + sample[sample.size // 2]) / 2
    return float(MAD_TO_SIGMA * median) or float(np.sqrt(np.mean(sample**2)))


def neighbours(image: np.ndarray, axis: int, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The pixels `step` before and after each one along an axis, mirrored at the ends."""
    length = image.shape[axis]
    inwards = np.minimum(np.arange(1, step + 1), length - 1)
    ends = image.take(inwards[::-1], axis), image.take(length - 1 - inwards, axis)
    longer = np.concatenate([ends[0], image, ends[1]], axis).swapaxes(axis, -1)
    return longer[..., :length].swapaxes(axis, -1), longer[..., 2 * step :].swapaxes(axis, -1)


def over_3x3(combine: Callable[..., np.ndarray], image: np.ndarray, step: int = 1) -> np.ndarray:
    """Reduce each pixel's 3 x 3 neighbourhood with a ufunc such as `np.maximum`."""
    for axis in (-2, -1):
        before, after = neighbours(image, axis, step)
        image = combine(combine(before, after), image)
    return image


def closed(mask: np.ndarray) -> np.ndarray:
    """With its gaps of up to two pixels filled."""
    return over_3x3(np.logical_and, over_3x3(np.logical_or, mask))


def despiked(image: np.ndarray, steps: tuple[int, ...] = (1,)) -> np.ndarray:
    """Without single bad pixels, rows and columns: a median of three along each axis.

    Growing `steps` remove larger spots, at a small fraction of a median filter's cost.
    """
    for step, axis in itertools.product(steps, (-2, -1)):
        before, after = neighbours(image, axis, step)
        image = np.minimum(np.maximum(image, np.minimum(before, after)), np.maximum(before, after))
    return image


def without_spikes(image: np.ndarray) -> np.ndarray:
    """`despiked` only where that matters, since it also takes the thin lines of a sharp scene."""
    plain = despiked(image)
    removed = abs(image - plain)
    limit = 2.5 * np.percentile(removed.ravel()[:: removed.size // 4000 | 1], 90)
    return np.where(removed > limit, plain, image)


def high_pass(image: np.ndarray) -> np.ndarray:
    """The Laplacian C. It scales the variance of white noise by 5/4."""
    return image - (sum(neighbours(image, -2)) + sum(neighbours(image, -1))) / 4


def binned(image: np.ndarray, by: int) -> np.ndarray:
    """Means of `by` x `by` blocks; incomplete blocks are dropped."""
    height, width = (n // by for n in image.shape[-2:])
    rows = (
        image[..., : height * by, : width * by].reshape(*image.shape[:-2], height, by, -1).sum(-2)
    )
    return sum((rows[..., i::by] for i in range(1, by)), rows[..., ::by]) / by**2


def repeated(image: np.ndarray, by: int) -> np.ndarray:
    """Each pixel as a block of `by` x `by`."""
    return image.repeat(by, -1).repeat(by, -2)


def enlarged(cells: np.ndarray, factor: int) -> np.ndarray:
    """A periodic map on input-sized cells, smoothly on the output grid."""
    return smoothed(repeated(cells, factor), factor / 2)


def filled(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`image` continued smoothly into the pixels that are not `known`, coarse to fine."""
    if known.all():
        return image
    height, width = image.shape[-2:]
    if height == width == 1:
        return image * known
    even = [(0, 0)] * (image.ndim - 2) + [(0, height % 2), (0, width % 2)]
    sums, counts = (binned(np.pad(a, even), 2) for a in (image * known, known.astype(image.dtype)))
    coarse = filled(sums / np.maximum(counts, 0.25), counts > 0)
    rough = repeated(coarse, 2)[..., :height, :width]
    return np.where(known, image, over_3x3(np.add, rough) / 9)


def median_of_frames(stack: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The median over axis -3 of the valid values; zero where there are none."""
    ordered = np.sort(np.moveaxis(np.where(valid, stack, np.inf), -3, -1))
    count = valid.sum(-3)[..., None]
    low, high = (np.take_along_axis(ordered, i, -1) for i in ((count - 1) // 2, count // 2))
    return np.where(count > 0, (low + high) / 2, 0)[..., 0]


def count_by_frame(mask: np.ndarray) -> np.ndarray:
    """`mask.sum((1, 2))`, many times faster."""
    return np.array([np.count_nonzero(frame) for frame in mask])


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` indices spread evenly over `range(count)`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
