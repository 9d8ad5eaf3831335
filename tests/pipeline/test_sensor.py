"""What stays on the sensor, and what each frame adds, is told from the scene."""

import numpy as np
import pytest
from scipy import ndimage
from simulated import photo, simulate, smooth, stars

import napari_srhyper as sr
from napari_srhyper.infer import sample_fit

Y, X = np.indices((78, 78))
RADIUS = np.hypot(Y - 38.5, X - 38.5) / 39
LEVEL = 600  # of the light below the scene's zero, on which gains act too


@pytest.fixture(scope="module")
def burst():
    shifts = np.random.default_rng(0).uniform(-2.5, 2.5, (16, 2))
    return simulate(photo(360), shifts=shifts - shifts[0])


@pytest.fixture(scope="module")
def clean(burst):
    return burst.run(resolution=True)


def detail_psnr(burst, result):
    """Errors wider than the dithers are left out: there, sensor and scene cannot be told apart."""
    return burst.psnr(result.image - ndimage.gaussian_filter(result.image - burst.truth, 12), 13)


def dust():
    specks = [np.hypot(Y - y, X - x) for y, x in ((20, 30), (50, 22), (44, 57))]
    return np.prod([1 - 0.2 * np.exp(-(r**2) / 4) for r in specks], axis=0)


def test_clean_frames_have_no_pattern_or_background(clean):
    assert clean.pattern is None
    assert not any("sensor" in note or "background" in note for note in clean.notes)


@pytest.mark.parametrize("kind", ["pixels", "columns", "gains", "dust", "vignetting"])
def test_a_pattern_is_found_and_costs_little(burst, clean, kind):
    rng, light = np.random.default_rng(1), burst.frames + LEVEL
    spoiled = {
        "pixels": light + rng.normal(0, 6 * burst.noise, Y.shape),
        "columns": light + rng.normal(0, 3 * burst.noise, len(Y)),
        "gains": light * rng.normal(1, 0.01, Y.shape),
        "dust": light * dust(),
        "vignetting": light * (1 - 0.25 * RADIUS**2),
    }[kind] - LEVEL
    result = burst.run(spoiled, resolution=True)
    assert detail_psnr(burst, result) > detail_psnr(burst, clean) - 0.5
    assert abs(result.shifts - burst.shifts).max() < 0.02
    assert result.resolution.period > clean.resolution.period / 1.05
    assert not result.warnings
    # What is left is small beside what there was, apart from what is too wide to tell.
    left = (spoiled - result.pattern.dark) / result.pattern.flat - burst.frames
    assert np.isnan(result.pattern.dark).sum() <= 3  # a speck's very centre is a cold pixel
    left, before = (np.nan_to_num(a.mean(0)) for a in (left, spoiled - burst.frames))
    assert (left - ndimage.gaussian_filter(left, 6)).std() < 0.2 * before.std()


def test_a_speck_that_the_sample_misses_is_found_by_the_tiles(burst, clean, monkeypatch):
    monkeypatch.setattr(sample_fit, "CELLS_TO_REGISTER", 800)
    for y, x in ((12, 14), (64, 12)):  # the sample's two small regions cannot hold both
        speck = 20 * burst.noise * np.exp(-((Y - y) ** 2 + (X - x) ** 2) / 4)
        assert burst.run(burst.frames - speck).pattern.dark[y, x] == pytest.approx(
            -speck.max(), 0.3
        )


@pytest.mark.parametrize("kind", ["black stop", "noisy stop", "padding", "text"])
def test_blank_parts_hold_no_data(burst, clean, kind):
    blank = {"padding": X < 5, "text": (abs(Y - 30) < 4) & (X % 3 == 0) | (Y == 30)}.get(
        kind, RADIUS > 1.1
    )
    noise = np.random.default_rng(0).normal(0, burst.noise, burst.frames.shape)
    level = {"text": 300, "noisy stop": noise - LEVEL}.get(kind, -LEVEL)
    result = burst.run(np.where(blank, level, burst.frames))
    np.testing.assert_array_equal(np.isnan(result.pattern.dark), blank)
    assert detail_psnr(burst, result) > detail_psnr(burst, clean) - 0.5


def test_a_black_sky_and_saturated_stars_are_not_blank():
    field = simulate(
        stars(fluxes=(1e5, 1e6), sigma=4), shifts=np.random.default_rng(0).uniform(-3, 3, (8, 2))
    )
    assert field.run((field.frames - 100).clip(0, 1000).round()).pattern is None


@pytest.mark.parametrize("kind", ["gradient", "clouds", "rows", "columns", "fringes"])
def test_each_frames_background_is_removed(burst, clean, kind):
    rng, size = np.random.default_rng(2), (len(burst.frames), 1, 1)
    added = {
        "gradient": rng.normal(0, 0.2, size) * Y + rng.normal(0, 0.2, size) * X,
        "clouds": ndimage.gaussian_filter(rng.normal(0, 250, burst.frames.shape), (0, 15, 15)),
        "rows": rng.normal(0, 3, (size[0], len(Y), 1)),
        "columns": rng.normal(0, 3, (size[0], 1, len(Y))),
        "fringes": 4 * np.sin(0.8 * Y - 1.3 * X + rng.uniform(0, 6.3, size)),
    }[kind]
    result = burst.run(burst.frames + added * burst.noise)
    assert detail_psnr(burst, result) > detail_psnr(burst, clean) - 1.5
    assert any("background of its own" in note for note in result.notes)


def test_backgrounds_take_no_light_from_the_scene(burst):
    slopes = np.random.default_rng(0).normal(0, 1, (len(burst.frames), 1, 1))
    result = burst.run(burst.frames + (slopes - slopes.mean()) * (Y - 38.5) / 3)
    error = ndimage.gaussian_filter(result.image - burst.truth, 8)[20:-20, 20:-20]
    assert error.std() < 0.2 * burst.noise


@pytest.mark.parametrize("period", [5.3, 9.1])
def test_a_grid_finer_than_the_output_is_neither_stripes_nor_a_pattern(period):
    y, x = np.indices((240, 240)) / 4
    grid = simulate(200.0 * ((y % period < 1.2) | (x % period < 1.2)), count=16, fwhm=0.5, snr=90)
    result = grid.run()
    assert result.pattern is None
    assert grid.psnr(result) > grid.psnr(result.aligned_mean) + 5


@pytest.mark.parametrize("drift", [0, 0.1, 0.5])
def test_a_pattern_never_improves_the_stated_resolution(drift):
    rng = np.random.default_rng(0)
    soft = simulate(smooth(400, 5), shifts=rng.normal(0, drift, (16, 2)), snr=35)
    pattern = rng.normal(0, soft.noise, soft.frames.shape[1:])
    plain, spoiled = (sr.reconstruct(soft.frames + p, resolution=True) for p in (0, pattern))
    assert spoiled.resolution.period > plain.resolution.period / 1.1
    assert not spoiled.finer_detail
    if drift == 0.1:
        assert any("move too little" in warning for warning in spoiled.warnings)
        assert not plain.warnings[1:]


def test_the_resolution_is_never_beyond_the_psf_and_says_when_it_is_the_grids(burst):
    assert "limit of the output grid" in sr.reconstruct(burst.frames, 1, resolution=True).summary()
    soft, airy = simulate(smooth(400, 8), snr=25), sr.AiryPSF(fwhm=3)  # cut off at 2.92 pixels
    frames = soft.frames + np.random.default_rng(0).normal(0, soft.noise, soft.frames.shape[1:])
    assert soft.run(frames, resolution=True, psf=airy, pattern=False).resolution.period > 2.9


def test_the_summary_says_whether_there_was_finer_detail(burst):
    assert "gave finer detail than the aligned mean" in burst.run().summary()
    assert "no finer detail" in simulate(smooth()).run().summary()


@pytest.mark.parametrize("width", [0.5, 1.5])
def test_correlated_noise_costs_no_more_than_white_noise(width):
    exact = simulate(photo(), count=12, snr=200)
    white = np.random.default_rng(0).normal(0, exact.frames.std() / 10, exact.frames.shape)
    smoothed = ndimage.gaussian_filter(white, (0, width, width))
    plain, result = (exact.run(exact.frames + n * white.std() / n.std()) for n in (white, smoothed))
    assert exact.psnr(result) > exact.psnr(plain) - 0.2
    assert result.used.all()
    assert result.pattern is None
    assert result.local_motion is None


def test_a_cell_that_fades_while_the_scene_drifts_is_not_blown_up_into_a_pattern():
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 20)
    shifts = np.outer(times, (2, 5)) + rng.normal(0, 0.3, (20, 2))
    drifting = simulate(photo(360), shifts=shifts - shifts[0], snr=15)
    quiet = drifting.frames + rng.normal(0, 2 * drifting.noise, Y.shape)  # so that one is sought
    dy, dx = drifting.shifts.T[..., None, None]
    heights = drifting.noise * np.sqrt(2) * np.cos(np.pi * times)
    fading = heights[:, None, None] * np.exp(-((Y + dy - 40) ** 2 + (X + dx - 40) ** 2) / 50)
    change = drifting.run(quiet + fading).image - drifting.run(quiet).image
    assert abs(ndimage.gaussian_filter(change, 6)).max() < heights.std()


def test_a_nearly_dark_column_is_masked_and_not_amplified(burst):
    light = (burst.frames + LEVEL) * np.where(X == 0, 0.02, 1)
    result = burst.run(light + np.random.default_rng(0).normal(0, 60, light.shape))
    is_masked = np.isnan(result.pattern.dark)
    assert is_masked[:, 0].any()
    assert result.pattern.flat[~is_masked].min() >= 0.3
    assert np.nanmax(result.aligned_mean) < light.max() + 60
