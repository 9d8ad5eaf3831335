"""Likely rotations and zooms between two images, from their Fourier amplitudes (Fourier-Mellin)."""

import numpy as np
from scipy import fft, ndimage

from napari_srhyper.data.filters import over_3x3

#: The band that the features hold, in cycles per pixel.
LOWEST, HIGHEST = 0.04, 0.36
LARGEST_ZOOM = 1.2
#: This many of the best peaks are tried.
PEAKS = 3


def log_polar_spectrum(image: np.ndarray) -> np.ndarray:
    """The transform of the amplitudes over (log frequency, angle), which no shift changes."""
    y, x = (np.linspace(-1, 1, n) for n in image.shape)
    window = np.clip(3 * (1.1 - np.hypot(y[:, None], x)), 0, 1).astype(np.float32)
    size = fft.next_fast_len(int(1.5 * max(image.shape)), real=True)
    amplitudes = fft.fftshift(abs(fft.rfft2(image * window, (size, size))), 0)
    count = 2 * fft.next_fast_len(max(image.shape) // 2 + 16, real=True)
    radii = size * np.exp(np.arange(np.log(LOWEST), np.log(HIGHEST), np.pi / count))[:, None]
    angles = np.arange(count) * np.pi / count
    places = [size // 2 + radii * np.cos(angles), radii * np.sin(angles)]
    polar = ndimage.map_coordinates(amplitudes, places, order=1)
    polar = polar / (polar.mean(1, keepdims=True) + 1e-30) - 1
    return fft.rfft2(polar, (count, count))


def likely_turns(template: np.ndarray, frame: np.ndarray) -> list[np.ndarray]:
    """`(2, 2)` maps from template to frame, given their `log_polar_spectrum`s.

    Amplitudes cannot tell a turn from its opposite, so both are listed.
    """
    cross = frame * template.conj()
    scores, step = fft.irfft2(cross / np.sqrt(abs(cross) + 1e-30)), np.pi / len(cross)
    reach = int(np.log(LARGEST_ZOOM) / step)
    scores = scores[np.arange(-reach, reach + 1)]
    tops = np.flatnonzero(scores == over_3x3(np.maximum, scores))
    turns = []
    for top in tops[np.argsort(-scores.flat[tops])[:PEAKS]]:
        row, column = divmod(top, len(cross))
        cos, sin = np.cos(column * step), np.sin(column * step)
        turn = np.exp((reach - row) * step) * np.array([[cos, -sin], [sin, cos]])
        turns += [turn, -turn]
    return turns
