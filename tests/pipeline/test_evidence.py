"""The adaptive image, its errors, its measured resolution and the measured PSF."""

import numpy as np
import pytest
from scipy import ndimage
from simulated import SKY, apertures, binned, photo, simulate, smooth, stars, texture

import napari_srhyper as sr


@pytest.mark.parametrize(
    ("scene", "gain"), [(photo, 0.7), (texture, -0.2), (smooth, 1), (stars, 6)]
)
def test_adaptive_beats_one_global_smoothness(scene, gain):
    burst = simulate(scene())
    assert burst.psnr(burst.run()) > burst.psnr(burst.run(method="sar")) + gain


def test_stars_have_no_dark_rings_and_the_sky_no_bias():
    field = simulate(stars(), snr=35)
    image = field.run().image
    assert image.min() > SKY - 0.004 * field.truth.max()
    assert image[field.truth < SKY + 0.01].mean() == pytest.approx(SKY, abs=0.03 * field.noise)


def test_faint_stars_keep_their_flux():
    field = simulate(stars(600, fluxes=(1000, 1001)), snr=-12)
    ours = apertures(field, field.run(shifts=field.shifts).image)
    assert ours.mean() == pytest.approx(apertures(field, field.truth).mean(), rel=0.1)


def test_noise_gives_no_sources():
    noise = np.random.default_rng(0).normal(size=(12, 64, 64))
    shifts = np.random.default_rng(1).uniform(-1, 1, (12, 2))
    result = sr.reconstruct(noise, shifts=shifts, psf=sr.GaussianPSF(1))
    image, mean = (a[6:-6, 6:-6] for a in (result.image, result.aligned_mean))
    assert image.std() < mean.std()
    assert abs(image).max() < 4.5 * image.std()


@pytest.mark.parametrize("method", ["adaptive", "sar"])
@pytest.mark.parametrize("scene", [photo, texture, stars])
def test_the_95_percent_band_holds_the_truth(scene, method):
    burst = simulate(scene())
    result = burst.run(uncertainty=True, method=method)
    scores = abs(result.image - burst.truth) / result.uncertainty
    bright = burst.truth > np.percentile(burst.truth, 99)
    assert 0.9 < np.mean(scores < 1.96) < (0.99 if scene is not stars else 1.01)
    assert method == "sar" or np.mean(scores[bright] < 1.96) > 0.75  # one alpha flattens stars
    assert np.sqrt(np.mean(scores[bright] ** 2)) > 0.2


def test_uncertainty_grows_where_coverage_is_thin():
    burst = simulate(texture())
    mask = np.zeros(burst.frames.shape, bool)
    mask[2:, :, 30:] = True
    result = burst.run(mask=mask, uncertainty=True, shifts=burst.shifts)
    thick, thin = (result.uncertainty[:, part].mean() for part in (slice(10, 45), slice(75, 105)))
    error = result.image - burst.truth
    assert thin > 1.1 * thick
    assert thin / thick == pytest.approx(error[:, 75:105].std() / error[:, 10:45].std(), rel=0.15)
    assert np.mean((abs(result.image - burst.truth) < 1.96 * result.uncertainty)[:, 75:]) > 0.8


def test_draws_give_the_error_of_aperture_sums():
    burst = simulate(texture(400), snr=15)
    result = burst.run(draws=40, uncertainty=True, shifts=burst.shifts)
    assert np.median(result.draws.std(0) / result.uncertainty) == pytest.approx(1, abs=0.05)

    def sums(images):
        return ndimage.uniform_filter(images, 9, axes=(-2, -1))[..., 10:-10, 10:-10]

    scores = sums(result.image - burst.truth) / sums(result.draws).std(0)
    assert scores.std() == pytest.approx(1, abs=0.25)


def test_residuals_are_the_noise():
    burst = simulate(photo())
    residuals = burst.run(residuals=True).residuals
    assert residuals.shape == burst.frames.shape
    assert 0.7 < np.nanstd(residuals) / burst.noise < 1


def test_dithered_sharp_frames_resolve_more_than_their_mean():
    found = simulate(texture(), count=20, fwhm=0.5).run(resolution=True).resolution
    assert found.period < 1.4 < 2 <= found.mean_period
    assert found.correlation[found.frequencies < 0.4].min() > 0.9


@pytest.mark.parametrize("kind", ["noise", "noise with shifts", "no dither", "blurred"])
def test_no_gain_is_claimed_where_there_is_none(kind):
    rng = np.random.default_rng(0)
    frames, shifts = rng.normal(size=(16, 64, 64)), None
    if kind == "noise with shifts":
        shifts = rng.uniform(-1, 1, (16, 2))
    elif kind == "no dither":
        frames = simulate(texture(), shifts=rng.integers(-2, 3, (16, 2)), fwhm=0.5).frames
    elif kind == "blurred":
        frames = simulate(texture(), count=16, fwhm=5, snr=20).frames
    found = sr.reconstruct(frames, shifts=shifts, resolution=True).resolution
    assert found.period >= 0.9 * found.mean_period
    assert np.isinf(found.period) == kind.startswith("noise")


@pytest.mark.parametrize("fwhm", [0.6, 1.0, 2.5])
def test_the_psf_is_measured_on_stars_without_the_pixel(fwhm):
    field = simulate(stars(400, sigma=0, spacing=60), fwhm=fwhm, snr=40)
    result = field.run(psf="stars")
    # The simulated points are a quarter of a pixel wide.
    assert result.psf.fwhm == pytest.approx(fwhm, abs=0.06)
    assert "measured on" in result.notes[0]


def test_a_scene_without_stars_is_refused_as_a_psf():
    with pytest.raises(sr.InputError, match="No isolated"):
        simulate(texture()).run(psf="stars")


def test_the_likeliest_psf_is_found_or_declared_undecidable():
    assert simulate(texture(), count=16, fwhm=0.9, snr=35).run(
        psf="likelihood"
    ).psf.fwhm == pytest.approx(0.9, abs=0.2)
    undecided = simulate(smooth(), fwhm=0.9).run(psf="likelihood")
    assert undecided.psf is None
    assert "cannot decide" in undecided.notes[0]


def test_a_psf_that_includes_the_pixel_does_not_count_it_twice():
    burst = simulate(texture())
    optics = sr.GaussianPSF(0.8).picture(63, 9)
    effective = sr.SampledPSF(ndimage.uniform_filter(optics, 9), 1 / 9, includes_pixel=True)
    scores = [burst.psnr(burst.run(psf=psf)) for psf in (effective, sr.SampledPSF(optics, 1 / 9))]
    np.testing.assert_allclose(scores, burst.psnr(burst.run()), atol=0.1)


def test_a_smaller_fill_factor_is_a_narrower_pixel():
    fine = simulate(texture(400), factor=2, count=1, fwhm=1.6, snr=60, margin=8)
    frames = np.array([fine.frames[0, y::2, x::2] for y, x in np.ndindex(2, 2)])
    shifts = np.array(list(np.ndindex(2, 2))) / 2 - 0.25
    truth = binned(fine.truth, 2)
    errors = [
        (
            sr.reconstruct(frames, shifts=shifts, psf=sr.GaussianPSF(0.8), fill_factor=fill).image
            - truth
        ).std()
        for fill in (0.25, 1)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_the_output_psf_is_what_stars_then_have():
    field = simulate(stars(sigma=1.0), snr=40)
    wanted = ndimage.gaussian_filter(field.truth, 2 * 1.5 / 2.3548)
    image = field.run(output_psf=sr.GaussianPSF(1.5)).image
    assert abs(image - wanted).max() < 0.01 * wanted.max()
