"""The linear method, against stars whose true image is known."""

import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from dithers import (
    FOUR_POINT,
    READ_NOISE,
    SKY,
    aperture,
    exposed,
    fluxes_in,
    spaced_stars,
    star_frames,
)
from scipy import fft

import napari_srhyper as sr
from napari_srhyper.pipeline import tiling

SIZE, FWHM = 112, 1.0
OPTICS = sr.GaussianPSF(FWHM)
THREE_POINT = np.array([(0, 0), (3.33, 3.33), (6.67, 6.67)])


def run(frames, shifts=FOUR_POINT, **settings):
    return sr.reconstruct(frames, method="linear", shifts=shifts, **{"psf": OPTICS} | settings)


def through(picture, places, fluxes, size=SIZE):
    """The stars as an image of a point shows them, at factor 2."""
    f, steps = fft.fftfreq(2 * size), np.arange(len(picture)) - len(picture) // 2
    own = np.exp(-2j * np.pi * np.outer(f, steps))
    down, across = (np.exp(-2j * np.pi * np.outer(f, 2 * a + 0.5)) for a in places.T)
    return 4 * fft.ifft2(own @ picture @ own.T * ((down * fluxes) @ across.T)).real


def worst_misses(image, truth, places):
    """Around each star, as a share of its peak."""
    boxes = [np.s_[y - 6 : y + 7, x - 6 : x + 7] for y, x in (2 * places + 1).astype(int)]
    return np.array([abs(image - truth)[box].max() / truth[box].max() for box in boxes])


@pytest.fixture(scope="module")
def field():
    rng = np.random.default_rng(0)
    places, fluxes = spaced_stars(SIZE, 14, (200, 2e3, 3e5), rng)
    is_bright = fluxes > 1e5
    bright, faint = (
        star_frames(places, fluxes * chosen, FOUR_POINT, SIZE, FWHM)
        for chosen in (is_bright, ~is_bright)
    )
    return places, fluxes, exposed(bright, rng), faint


def test_every_source_has_the_stated_psf_in_every_tile(field, monkeypatch):
    places, fluxes, bright, faint = field
    monkeypatch.setattr(tiling, "TILE_SIDE", 120)
    result, before = run(bright + faint), run(bright).image
    for flux in np.unique(fluxes):
        image, own = before - SKY if flux > 1e5 else result.image - before, places[fluxes == flux]
        truth = through(result.psf_image, own, np.full(len(own), flux))
        cores = fluxes_in(image, own, 1) / fluxes_in(truth, own, 1)
        assert cores.mean() == pytest.approx(1, abs=0.02)
        assert flux < 1e3 or np.median(worst_misses(image, truth, own)) < (
            0.02 if flux > 1e5 else 0.05
        )
    assert not result.warnings


def test_the_psf_holds_where_frames_are_missing(field):
    places, fluxes, bright, faint = field
    mask = np.random.default_rng(1).random(bright.shape) < 0.03
    mask[0, :, SIZE // 2 :] = True
    result, before = run(bright + faint, mask=mask), run(bright, mask=mask).image
    truth = through(result.psf_image, places, fluxes)
    for flux in np.unique(fluxes):
        image = before - SKY if flux > 1e5 else result.image - before
        thin = places[(fluxes == flux) & (places[:, 1] > SIZE // 2 + 5)]
        for radius in (1, 3):
            ratios = fluxes_in(image, thin, radius) / fluxes_in(truth, thin, radius)
            assert ratios.mean() == pytest.approx(1, abs=0.04 if flux < 1e5 else 0.01)


def test_it_is_sharper_than_the_aligned_mean(field):
    places, fluxes, bright, _ = field
    result = run(bright, psf=None)
    ours, plain = (
        fluxes_in(image - SKY, places[fluxes > 1e5], 1).mean()
        for image in (result.image, result.aligned_mean)
    )
    assert ours > 1.15 * plain
    assert "The optics were not given" in " ".join(result.notes)


def test_the_output_psf_is_met_or_reported(field):
    places, fluxes, bright, _ = field
    stars = places[fluxes > 1e5]
    truth = 4 * star_frames(2 * stars + 0.5, np.full(len(stars), 3e5), [(0, 0)], 2 * SIZE, 3.0)[0]
    result = run(bright, output_psf=sr.GaussianPSF(1.5))
    assert worst_misses(result.image - SKY, truth, stars).max() < 0.015
    assert not result.warnings
    (warning,) = run(bright, output_psf=sr.GaussianPSF(0.4)).warnings
    assert "sharper than the frames allow" in warning


def test_too_few_positions_for_one_psf_are_reported(field):
    assert "the PSF varies" in " ".join(run(field[2][:1], FOUR_POINT[:1]).warnings)


@pytest.mark.parametrize(("shifts", "is_stated"), [(FOUR_POINT, False), (THREE_POINT, True)])
def test_errors_match_the_scatter_on_the_sky_and_on_stars(shifts, is_stated):
    rng, size = np.random.default_rng(2), 160
    places, fluxes = spaced_stars(size, 11, (0, 5e4), rng)
    light = star_frames(places, fluxes, shifts, size, 1.3)
    slopes = np.multiply.outer(np.arange(len(shifts)), np.linspace(0, 4, size))[:, None]
    first, second = (
        run(
            frames,
            shifts,
            psf=None,
            draws=8,
            variance=frames + READ_NOISE**2 if is_stated else None,
        )
        for frames in (exposed(light + slopes, rng) for _ in range(2))
    )
    noise = (first.image - second.image) / np.sqrt(2)
    for stars in (places[fluxes == 0], places[fluxes > 0]):
        cores = sum(aperture(noise.shape, place, 1.2) for place in stars) > 0.5
        assert np.std((noise / first.uncertainty)[cores]) == pytest.approx(1, abs=0.15)
        circles = [aperture(noise.shape, place, 2.5) for place in stars]
        stated = np.mean([first.aperture_error(circle) for circle in circles])
        drawn = np.tensordot(first.draws - first.image, circles, ((1, 2), (1, 2))).std()
        assert drawn == pytest.approx(stated, rel=0.08)
        assert np.tensordot(circles, noise).std() == pytest.approx(stated, rel=0.2)


def test_only_the_linear_method_gives_aperture_errors(field):
    result = sr.reconstruct(field[2][:, :40, :40], shifts=FOUR_POINT, method="sar")
    with pytest.raises(sr.InputError, match="Use draws"):
        result.aperture_error(np.ones(result.image.shape))


def test_very_bright_stars_do_not_inflate_a_stated_variance():
    rng = np.random.default_rng(1)
    places, fluxes = spaced_stars(SIZE, 14, (0, 200, 2e3, 2e5, 2e6), rng)
    frames = exposed(star_frames(places, fluxes, FOUR_POINT, SIZE, 0.9), rng)
    result = run(frames, psf=None, variance=frames + READ_NOISE**2)
    assert result.gains == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("method", ["linear", "sar"])
def test_every_file_says_what_it_is_and_holds_the_psf(method, field, tmp_path):
    frames = np.stack([field[2][:, :40, :48]] * 2, 1)
    psf = sr.MicroscopePSF(0.8, (450, 700), 0.3)
    result = sr.reconstruct_stack(
        sr.Stack(frames, "TCYX"), method=method, psf=psf, shifts=FOUR_POINT
    )
    paths = [tmp_path / name for name in ("a.fits", "a.ome.tif", "a.ome.zarr")]
    for path in paths:
        sr.write(path, result, flux=True)
    assert sr.read(paths[0]).shape == sr.read(paths[1]).shape == (2, 80, 96)
    words = "one to measure" if method == "linear" else "the sharpest picture"
    group = zarr.open_group(paths[2], mode="r")
    with fits.open(paths[0]) as hdus, tifffile.TiffFile(paths[1]) as tiff:
        for text in (hdus[0].header["SRIMAGE"], tiff.ome_metadata, str(dict(group.attrs))):
            assert words in text
        series = {one.name: one.asarray() for one in tiff.series}
        assert (
            ("PSF" in hdus) == ("ERR" in hdus) == ("uncertainty" in series) == (method == "linear")
        )
        names = {"psf_image": "PSF", "noise_correlation": "NOISECOR"} if "PSF" in hdus else {}
        for name, extension in names.items():
            for stored in (hdus[extension].data, series[name], np.squeeze(group[name]["0"])):
                for plane, own in zip(stored, result.planes.values(), strict=True):
                    kernel = getattr(own, name)
                    assert np.array_equal(plane, np.pad(kernel, (len(plane) - len(kernel)) // 2))
