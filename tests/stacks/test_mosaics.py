"""Which pattern a stack is taken to have, and what is made of its colours."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from astropy.io import fits
from colour_bursts import colour_burst, filters, picture
from numpy.testing import assert_allclose
from scipy import ndimage

import napari_srhyper as sr
from napari_srhyper import cli
from napari_srhyper.measure.mosaic import demosaiced_from, seen_mosaic
from napari_srhyper.model.bayer import MOSAICS
from napari_srhyper.stacks.colour import find_mosaic
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.remosaic import measured_values


@pytest.fixture(scope="module")
def burst():
    return colour_burst(picture(120), factor=1, count=6)


def demosaiced(raw, mosaic):
    """Green by its neighbours, and red and blue by their difference from it."""
    sees = filters(mosaic, raw.shape[1:]) == np.arange(3)[:, None, None, None]
    tent = np.outer(*[(1, 2, 1)] * 2)[None]

    def filled(values, known):
        sums, counts = (ndimage.convolve(a * known, tent) for a in (values, np.ones_like(raw)))
        return np.where(known, values, sums / counts)

    green = filled(raw, sees[1])
    return np.stack([green + filled(raw - green, known) for known in sees], axis=-1)


def found(data, stated=None, **settings):
    stack = sr.Stack(data, "TYXS"[: data.ndim], mosaic=stated)
    return find_mosaic(Layout(stack, 0), sr.Settings(**settings))


@pytest.mark.parametrize("mosaic", MOSAICS)
def test_the_greens_of_raw_frames_show_and_all_colours_of_demosaiced_ones(burst, mosaic):
    raw = burst.raw(2, mosaic)
    assert seen_mosaic(raw[:2]) == ("GRBG" if mosaic[0] == "G" else "RGGB", True)
    assert demosaiced_from(demosaiced(raw[:2], mosaic).round()) == mosaic


def test_grey_frames_and_true_rgb_frames_show_no_mosaic(burst):
    rng, (y, x) = np.random.default_rng(0), np.indices(burst.clean.shape[2:]) % 2
    grey = burst.clean[1, :2] + rng.normal(0, 2, burst.clean[1, :2].shape)
    for fault in (0, 30 * x, 30 * y, 30 * y + 12 * x, 0.01 * grey * (x == y), np.nan):
        assert seen_mosaic(grey + fault) is None
    assert not any(seen_mosaic(rng.normal(size=(2, n, n))) for n in (8, 16, 32, 48) * 25)
    rgb = np.moveaxis(burst.clean[:, :2], 0, -1)
    for frames in (rgb, rgb + rng.normal(0, 2, rgb.shape), rgb.repeat(2, 1).repeat(2, 2), 0 * rgb):
        assert demosaiced_from(frames) is None


def test_the_setting_overrides_the_file_which_overrides_the_pixels(burst):
    raw = burst.raw(2, "BGGR")
    for data in (raw, np.stack([raw] * 3, axis=-1)):  # or saved as RGB
        mosaic, (note,) = found(data)
        assert mosaic == "RGGB" and "swapped, set the mosaic to BGGR" in note
    assert found(raw, "BGGR") == found(raw, "RGGB", mosaic="BGGR") == ("BGGR", ())
    assert found(raw, "BGGR", mosaic="none") == ("none", ())
    mosaic, (note,) = found(raw[:, ::-1], "BGGR")
    assert mosaic == "BGGR" and "other diagonal" in note and "GRBG" in note


def test_demosaiced_frames_give_what_their_raw_frames_do(burst):
    raw = burst.raw(2, "GRBG")
    rgb, wanted = demosaiced(raw, "GRBG"), burst.run(raw, mosaic="GRBG", method="sar")
    planar = sr.Stack(np.moveaxis(rgb, -1, 1), "TCYX", channel_names=("red", "green", "blue"))
    assert_allclose(burst.run(rgb, method="sar").image, wanted.image, atol=1e-3)
    assert_allclose(np.dstack(burst.run(planar, method="sar").image), wanted.image, atol=1e-3)
    assert_allclose(burst.run(wanted.source, method="sar").image, wanted.image, atol=1e-3)
    lazy = measured_values(da.from_array(planar.data), 1, "GRBG")
    assert_allclose(np.asarray(lazy[1:3, 3:20:3, 5:]), raw[1:3, 3:20:3, 5:])


def test_a_movie_of_raw_frames_is_in_colour(burst):
    result = burst.run(burst.raw(2), mosaic="RGGB", method="sar", window=3)
    assert result.axes == "TYXS"
    assert all(burst.error(image).max() < 0.12 * burst.truth.std() for image in result.image)
    assert list(result.fits.values()) == ["Window 0", "Window 1"]
    assert result.table["frame"] == [*range(6)] and "colour" not in result.summary((1, 2))


@pytest.mark.parametrize(("order", "name"), [("BOTTOM-UP", "a.fits"), ("TOP-DOWN", "a.ome.tif")])
def test_the_command_takes_fits_patterns_and_saves_colour(burst, tmp_path, order, name):
    rows = np.s_[:: -1 if order == "BOTTOM-UP" else 1]
    header = fits.Header({"BAYERPAT": "RGGB", "XBAYROFF": 1, "ROWORDER": order})
    (tmp_path / "raw").mkdir()
    for k, frame in enumerate(burst.raw(2)):
        fits.writeto(tmp_path / f"raw/{k}.fits", frame[rows, 1:], header)
    arguments = [tmp_path / "raw", "-o", tmp_path / name, "--factor", 1, "--method", "sar"]
    assert cli.main([*map(str, arguments), "--psf", "gaussian:0.8"]) == 0
    saved = sr.read(tmp_path / name)
    assert saved.channel_count == 3 and saved.mosaic is None
    image = np.moveaxis(np.asarray(saved.data), saved.channel_axis, -1)[rows]
    assert replace(burst, truth=burst.truth[:, 1:]).error(image).max() < 0.12 * burst.truth.std()
