"""Masks, outliers, noise, blur and motion, each against a known truth."""

import numpy as np
import pytest
from scipy import ndimage
from simulated import SKY, apertures, photo, simulate, stars, texture

import napari_srhyper as sr
from napari_srhyper.pipeline import tiling
from napari_srhyper.pipeline.settings import CORRECTIONS


@pytest.fixture(scope="module")
def burst():
    return simulate(texture(), count=12)


@pytest.fixture(scope="module")
def clean(burst):
    return burst.run()


def test_clean_frames_give_true_shifts_and_noise_and_no_correction(burst, clean):
    assert abs(clean.shifts - burst.shifts).max() < 0.006
    np.testing.assert_allclose(clean.noise_variance, burst.noise**2, rtol=0.15)
    assert (clean.notes, set(clean.remarks), len(clean.rejected)) == ((), {""}, 0)
    plain = burst.run(**dict.fromkeys(CORRECTIONS, False))
    assert burst.psnr(clean) > burst.psnr(plain) - 0.02


def test_each_frame_gets_its_own_noise_or_its_groups(burst):
    extra = np.repeat([0, 3], 6) * burst.noise
    frames = (
        burst.frames
        + np.random.default_rng(0).normal(size=burst.frames.shape) * extra[:, None, None]
    )
    expected = burst.noise**2 + extra**2
    np.testing.assert_allclose(burst.run(frames, method="sar").noise_variance, expected, rtol=0.2)
    grouped = burst.run(frames, method="sar", noise_groups=["a"] * 6 + ["b"] * 6).noise_variance
    np.testing.assert_allclose(grouped, np.repeat(grouped[[0, 6]], 6))
    np.testing.assert_allclose(grouped, expected, rtol=0.12)
    assert np.ptp(burst.run(frames, method="sar", noise_groups="shared").noise_variance) == 0


def test_few_frames_do_not_let_a_beta_run_away():
    few = simulate(texture(420), factor=3, count=8, snr=35)
    np.testing.assert_allclose(np.sqrt(few.run(method="sar").noise_variance), few.noise, rtol=0.3)


@pytest.mark.parametrize("method", ["adaptive", "sar", "published"])
def test_alpha_and_noise_can_be_fixed_or_scaled(burst, method):
    known = {"method": method, "shifts": burst.shifts}
    fixed = burst.run(alpha=0.02, noise_variance=4.0, **known)
    assert (fixed.alpha, *fixed.noise_variance) == pytest.approx([0.02] + [4] * 12)
    soft, usual = (burst.run(alpha_scale=scale, **known) for scale in (30, 1))
    assert soft.alpha == usual.alpha
    assert ndimage.laplace(soft.image).std() < 0.9 * ndimage.laplace(usual.image).std()


def test_nothing_under_a_mask_reaches_the_result(burst):
    mask = np.random.default_rng(0).random(burst.frames.shape) < 0.03
    mask[:, 20:34, 20:34] = True
    first = burst.run(np.where(mask, 1e9, burst.frames), mask=mask)
    for frames in (np.ma.array(burst.frames, mask=mask), np.where(mask, np.inf, burst.frames)):
        second = burst.run(frames)
        for name in ("image", "g_sum", "zero_order_hold"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    assert not first.coverage[46:62, 46:62].any()
    assert np.ptp(first.image[50:58, 50:58]) == 0
    assert any("No frame measured" in note for note in first.notes)


def test_dark_flat_and_variance_are_applied(burst, clean):
    rng, shape = np.random.default_rng(0), burst.frames.shape
    dark, flat = rng.uniform(0, 50, shape[1:]), rng.uniform(0.7, 1.3, shape[1:])
    calibrated = burst.run(burst.frames * flat + dark, dark=dark, flat=flat)
    assert burst.psnr(calibrated) > burst.psnr(clean) - 0.15
    variance = burst.noise**2 * np.where(rng.random(shape) < 0.3, 100, 1)
    noisy = burst.frames + rng.normal(size=shape) * np.sqrt(variance - burst.noise**2)
    weighted = burst.run(noisy, variance=variance)
    assert burst.psnr(weighted) > burst.psnr(burst.run(noisy)) + 1
    np.testing.assert_allclose(weighted.noise_variance, variance.mean(), rtol=0.2)


@pytest.mark.parametrize("scene", [texture, stars])
@pytest.mark.parametrize("kind", ["cosmic rays", "trail", "passer-by", "hot and cold"])
def test_outliers_are_rejected_and_listed(scene, kind):
    stack, rng = simulate(scene(), count=12), np.random.default_rng(1)
    added = np.zeros(stack.frames.shape)
    if kind == "cosmic rays":
        added += ndimage.binary_dilation(rng.random(added.shape) < 0.002, np.ones((1, 2, 2)))
    elif kind == "trail":
        added[0] = ndimage.gaussian_filter(np.eye(58), 0.7)
    elif kind == "passer-by":
        added[-2:, 15:32, 20:40] = 0.4
    else:
        added += (rng.random(added.shape[1:]) < 0.005) * rng.choice([-1, 2], added.shape[1:])
    frames = stack.frames + added * np.ptp(stack.frames)
    result = stack.run(frames)
    assert stack.psnr(result) > stack.psnr(stack.run()) - 0.7
    listed = np.zeros(added.shape, bool)
    listed[tuple(result.rejected.T)] = True
    assert result.used.all()
    assert listed[abs(added) > 0.3].mean() > 0.9
    assert listed[abs(added) < 1e-3].mean() < 0.002
    assert not len(stack.run(frames, shifts=stack.shifts, outliers=False).rejected)


@pytest.mark.parametrize("seed", [0, 1])
def test_photon_noise_makes_a_star_field_truer(seed):
    """With far brighter stars, the error is that of one or two peaks, and differs by chance."""
    field = simulate(stars(fluxes=(3e3, 1e5)), count=16, snr=200)
    frames = np.random.default_rng(seed).poisson(field.frames.clip(0))
    assert field.psnr(field.run(frames)) > field.psnr(field.run(frames, photon_noise=False)) + 2


def test_photon_noise_is_found_and_quiets_the_sky():
    field = simulate(stars(fluxes=(3e3, 1e6)), count=16, snr=200)
    frames = np.random.default_rng(0).poisson(field.frames.clip(0))
    result = field.run(frames)
    assert len(result.rejected) < 10
    assert result.noise_variance.mean() == pytest.approx(field.frames.mean(), rel=0.2)
    sky = field.truth < SKY + 0.01
    assert np.median(abs(result.image[sky] - SKY)) < np.sqrt(SKY / 16)  # the frames' mean's error
    flat_noise = field.run(frames, photon_noise=False)
    assert result.image[sky].std() < flat_noise.image[sky].std()
    np.testing.assert_allclose(
        apertures(field, result.image), apertures(field, field.truth), rtol=0.1
    )


def test_changing_seeing_is_measured_and_not_read_as_detail():
    widths = np.array([1, 1.6, 1, 0.8, 1.3, 1, 1, 0.85, 1.8, 1, 0.9, 1])
    seeing = simulate(texture(), count=12, fwhm=widths, snr=35)
    result, told = seeing.run(), seeing.run(psf=[sr.GaussianPSF(w) for w in widths])
    assert seeing.psnr(result) > max(
        seeing.psnr(told) - 0.4, seeing.psnr(seeing.run(frame_blur=False))
    )
    softer = widths > 1
    assert result.used.all()
    np.testing.assert_allclose(
        result.extra_blur[softer], np.sqrt(widths[softer] ** 2 - 1), atol=0.1
    )


@pytest.mark.parametrize("largest", [0.3, 3, 20])
def test_rotation_is_found(largest):
    degrees = np.r_[0, np.linspace(-largest, largest, 9)]
    turned, still = (simulate(photo(400), degrees=d, margin=14) for d in (degrees, None))
    result = turned.run()
    np.testing.assert_allclose(result.motion.degrees, -degrees, atol=0.02)
    assert turned.psnr(result, 12) > still.psnr(still.run(), 12) - 0.4
    assert turned.psnr(turned.run(shifts=result.motion), 12) > turned.psnr(result, 12) - 0.1


def test_supplied_matrices_may_turn_by_any_angle(burst, clean):
    matrices = np.array([np.column_stack([np.eye(2), shift]) for shift in burst.shifts])
    frames = burst.frames.copy()
    frames[1::2] = np.rot90(frames[1::2], axes=(1, 2))
    matrices[1::2] = matrices[1::2] @ [[0, 1, 0], [-1, 0, 57], [0, 0, 1]]
    assert burst.psnr(burst.run(frames, shifts=matrices)) > burst.psnr(clean) - 0.2
    matrices[1:, :, 2] += np.random.default_rng(0).uniform(-3, 3, (11, 2))
    assert burst.psnr(burst.run(frames, shifts=matrices, refine=True)) > burst.psnr(clean) - 0.2


def test_a_drift_of_most_of_the_frame_and_the_union():
    shifts = np.linspace(0, 1, 14)[:, None] * (38.3, -20.6)
    drift = simulate(texture(512), shifts=shifts, margin=39)
    result = drift.run(extent="union")
    assert abs(result.shifts - shifts).max() < 0.03
    assert (result.origin, result.image.shape) == ((0, -21), (2 * 88, 2 * 71))
    assert drift.psnr(result.image[:100, 42:]) > drift.psnr(drift.run()) - 0.3
    assert result.coverage[0, 0] == 0


def test_frames_that_warp_or_too_few_phases_are_reported(burst):
    rng, cells = np.random.default_rng(0), np.indices(burst.frames.shape[1:])
    warps = ndimage.gaussian_filter(rng.normal(0, 8, (12, *cells.shape)), (0, 0, 5, 5))
    frames = [
        ndimage.map_coordinates(f, cells + w, mode="nearest")
        for f, w in zip(burst.frames, warps, strict=True)
    ]
    uncorrected = burst.run(np.array(frames), local_motion=False)
    assert any("move against each other" in w for w in uncorrected.warnings)
    greedy = sr.reconstruct(burst.frames[:5], 6)
    assert greedy.phase_coverage < 0.2
    assert any("support factor" in note for note in greedy.notes)


@pytest.mark.parametrize("method", ["sar", "adaptive"])
@pytest.mark.parametrize("degrees", [None, np.linspace(0, 2, 10)])
def test_tiles_leave_no_seam(monkeypatch, method, degrees):
    large = simulate(photo(370), degrees=degrees)
    whole = large.run(method=method)
    monkeypatch.setattr(tiling, "TILE_SIDE", 100)
    assert len(tiling.tiles_of((0, 0), (80, 80), _calibration(large))) >= 4
    tiled = large.run(method=method)
    error = (whole.image - large.truth).std()
    assert (tiled.image - whole.image).std() < 0.1 * error
    assert abs(large.psnr(tiled) - large.psnr(whole)) < 0.03
    np.testing.assert_array_equal(tiled.coverage, whole.coverage)


def _calibration(burst):
    from napari_srhyper.pipeline.calibrate import calibrate
    from napari_srhyper.pipeline.inputs import checked

    return calibrate(
        checked(burst.frames, sr.Settings(psf=sr.GaussianPSF(burst.fwhm)), False)
    ).parameters


def test_a_bad_column_and_a_hot_pair_are_found_on_the_sensor(burst, clean):
    frames = burst.frames.copy()
    frames[:, :, 31] += 300
    frames[:, 12, 12:14] += 600
    assert burst.psnr(burst.run(frames)) > burst.psnr(clean) - 0.2


def test_cosmic_rays_are_found_among_four_frames():
    few = simulate(stars(), count=4)
    hits = ndimage.binary_dilation(
        np.random.default_rng(0).random(few.frames.shape) < 0.001, np.ones((1, 2, 2))
    )
    assert few.psnr(few.run(few.frames + hits * np.ptp(few.frames))) > few.psnr(few.run()) - 1


def test_a_region_where_the_frames_disagree_gets_no_false_detail():
    still = simulate(photo() / 50, count=4, snr=25)
    frames = still.frames.copy()
    frames[:2, 20:30] += 15 * still.noise
    error = (still.run(frames, shifts=still.shifts, levels=False).image - still.truth)[44:56]
    assert ndimage.laplace(error).std() < 1.5 * ndimage.laplace(still.truth[44:56]).std()
