"""Raw colour frames against their known truth."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from colour_bursts import colour_burst, coloured_stars, filters, picture
from numpy.testing import assert_allclose
from scipy import ndimage

import napari_srhyper as sr
from napari_srhyper.pipeline import tiling

SKY = np.array([100.0, 220, 70])


@pytest.fixture(scope="module")
def photo():
    burst = colour_burst(picture())
    return burst, burst.run(burst.raw(2), mosaic="RGGB", uncertainty=True, residuals=True)


@pytest.fixture(scope="module")
def stars():
    scene, places = coloured_stars(fluxes=(3e4, 3e5))
    burst, rng = colour_burst(scene + SKY, fwhm=1.5), np.random.default_rng(0)
    return burst, rng.poisson(burst.raw(0)).astype(float), places // 2 - 12


def test_colours_that_are_solved_together_beat_green_alone(photo):
    burst, result = photo
    assert result.axes == "YXS" and not result.warnings and len(result.first.rejected) < 10
    others = filters("RGGB", burst.clean.shape[2:]) != 1
    alone = sr.reconstruct(
        burst.raw(2), mask=others, shifts=burst.shifts, psf=sr.GaussianPSF(0.8), mosaic="none",
        outliers=False, pattern=False,
    )  # fmt: skip
    assert burst.error(result)[1] < 0.95 * burst.error(alone.image[..., None])[1]
    assert abs(result.first.shifts - burst.shifts).max() < 0.02


def test_the_errors_residuals_and_baselines_are_each_colour_s(photo):
    burst, result = photo
    inner = np.s_[6:-6, 6:-6]
    scores = ((result.image - burst.truth) / result.array("uncertainty"))[inner]
    assert_allclose(scores.std((0, 1)), 1, atol=0.4)
    assert 1 < np.nanstd(result.first.residuals) < 2
    assert (result.array("coverage")[inner] >= 11).all()
    for name in ("image", "aligned_mean", "g_sum", "zero_order_hold"):
        means = result.array(name)[inner].mean((0, 1))
        assert_allclose(means, burst.truth[inner].mean((0, 1)), rtol=0.03)


def test_tiles_lazy_frames_masks_and_darks_keep_the_pattern(photo, monkeypatch):
    burst, whole = photo
    rng = np.random.default_rng(1)
    raw, dark = burst.raw(2, "GBRG"), rng.uniform(0, 500, burst.clean.shape[2:])
    mask = rng.random(raw.shape) < 0.01
    stack = sr.Stack(da.from_array(raw + dark + 1e4 * mask), "TYX", mask=mask, dark=dark)
    monkeypatch.setattr(tiling, "TILE_SIDE", 60)
    monkeypatch.setattr(tiling, "influence", lambda parameters: (0, 7))
    result = burst.run(
        replace(stack, mosaic="GBRG"), extent=sr.pipeline.settings.Area((1, 3), (39, 37))
    )
    part = replace(burst, truth=burst.truth[2:, 6:])
    assert (part.error(result) < 1.15 * part.error(whole.image[2:, 6:])).all()


def test_empty_colours_stay_empty_and_no_frame_is_blamed():
    burst = colour_burst(picture() * (1, 0, 0) + 10)
    result = burst.run(burst.raw(2), mosaic="RGGB")
    assert result.first.used.all() and result.first.pattern is None
    assert len(result.first.rejected) < 20 and (burst.error(result) < (12, 0.6, 0.6)).all()


def test_frames_that_do_not_move_gain_no_noise_between_the_pixels_of_a_colour():
    frames = np.random.default_rng(0).normal(size=(5, 30, 31))
    assert abs(sr.reconstruct_stack(sr.Stack(frames), mosaic="RGGB").image).max() < 5


def test_a_white_balance_in_the_camera_costs_nothing(photo):
    burst, result = photo
    gains = np.array([2.5, 1, 4])
    balanced = burst.run(
        burst.raw(2) * gains[filters("RGGB", burst.clean.shape[2:])], mosaic="RGGB"
    )
    assert_allclose(burst.error(balanced.image / gains), burst.error(result), rtol=0.025)


def test_a_saturated_colour_leaves_the_others_as_they_were(photo):
    burst, result = photo
    clipped = burst.run(burst.raw(2).clip(None, 225), mosaic="RGGB", saturation=225)
    assert burst.error(clipped)[2] < 1.3 * burst.error(result)[2]


def test_stars_keep_their_colours_through_rays_hot_pixels_and_changing_light(stars):
    burst, raw, places = stars
    rng, colours = np.random.default_rng(1), filters("RGGB", raw.shape[1:])
    gains, offsets = (
        rng.normal(0, [[[0.06]], [[20]]], (2, len(raw), 3)) * (np.arange(12) > 0)[:, None]
    )
    hits = (rng.random(raw.shape) < 0.001) | (rng.random(raw.shape[1:]) < 0.002)
    result = burst.run(
        raw * (1 + gains[:, colours]) + offsets[:, colours] + 3000 * hits, mosaic="RGGB"
    )
    found, wanted = (
        ndimage.uniform_filter(image - SKY, (15, 15, 1))[*places.T]
        for image in (result.image, burst.truth)
    )
    assert_allclose(found, wanted, rtol=0.04, atol=4)
    # Rings stay as shallow in every colour as they are in grey, and the sky stays plain.
    above = (result.image - SKY)[8:-8, 8:-8]
    assert (above.min((0, 1)) > -0.02 * above.max((0, 1))).all()
    assert abs(above[~ndimage.maximum_filter(burst.truth[8:-8, 8:-8] > SKY + 1, 11)]).max() < 100


def test_the_psf_and_the_resolution_are_measured_without_the_chequerboard(stars):
    burst, raw, _ = stars
    plane = burst.run(raw, mosaic="RGGB", psf="stars", method="sar", resolution=True).first
    f, wanted = np.linspace(0, 0.5, 6), sr.GaussianPSF(np.hypot(1.5, 1.2 * 2.355 / 4))
    assert_allclose(plane.psf.otf(f, f).real, wanted.otf(f, f), atol=0.07)
    assert 1 < plane.resolution.period < plane.resolution.mean_period < 4


def test_lucky_frames_are_found_through_the_mosaic_and_add_no_hatch():
    widths = np.resize([1.5, 4.5, 6, 3.5], 24)
    burst = colour_burst(picture(160), 1, 24, widths)
    result = burst.run(burst.raw(6), mosaic="RGGB", psf=None)
    beyond_median = np.sqrt(np.maximum(widths**2 - np.median(widths**2), 0))
    assert_allclose(result.first.extra_blur, beyond_median, atol=0.5)
    assert (burst.error(result) < 0.8 * burst.error(result.array("aligned_mean"))).all()


def test_frames_that_barely_move_are_not_taken_for_a_sensor_s_pattern():
    burst = colour_burst(picture(), 1, shifts=np.random.default_rng(0).normal(0, 0.1, (8, 2)))
    assert not any("pattern" in note for note in burst.run(burst.raw(2), mosaic="RGGB").notes)


def test_plain_frames_with_a_mosaic_give_their_luminance(photo):
    burst, colour = photo
    result = sr.reconstruct(burst.raw(2), psf=sr.GaussianPSF(0.8))
    assert "nothing declares" in result.warnings[0]
    assert_allclose(result.image, colour.image @ (0.25, 0.5, 0.25), atol=1e-2)
    with pytest.raises(sr.InputError, match="raw colour frames, which the published"):
        sr.reconstruct(burst.raw(2), method="published")
