import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import napari_srhyper as sr

STORAGE = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "bare": {"metadata": None},
    "lzw": {"compression": "lzw", "rowsperstrip": 4, "metadata": None},
    "tiles": {"compression": "zlib", "tile": (16, 16)},
    "ome": {"ome": True, "metadata": {"axes": "TYX"}},
    "compressed ome": {"ome": True, "compression": "zlib", "metadata": {"axes": "TYX"}},
    "imagej": {"imagej": True, "metadata": {"axes": "TYX"}},
    "large imagej": {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}},
}


@pytest.mark.parametrize("storage", STORAGE)
def test_every_storage_gives_the_same_crops(tmp_path, read, counts, storage):
    tifffile.imwrite(tmp_path / "a.TIF", counts, **STORAGE[storage])
    stack = read(tmp_path / "a.TIF")
    assert stack.find_frame_axis() == 0
    assert_array_equal(stack.data, counts)
    assert_array_equal(stack.data[1:, 3:18, 5:20], counts[1:, 3:18, 5:20])


@pytest.mark.parametrize("storage", STORAGE)
def test_a_cut_file_is_named_or_has_lost_no_pixel(tmp_path, counts, storage):
    tifffile.imwrite(tmp_path / "a.tif", counts, **STORAGE[storage])
    whole, refused = (tmp_path / "a.tif").read_bytes(), 0
    lengths = range(3, len(whole), 149)
    for length in lengths:
        (tmp_path / "a.tif").write_bytes(whole[:length])
        try:
            assert_array_equal(sr.read(tmp_path / "a.tif").data, counts)
        except sr.InputError as error:
            assert "a.tif" in str(error) and "truncated" in str(error)
            refused += 1
    assert refused > 0.8 * len(lengths)


def test_ome_axes_pixel_size_and_channel_names(tmp_path, read):
    data = np.arange(4 * 2 * 3 * 8 * 9, dtype=np.uint16).reshape(4, 2, 3, 8, 9)
    sizes = {"PhysicalSizeX": 110, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.12}
    others = {"PhysicalSizeZ": 0.5, "TimeIncrement": 2, "Channel": {"Name": ["GFP", "µ & <b>"]}}
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        data,
        photometric="minisblack",
        metadata={"axes": "TCZYX"} | sizes | others,
    )
    stack = read(tmp_path / "a.ome.tif")
    assert (stack.axes, stack.channel_names) == ("TCZYX", ("GFP", "µ & <b>"))
    assert stack.scale == pytest.approx((2, 1, 0.5, 120, 110))
    assert stack.units == ("s", "pixel", "um", "nm", "nm")
    assert_array_equal(stack.data[:, 1, 2], data[:, 1, 2])


def test_imagej_axes_pixel_size_and_channel_names(tmp_path):
    metadata = {"axes": "TCYX", "unit": "\\u00B5m", "finterval": 3, "Labels": ["a", "b"] * 5}
    data = np.zeros((5, 2, 8, 9), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 5), metadata=metadata)
    stack = sr.read(tmp_path / "a.tif")
    assert (stack.axes, stack.channel_names, stack.unit) == ("TCYX", ("a", "b"), "um")
    assert stack.scale == pytest.approx((3, 1, 0.2, 0.25))


@pytest.mark.parametrize(("spacing", "axes"), [({}, "QYX"), ({"spacing": 0.3}, "ZYX")])
def test_imagej_slices_are_frames_only_without_a_z_step(tmp_path, counts, spacing, axes):
    tifffile.imwrite(tmp_path / "a.tif", counts, imagej=True, metadata={"axes": "ZYX"} | spacing)
    stack = sr.read(tmp_path / "a.tif")
    assert stack.axes == axes
    assert any("focal planes" in note for note in stack.notes) == (axes == "QYX")


@pytest.mark.parametrize(("unit", "expected"), [("INCH", (1, "pixel")), ("CENTIMETER", (5, "um"))])
def test_dots_per_inch_are_not_a_pixel_size(tmp_path, counts, unit, expected):
    tifffile.imwrite(tmp_path / "a.tif", counts, resolution=(2000, 2000), resolutionunit=unit)
    stack = sr.read(tmp_path / "a.tif")
    assert (round(stack.pixel_size[1], 6), stack.unit) == expected


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("planar", "axes"), [("contig", "QYXS"), ("separate", "QSYX")])
def test_rgb(tmp_path, read, counts, compression, planar, axes):
    data = np.stack([counts, counts // 2, counts // 3], axis=axes.index("S"))
    options = {"photometric": "rgb", "planarconfig": planar, "compression": compression}
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    stack = read(tmp_path / "a.tif")
    green = stack.select("data", tuple(1 if axis == "S" else slice(None) for axis in axes))
    assert stack.axes == axes
    assert_array_equal(green[:, 2:9, 4:], counts[:, 2:9, 4:] // 2)


def test_opacity_is_not_a_colour(tmp_path, read, counts):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([counts] * 4, -1), photometric="rgb")
    assert_array_equal(read(tmp_path / "a.tif").data, np.stack([counts] * 3, -1))


@pytest.mark.parametrize(("ome", "axes"), [(False, "QYX"), (True, "RYX")])
def test_images_that_were_written_one_by_one(tmp_path, read, counts, ome, axes):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as tiff:
        for frame in counts:
            tiff.write(frame)
        if not ome:
            tiff.write(counts[0, ::4, ::4], subfiletype=1)  # a thumbnail
    stack = read(tmp_path / "a.tif")
    assert stack.axes == axes
    assert_array_equal(stack.data, counts)


def test_pages_of_different_sizes_are_refused(tmp_path, counts):
    for frame in (counts[0], counts[1], counts[2, 1:]):
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True, metadata=None)
    with pytest.raises(sr.InputError, match=r"a.tif: Its images differ in size"):
        sr.read(tmp_path / "a.tif")


def test_an_ome_set_over_several_files_opens_once_and_must_be_complete(tmp_path, read, counts):
    planes = "".join(
        f'<TiffData FirstT="{k}" PlaneCount="1"><UUID FileName="{k}.ome.tif">urn:uuid:{k}</UUID>'
        "</TiffData>"
        for k in range(5)
    )
    for k, frame in enumerate(counts):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image ID="Image:0"><Pixels '
            'DimensionOrder="XYCZT" Type="uint16" SizeX="24" SizeY="20" SizeC="1" SizeZ="1" '
            f'SizeT="5"><Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{k}.ome.tif", frame, description=xml, metadata=None)
    stack = read(tmp_path)
    assert stack.axes == "TYX"
    assert_array_equal(stack.data, counts)
    (tmp_path / "3.ome.tif").unlink()
    with pytest.raises(sr.InputError, match=r"0.ome.tif: .*3.ome.tif"):
        read(tmp_path)
