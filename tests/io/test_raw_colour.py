"""Raw colour frames, each checked by what lies under the pattern that the stack states."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_array_equal
from star_fields import burst

import napari_srhyper as sr
from napari_srhyper.model.bayer import MOSAICS

LEVELS = {"R": 900, "G": 500, "B": 100}


def sensor(mosaic, shape):
    cell = np.reshape([LEVELS[colour] for colour in mosaic], (2, 2))
    return np.tile(cell, shape)[: shape[0], : shape[1]].astype(np.uint16)


def save_dng(path, values, pattern, black=(0, 0, 0, 0), margin=0):
    side = round(len(pattern) ** 0.5)
    tags = [
        (33421, "H", 2, (side, side)),
        (33422, "B", len(pattern), ["RGB".index(colour) for colour in pattern]),
        (33434, "2I", 1, (1, 4)),  # exposure time
        (50706, "B", 4, (1, 4, 0, 0)),  # DNG version
        (50708, "s", 0, "Test camera"),
        (50713, "H", 2, (2, 2)),
        (50714, "H", 4, black),
        (50717, "H", 1, 4000),  # white level
        (50829, "H", 4, (margin, margin, *np.add(values.shape, margin))),  # visible area
    ]
    stored = np.pad(values, (margin, 0))
    tifffile.imwrite(path, stored, photometric="cfa", metadata=None, extratags=tags)
    return path


@pytest.mark.parametrize("height", [8, 9])
@pytest.mark.parametrize("order", ["TOP-DOWN", "BOTTOM-UP", None])
@pytest.mark.parametrize(("y", "x"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_fits_offsets_and_row_order_give_the_stored_pattern(tmp_path, y, x, order, height):
    picture = sensor("GRBG", (12, 12))[y : y + height, x : x + 10]
    cards = {"BAYERPAT": "GRBG", "XBAYROFF": x, "YBAYROFF": y, "ROWORDER": order}
    header = fits.Header({key: value for key, value in cards.items() if value})
    for k in range(2):
        fits.writeto(tmp_path / f"{k}.fits", picture[:: -1 if order == "BOTTOM-UP" else 1], header)
    stack = sr.read(tmp_path)
    assert_array_equal(stack.data[1], sensor(stack.mosaic, (height, 10)))


def test_fits_that_is_no_bayer_mosaic_has_none_and_mixed_files_are_refused(tmp_path):
    def saved(name, shape, **cards):
        fits.writeto(tmp_path / name, np.zeros(shape), fits.Header(cards))
        return tmp_path / name

    cubes = [saved(f"{k}.fits", (3, 8, 8), BAYERPAT="RGGB") for k in range(2)]
    assert sr.read(cubes).mosaic is None
    odd = sr.read(saved("odd.fits", (8, 8), BAYERPAT="CYGM"))
    assert odd.mosaic is None and "BAYERPAT is CYGM" in odd.notes[0]
    with pytest.raises(sr.InputError, match="has mosaic"):
        sr.read([saved(f"{mosaic}.fits", (8, 8), BAYERPAT=mosaic) for mosaic in MOSAICS])


@pytest.mark.parametrize("mosaic", MOSAICS)
def test_camera_raw_is_the_visible_area_less_its_black_level(tmp_path, read, mosaic):
    light, black = sensor(mosaic, (32, 40)).astype(int), (200, 210, 220, 230)
    light[5, 6] = -7
    for k in range(2):
        stored = light + np.tile(np.reshape(black, (2, 2)), (16, 20))
        save_dng(tmp_path / f"P{k}.DNG", stored.astype(np.uint16), mosaic, black, margin=4)
    stack = read(tmp_path)
    assert (stack.axes, stack.mosaic, stack.saturation) == ("IYX", mosaic, 4000 - 230)
    assert stack.exposures[0].header["EXPTIME"] == 0.25
    assert_array_equal(stack.data[1, 3:, 5:], light[3:, 5:])


def test_camera_raw_that_cannot_be_used_is_refused(tmp_path, monkeypatch):
    x_trans = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"
    with pytest.raises(sr.InputError, match="not a 2 x 2 Bayer"):
        sr.read(save_dng(tmp_path / "a.dng", np.ones((36, 36), np.uint16), x_trans))
    path = save_dng(tmp_path / "a.dng", sensor("RGGB", (32, 40)), "RGGB")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(sr.InputError, match=r"a.dng.* is truncated"):
        sr.read(path)
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(sr.InputError, match=r"pip install rawpy$"):
        sr.read(path)


def test_the_stack_s_saturation_acts_unless_a_setting_overrides_it():
    stack = sr.Stack(burst(), saturation=600)
    for given, used in ((None, 600), (700, 700)):
        result = sr.reconstruct_stack(stack, method="sar", saturation=given)
        assert result.first.settings.saturation == used
    with pytest.raises(sr.InputError, match="mosaic cannot be 'RGB'"):
        replace(stack, mosaic="RGB")
