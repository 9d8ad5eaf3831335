"""Inputs that break other tools, with default settings."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from simulated import SKY, apertures, photo, simulate, smooth, stars, texture
from skimage import data

import napari_srhyper as sr
from napari_srhyper.pipeline import tiling


@pytest.fixture(scope="module")
def burst():
    return simulate(photo())


@pytest.fixture(scope="module")
def clean(burst):
    return burst.run()


def said(result, words):
    return any(words in note for note in result.notes)


@pytest.mark.parametrize(("fwhm", "count"), [(0.5, 10), (0.9, 10), (0.7, 5)])
def test_the_cores_of_bright_undersampled_stars_are_kept(fwhm, count):
    field = simulate(stars(sigma=0.8, fluxes=(2e4, 1e6)), count=count, fwhm=fwhm, snr=50)
    result = field.run()
    assert len(result.rejected) <= 3
    assert not result.warnings
    ours, true = apertures(field, result.image), apertures(field, field.truth)
    assert np.median(abs(ours / true - 1)) < 0.005
    assert abs(ours / true - 1)[true > np.median(true)].max() < 0.01


@pytest.mark.parametrize("factor", [2, 3, 5])
def test_aperture_sums_over_factor_squared_equal_the_inputs(factor):
    field = simulate(
        stars(100 * factor, 0.5 * factor, 20 * factor), factor, 8 if factor == 3 else 14, snr=45
    )
    image = field.run().image
    np.testing.assert_allclose(apertures(field, image), apertures(field, field.truth), rtol=0.03)
    assert image.sum() / factor**2 == pytest.approx(field.frames[0].sum(), rel=0.01)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("fault", ["sign", "order", "pixels", "one frame", "fraction"])
def test_wrong_positions_are_refined_or_else_reported(burst, clean, fault, refine):
    rng = np.random.default_rng(0)
    wrong = {
        "sign": -burst.shifts,
        "order": burst.shifts[:, ::-1],
        "pixels": burst.shifts + rng.uniform(-6, 6, (10, 2)) * (np.arange(10) > 0)[:, None],
        "one frame": burst.shifts + 3 * (np.arange(10) == 4)[:, None],
        "fraction": burst.shifts.round(),
    }[fault]
    result = burst.run(shifts=wrong, refine=refine)
    if refine:
        assert burst.psnr(result) > burst.psnr(clean) - 0.1
    else:
        np.testing.assert_array_equal(result.shifts, wrong)
        assert any("used as given" in warning for warning in result.warnings)


def test_right_positions_are_kept_exactly(burst):
    result = burst.run(shifts=burst.shifts)
    np.testing.assert_array_equal(result.shifts, burst.shifts)
    assert result.notes == ()


@pytest.mark.parametrize("reference", [None, 6])
def test_the_result_keeps_the_reference_frames_levels(burst, reference):
    gains, offsets = np.geomspace(1, 0.2, 10), np.linspace(0, 400, 10)
    frames = burst.frames * gains[:, None, None] + offsets[:, None, None]
    result = burst.run(frames, shifts=burst.shifts, reference=reference)
    k = reference or 0
    assert burst.psnr((result.image - offsets[k]) / gains[k]) > burst.psnr(burst.run()) - 0.2
    np.testing.assert_allclose(result.gains, gains / gains[k], rtol=0.005)


@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize("kind", ["blank", "shutter", "unrelated", "defocused", "NaN", "cut off"])
def test_a_bad_frame_is_named_and_does_no_harm(burst, clean, kind, place):
    first = burst.frames[0]
    bad = {
        "blank": np.zeros_like(first),
        "shutter": np.random.default_rng(1).normal(3, burst.noise, first.shape),
        "unrelated": texture()[: len(first), : len(first)],
        "defocused": ndimage.gaussian_filter(first, 2),
        "NaN": np.full_like(first, np.nan),
        "cut off": (first + np.random.default_rng(1).normal(0, 2, first.shape))
        * (np.arange(len(first)) < 40)[:, None],
    }[kind]
    result = burst.run(np.insert(burst.frames, place, bad, axis=0))
    assert [bool(remark) for remark in result.remarks] == [k == place for k in range(11)]
    assert burst.psnr(result) > burst.psnr(clean) - 0.2


def test_a_frame_whose_noise_was_smoothed_does_not_pass_for_a_precise_one(burst):
    smoothed = ndimage.gaussian_filter(burst.frames[2:3], (0, 1.5, 1.5))
    assert burst.run(np.concatenate([burst.frames, smoothed])).used.tolist() == [True] * 10 + [
        False
    ]


def test_a_repeated_frame_counts_once(burst, clean):
    result = burst.run(burst.frames[[0, 0, *range(1, 10), 3]])
    assert (result.remarks[1], result.remarks[11]) == ("repeats frame 0", "repeats frame 4")
    np.testing.assert_allclose(result.image, clean.image, atol=1e-3)


def test_a_smooth_scene_gives_the_true_shifts():
    blobs = simulate(smooth(sigma=24), snr=35)
    assert abs(blobs.run().shifts - blobs.shifts).max() < 0.05


@pytest.mark.parametrize("spread", [0.45, 1.5])
def test_hot_pixels_on_a_faint_scene_do_not_hold_the_shifts_at_zero(spread):
    rng = np.random.default_rng(2)
    faint = simulate(
        smooth(sigma=5), snr=10, shifts=np.r_[[[0, 0]], rng.uniform(-spread, spread, (9, 2))]
    )
    hot = (rng.random(faint.frames.shape[1:]) < 0.005) * 30 * faint.frames.std()
    result = faint.run(faint.frames + hot)
    assert abs(result.shifts - faint.shifts).max() < 0.08
    assert faint.psnr(result) > faint.psnr(faint.run()) - 0.3


def test_a_repetitive_texture_is_aligned_on_the_right_repeat():
    wall = simulate(data.brick().astype(float), 4, 20, 0.5, 25, seed=1)
    assert abs(wall.run(method="sar").shifts - wall.shifts).max() < 0.05


@pytest.mark.parametrize(("factor", "shape"), [(2, (53, 47)), (3, (37, 58)), (4, (19, 31))])
def test_odd_and_prime_sizes_give_exactly_factor_times_the_size(burst, factor, shape):
    result = sr.reconstruct(burst.frames[:, : shape[0], : shape[1]], factor)
    assert result.image.shape == result.g_sum.shape == (factor * shape[0], factor * shape[1])


def test_dim_unsigned_counts_neither_wrap_nor_clip():
    dim = simulate(stars(fluxes=(300, 3000)) - SKY + 0.3, count=30, snr=200)
    result = dim.run(np.random.default_rng(0).poisson(dim.frames.clip(0)).astype("u2"))
    assert result.image.mean() == pytest.approx(dim.truth.mean(), rel=0.03)
    assert abs(result.shifts - dim.shifts).max() < 0.15


@pytest.mark.parametrize("given", [False, True])
def test_saturated_cores_do_not_ring(given):
    field = simulate(stars(sigma=2, fluxes=(1e4, 1e6)), snr=50)
    result = field.run(np.minimum(field.frames, 2000), saturation=2000 if given else None)
    assert result.image.min() > SKY - 5 * field.noise - 0.01 * 2000
    assert said(result, "saturated at 2000")
    cores = field.truth > 8000
    assert result.image[cores].min() > 2000  # no craters
    assert not result.coverage[field.truth == field.truth.max()].any()


@pytest.mark.parametrize("method", ["sar", "adaptive"])
def test_a_bright_border_does_not_ring_on_the_opposite_side(method):
    scene = smooth(sigma=6) / 20 + 2000 * ndimage.gaussian_filter1d(np.arange(280.0) // 250, 2)
    edge = simulate(scene, snr=45)
    error = edge.run(shifts=edge.shifts, method=method).image - edge.truth
    assert error[:, :4].std() < 2 * error[:, 30:60].std()


def test_memory_does_not_grow_with_a_lazy_stack(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SAMPLES", 500_000)
    monkeypatch.setattr("napari_srhyper.infer.following.BATCH_PIXELS", 100_000)
    monkeypatch.setattr("napari_srhyper.infer.sample_fit.MOST_SAMPLES", 400_000)
    base = simulate(np.pad(texture(512), 100, "reflect"), count=8, snr=90)
    shifts = base.shifts[np.arange(1000) % 8]

    block = base.frames[np.arange(40) % 8] + np.random.default_rng(0).normal(0, 3, (40, 166, 166))

    def frame(block_id=None):
        return block + 1e-3 * block_id[0]

    lazy = da.map_blocks(frame, chunks=((40,) * 25, *base.frames.shape[1:]), dtype=float)
    tracemalloc.start()
    result = base.run(lazy, shifts=shifts, method="sar", noise_variance=225)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * lazy.nbytes
    assert base.psnr(result) > base.psnr(result.zero_order_hold) + 3


def test_byte_order_nan_and_lazy_frames_give_the_clean_result(burst, clean):
    lazy = da.from_array(burst.frames, chunks=(1, 20, 20))
    for frames in (burst.frames.astype(">f8"), lazy, np.asfortranarray(burst.frames)):
        np.testing.assert_allclose(burst.run(frames).image, clean.image, atol=1e-3)
    holes = np.random.default_rng(0).random(burst.frames.shape) < 0.01
    assert burst.psnr(burst.run(np.where(holes, np.nan, burst.frames))) > burst.psnr(clean) - 0.15


@pytest.mark.parametrize("seed", range(3))
def test_few_stars_stay_with_translation(seed):
    field = simulate(stars(spacing=130, fluxes=(3e4, 1e5), seed=seed), snr=200, seed=seed)
    result = field.run(np.random.default_rng(seed).poisson(field.frames.clip(0)))
    assert result.motion.is_translation
    assert abs(result.shifts - field.shifts).max() < 0.05


@pytest.mark.parametrize("kind", ["one", "identical", "whole pixels", "well sampled"])
def test_frames_with_nothing_finer_to_give_say_so(kind):
    whole = np.array([(0, 0), (1, 0), (0, 2), (-1, 1), (2, 2)])
    stack = simulate(photo(), fwhm=3) if kind == "well sampled" else simulate(photo(), shifts=whole)
    frames = stack.frames[{"one": [0], "identical": [0] * 6}.get(kind, slice(None))]
    result = stack.run(frames, psf=None)
    assert said(result, "no finer sampling to gain")
    assert stack.psnr(result) > stack.psnr(result.zero_order_hold) - 0.05


def test_different_scenes_are_left_out_or_with_no_majority_refused(burst):
    others = np.array([data.gravel()[60 * k :, 60 * k :][:58, :58] for k in range(7)], float)
    result = burst.run(np.concatenate([others[:3], burst.frames]))
    assert result.used.tolist() == [False] * 3 + [True] * 10
    with pytest.raises(sr.InputError, match="same scene"):
        burst.run(others)


@pytest.mark.parametrize("count", [3, 8])
def test_a_smooth_noisy_scene_gets_no_false_blur_or_warning(count):
    scene = smooth(400, 20)
    soft = simulate(2.4 * (scene - scene.min()) + 5, 1, count, fwhm=2.0, snr=200)
    frames = np.random.default_rng(0).poisson(soft.frames)
    result = sr.reconstruct(frames, 1)
    assert (result.image - soft.truth)[6:-6, 6:-6].std() < np.sqrt(frames.mean() / count)
    assert not result.extra_blur.any()
    assert not result.warnings


@pytest.mark.parametrize("method", ["sar", "adaptive"])
def test_dithers_along_one_axis_leave_no_stripes_along_the_other(method):
    shifts = np.random.default_rng(0).uniform(-1.5, 1.5, (16, 2)) * (0, 1)
    scene = stars(360, sigma=3.4, spacing=30, fluxes=(2e4, 1e5))
    field = simulate(scene, factor=3, fwhm=0, snr=40, shifts=shifts - shifts[0])
    result = field.run(method=method)
    assert field.psnr(result) > field.psnr(result.aligned_mean) + 3
