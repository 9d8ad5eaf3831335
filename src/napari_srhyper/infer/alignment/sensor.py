"""What the camera adds to a band of the frames: a fixed pattern, and read-out interference."""

from functools import lru_cache

import numpy as np
from scipy import fft

from napari_srhyper.infer.alignment.features import NEIGHBOURHOOD, blurred
from napari_srhyper.infer.alignment.warps import inverse, warped

#: A scene's Fourier amplitude exceeds this many times the median of its ring once in 500.
SPIKE = 3.0
#: Scene and pattern are fitted in turn this often, for each set of positions.
ALTERNATIONS = 4
#: Edges fade over this many pixels, or a fringe would leak into the whole spectrum.
TAPER = 8


def without_stripes(band: np.ndarray) -> np.ndarray:
    """Without offsets of rows and columns."""
    for axis in (0, 1):
        band = band - np.median(band, axis, keepdims=True)
    return band


def without_interference(band: np.ndarray) -> np.ndarray:
    """Without stripes, and without the spikes that fringes put in spectra."""
    spectrum = fft.rfft2(without_stripes(band) * _taper(band.shape))
    amplitudes = abs(spectrum).ravel()
    limits = np.empty_like(amplitudes)
    for ring in _rings(band.shape):
        limits[ring] = SPIKE * np.partition(amplitudes[ring], len(ring) // 2)[len(ring) // 2]
    kept = np.minimum(limits / (amplitudes + 1e-30), 1) ** 2
    return fft.irfft2(spectrum * kept.reshape(spectrum.shape), band.shape)


@lru_cache(4)
def _taper(shape: tuple[int, int]) -> np.ndarray:
    inwards = (n / 2 - abs(np.arange(n) - (n - 1) / 2) for n in shape)
    y, x = (np.sin(np.pi / 2 * np.minimum(depth / TAPER, 1)) ** 2 for depth in inwards)
    return np.outer(y, x).astype(np.float32)


@lru_cache(4)
def _rings(shape: tuple[int, int]) -> list[np.ndarray]:
    """Flat indices into a real transform, in groups of equal size and like frequency."""
    radii = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    return np.array_split(np.argsort(radii, axis=None), int(np.sqrt(radii.size) / 2))


def fixed_pattern(
    bands: np.ndarray, affines: list[np.ndarray], pattern: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """P and the residuals of `bands[k] = scene(affines[k]⁻¹ p) + P(p) + residuals[k]`.

    From a first `pattern`, the residuals are projected back onto scene and pattern in turn.
    Small shifts of a strong scene look like large shifts of a weak one, with the rest in P. What
    settles that is that a sensor does not resemble the scene, so P is made orthogonal to its mean.
    """
    undo = [inverse(affine) for affine in affines]
    bands = np.array([without_pattern(band, pattern) for band in bands]) + pattern
    scene, residuals = np.zeros_like(pattern), bands - pattern
    for _ in range(ALTERNATIONS):
        views, seen = zip(*map(warped, residuals, affines, strict=True), strict=True)
        scene += np.sum(views, 0) / np.maximum(np.sum(seen, 0, np.float32), 1)
        views, seen = zip(*(warped(scene, affine) for affine in undo), strict=True)
        residuals = (bands - pattern - views) * seen
        change = middle(residuals)
        pattern, residuals = pattern + change, (residuals - change) * seen
    mean, energy = np.mean(views, 0), blurred(pattern**2, NEIGHBOURHOOD)
    weighted = mean / (energy + np.median(energy) + 1e-30)
    likeness = np.vdot(weighted, pattern) / (np.vdot(weighted, mean) + 1e-30)
    return pattern - likeness * mean, residuals


def middle(stack: np.ndarray) -> np.ndarray:
    """The mean over frames of the middle half of each pixel's values."""
    quarter = (len(stack) + 1) // 4
    return np.sort(stack, axis=0)[quarter : len(stack) - quarter].sum(0) / (
        len(stack) - 2 * quarter
    )


def without_pattern(band: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Its strength is fitted, since dust and field stops scale with the light."""
    return band - pattern * (np.vdot(band, pattern) / (np.vdot(pattern, pattern) + 1e-30))
