"""Masks and weights: which pixels are bad, and in which extension or file that is kept."""

import pickle
import re

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from star_fields import burst

import napari_srhyper as sr

PLANES = {"BAD": 0, "SAT": 1, "INTRP": 2, "CR": 3, "DETECTED": 5, "CROSSTALK": 8, "NO_DATA": 9}
RUBIN = {f"HIERARCH MP_{name}": bit for name, bit in PLANES.items()}
JWST = {"TELESCOP": "JWST"}


def flagged_file(path, values, primary, own=(), dtype="u4"):
    quality = np.array([values] * 2).astype(dtype)
    hdus = [
        fits.PrimaryHDU(header=fits.Header(primary)),
        fits.ImageHDU(np.ones(quality.shape), name="SCI"),
        fits.ImageHDU(quality, fits.Header(own), name="DQ"),
    ]
    fits.HDUList(hdus).writeto(path)
    return path


@pytest.mark.parametrize(
    ("primary", "own", "kept", "bad", "rule"),
    [
        (JWST, {}, [2, 4, 2**31], [1, 512, 2**25 + 1], "JWST's rule.*DO_NOT_USE, NON_SCIENCE"),
        ({}, RUBIN, [32, 256, 288], [1, 2, 4, 8, 512, 33], "Rubin.*BAD, SAT, INTRP, CR, NO_DATA"),
        ({"INSTRUME": "ACS", "DETECTOR": "WFC"}, {}, [16, 336], [4, 512, 4096], "16, 64, 256"),
        ({"INSTRUME": "WFC3", "DETECTOR": "UVIS"}, {}, [64, 336], [32, 4112], "WFC3/UVIS"),
        ({"INSTRUME": "WFC3", "DETECTOR": "IR"}, {}, [16, 528], [256, 4144], "DrizzlePac.*IR"),
        ({"INSTRUME": "WFPC2"}, {"DETECTOR": 2}, [1024], [2, 8, 512], "WFPC2"),
        ({"INSTRUME": "ACS", "DETECTOR": "HRC"}, {}, [64], [16, 32], "ACS/HRC"),
        ({"INSTRUME": "other"}, {}, [], [1, 32, 2**31], "default: every value but 0"),
    ],
)
def test_each_mission_has_its_own_rule(tmp_path, read, primary, own, kept, bad, rule):
    stack = read(flagged_file(tmp_path / "a.fits", [0, *kept, *bad], primary, own))
    mask = pickle.loads(pickle.dumps(stack.mask))  # as it goes to a worker
    assert_array_equal(mask[0], [False] * (1 + len(kept)) + [True] * len(bad))
    (note,) = stack.notes
    assert re.search(rule, note)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i8", "f4"])
@pytest.mark.parametrize(
    ("bits", "bad"),
    [
        (6, [2, 4]),
        ("2,4", [2, 4]),
        ([2, 32768], [2, 32768]),
        ("SATURATED,JUMP_DET", [2, 4]),
        ("~1,32768", [2, 4]),
        ("0", []),
        ("~0", [1, 2, 4, 32768]),
    ],
)
def test_the_user_chooses_bits(tmp_path, dtype, bits, bad):
    values = [0, 1, 2, 4, 32768]
    stack = sr.read(flagged_file(tmp_path / "a.fits", values, JWST, dtype=dtype), mask_bits=bits)
    assert_array_equal(stack.mask[0], np.isin(values, bad))
    assert "your choice" in stack.notes[0]


def test_bits_that_cannot_apply_are_refused(tmp_path):
    with pytest.raises(sr.InputError, match=r"a.fits: .*'SATURATED'.*names from BAD, SAT"):
        sr.read(flagged_file(tmp_path / "a.fits", [0, 1], {}, RUBIN), mask_bits="SATURATED")
    with pytest.raises(sr.InputError, match="codes, not bits"):
        sr.read(flagged_file(tmp_path / "b.fits", [0, 3], {"INSTRUME": "DECam"}), mask_bits=1)
    fits.writeto(tmp_path / "c.fits", np.ones((4, 4)))
    with pytest.raises(sr.InputError, match="no mask to choose bits of"):
        sr.read(tmp_path / "c.fits", mask_bits=1)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_exttype_tells_image_mask_and_variance_apart_and_stars_stay(tmp_path, read, kind):
    frames = burst().astype(np.int32)
    quality = (frames > 150) * np.uint16(32)
    quality[:, 3, 4] |= 1
    for k, frame in enumerate(frames):
        parts = {"IMAGE": (frame, {}), "MASK": (quality[k], RUBIN), "VARIANCE": (frame + 1, {})}
        hdus = [kind(a, fits.Header(own | {"EXTTYPE": name})) for name, (a, own) in parts.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / f"{k}.fits")
    stack = read(tmp_path)
    assert_array_equal(stack.data, frames)
    assert_array_equal(stack.variance, frames + 1)
    assert np.argwhere(np.asarray(stack.mask)).tolist() == [[k, 3, 4] for k in range(6)]
    assert len(stack.notes) == 1
    assert_array_equal(read(tmp_path / "0.fits", extension="variance").data, frames[0] + 1)


def test_a_weight_extension_counts_unless_errors_are_stated(tmp_path, read):
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(np.ones((1, 3)), name="SCI")])
    hdus.append(fits.ImageHDU(np.array([[4.0, 0.5, 0]]), name="WHT"))
    hdus.writeto(tmp_path / "a.fits")
    stack = read(tmp_path / "a.fits")
    assert_array_equal(stack.variance, [[0.25, 2, np.inf]])
    assert "WHT" in stack.notes[0]
    hdus.append(fits.ImageHDU(np.full((1, 3), 3.0), name="ERR"))
    hdus.writeto(tmp_path / "b.fits")
    assert_array_equal(read(tmp_path / "b.fits").variance, 9)


def test_decam_masks_and_weights_join_their_images_by_detector(tmp_path, read, counts):
    arrays = {"i": counts.astype("f4"), "d": (counts % 3).astype("i2"), "w": 1 / (counts + 1.0)}
    for k, frames in enumerate([(0, 1), (2, 3)]):
        for letter, array in arrays.items():
            hdus = [
                fits.ImageHDU(array[frame], fits.Header({"CCDNUM": n}), name=f"N{n}")
                for n, frame in enumerate(frames, 1)
            ]
            primary = fits.PrimaryHDU(header=fits.Header({"INSTRUME": "DECam", "EXPNUM": k + 1}))
            ordered = hdus if letter == "i" else hdus[::-1]
            fits.HDUList([primary, *ordered]).writeto(tmp_path / f"c4d_{k}_oo{letter}_r.fits.fz")
    for paths in (tmp_path, sorted(tmp_path.iterdir()), sorted(tmp_path.glob("*ooi*"))):
        stack = read(paths, extension="N2")
        assert_array_equal(stack.data, counts[[1, 3]])
        assert_array_equal(stack.mask, counts[[1, 3]] % 3 != 0)
        assert_allclose(stack.variance, counts[[1, 3]] + 1.0)
        assert ["DECam" in stack.notes[0], "weight file" in stack.notes[1]] == [True, True]
    alone = read(tmp_path / "c4d_0_oow_r.fits.fz", extension="N1")
    assert_array_equal(alone.data, arrays["w"][0])


def test_wfpc2_quality_files_are_masks(tmp_path, counts):
    flags = np.resize(np.int16([0, 1024, 2]), counts[0].shape)
    for k in range(2):
        for suffix, array in {"c0m": counts[k], "c1m": flags}.items():
            primary = fits.PrimaryHDU(header=fits.Header({"INSTRUME": "WFPC2"}))
            hdus = fits.HDUList([primary, fits.ImageHDU(array, name="SCI")])
            hdus.writeto(tmp_path / f"u{k}_{suffix}.fits")
    stack = sr.read(tmp_path)
    assert_array_equal(stack.data, counts[:2])
    assert_array_equal(stack.mask, [flags == 2] * 2)


@pytest.mark.parametrize(("image", "weight"), [("", ".weight"), ("_sci", "_wht")])
def test_weight_files_are_never_frames(tmp_path, counts, image, weight):
    for k in range(3):
        fits.writeto(tmp_path / f"{k}{weight}.fits", np.full((20, 24), 0.5))
    for k in range(2):
        fits.writeto(tmp_path / f"{k}{image}.fits", counts[k])
    fits.writeto(tmp_path / "renamed.fits", counts[2], fits.Header({"PRODTYPE": "wtmap"}))
    stack = sr.read(tmp_path)
    assert_array_equal(stack.data, counts[:2])
    assert_array_equal(stack.variance, 2)
    assert stack.notes[-1] == f"Not taken as frames: 2{weight}.fits, renamed.fits."
    fits.writeto(tmp_path / f"0{weight}.fits", np.ones((5, 5)), overwrite=True)
    with pytest.raises(sr.InputError, match=rf"0{weight}.fits: .*shape \(5, 5\)"):
        sr.read(tmp_path)
