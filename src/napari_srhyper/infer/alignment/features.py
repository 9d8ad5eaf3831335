"""What of a frame is matched: one band of its detail, with one vote for each neighbourhood."""

from functools import lru_cache

import numpy as np

from napari_srhyper.data.filters import robust_sigma
from napari_srhyper.model.compiled import kernel

#: Gaussian sigmas in binned pixels. The first removes aliasing, which differs from frame to frame.
#: What the second passes is background. The third is a neighbourhood, about the size of a star.
SMOOTHING, BACKGROUND, NEIGHBOURHOOD = 0.9, 3.0, 2.0
#: The share of white noise's variance that `band_pass` keeps, unbinned.
WHITE_GAIN = 0.078
#: Energy that is broader than a neighbourhood counts this many times more. A comet or a halo
#: fills many neighbourhoods, and would else outvote as many stars.
BROAD = 10
#: The Gaussians end at this many sigmas.
REACH = 2.7
#: Without noise, detail below this share of the strongest is rounding or ringing.
DYNAMIC_RANGE = 1e-4
#: A source has this many times the noise's variance, and covers at least this many pixels.
SOURCE_ENERGY, SOURCE_AREA = 10, 50
#: With a lower floor lone stars are lost in the noise, and with a higher one among cosmic rays.
FLOOR = 14


def band_pass(image: np.ndarray, by: int) -> np.ndarray:
    """A difference of Gaussians of a `(y, x)` image, at the centres of `by` x `by` blocks."""
    smooth = blurred(image, SMOOTHING, by)
    return smooth - blurred(smooth, BACKGROUND, keep_slopes=True)


def equalised(band: np.ndarray) -> np.ndarray:
    """`band / sqrt(local energy + floor)`, so that a bright source counts as any other."""
    energy, floor = local_energy(band)
    return band / np.sqrt(energy + floor)


def local_energy(band: np.ndarray) -> tuple[np.ndarray, float]:
    """Each neighbourhood's mean square, and the floor from which a source counts in full.

    Equalised sources must still stand out from the noise of all n pixels. So the floor is
    `FLOOR sigma² sqrt(n / area of the sources)`.
    """
    sigma = max(robust_sigma(band), DYNAMIC_RANGE * float(abs(band).max()))
    energy = blurred(band**2 + BROAD * blurred(band, NEIGHBOURHOOD) ** 2, NEIGHBOURHOOD)
    sources = max(int(np.count_nonzero(energy > SOURCE_ENERGY * sigma**2)), SOURCE_AREA)
    floor = FLOOR * sigma**2 * np.sqrt(band.size / sources)
    return energy, float(floor) + 1e-30


def blurred(image: np.ndarray, sigma: float, by: int = 1, keep_slopes: bool = False) -> np.ndarray:
    """A Gaussian of `sigma` blocks, at the centres of `by` x `by` blocks."""
    for _ in range(2):
        starts, taps = _gaussian(len(image), sigma, by, keep_slopes)
        image = _filter_and_transpose(np.ascontiguousarray(image, np.float32), starts, taps)
    return image


@lru_cache(32)
def _gaussian(
    length: int, sigma: float, by: int, keep_slopes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each output's first input and `(output, tap)` weights, which sum to 1 at the ends too.

    With `keep_slopes` they fit a straight line, so that a gradient leaves no rim at the edges.
    """
    centres = np.arange(length // by) * by + (by - 1) / 2
    width = min(length, 2 * int(REACH * sigma * by) + 2 - by % 2)
    starts = np.clip(centres - (width - 1) / 2, 0, length - width).astype(int)
    offsets = starts[:, None] + np.arange(width) - centres[:, None]
    taps = np.exp(-0.5 * (offsets / (sigma * by)) ** 2)
    if keep_slopes:
        first, second = ((taps * offsets**n).sum(1, keepdims=True) for n in (1, 2))
        taps *= second - first * offsets
    return starts, (taps / taps.sum(1, keepdims=True)).astype(np.float32)


@kernel
def _filter_and_transpose(image: np.ndarray, starts: np.ndarray, taps: np.ndarray) -> np.ndarray:
    width = image.shape[1]
    out, line = np.empty((width, len(starts)), np.float32), np.empty(width, np.float32)
    for y in range(len(starts)):
        line[:] = 0
        for j in range(taps.shape[1]):
            tap, row = taps[y, j], image[starts[y] + j]
            for x in range(width):
                line[x] += tap * row[x]
        for x in range(width):
            out[x, y] = line[x]
    return out
