"""The PSF that is measured on stars, and one that the frames contradict."""

import numpy as np
import pytest
from dithers import FOUR_POINT, SKY, exposed, spaced_stars, stamps_of, star_frames
from scipy import fft, ndimage
from simulated import simulate, stars, texture

import napari_srhyper as sr

SAMPLING = 4


def telescope():
    """An effective PSF with rings and spikes, from an obscured pupil with thick struts."""
    picture, f = 0.0, fft.fftfreq(256) * SAMPLING
    for cutoff in np.linspace(0.9, 1.1, 5):
        radii = np.hypot(f[:, None], f) / (cutoff / 2)
        struts = np.minimum(abs(f[:, None] - f), abs(f[:, None] + f)) < 0.05
        picture += abs(fft.ifft2((radii < 1) & (radii > 0.3) & ~struts)) ** 2
    picture = ndimage.fourier_uniform(fft.fft2(picture), SAMPLING)
    return fft.fftshift(fft.ifft2(picture).real)[80:177, 80:177]


def test_rings_and_spikes_are_measured_despite_neighbours():
    rng, truth = np.random.default_rng(0), telescope()
    places, fluxes = spaced_stars(176, 26, (2e4, 1e5, 3e5), rng)
    brightest = places[fluxes.argmax()]
    places, fluxes = np.vstack([places, brightest + np.array([6, 0])]), np.r_[fluxes, 1e4]
    frames = exposed(stamps_of(truth, SAMPLING, places, fluxes, FOUR_POINT, 176), rng)
    result = sr.reconstruct(frames, psf="stars", method="linear", shifts=FOUR_POINT)
    found, truth = result.psf.picture(len(truth), SAMPLING), truth / truth.sum()
    assert abs(found - truth).max() < 0.04 * truth.max()
    spike, between = np.s_[62:70, 62:70], np.s_[68:77, 44:53]
    assert truth[spike].mean() > 3 * truth[between].mean()
    assert found[spike].mean() == pytest.approx(truth[spike].mean(), rel=0.25)
    assert found[between].mean() < 0.5 * found[spike].mean()


def test_faint_stars_are_enough():
    rng = np.random.default_rng(1)
    places, fluxes = spaced_stars(128, 16, (1000,), rng)  # each at a signal-to-noise ratio of 35
    frames = exposed(star_frames(places, fluxes, FOUR_POINT, 128, 1.2), rng)
    result = sr.reconstruct(frames, psf="stars", method="sar", shifts=FOUR_POINT)
    assert result.psf.fwhm == pytest.approx(1.2, abs=0.1)
    assert np.median(result.image) == pytest.approx(SKY, abs=3)


@pytest.mark.parametrize("scene", [texture(), stars(spacing=20)], ids=["texture", "stars"])
def test_a_psf_that_is_too_wide_is_narrowed_with_a_note(scene):
    burst = simulate(scene, count=8, fwhm=2.0, snr=45)
    result = burst.run(psf=sr.GaussianPSF(2.6), shifts=burst.shifts)
    assert "contradict the PSF" in result.warnings[0]
    assert burst.psnr(result) > burst.psnr(result.zero_order_hold) + 3


def lattice():
    return 1e3 * np.outer(*[np.arange(280) % 11 == 0] * 2)


@pytest.mark.parametrize(
    "scene", [stars(sigma=0, spacing=20), lattice()], ids=["points", "lattice"]
)
def test_the_sharpest_scenes_do_not_contradict_their_own_psf(scene):
    burst = simulate(scene, count=8)
    assert burst.run(method="sar", shifts=burst.shifts).psf == sr.GaussianPSF(burst.fwhm)
