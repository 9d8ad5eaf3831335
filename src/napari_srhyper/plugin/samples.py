"""Simulated stacks for File > Open Sample. Each brings the settings that suit it."""

import numpy as np
from napari.types import LayerData
from scipy import fft, ndimage

from napari_srhyper.io.units import ANGLES
from napari_srhyper.model.psf import PSF, AiryPSF, GaussianPSF
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.contrast import display_of
from napari_srhyper.plugin.metadata import SUGGESTED_SETTINGS
lazy from napari_srhyper.papers import FACTOR, simulate

SIZE, MARGIN = 96, 8  # in camera pixels
FINE = 12  # scene samples per camera pixel
SCENE_SIZE = (SIZE + 2 * MARGIN) * FINE
READ_NOISE = 2.0


def papers_experiment() -> list[LayerData]:
    """Sixteen out-of-focus sensors on a 4 x 4 grid of sub-pixel positions."""
    experiment = simulate(radius=5, snr=30)
    settings = Settings(factor=FACTOR, psf=experiment.psf, shifts="grid")
    return _layer("sensor array", experiment.frames, settings)


def microscopy_burst() -> list[LayerData]:
    """Filaments and vesicles that drift and bleach, with hot pixels and one frame out of focus."""
    rng, count, pixel_size = np.random.default_rng(1), 24, 0.325
    psf = AiryPSF.from_microscope(
        wavelength_nm=520, numerical_aperture=0.95, pixel_size_um=pixel_size
    )
    scene = _points(rng.uniform(0, SCENE_SIZE, (60, 2)), rng.uniform(1500, 4000, 60))
    for _ in range(45):
        bends = ndimage.gaussian_filter1d(rng.normal(0, 0.02, 2000), 60)
        heading = rng.uniform(0, 2 * np.pi) + bends.cumsum()
        path = np.column_stack([np.sin(heading), np.cos(heading)]).cumsum(axis=0) / 2
        scene += _points(path - path[1000] + rng.uniform(0, SCENE_SIZE, 2), np.full(2000, 60.0))
    shifts = rng.normal((0.08, -0.06), 0.3, (count, 2)).cumsum(axis=0)
    light = _expose(scene, psf, shifts) * np.linspace(1, 0.8, count)[:, None, None] + 40
    light[13] = ndimage.gaussian_filter(light[13], 2)
    light[:, *rng.integers(0, SIZE, (2, 6))] += 4000
    frames = (_detect(light, rng) + 100).astype(np.uint16)
    settings = Settings(factor=3, psf=psf, resolution=True)
    return _layer("filaments", frames, settings, pixel_size, "um")


def star_field() -> list[LayerData]:
    """Dithered exposures of an undersampled cluster, with cosmic rays and a changing sky."""
    rng, count = np.random.default_rng(2), 12
    psf = GaussianPSF(fwhm=0.9)
    cluster = rng.normal(SCENE_SIZE / 2, SCENE_SIZE / 12, (120, 2))
    stars = np.concatenate([cluster, rng.uniform(0, SCENE_SIZE, (100, 2))])
    scene = _points(stars, np.minimum(1500 * (1 + rng.pareto(1.2, len(stars))), 4e4))
    phases = np.arange(count)[:, None] * (1, 5) / count % 1  # spread evenly over a pixel
    light = _expose(scene, psf, phases + rng.integers(-2, 3, (count, 2)))
    light += rng.uniform(180, 220, (count, 1, 1))
    light[tuple(rng.integers(0, light.shape, (5 * count, 3)).T)] += 5000
    settings = Settings(factor=3, psf=psf, resolution=True)
    return _layer("cluster", _detect(light, rng).astype(np.float32), settings, 0.4, "arcsec")


def _points(positions: np.ndarray, photons: np.ndarray) -> np.ndarray:
    y, x = positions.T
    return np.histogram2d(y, x, SCENE_SIZE, [(0, SCENE_SIZE)] * 2, weights=photons)[0]


def _expose(scene: np.ndarray, psf: PSF, shifts: np.ndarray) -> np.ndarray:
    """The photons that each shifted frame's pixels expect."""
    transfer = psf.otf(fft.fftfreq(SCENE_SIZE) * FINE, fft.rfftfreq(SCENE_SIZE) * FINE)
    blurred = fft.irfft2(fft.rfft2(scene) * transfer).clip(0)
    starts = np.round((MARGIN + shifts - shifts[0]) * FINE).astype(int)
    seen = (blurred[y : y + SIZE * FINE, x : x + SIZE * FINE] for y, x in starts)
    return np.stack([part.reshape(SIZE, FINE, SIZE, FINE).sum(axis=(1, 3)) for part in seen])


def _detect(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(light) + rng.normal(0, READ_NOISE, light.shape)


def _layer(
    name: str, frames: np.ndarray, settings: Settings, pixel_size: float = 1, unit: str = "pixel"
) -> list[LayerData]:
    low, high = np.percentile(frames[0], (0.1, 99.8))
    headroom = 1.5  # for the peaks, which grow as they are sharpened
    options = {
        "name": name,
        "scale": (1, pixel_size, pixel_size),
        "units": ("pixel", unit, unit),
        "axis_labels": ("frame", "y", "x"),
        "contrast_limits": (low, low + headroom * (high - low)),
        "metadata": {SUGGESTED_SETTINGS: settings},
    }
    if unit in ANGLES:
        options |= display_of(frames, may_be_sky=True)
    return [(frames, options, "image")]
