"""Bursts with a known truth, made without the package's camera model."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from skimage import data

import napari_srhyper as sr

MARGIN = 6
SKY = 10.0


@dataclass
class Burst:
    frames: np.ndarray
    shifts: np.ndarray
    truth: np.ndarray
    noise: float
    factor: int
    fwhm: float

    def run(self, frames=None, **settings):
        settings.setdefault("psf", sr.GaussianPSF(self.fwhm) if self.fwhm else None)
        return sr.reconstruct(self.frames if frames is None else frames, self.factor, **settings)

    def psnr(self, image, border=2):
        inner = (slice(border * self.factor, -border * self.factor or None),) * 2
        error = (getattr(image, "image", image) - self.truth)[inner]
        return 10 * np.log10(np.ptp(self.truth) ** 2 / np.mean(error**2))


def photo(size=280):
    return data.camera()[60 : 60 + size, 140 : 140 + size].astype(float)


def texture(size=280):
    return data.gravel()[:size, :size].astype(float)


def smooth(size=280, sigma=14):
    return ndimage.gaussian_filter(np.random.default_rng(3).normal(0, 1000, (size, size)), sigma)


def stars(size=280, sigma=1.2, spacing=40, fluxes=(2e3, 1e5), seed=0):
    """Isolated stars, about `spacing` apart and clear of the borders."""
    rng = np.random.default_rng(seed)
    along = np.arange(0.2 * size, 0.81 * size, spacing).astype(int)
    centres = np.reshape(np.meshgrid(along, along), (2, -1))
    sky = np.zeros((size, size))
    places = np.clip(centres + rng.integers(-5, 6, centres.shape), 0, size - 1)
    sky[tuple(places)] = np.exp(rng.uniform(*np.log(fluxes), centres.shape[1]))
    return ndimage.gaussian_filter(sky, sigma) + SKY


def binned(image, by):
    height, width = (n // by for n in image.shape)
    return image[: height * by, : width * by].reshape(height, by, width, by).mean((1, 3))


def simulate(
    scene, factor=2, count=10, fwhm=0.8, snr=30, shifts=None, degrees=None, margin=MARGIN, seed=0
):
    """The scene is twice as fine as the output. `fwhm` may be one for each frame."""
    rng, pitch = np.random.default_rng(seed), 2 * factor
    scene = scene[: scene.shape[0] // pitch * pitch, : scene.shape[1] // pitch * pitch]
    if shifts is None:
        shifts = rng.uniform(-1.5, 1.5, (count, 2))
        shifts[0] = 0
    fy, fx = fft.fftfreq(scene.shape[0])[:, None] * pitch, fft.rfftfreq(scene.shape[1]) * pitch
    spectrum, frames = fft.rfft2(scene), []
    for k, ((dy, dx), width) in enumerate(zip(shifts, np.resize(fwhm, len(shifts)), strict=True)):
        blur = np.exp(-2 * (np.pi * width / 2.3548) ** 2 * (fy**2 + fx**2))
        view = fft.irfft2(spectrum * blur * np.exp(2j * np.pi * (fy * dy + fx * dx)), scene.shape)
        if degrees is not None and degrees[k]:
            view = ndimage.rotate(view, degrees[k], reshape=False, order=5, mode="reflect")
        frames.append(binned(view, pitch)[margin:-margin, margin:-margin])
    clean, cut = np.array(frames), margin * factor
    noise = clean.std() / 10 ** (snr / 20)
    truth = binned(scene, 2)[cut:-cut, cut:-cut]
    noisy = clean + rng.normal(0, noise, clean.shape)
    return Burst(noisy, np.asarray(shifts, float), truth, noise, factor, float(np.median(fwhm)))


def apertures(burst, image, radius=3):
    """Each isolated star's sum above the sky, in a box of `radius` input pixels."""
    size = 2 * radius * burst.factor + 1
    peaks = (burst.truth == ndimage.maximum_filter(burst.truth, size)) & (burst.truth > SKY + 0.5)
    peaks[:size] = peaks[-size:] = peaks[:, :size] = peaks[:, -size:] = False
    return ndimage.uniform_filter(np.asarray(image, float) - SKY, size)[peaks] * size**2
