"""Star fields whose pixels are known exactly, for tests of stacks and files."""

import numpy as np
from astropy.wcs import WCS
from scipy.special import erf

SIGMA = 0.6
FWHM = SIGMA * np.sqrt(8 * np.log(2))
SHIFTS = np.array([(0, 0), (0.5, 1.1), (-0.9, 0.45), (1.55, -0.5), (0.25, 0.8), (-0.3, -1.25)])


def render(places, fluxes, shape):
    """Gaussian stars at `(n, 2)` places (y, x), integrated over each pixel."""
    rows, columns = (
        np.diff(erf((np.arange(n + 1) - 0.5 - places[:, [axis]]) / (SIGMA * np.sqrt(2)))) / 2
        for axis, n in enumerate(shape)
    )
    return (rows.T * fluxes) @ columns


def burst(shifts=SHIFTS, shape=(40, 48), seed=0, noise=1.0):
    """Frames of one crowded field, on a sky of 100."""
    rng = np.random.default_rng(seed)
    count = shape[0] * shape[1] // 30
    places, fluxes = rng.uniform(0, shape, (count, 2)), rng.uniform(500, 2000, count)
    frames = np.array([render(places - shift, fluxes, shape) for shift in shifts])
    return (100 + frames + rng.normal(0, noise, frames.shape)).astype(np.float32)


def sky_wcs(shape, degrees=0.0, dither=(0.0, 0.0)):
    """One arcsecond to a pixel, with the sky moved by `dither` (y, x) pixels."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = "RA---TAN", "DEC--TAN"
    wcs.wcs.crval = 150.0, 40.0
    wcs.wcs.crpix = (np.add(shape, 1) / 2 - dither)[::-1]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    wcs.wcs.cd = np.array([[-cos, sin], [sin, cos]]) / 3600
    return wcs
