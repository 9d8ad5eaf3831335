"""The default shows all that the aligned mean shows, and nothing that is not there."""

import numpy as np
import pytest
from scipy import ndimage, stats
from simulated import binned, photo, simulate, texture
from star_fields import render

import napari_srhyper as sr
from napari_srhyper.pipeline import tiling
from napari_srhyper.plugin.samples import star_field

SKY, READ_NOISE, SIDE = 300, 15, 128
FOUR_POINT = np.array([(0, 0), (1.03, 4.48), (3.52, 2.04), (2.47, -1.53)])
PLACES = np.mgrid[12 : SIDE - 8 : 13, 12 : SIDE - 8 : 13].reshape(2, -1).T + np.array([0.3, 0.6])


def exposed(fluxes, shifts=FOUR_POINT, places=PLACES, added=0, seed=0):
    rng, fluxes = np.random.default_rng(seed), np.resize(fluxes, len(places))
    clean = SKY + added + np.array([render(places - s, fluxes, (SIDE, SIDE)) for s in shifts])
    return rng.poisson(clean) + rng.normal(0, READ_NOISE, clean.shape)


def distances(places, factor=2):
    """From each output pixel to the nearest place, in input pixels. Borders count as near."""
    centres = (np.indices((SIDE * factor,) * 2) + 0.5) / factor - 0.5
    found = np.min([np.hypot(*(centres - place[:, None, None])) for place in places], axis=0)
    return np.pad(found[20:-20, 20:-20], 20)


def sums(image, places, radius=1.5):
    near = (distances([place]) for place in places)
    return np.array([(image - SKY)[(d > 0) & (d < radius)].sum() / 4 for d in near])


@pytest.mark.parametrize("count", [3, 4])
def test_cosmic_rays_among_bright_stars_leave_no_false_sources(count):
    frames, rng = exposed([2e5, 0, 2000, 4e4], FOUR_POINT[:count]), np.random.default_rng(1)
    tracks = ndimage.binary_dilation(rng.random(frames.shape) < 0.001, np.ones((1, 1, 3)))
    hit = sr.reconstruct(frames + tracks * 10 ** rng.uniform(2.4, 3.6, frames.shape))
    blank = distances(PLACES) > 5
    ours, clean = (
        ndimage.gaussian_filter(image - SKY, 1)[blank]
        for image in (hit.image, sr.reconstruct(frames).aligned_mean)
    )
    assert abs(ours).max() < 6 * clean.std()
    assert (hit.aligned_mean[blank] - SKY).max() > 500  # nothing is rejected from the baseline


def test_empty_sky_is_the_same_gaussian_noise_with_and_without_bright_stars():
    blank = distances(PLACES) > 5.5
    bright, faint = (sr.reconstruct(exposed([flux, 0, 700])) for flux in (2e5, 700))
    for result in (bright, faint):
        sky = result.image[blank]
        assert abs(stats.kurtosis(sky)) < 0.4
        assert sky.mean() == pytest.approx(result.aligned_mean[blank].mean(), abs=0.3)
        assert sky.std() < 1.1 * result.aligned_mean[blank].std()
        assert not result.warnings
    assert bright.image[blank].std() == pytest.approx(faint.image[blank].std(), rel=0.12)


def test_faint_stars_keep_the_flux_of_their_cores():
    result = sr.reconstruct(exposed([150, 150, 150, 900]))
    faint = PLACES[np.arange(len(PLACES)) % 4 < 3][10:50]
    ours, plain = (sums(image, faint).sum() for image in (result.image, result.aligned_mean))
    assert 0.97 < ours / plain < 1.2


def test_variances_taken_from_the_data_do_not_lower_the_sky():
    frames, blank = exposed([5000, 0]), distances(PLACES) > 4
    result = sr.reconstruct(frames, variance=frames + READ_NOISE**2)
    assert result.image[blank].mean() == pytest.approx(result.aligned_mean[blank].mean(), abs=0.3)


def test_a_trail_in_one_tile_leaves_no_step_in_the_sky_noise(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SIDE", 160)
    added = np.zeros((4, SIDE, SIDE))
    added[:, 10:50, 20] = np.reshape([4000, 0, 0, 0], (4, 1))
    image = sr.reconstruct(exposed([3000, 0, 0], added=added)).image
    sky = np.where(distances(PLACES) > 4, image, np.nan).reshape(2, SIDE, 2, SIDE)
    noise = np.nanstd(sky, axis=(1, 3))
    assert noise.max() < 1.12 * noise.min()


@pytest.mark.parametrize("seed", range(2))
def test_sharp_stars_in_too_few_frames_for_the_factor_get_no_pits(seed):
    rng = np.random.default_rng(seed)
    shifts = np.vstack([(0, 0), rng.uniform(-1.5, 1.5, (3, 2))])
    field = np.zeros((456, 456))
    field[tuple(rng.integers(60, 400, (2, 14)))] = 5e4 * 36
    burst = simulate(ndimage.gaussian_filter(field, 2) + 100, 3, fwhm=0, snr=200, shifts=shifts)
    result = burst.run(rng.poisson(burst.frames.clip(0)))
    assert result.image.min() > -0.02 * result.image.max()
    assert burst.psnr(result) > burst.psnr(result.zero_order_hold) + 6


@pytest.mark.parametrize("factor", [2, 3])
def test_a_sensor_that_skips_pixels_gets_clean_edges(factor):
    rng, scene = np.random.default_rng(0), ndimage.gaussian_filter(photo(360), 1)
    steps = np.vstack([(0, 0), rng.integers(-9, 10, (15, 2))])
    frames = np.array([scene[18 + y : 340 + y : 6, 18 + x : 340 + x : 6] for y, x in steps])
    result = sr.reconstruct(frames + rng.normal(0, 1.5, frames.shape), factor)
    truth = ndimage.map_coordinates(scene, (np.indices(result.image.shape) + 0.5) * 6 / factor + 15)
    assert (result.image - truth).std() < 0.8 * (result.aligned_mean - truth).std()
    assert abs(result.shifts - steps / 6).max() < 0.04
    assert any("fill factor" in note for note in result.notes)


def test_a_camera_that_sharpens_gets_no_beads():
    burst = simulate(photo(), 3, count=24, fwhm=0.3, snr=35)
    frames = 2.5 * burst.frames - 1.5 * ndimage.gaussian_filter(burst.frames, (0, 0.8, 0.8))
    frames = np.round(255 * np.clip(frames / 255, 0, 1) ** 0.7)
    result = sr.reconstruct(frames, 3)
    assert result.image.min() > -0.25 * 255


@pytest.mark.parametrize(("factor", "count"), [(2, 2), (3, 3), (3, 8), (2, 16)])
def test_frames_without_noise_give_a_sound_image(factor, count):
    scene = np.pad(ndimage.gaussian_filter(texture(90), 1), 110)
    burst = simulate(scene, factor, count, fwhm=0.6, snr=300)
    result = burst.run()
    assert result.used.all()
    assert burst.psnr(result) > burst.psnr(result.aligned_mean) + 1


def test_bright_things_that_move_are_reported_as_left_out():
    shifts = np.random.default_rng(0).uniform(-1, 1, (16, 2))
    movers = PLACES[::7] + 6
    paths = [movers + 0.5 * k * np.array([0.6, 0.8]) - shift for k, shift in enumerate(shifts)]
    added = np.array([render(path, np.full(len(path), 2e4), (SIDE, SIDE)) for path in paths])
    moving, still = (sr.reconstruct(exposed([8000], shifts, added=a)) for a in (added, 0))
    lost = (moving.aligned_mean - moving.image).sum() / (moving.aligned_mean - SKY).sum()
    assert moving.varying_light == pytest.approx(lost, abs=0.05)
    assert "left out as moving or varying" in moving.summary()
    assert "left out" not in still.summary()


def test_residuals_are_the_frames_minus_the_final_prediction():
    frames = exposed([2e5, 0, 500], np.array(list(np.ndindex(2, 2))) / 2)
    result = sr.reconstruct(frames, shifts="grid", residuals=True)
    for frame, residual, (y, x) in zip(frames, result.residuals, np.ndindex(2, 2), strict=True):
        rows = result.image[y : y - 2, x : x - 2].reshape(SIDE - 1, 2, SIDE - 1, 2)
        expected = frame[:-1, :-1] - rows.mean((1, 3))
        assert (residual[:-1, :-1] - expected)[8:-8, 8:-8].std() < 0.1 * expected.std()


def test_outliers_off_keeps_a_flare():
    shifts = np.random.default_rng(0).uniform(-1, 1, (12, 2)) * (np.arange(12) > 0)[:, None]
    place, flare = np.array([(57.0, 44.0)]), np.zeros((12, SIDE, SIDE))
    flare[5:7] = [render(place - shift, np.array([6e4]), (SIDE, SIDE)) for shift in shifts[5:7]]
    frames = exposed([3000], shifts, added=flare)
    kept, rejected = (
        sums(sr.reconstruct(frames, outliers=o).image, place, 4) for o in (False, True)
    )
    assert kept == pytest.approx(1e4, rel=0.03)
    assert abs(rejected) < 200


def test_a_movie_keeps_transients_but_not_hits():
    shifts = np.random.default_rng(0).uniform(-1, 1, (16, 2))
    shifts[::8] = 0
    cell, hit, added = (
        np.array([(57.0, 44.0)]),
        np.array([(83.0, 70.0)]),
        np.zeros((16, SIDE, SIDE)),
    )
    for k, flux in {10: 4e4, 11: 3e4, 12: 1e4}.items():
        added[k] = render(cell - shifts[k], np.array([flux]), (SIDE, SIDE))
    added[3, 83, 70] = 2e4
    stack = sr.Stack(exposed([3000], shifts, added=added), "TYX")
    before, during = sr.reconstruct_stack(stack, window=8).image
    assert sums(during, cell, 4) == pytest.approx(1e4, rel=0.03)
    assert abs(np.r_[sums(before, cell, 4), sums(before, hit, 4)]).max() < 250


def test_a_comet_is_stacked_on_its_given_track():
    shifts, track = FOUR_POINT[[0, 1, 2, 3, 0, 1]] / 3, np.outer(np.arange(6), (1.0, 1.3))
    comet = np.array([(57.0, 44.0)])
    added = [
        render(comet + t - s, np.array([1e5]), (SIDE, SIDE))
        for t, s in zip(track, shifts, strict=True)
    ]
    result = sr.reconstruct(exposed([3000], shifts, added=np.array(added)), shifts=shifts - track)
    np.testing.assert_array_equal(result.shifts, shifts - track)
    assert sums(result.image, comet, 3) == pytest.approx(1e5, rel=0.03)
    assert any("used as given" in warning for warning in result.warnings)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("factor", [2, 3])
def test_the_aligned_mean_counts_each_pixel_by_the_area_that_it_covers(factor, turned):
    shifts = np.array([(0, 0), (0.25, -1.5), (-0.75, 0.4167), (1.5, 0.5833)]).round(4)
    frames = np.random.default_rng(0).normal(size=(4, 20, 24))
    matrices = np.array([np.column_stack([np.diag([1, 1 + 1e-3 * turned]), s]) for s in shifts])
    plain = dict.fromkeys(("levels", "bad_frames", "outliers"), False)
    found = sr.reconstruct(frames, factor, shifts=matrices, **plain).aligned_mean
    fine = [
        np.roll(f.repeat(12, 0).repeat(12, 1), (12 * s).round().astype(int), (0, 1))
        for f, s in zip(frames, shifts, strict=True)
    ]
    expected = np.mean(fine, 0).reshape(20 * factor, 12 // factor, 24 * factor, -1).mean((1, 3))
    np.testing.assert_allclose(
        found[9:-9, 9:-9], expected[9:-9, 9:-9], atol=0.1 if turned else 1e-3
    )


def test_points_whose_whole_psf_is_undone_get_no_moats():
    image = sr.reconstruct(star_field()[0][0], 3, psf=sr.GaussianPSF(0.9)).image
    assert np.percentile(image, 1) > 0


def test_frames_that_are_clear_up_to_the_grids_limit_leave_no_seam():
    rng, steps = np.random.default_rng(0), np.indices((4, 4)).reshape(2, -1).T
    white = rng.normal(size=(256, 960))
    scene = sum(width * ndimage.gaussian_filter(white, width, mode="wrap") for width in (2, 6, 18))
    frames = np.array([binned(np.roll(scene, -step, (0, 1)), 4) for step in steps])
    frames += rng.normal(0, scene.std() / 500, frames.shape)
    errors = sr.reconstruct(frames, 2, shifts=steps / 4).image - binned(scene, 2)
    by_column = errors[40:-40, 40:-40].std(0)
    assert by_column.max() < 2 * np.median(by_column)
