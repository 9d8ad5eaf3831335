from dataclasses import replace

import numpy as np
import pytest
from astropy.wcs import WCS
from star_fields import SHIFTS, render, sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks import steady
from napari_srhyper.stacks.stack import Exposure

SHAPE = (56, 64)
STARS = np.mgrid[-4:70:9, -4:120:9].reshape(2, -1).T + np.random.default_rng(0).uniform(
    -1.2, 1.2, (126, 2)
)
FLUXES = np.random.default_rng(1).uniform(1000, 6000, len(STARS))


def drift(count, speed=(0.13, 0.21)):
    return np.resize(SHIFTS, (count, 2)) + np.outer(np.arange(count), speed)


def film(shifts, degrees=0.0, fluxes=FLUXES):
    """Frames of STARS, which also turn about the middle by `degrees` a frame."""
    middle, frames = (np.array(SHAPE) - 1) / 2, []
    fluxes = np.broadcast_to(fluxes, (len(shifts), len(STARS)))
    for k, shift in enumerate(shifts):
        cos, sin = np.cos(np.radians(k * degrees)), np.sin(np.radians(k * degrees))
        places = (STARS - middle) @ [[cos, sin], [-sin, cos]] + middle - shift
        frames.append(render(places, fluxes[k], SHAPE))
    return (frames + np.random.default_rng(2).normal(100, 2, np.shape(frames))).astype("f4")


def misplacement(image, expected=STARS):
    """The median distance, in input pixels, of the middle stars from where they are expected."""
    y, x = (np.indices(image.shape) + 0.5) / 2 - 0.5
    errors = []
    for row, column in expected[(abs(expected - (30, 36)) < (16, 18)).all(1)]:
        star = np.where(np.hypot(y - row, x - column) < 3, image - 100, 0)
        errors.append(np.hypot((star * (y - row)).sum(), (star * (x - column)).sum()) / star.sum())
    return np.median(errors)


def test_overlapping_windows_hold_a_drifting_scene_still(tmp_path, monkeypatch):
    monkeypatch.setattr(steady, "DRAFTS_AT_ONCE", 2)
    shifts = drift(19)
    stack = sr.Stack(film(shifts), "TYX", (0.5, 1, 1), ("s", "pixel", "pixel"))
    movie = sr.reconstruct_stack(stack, window=sr.Window(6, step=4), method="sar")
    assert movie.image.shape == (4, 112, 128)
    assert (movie.scale[0], movie.units[0]) == (2.0, "s")
    assert movie.table["frame"] == [start + k for start in (0, 4, 8, 12) for k in range(6)]
    assert max(map(misplacement, movie.image)) < 0.03
    assert any("last 1 of the frames" in note for note in movie.notes)
    sr.save_table(tmp_path / "table.csv", movie)
    np.testing.assert_allclose(sr.load_shifts(tmp_path / "table.csv"), shifts[:18], atol=0.03)


def test_a_movie_that_is_not_steadied_follows_each_reference_frame():
    shifts = drift(12)
    window = sr.Window(6, steady=False)
    movie = sr.reconstruct_stack(sr.Stack(film(shifts)), window=window, method="sar")
    assert misplacement(movie.image[1], STARS - shifts[6]) < 0.03


def test_a_turning_scene_stays_still_in_every_channel():
    frames = [film(drift(18), 0.15, fluxes) for fluxes in (FLUXES, FLUXES[::-1] / 3)]
    movie = sr.reconstruct_stack(sr.Stack(np.array(frames), "CTYX"), window=6, method="sar")
    assert max(map(misplacement, movie.image.reshape(-1, 112, 128))) < 0.04


def test_a_scene_that_changes_entirely_is_followed_from_image_to_image():
    born = np.random.default_rng(3).uniform(-24, 36, len(STARS))
    age = np.arange(36)[:, None] // 6 * 6 - born
    shifts = drift(36)
    frames = film(shifts, fluxes=FLUXES * ((age > 0) & (age < 24)))
    movie = sr.reconstruct_stack(sr.Stack(frames), window=6, method="sar")
    found = np.transpose([movie.table["dy"], movie.table["dx"]])
    np.testing.assert_allclose(found, shifts, atol=0.1)


def test_a_dark_window_is_named_and_does_not_move_the_rest():
    fluxes = FLUXES * (np.arange(18) // 6 != 1)[:, None]
    movie = sr.reconstruct_stack(sr.Stack(film(drift(18), fluxes=fluxes)), window=6, method="sar")
    assert any("may jump" in note and note.endswith(": Window 1.") for note in movie.notes)
    assert misplacement(movie.image[2]) < 0.03


def test_a_field_that_drifts_off_the_grid_is_named():
    places = np.random.default_rng(4).uniform(-4, (36, 90), (150, 2))
    shifts = drift(24, (0, 2.3))
    frames = np.array([render(places - shift, 3000, (32, 36)) for shift in shifts])
    stack = sr.Stack(frames + np.random.default_rng(5).normal(100, 2, frames.shape))
    movie = sr.reconstruct_stack(stack, window=4, method="sar")
    np.testing.assert_allclose(movie.table["dx"], shifts[:, 1], atol=0.1)
    assert not movie.array("coverage")[-1].any()
    assert any("drifted half off" in note and "Window 2" in note for note in movie.notes)


@pytest.mark.parametrize("error", [None, 0.4])
def test_one_wcs_holds_for_the_whole_movie(error):
    """The headers are one copy, or each has its own pointing error."""
    shifts = drift(12)
    stated = 0 * shifts if error is None else shifts + error * (np.arange(12) > 5)[:, None]
    exposures = tuple(Exposure(wcs=sky_wcs(SHAPE, dither=shift)) for shift in stated)
    stack = replace(sr.Stack(film(shifts), "IYX"), exposures=exposures)
    movie = sr.reconstruct_stack(stack, window=6, method="sar")
    stars = sky_wcs(SHAPE).pixel_to_world(*STARS.T[::-1])
    pixels = np.transpose(WCS(movie.wcs.to_header()).world_to_pixel(stars)[::-1])
    assert max(misplacement(image, (pixels + 0.5) / 2 - 0.5) for image in movie.image) < 0.03


def test_the_published_method_makes_a_steady_movie_too():
    movie = sr.reconstruct_stack(sr.Stack(film(drift(12))), window=6, method="published")
    assert misplacement(movie.image[1]) < 0.1


@pytest.mark.parametrize("step", [0, 7, 1.5, True])
def test_a_step_that_skips_frames_or_is_not_whole_is_refused(step):
    with pytest.raises(sr.InputError, match="step must be a whole number of frames from 1 to 6"):
        sr.reconstruct_stack(sr.Stack(film(drift(12))), window=sr.Window(6, step))


def test_a_window_whose_two_fits_disagree_is_named(monkeypatch):
    place = steady.Steadier.place

    def misplacing(steadier, draft):
        motion, is_matched = place(steadier, draft)
        motion.coefficients[1:, :, 0] += 0.8 * (motion.shifts[0].max() > 0.1)
        return motion, is_matched

    monkeypatch.setattr(steady.Steadier, "place", misplacing)
    movie = sr.reconstruct_stack(sr.Stack(film(drift(12))), window=6, method="sar")
    assert any("do not trust these images: Window 1." in note for note in movie.notes)
