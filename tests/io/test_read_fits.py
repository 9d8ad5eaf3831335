import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from numpy.testing import assert_allclose, assert_array_equal
from star_fields import sky_wcs

import napari_srhyper as sr


def save(path, *hdus):
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


@pytest.mark.parametrize(
    "name", ["a.fits", "a.FIT", "a.Fts", "a.fits.gz", "A.FITS.GZ", "a.fits.fz"]
)
def test_an_unsigned_cube_keeps_its_values_and_row_order(tmp_path, read, counts, name):
    kind = fits.CompImageHDU if name.endswith("fz") else fits.ImageHDU
    content = save(tmp_path / "plain", kind(counts)).read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name.lower() else content)
    data = read(tmp_path / name).data
    assert data.dtype == np.uint16
    assert_array_equal(data, counts)
    assert_array_equal(data[1:4, 3:9, 5:20], counts[1:4, 3:9, 5:20])


def test_scaled_and_blank_values(tmp_path, read):
    hdu = fits.PrimaryHDU(np.array([[[1, 2], [3, -99]]] * 2, np.int16))
    hdu.header.update(BSCALE=0.5, BZERO=10, BLANK=-99)
    hdu.writeto(tmp_path / "a.fits")
    assert_array_equal(read(tmp_path / "a.fits").data[1], [[10.5, 11], [11.5, np.nan]])


def test_science_extensions_of_all_files_are_frames_with_variance_and_mask(tmp_path, read, counts):
    errors, flags = counts // 2, (counts % 7 == 0) * np.int16(4)
    for name, frames in (("a", [0, 1, 2]), ("b", [3]), ("c", [4])):
        hdus = [
            fits.ImageHDU(array[k], name=kind, ver=version)
            for version, k in enumerate(frames, 1)
            for kind, array in (("SCI", counts), ("ERR", errors), ("DQ", flags))
        ]
        save(tmp_path / f"{name}.fits", *hdus[: -1 if name == "c" else None])
    flags[4] = 0
    stack = read(tmp_path)
    assert [e.name for e in stack.exposures][2:4] == ["a.fits[7]", "b.fits"]
    assert_array_equal(stack.data, counts)
    assert_allclose(stack.variance, errors.astype(float) ** 2, rtol=1e-6)
    assert_array_equal(stack.mask, flags != 0)


def test_masks_without_versions_pair_by_order_and_one_mask_serves_a_cube(tmp_path, read, counts):
    flags = (counts % 3).astype(np.uint8)
    pairs = [
        (fits.ImageHDU(counts[k], name="SCI"), fits.ImageHDU(flags[k], name="DQ")) for k in (0, 1)
    ]
    assert_array_equal(read(save(tmp_path / "a.fits", *pairs[0], *pairs[1])).mask, flags[:2] > 0)
    cube = save(tmp_path / "b.fits", fits.ImageHDU(counts), fits.ImageHDU(flags[0], name="MASK"))
    assert_array_equal(read(cube).mask, [flags[0] > 0] * 5)


def test_empty_error_and_quality_extensions_say_nothing(tmp_path, counts):
    empty = [fits.ImageHDU(name=name) for name in ("ERR", "DQ")]
    stack = sr.read(save(tmp_path / "a.fits", fits.ImageHDU(counts, name="SCI"), *empty))
    assert stack.variance is None and stack.mask is None


@pytest.mark.parametrize(
    ("kind", "value"), [(StdDevUncertainty, 2), (VarianceUncertainty, 4), (InverseVariance, 0.25)]
)
def test_ccddata_uncertainties_become_variances(tmp_path, counts, kind, value):
    image, bad = counts[0].astype(float), counts[0] % 5 == 0
    uncertainty = kind(np.full(image.shape, value))
    CCDData(image, unit="adu", mask=bad, uncertainty=uncertainty).write(tmp_path / "a.fits")
    stack = sr.read(tmp_path / "a.fits")
    assert (stack.axes, stack.value_unit) == ("YX", "adu")
    assert_array_equal(stack.variance, 4)
    assert_array_equal(stack.mask, bad)


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ([{"EXTNAME": "SCI", "EXTVER": n, "CCDCHIP": n} for n in (1, 2)], "different detectors"),
        ([{"EXTNAME": "IMAGE"}, {"EXTNAME": "BACKGROUND"}], "different names"),
    ],
)
def test_images_that_are_not_frames_must_be_chosen(tmp_path, counts, cards, cause):
    hdus = [fits.ImageHDU(counts[k], fits.Header(own)) for k, own in enumerate(cards)]
    path = save(tmp_path / "a.fits", *hdus)
    with pytest.raises(sr.InputError, match=f"a.fits: .*{cause}.*extension"):
        sr.read(path)
    for choice in (2, f"{hdus[1].name.lower()}, {hdus[1].ver}"):
        assert_array_equal(sr.read(path, extension=choice).data, counts[1])


def test_a_spectral_cube_opens_but_its_channels_are_not_taken_for_frames(tmp_path, counts):
    header = sky_wcs((20, 24)).to_header()
    del header["WCSAXES"]
    header.update(CTYPE3="FREQ", CTYPE4="STOKES")
    fits.writeto(tmp_path / "a.fits", counts[None], header)
    stack = sr.read(tmp_path / "a.fits")
    assert (stack.axes, stack.unit, stack.has_wcs) == ("EYX", "arcsec", True)
    assert stack.pixel_size == pytest.approx((1, 1))
    with pytest.raises(sr.InputError, match="spectral"):
        stack.find_frame_axis()


def test_a_target_pixel_file(tmp_path, read, counts):
    columns = [
        fits.Column(name, "480E", "e-/s", dim="(24,20)", array=array)
        for name, array in (("FLUX", counts), ("FLUX_ERR", np.full(counts.shape, 3)))
    ]
    aperture = fits.ImageHDU(counts[0], sky_wcs((20, 24)).to_header(), name="APERTURE")
    stack = read(save(tmp_path / "a.fits", fits.BinTableHDU.from_columns(columns), aperture))
    assert (stack.axes, stack.value_unit, stack.has_wcs) == ("TYX", "e-/s", True)
    assert_array_equal(stack.data, counts)
    assert_array_equal(stack.variance, 9)


@pytest.mark.parametrize("form", ["plain", "tiles", "gzip"])
def test_a_file_that_is_cut_anywhere_is_named(tmp_path, counts, form):
    kind = fits.CompImageHDU if form == "tiles" else fits.ImageHDU
    whole = save(tmp_path / "whole", *(kind(frame) for frame in counts[:2])).read_bytes()
    if form == "gzip":
        whole = gzip.compress(whole)
    lengths = range(50, len(whole), 499) if form == "gzip" else (50, 3000, 6000, 8643, 9999, 12000)
    for length in lengths:
        (tmp_path / "cut.fits").write_bytes(whole[:length])
        with pytest.raises(sr.InputError, match=r"cut.fits: .*truncated"):
            sr.read(tmp_path / "cut.fits")


@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_missing_padding_and_a_malformed_card_lose_nothing(tmp_path, read, counts):
    fits.writeto(tmp_path / "a.fits", counts[0], fits.Header({"OBJECT": "M13"}))
    content = (tmp_path / "a.fits").read_bytes().replace(b"'M13     '", b"M 13      ")
    (tmp_path / "a.fits").write_bytes(content[: 2880 + counts[0].nbytes])
    assert_array_equal(read(tmp_path / "a.fits").data, counts[0])


def test_a_file_without_images_says_so(tmp_path):
    with pytest.raises(sr.InputError, match=r"a.fits: It holds no image"):
        sr.read(save(tmp_path / "a.fits"))


@pytest.mark.parametrize(("key", "trait"), [("FILTER", "filter"), ("BUNIT", "unit")])
def test_the_exposure_that_differs_is_named(tmp_path, counts, key, trait):
    for k, value in enumerate("abb"):
        fits.writeto(tmp_path / f"{k}.fits", counts[k], fits.Header({key: value}))
    with pytest.raises(sr.InputError, match=f"0.fits has {trait} a, but .*1.fits has {trait} b"):
        sr.read(tmp_path)


def test_an_image_and_its_mask_file_are_not_two_frames(tmp_path, counts):
    for name, dtype in (("image", "f4"), ("mask", "i2")):
        fits.writeto(tmp_path / f"{name}.fits", counts[0].astype(dtype), fits.Header({"EXPNUM": 7}))
    with pytest.raises(sr.InputError, match="parts of exposure 7"):
        sr.read(tmp_path)


def test_darks_and_earlier_results_in_a_folder_are_skipped_and_named(tmp_path, counts, result):
    for k, kind in enumerate(["Light Frame", "Dark Frame", "Light Frame"]):
        fits.writeto(tmp_path / f"{k}.fits", counts[k], fits.Header({"IMAGETYP": kind}))
    sr.write(tmp_path / "out.fits", result)
    stack = sr.read(tmp_path)
    assert_array_equal(stack.data, counts[[0, 2]])
    assert stack.notes == ("Not taken as frames: 1.fits, out.fits.",)
