import numpy as np
import pytest
from scipy import special

import napari_srhyper as sr

F = np.linspace(-1, 1, 21)


def gaussian_image(shape, centre, sigma):
    y, x = np.indices(shape)
    return np.exp(-((y - centre[0]) ** 2 + (x - centre[1]) ** 2) / (2 * sigma**2))


@pytest.mark.parametrize(
    ("psf", "profile"),
    [
        (sr.GaussianPSF(2), lambda r: 0.5 ** (r**2)),
        (sr.MoffatPSF(2, 3), lambda r: (1 + (2 ** (1 / 3) - 1) * r**2) ** -3),
        (sr.AiryPSF(2), lambda r: (2 * special.j1(1.61634 * r) / (1.61634 * r)) ** 2),
    ],
)
def test_the_transfer_function_gives_the_named_profile(psf, profile):
    row = psf.picture(401, 8)[200, 200:240]
    np.testing.assert_allclose(row[1:] / row[0], profile(np.arange(1, 40) / 8), atol=2e-3)


def test_a_disk_is_flat_inside_and_dark_outside():
    row = sr.DiskPSF(3).picture(201, 8)[100, 100:] * np.pi * 24**2
    np.testing.assert_allclose(row[3:20], 1, atol=0.05)
    np.testing.assert_allclose(row[28:], 0, atol=0.03)


def test_optics_give_the_textbook_widths():
    scope = sr.AiryPSF.from_microscope(wavelength_nm=500, numerical_aperture=1, pixel_size_um=0.1)
    assert scope.fwhm == pytest.approx(0.514 * 5, rel=2e-3)
    hubble = sr.AiryPSF.from_telescope(wavelength_nm=1100, diameter_m=2.4, pixel_size_arcsec=0.13)
    assert hubble.fwhm == pytest.approx(1.029 * 1.1e-6 / 2.4 * 206265 / 0.13, rel=1e-3)


def test_a_large_off_centre_image_on_a_background_is_cropped_centred_and_normalised():
    noise = np.random.default_rng(0).normal(0, 1, (200, 260))
    image = 300 + 5000 * gaussian_image((200, 260), (41.3, 170.6), 0.9 * 5 / 2.3548) + noise
    psf = sr.SampledPSF(image, pixel_size=0.2)
    assert max(psf.kernel.shape) < 30
    np.testing.assert_allclose(psf.otf(F, F), sr.GaussianPSF(0.9).otf(F, F), atol=0.015)


def test_a_focus_series_gives_its_sharpest_plane():
    series = [gaussian_image((41, 41), (20, 20), sigma) / sigma**2 for sigma in (5, 2, 3.5)]
    expected = sr.GaussianPSF(2 * 2.3548 / 4).otf(F, F)
    np.testing.assert_allclose(sr.SampledPSF(np.array(series), 0.25).otf(F, F), expected, atol=5e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sr.GaussianPSF(0),
        lambda: sr.DiskPSF(float("nan")),
        lambda: sr.MoffatPSF(1, beta=1),
        lambda: sr.SampledPSF(np.ones((9, 9)), 1),
        lambda: sr.SampledPSF(np.ones(9), 1),
        lambda: sr.SampledPSF(np.eye(9), -1),
    ],
)
def test_impossible_psfs_are_refused(make):
    with pytest.raises(sr.InputError):
        make()
