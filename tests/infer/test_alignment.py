"""The aligner alone, against known positions."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from simulated import photo, simulate, smooth, stars, texture
from star_fields import render

import napari_srhyper as sr
from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.alignment import align, layers, matching
from napari_srhyper.infer.alignment.features import WHITE_GAIN, band_pass
from napari_srhyper.infer.alignment.warps import shifted, warped
from napari_srhyper.model.motion import Motion


def aligned(frames, given=None):
    count, *shape = frames.shape
    start = Motion.from_shifts(np.zeros((count, 2)) if given is None else given, tuple(shape))
    return align(Frames(frames), np.arange(count), start, True)


def placed(frames):
    """The motion on the first frame's grid. Every frame must have matched."""
    found = aligned(frames)
    assert found.matched.all()
    return found.motion.anchored(found.motion[[0]], Motion.from_shifts([(0, 0)], frames.shape[1:]))


def error(motion, shifts):
    errors = motion.shifts - shifts
    return abs(errors - np.median(errors, axis=0)).max()


def star_field(number, size=64, count=8, reach=1.5, seed=0):
    """Frames whose stars peak at 15 to 35 times the noise, their shifts, and the generator."""
    rng = np.random.default_rng(seed)
    shifts = np.vstack([(0, 0), rng.uniform(-reach, reach, (count - 1, 2))])
    places, fluxes = rng.uniform(6, size - 6, (number, 2)), rng.uniform(40, 100, number)
    frames = np.array([render(places - shift, fluxes, (size, size)) for shift in shifts])
    return frames + rng.normal(size=frames.shape), shifts, rng


@pytest.fixture(scope="module")
def burst():
    return simulate(photo(304), count=10)


def test_white_noise_passes_the_band_as_stated_and_a_gradient_not_at_all():
    noise = np.random.default_rng(0).normal(size=(400, 400))
    assert band_pass(noise, 1).var() == pytest.approx(WHITE_GAIN, rel=0.05)
    assert abs(band_pass(np.indices((40, 40))[1], 1)).max() < 0.3


@pytest.mark.parametrize("shift", [(0, 0), (2, -3), (-1.3, 0.6), (25.5, -40)])
@pytest.mark.parametrize("linear", [np.eye(2), np.array([[0.9, 0.3], [-0.3, 0.9]])])
def test_warps_agree_with_scipy(shift, linear):
    image, centre = texture(30)[:21].astype("f4"), np.array([10, 14.5])
    known = ndimage.affine_transform(image, linear, shift + centre - linear @ centre, order=1)
    np.testing.assert_allclose(warped(image, shifted(shift, linear))[0], known, atol=1e-3)


def test_clean_frames_pay_for_no_search_of_angles_or_patterns(burst, monkeypatch):
    monkeypatch.delattr(matching.Template, "match_at_any_angle")
    monkeypatch.delattr(layers, "without_interference")
    motion = placed(burst.frames)
    assert motion.is_translation
    assert error(motion, burst.shifts) < 0.05


def spoiled(kind, frames, rng):
    y, x = np.indices(frames.shape[1:])
    unit, each = frames.std(), (len(frames), 1, 1)
    lit, inside = frames + 10 * unit, np.hypot(y - 32, x - 32) < 28
    specks = render(rng.uniform(8, 56, (8, 2)), np.full(8, 4), y.shape)
    return {
        "pixel offsets": frames + rng.normal(0, unit, y.shape),
        "columns": frames + rng.normal(0, unit, len(x)),
        "dust": lit * (1 - ndimage.gaussian_filter(specks, 1.5)),
        "field stop": lit * inside + rng.normal(0, unit / 30, frames.shape),
        "field stop under flicker": lit * inside * rng.uniform(0.7, 1, each),
        "padding": lit * (x > 9),
        "text": np.where((y < 10) & (rng.random(y.shape) < 0.4), 2 * frames.max(), frames),
        "gradients": frames + rng.normal(0, unit / 10, each) * (x + y),
        "row noise": frames + rng.normal(0, unit, (*frames.shape[:2], 1)),
        "fringes": frames + unit * np.sin(0.5 * y + 0.7 * x + rng.uniform(0, 7, each)),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        *("pixel offsets", "columns", "dust", "field stop", "field stop under flicker"),
        *("padding", "text", "gradients", "row noise", "fringes"),
    ],
)
def test_what_the_camera_adds_does_not_hold_the_frames(burst, kind):
    assert error(placed(spoiled(kind, burst.frames, np.random.default_rng(0))), burst.shifts) < 0.25


@pytest.mark.parametrize("count", [3, 12])
def test_frames_that_do_not_move_stay_unmoved(count):
    still = simulate(photo(), shifts=np.zeros((count, 2)), snr=20)
    pattern = np.random.default_rng(1).normal(0, 3 * still.noise, still.frames.shape[1:])
    assert abs(placed(still.frames + pattern).shifts).max() < 0.05


def test_a_small_planet_is_followed_across_hot_pixels():
    _, shifts, rng = star_field(0, reach=3)
    frames = np.array([render(32 - s[None], np.array([2e3]), (64, 64)) for s in shifts])
    frames = ndimage.gaussian_filter(frames, (0, 1.5, 1.5)) + rng.normal(size=frames.shape)
    assert error(placed(frames + 200 * (rng.random((64, 64)) < 0.02)), shifts) < 0.3


@pytest.mark.parametrize("scene", [photo, texture])
def test_any_rotation_is_found(scene):
    degrees = np.array([0, 180, 75, -130, 3, 91])
    turned = simulate(scene(368), count=6, degrees=degrees, margin=14, snr=20)
    motion = placed(turned.frames)
    assert abs((motion.degrees + degrees + 180) % 360 - 180).max() < 0.5
    assert error(motion, turned.shifts) < 0.1


@pytest.mark.parametrize("hot", [0, 50])
def test_a_meridian_flip_is_found_beyond_the_sample_too(hot):
    frames, shifts, rng = star_field(25, 80, count=20)
    frames[9:] = frames[9:, ::-1, ::-1]
    motion = placed(frames + hot * (rng.random((80, 80)) < 0.01))
    assert abs(abs(motion.degrees) - 180 * (np.arange(20) >= 9)).max() < 0.5
    assert error(motion, shifts) < 0.25


def test_a_steady_zoom_ends_on_the_reference_frames_grid(burst):
    zooms = np.linspace(1, 0.85, 10)
    frames = [
        ndimage.affine_transform(frame, zoom * np.eye(2), 31.5 * (1 - zoom))
        for frame, zoom in zip(burst.frames, zooms, strict=True)
    ]
    np.testing.assert_allclose(placed(np.array(frames)).linear[:, 0, 0], zooms, atol=0.025)


@pytest.mark.parametrize(("number", "size"), [(1, 64), (2, 64), (3, 64), (3, 400)])
def test_a_few_sharp_stars_are_enough(number, size):
    frames, shifts, _ = star_field(number, size, count=6)
    motion = placed(frames)
    assert motion.is_translation
    assert error(motion, shifts) < 0.3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [3, 4])
def test_cosmic_rays_do_not_match_each_other(count, seed):
    frames, shifts, rng = star_field(10, count=count, seed=seed)
    hits = ndimage.binary_dilation(rng.random(frames.shape) < 0.002, np.ones((1, 2, 2)))
    assert error(placed(frames + hits * rng.uniform(20, 300, frames.shape)), shifts) < 0.3


@pytest.mark.parametrize("reach", [0, 1.5])
@pytest.mark.parametrize(("sigma", "flux"), [(0.5, 1e4), (2.5, 2e4), (5, 1e5)])
def test_stars_are_followed_and_not_a_bright_comet(sigma, flux, reach):
    frames, shifts, _ = star_field(15, 96, reach=reach)
    track = (50, 45) - shifts - np.linspace(0, 1, 8)[:, None] * (6.4, 4.8)
    comet = np.array([render(place[None], np.array([flux]), (96, 96)) for place in track])
    motion = placed(frames + ndimage.gaussian_filter(comet, (0, sigma, sigma)))
    assert motion.is_translation
    assert error(motion, shifts) < 0.2


def test_a_lone_star_in_a_corner_is_not_matched_to_its_own_flip():
    frames, shifts, _ = star_field(0)
    frames += [render(12 - shift[None], np.array([60]), (64, 64)) for shift in shifts]
    assert error(placed(frames), shifts) < 0.3


def test_a_passer_by_that_outshines_the_stars_does_not_lose_its_frames():
    field = simulate(stars(), count=12)
    field.frames[-2:, 15:32, 20:40] += 0.4 * np.ptp(field.frames)
    assert error(placed(field.frames), field.shifts) < 0.2


def test_correlated_noise_is_not_taken_for_a_scene():
    frames, shifts, rng = star_field(10)
    noise = ndimage.gaussian_filter(rng.normal(size=frames.shape), (0, 1, 1))
    assert error(placed(frames + 1.5 * noise / noise.std()), shifts) < 0.4


@pytest.mark.parametrize("count", [2, 3, 8, 20])
def test_noise_alone_is_not_aligned(count):
    noise = np.random.default_rng(count).poisson(0.1, (count, 40, 40)).astype(float)
    found = aligned(noise)
    assert not found.matched.any()
    assert not found.motion.shifts.any()


@pytest.mark.parametrize("photons", [0.1, 1, 5])
def test_few_photons_give_true_positions_or_none(burst, photons):
    frames = np.random.default_rng(0).poisson(burst.frames.clip(0) * photons / burst.frames.mean())
    found = aligned(frames.astype(float))
    if photons > 1 or found.matched.any():
        assert found.matched.all()
        assert error(found.motion, burst.shifts) < 1.5


def test_a_frame_that_shows_no_star_is_kept_where_the_others_are():
    frames, _, rng = star_field(1, 12, count=9, reach=0.5)
    frames[2] = rng.normal(size=(12, 12))
    assert abs(placed(frames).shifts).max() < 2


def test_frames_out_of_reach_keep_their_given_positions(burst):
    given = np.vstack([burst.shifts, (0, 52.3), (70, 0)])
    frames = np.concatenate([burst.frames, [texture(64), burst.frames[0]]])
    found = aligned(frames, given)
    assert found.matched.all()
    np.testing.assert_allclose(found.motion.shifts[10:], given[10:])
    assert abs(found.motion.shifts - given).max() < 0.1


@pytest.mark.parametrize("noise", [0.02, 1])
def test_a_grating_takes_the_nearest_repeat(burst, noise):
    y, x = np.indices((48, 48))[:, None] + burst.shifts.T[..., None, None]
    frames = np.sin(y * 0.8) + np.sin(x * 0.8)
    motion = placed(frames + np.random.default_rng(0).normal(0, noise, frames.shape))
    assert motion.is_translation
    assert error(motion, burst.shifts) < 0.2


def test_another_scene_is_not_matched_even_as_the_middle_frame(burst):
    frames = np.insert(burst.frames, 5, texture(64), axis=0)
    assert aligned(frames).matched.tolist() == [k != 5 for k in range(11)]
    fields = np.insert(star_field(12)[0], 4, star_field(12, seed=1)[0][0], axis=0)
    assert aligned(fields).matched.tolist() == [k != 4 for k in range(9)]


def test_different_scenes_are_refused():
    with pytest.raises(sr.InputError, match="same scene"):
        aligned(np.array([smooth(sigma=2)[64 * k :, :64][:64] for k in range(4)]))


def test_seeing_and_varied_blur_leave_the_mean_shift():
    wavy, rng = simulate(texture(368), count=8), np.random.default_rng(0)
    fields = ndimage.gaussian_filter(rng.normal(size=(8, 2, 80, 80)), (0, 0, 8, 8), mode="wrap")
    fields -= fields.mean((2, 3), keepdims=True)
    frames = [
        ndimage.map_coordinates(
            ndimage.gaussian_filter(frame, blur), np.indices((80, 80)) + field, mode="reflect"
        )
        for frame, field, blur in zip(
            wavy.frames, fields / fields.std(), rng.uniform(0.5, 2.5, 8), strict=True
        )
    ]
    assert error(placed(np.array(frames)), wavy.shifts) < 0.8


def test_memory_does_not_grow_with_lazy_frames():
    base = simulate(texture(512), count=8)
    lazy = da.concatenate([da.from_array(base.frames, name="frames")] * 30)
    placed(base.frames)  # loads the kernels
    tracemalloc.start()
    motion = placed(lazy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < lazy.nbytes / 3
    assert error(motion, np.tile(base.shifts, (30, 1))) < 0.05
