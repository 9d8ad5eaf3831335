import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.stack import Exposure

AWKWARD = ("GFP 'µ' 50%20", '=1+1 <b>&"x"</b>\n' + "long " * 20 + "end")


@pytest.fixture
def plane(result):
    """A result with an uncertainty, and a corner that no frame saw."""
    coverage = result.coverage.copy()
    coverage[:2, :4] = 0
    return replace(result, coverage=coverage, uncertainty=np.full_like(result.image, 8))


def spread(plane, axes, leading, window=None, **calibration):
    """A stack's result whose planes are `plane` times 1, 2, 3..."""
    shape = (*leading, 40, 48) + (3,) * axes.endswith("S")
    layout = Layout(sr.Stack(np.zeros(shape), axes, **calibration), 0, window)
    indices = enumerate(np.ndindex(layout.shape), 1)
    planes = {index: replace(plane, image=plane.image * n) for n, index in indices}
    return sr.StackResult(plane.settings, layout, planes)


def seen(result, name="image"):
    return np.where(result.array("coverage") > 0, result.array(name), np.nan)


@pytest.mark.parametrize("flux", [False, True])
def test_fits_holds_the_image_first_then_errors_coverage_frames_and_settings(tmp_path, plane, flux):
    header = {"OBJECT": "M13", "BUNIT": "adu", "MAGZERO": 25.0, "EXPNUM": 3}
    result = spread(plane, "IYX", [6], value_unit="adu", exposures=(Exposure(header=header),))
    sr.write(tmp_path / "a.fits", replace(result, wcs=sky_wcs((80, 96))), flux=flux)
    with fits.open(tmp_path / "a.fits") as hdus:
        hdus.verify("exception")
        assert [hdu.name for hdu in hdus] == ["PRIMARY", "ERR", "COVERAGE", "FRAMES", "SETTINGS"]
        assert_allclose(hdus[0].data, seen(result) / (4 if flux else 1))
        assert_allclose(hdus["ERR"].data, seen(result, "uncertainty") / (4 if flux else 1))
        assert_array_equal(hdus["COVERAGE"].data, plane.coverage)
        assert_array_equal(hdus["FRAMES"].data["dx"], plane.shifts[:, 1])
        assert json.loads(hdus["SETTINGS"].data["json"][0])["method"] == "sar"
        written = hdus[0].header
        assert (written["OBJECT"], written["BUNIT"]) == ("M13", "adu")
        assert written["SRVALUES"].startswith("flux" if flux else "surface brightness")
        assert ("MAGZERO" in written) == flux
        assert written["CRVAL1"] == hdus["ERR"].header["CRVAL1"] == 150
    again = sr.read(tmp_path / "a.fits")
    assert (again.axes, again.has_wcs, again.value_unit) == ("YX", True, "adu")
    assert np.nanmax(again.variance) == (4 if flux else 64)


@pytest.mark.parametrize("name", ["a.ome.tif", "A.FITS", "a.ome.zarr"])
def test_a_movie_of_two_channels_reopens_with_its_calibration(tmp_path, plane, monkeypatch, name):
    monkeypatch.setattr("napari_srhyper.io.contents.BAND_VALUES", 3000)
    units = ("s", "pixel", "micrometer", "µm")
    result = spread(
        plane, "TCYX", [18, 2], 6, scale=(2, 1, 0.3, 0.2), units=units, channel_names=AWKWARD
    )
    sr.write(tmp_path / name, result)
    again = sr.read(tmp_path / name)
    assert (again.axes, again.units) == ("TCYX", ("s", "pixel", "um", "um"))
    assert again.scale == pytest.approx((12, 1, 0.15, 0.1))
    assert [x.split() for x in again.channel_names] == [x.split() for x in AWKWARD]
    assert_array_equal(again.data, seen(result))


def test_ome_tiff_holds_the_image_first_then_errors_coverage_frames_and_settings(tmp_path, plane):
    sr.write(tmp_path / "a.tif", plane)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert [series.name for series in tiff.series] == ["image", "uncertainty", "coverage"]
        assert_array_equal(tiff.asarray(), np.where(plane.coverage, plane.image, np.nan))
        assert_array_equal(tiff.series[2].asarray(), plane.coverage)
        assert "PhysicalSizeX" not in tiff.ome_metadata
        annotations = tifffile.xml2dict(tiff.ome_metadata)["OME"]["StructuredAnnotations"]
    frames, settings = (comment["Value"] for comment in annotations["CommentAnnotation"])
    assert frames.startswith("frame,used,dy,dx")
    assert json.loads(settings)["factor"] == 2


@pytest.mark.parametrize("name", ["a.ome.tif", "a.fits"])
def test_colours_and_angular_pixels_reopen(tmp_path, plane, name):
    units = ("pixel", "arcsec", "arcsec", "pixel")
    result = spread(plane, "IYXS", [6], scale=(1, 5, 5, 1), units=units)
    sr.write(tmp_path / name, result)
    again = sr.read(tmp_path / name)
    assert (again.pixel_size, again.unit) == ((2.5, 2.5), "arcsec")
    assert_array_equal(again.data, np.moveaxis(seen(result), -1, 0))


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, plane, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.fits").write_text("earlier")
    monkeypatch.setattr("napari_srhyper.io.fits_writer.full_table", full_disk)
    with pytest.raises(sr.InputError, match=r"a.fits cannot be written: No space"):
        sr.write(tmp_path / "a.fits", plane)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_what_cannot_be_written_is_refused(tmp_path, plane):
    with pytest.raises(sr.InputError, match="End the name in"):
        sr.write(tmp_path / "a.png", plane)
    with pytest.raises(sr.InputError, match="MJy/sr, a surface brightness"):
        sr.write(tmp_path / "a.fits", spread(plane, "IYX", [6], value_unit="MJy/sr"), flux=True)
    with pytest.raises(sr.InputError, match="Save as FITS"):
        sr.write(tmp_path / "a.tif", spread(plane, "TECZYX", [12, 2, 2, 2], 6))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_positions_are_images_of_their_own_and_channels_keep_their_facts(tmp_path, plane, name):
    facts = {
        "position_names": ("A01", "<B> & 2"),
        "channel_names": ("DAPI", "actin"),
        "channel_colours": ("#00ffff", "#ff8000"),
        "wavelengths": (461.0, None),
    }
    result = spread(plane, "TRCYX", [6, 2, 2], **facts)
    for _ in range(2):  # the second replaces the first
        sr.write(tmp_path / name, result)
    again = sr.read(tmp_path / name)
    assert again.axes == "RCYX"
    assert {key: getattr(again, key) for key in facts} == facts
    assert_array_equal(again.data, seen(result))
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("axes", ["TZCYX", "TCZYX"])
def test_a_tiff_also_has_what_imagej_reads(tmp_path, plane, axes):
    sizes = {"T": 6, "Z": 3, "C": 2}
    result = spread(
        plane,
        axes,
        [sizes[letter] for letter in axes[:3]],
        scale=(1, 500, 500, 0.4, 0.2),
        units=("s", "nm", "nm", "um", "um"),
        channel_names=("DAPI", "GFP"),
    )
    sr.write(tmp_path / "a.tif", result)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        stated, page = tiff.imagej_metadata, tiff.pages.first
        assert (stated["images"], stated["channels"], stated["slices"]) == (6, 2, 3)
        assert (stated["unit"], stated["spacing"]) == ("um", pytest.approx(0.5))
        assert page.resolution == pytest.approx((10, 5))
        assert [table[:, -1].tolist() for table in stated["LUTs"]] == [[0, 0, 255], [0, 255, 0]]
        # ImageJ reads all planes as one block from the first page.
        block = np.fromfile(
            tmp_path / "a.tif", "<f4", result.image.size, offset=page.dataoffsets[0]
        )
    assert_array_equal(block, np.moveaxis(seen(result), result.axes.index("C"), 1).ravel())


def test_ome_zarr_has_the_axes_in_its_own_order_and_lies_over_its_source(tmp_path, plane):
    units = ("s", "um", "pixel", "um", "um")
    result = spread(plane, "TZCYX", [6, 3, 2], scale=(1, 2, 1, 0.4, 0.4), units=units)
    sr.write(tmp_path / "a.ome.zarr", result, flux=True)
    root = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    (image,) = root.attrs["multiscales"]
    scale, start = image["datasets"][0]["coordinateTransformations"]
    assert "".join(axis["name"] for axis in image["axes"]) == "czyx"
    assert scale["scale"] == pytest.approx([1, 2, 0.2, 0.2])
    assert start["translation"] == pytest.approx([0, 0, -0.1, -0.1])
    assert_array_equal(root["0"], seen(result).swapaxes(0, 1) / 4)
    assert_array_equal(root["coverage/0"][1, 2], plane.coverage)
    assert_array_equal(root["uncertainty/0"][0, 0, 5], 2)
    assert root.attrs["napari-srhyper"]["settings"]["factor"] == 2


def test_a_folder_that_is_not_zarr_is_never_replaced(tmp_path, plane):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr" / "notes.txt").write_text("mine")
    with pytest.raises(sr.InputError, match="is a folder"):
        sr.write(tmp_path / "a.zarr", plane)
    assert (tmp_path / "a.zarr" / "notes.txt").read_text() == "mine"
