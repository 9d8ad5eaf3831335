"""Raw colour bursts with a known truth."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from simulated import simulate
from skimage import data

import napari_srhyper as sr


def filters(mosaic, shape):
    """Each pixel's colour: 0, 1 or 2."""
    cell = np.reshape(["RGB".index(colour) for colour in mosaic], (2, 2))
    return np.tile(cell, shape)[: shape[0], : shape[1]]


@dataclass
class ColourBurst:
    #: `(colour, frame, y, x)`, without noise, and `(y, x, colour)`.
    clean: np.ndarray
    truth: np.ndarray
    shifts: np.ndarray
    factor: int
    fwhm: float

    def raw(self, noise=1.0, mosaic="RGGB", seed=0):
        """`noise` is one standard deviation, or one for each colour."""
        colours = filters(mosaic, self.clean.shape[2:])
        raw = np.choose(colours, self.clean)
        sigmas = np.broadcast_to(noise, 3)[colours]
        return raw + sigmas * np.random.default_rng(seed).normal(size=raw.shape)

    def run(self, stack, **settings):
        stack = stack if isinstance(stack, sr.Stack) else sr.Stack(stack, "TYXS"[: stack.ndim])
        settings.setdefault("psf", sr.GaussianPSF(self.fwhm))
        return sr.reconstruct_stack(stack, self.factor, **settings)

    def error(self, image):
        """The root mean square error of each colour."""
        inner = (slice(3 * self.factor, -3 * self.factor),) * 2
        errors = (np.asarray(getattr(image, "image", image)) - self.truth)[inner]
        return np.sqrt(np.mean(errors**2, axis=(0, 1)))


def colour_burst(scene, factor=2, count=12, fwhm=0.8, **options):
    """`scene` is `(y, x, colour)`, and twice as fine as the output."""
    planes = np.moveaxis(np.asarray(scene, float), -1, 0)
    bursts = [simulate(plane, factor, count, fwhm, snr=300, **options) for plane in planes]
    clean, truth = np.array([b.frames for b in bursts]), np.dstack([b.truth for b in bursts])
    return ColourBurst(clean, truth, bursts[0].shifts, factor, bursts[0].fwhm)


def picture(size=208):
    return data.astronaut()[150 : 150 + size, 100 : 100 + size].astype(float)


def coloured_stars(size=280, spacing=40, fluxes=(2e4, 1e6), spread=0.6, seed=0):
    """The scene without a sky, and the stars' `(n, 2)` places in it."""
    rng = np.random.default_rng(seed)
    along = np.arange(0.2 * size, 0.81 * size, spacing).astype(int)
    places = np.reshape(np.meshgrid(along, along), (2, -1)).T
    places += rng.integers(-4, 5, places.shape)
    hues = np.exp(np.outer(rng.normal(0, spread, len(places)), (1, 0, -1)))
    sky = np.zeros((size, size, 3))
    sky[*places.T] = np.exp(rng.uniform(*np.log(fluxes), (len(places), 1))) * hues
    return ndimage.gaussian_filter(sky, (1.2, 1.2, 0)), places
