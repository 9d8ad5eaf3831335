import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import napari_srhyper as sr

SHAPE = (20, 24)
DARK = np.random.default_rng(0).uniform(400, 600, SHAPE)
FLAT = np.random.default_rng(1).uniform(0.7, 1.3, SHAPE)


def folder_of(folder, frames, prefix="", **cards):
    folder.mkdir(exist_ok=True)
    for k, frame in enumerate(frames):
        fits.writeto(folder / f"{prefix}{k}.fits", frame, fits.Header(cards))
    return folder


@pytest.fixture
def lights(tmp_path, counts):
    return folder_of(tmp_path / "lights", counts, IMAGETYP="Light Frame", EXPTIME=60)


@pytest.mark.parametrize("form", ["folder", "list", "cube", "tiff", "among the lights"])
def test_darks_are_averaged_without_their_cosmic_rays(tmp_path, monkeypatch, lights, form):
    monkeypatch.setattr("napari_srhyper.stacks.masters.BAND_VALUES", 3000)
    darks = np.random.default_rng(2).normal(DARK, 5, (16, *SHAPE)).round().astype(np.uint16)
    mean = darks.mean(0)
    darks[3, 4:9, 7] = 60000
    if form in ("cube", "tiff"):
        path = tmp_path / ("darks.fits" if form == "cube" else "darks.tif")
        (fits.writeto if form == "cube" else tifffile.imwrite)(path, darks)
    else:
        folder = lights if form == "among the lights" else tmp_path / "darks"
        path = folder_of(folder, darks, "dark", IMAGETYP="Dark Frame", EXPTIME=60)
    stack = sr.read(lights, dark=list(path.iterdir()) if form == "list" else path)
    assert abs(stack.dark - mean).max() < 3
    assert np.std(stack.dark - DARK) < 1.1 * 5 / 4  # a median would have 1.25
    assert stack.notes[-1] == "Combined 16 darks."
    assert len(stack.data) == 5


def test_twilight_flats_lose_their_bias_their_levels_and_their_stars(tmp_path, lights):
    flats = DARK + FLAT * np.linspace(30000, 3000, 7)[:, None, None]
    flats[2, 5, 5] *= 2
    flat, bias = folder_of(tmp_path / "flats", flats), folder_of(tmp_path / "bias", [DARK] * 2)
    stack = sr.read(lights, flat=flat, flat_dark=bias)
    assert_allclose(stack.flat, FLAT / np.median(FLAT), rtol=2e-3)
    assert stack.notes == ("Combined 7 flats.",)
    assert "No dark or bias was subtracted" in sr.read(lights, flat=flat).notes[-1]


def test_colours_are_not_combined_with_each_other(tmp_path):
    colours = DARK * np.array([1, 2, 3])[:, None, None]
    lights = folder_of(tmp_path / "lights", [colours] * 2)
    assert_array_equal(sr.read(lights, dark=lights / "0.fits").dark, colours)
    stack = sr.read(lights, dark=lights, flat=lights)
    assert_allclose(stack.dark, colours, rtol=1e-6)
    assert_allclose(stack.flat, [DARK / np.median(DARK)] * 3, rtol=1e-6)


def test_darks_of_another_exposure_time_are_noted(tmp_path, lights):
    darks = folder_of(tmp_path / "darks", [DARK], EXPTIME=10)
    assert "10 s and the frames for 60 s" in sr.read(lights, dark=darks).notes[0]


def test_what_makes_no_master_is_refused(tmp_path, lights):
    darks = folder_of(tmp_path / "darks", [DARK], "short", EXPTIME=10)
    mixed = folder_of(tmp_path / "mixed", [DARK], "bias", IMAGETYP="BIAS")
    causes = {
        "10 to 60 s": {"dark": folder_of(darks, [DARK], "long", EXPTIME=60)},
        "bias and flat frames": {"dark": folder_of(mixed, [DARK], "flat", IMAGETYP="FLAT")},
        r"small: The flat has shape \(5, 24\)": {"flat": folder_of(tmp_path / "small", [FLAT[:5]])},
        "holds no light": {"flat": darks, "flat_dark": darks / "long0.fits"},
        "but no flat": {"flat_dark": darks},
    }
    for cause, options in causes.items():
        with pytest.raises(sr.InputError, match=cause):
            sr.read(lights, **options)
