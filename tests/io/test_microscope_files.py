"""Positions in names, sets of files, and the metadata of ImageJ and Micro-Manager."""

import itertools
import json
import struct
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import napari_srhyper as sr
from napari_srhyper.stacks.channels import colours_of


@pytest.mark.parametrize(
    ("pattern", "places", "names"),
    [
        ("x_{p}_t{t}.tif", ("s1", "s2"), None),
        ("x_{p}_t{t}.tif", ("p9", "p10"), None),
        ("x_{p}_t00{t}.tif", ("A01", "C03"), None),
        ("x_{p}_t00{t}.tif", ("C01", "C02"), None),
        ("x_t{t}_{p}.tif", ("B2", "c2"), None),
        ("x_{p}_00{t}.tif", ("Pos0", "Pos1"), None),
        ("x_A01_{p}_w1_t{t}.tif", ("s1", "s2"), ("A01_s1", "A01_s2")),
        ("x_{p}_T000{t}F001L01A01Z01C01.tif", ("A01", "A02"), ("A01_F001", "A02_F001")),
        ("{p}p01-ch1sk{t}fk1fl1.tiff", ("r01c01f01", "r01c02f01"), None),
        ("x_w1Cy5 wide_{p}_t{t}.TIF", ("s1", "s2"), None),
        ("{p}_t{t}.tif", ("control", "drug"), None),
    ],
)
def test_positions_in_names_are_not_pooled(tmp_path, counts, pattern, places, names):
    for (k, place), t in itertools.product(enumerate(places), range(5)):
        tifffile.imwrite(tmp_path / pattern.format(p=place, t=t), counts[t] // (k + 1))
    stack = sr.read(tmp_path)
    assert (stack.axes[0], stack.position_names) == ("R", names or places)
    assert stack.find_frame_axis() == 1
    assert_array_equal(stack.data, [counts, counts // 2])
    assert_array_equal(sr.read(tmp_path, position=stack.position_names[1]).data, counts // 2)


@pytest.mark.parametrize("pattern", ["pos{}.tif", "m31_30s_00{}.tif", "F0{}.tif", "a_t30_{}.tif"])
def test_one_image_at_each_step_is_still_a_burst(tmp_path, counts, pattern):
    for k, frame in enumerate(counts, 1):
        tifffile.imwrite(tmp_path / pattern.format(k), frame)
    assert sr.read(tmp_path).axes == "IYX"


def test_wells_keep_their_channels_and_may_differ_in_length(tmp_path, counts):
    for well, c, t in itertools.product(("B02", "C02"), (1, 2), range(5)):
        metadata = {"Channel": {"Name": f"dye {c}", "EmissionWavelength": 400 * c}}
        path = tmp_path / f"x_{well}_c{c}_t{t}.tif"
        tifffile.imwrite(path, counts[t] // c, ome=True, metadata=metadata)
    stack = sr.read(tmp_path)
    assert (stack.axes, stack.channel_names) == ("RTCYX", ("dye 1", "dye 2"))
    assert stack.wavelengths == (400, 800)
    for path in tmp_path.glob("x_C02_*t4.tif"):
        path.unlink()
    with pytest.raises(sr.InputError, match=r"differ in size.* B02 \(5 x 2 x 20 x 24\); C02 \(4"):
        sr.read(tmp_path)
    assert_array_equal(sr.read(tmp_path, position=1).data[:, 1], counts[:4] // 2)
    with pytest.raises(sr.InputError, match="no position 'D02'"):
        sr.read(tmp_path, position="D02")


def ome(body, uuid=""):
    return f'<?xml version="1.0"?><OME UUID="urn:uuid:{uuid}">{body}</OME>'


def set_of(names):
    planes = "".join(
        f'<TiffData FirstT="{k}" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{k}</UUID>'
        "</TiffData>"
        for k, name in enumerate(names)
    )
    return (
        '<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="24" SizeY="20" '
        f'SizeC="1" SizeZ="1" SizeT="{len(names)}" PhysicalSizeX="0.3" TimeIncrement="2">'
        f'<Channel SamplesPerPixel="1"/>{planes}</Pixels></Image>'
    )


@pytest.mark.parametrize("holder", ["0.ome.tif", "set.companion.ome"])
def test_any_file_opens_a_set_that_one_file_describes(tmp_path, read, counts, holder):
    names = [f"{k}.ome.tif" for k in range(5)]
    for k, name in enumerate(names):
        body = set_of(names) if name == holder else f'<BinaryOnly MetadataFile="{holder}"/>'
        tifffile.imwrite(tmp_path / name, counts[k], description=ome(body, k), metadata=None)
    if holder not in names:
        (tmp_path / holder).write_text(ome(set_of(names), "companion"))
    for start in ("", "3.ome.tif", holder):
        stack = read(tmp_path / start)
        assert (stack.axes, stack.scale) == ("TYX", (2, 0.3, 0.3))
        assert_array_equal(stack.data, counts)
    (tmp_path / holder).unlink()
    with pytest.raises(sr.InputError, match=f"described in {holder}"):
        read(tmp_path / "3.ome.tif")


def save_micro_manager(path, frames, first, description, display=b"[]"):
    """One file of a set of five frames, by Micro-Manager's specification of its stack files."""
    steps = {"PixelSize_um": 0.3, "Interval_ms": 2000, "ChNames": ["A"], "ChColors": [-65536]}
    summary = json.dumps({"MicroManagerVersion": "2", "Frames": 5, "Prefix": "a", **steps}).encode()
    summary += b" " * (len(summary) % 2)
    start, stride = 40 + len(summary), 162 + frames[0].nbytes
    text = description.encode() + b"\0"
    end, pages = start + stride * len(frames), b""
    plane = b'{"Camera": "one"}\0'
    for k, frame in enumerate(frames):
        here = start + k * stride
        tags = [(256, 4, 1, 24), (257, 4, 1, 20), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(270, 2, len(text), end), (273, 4, 1, here + 162), (274, 3, 1, 1), (277, 3, 1, 1)]
        tags += [(278, 3, 1, 20), (279, 4, 1, frame.nbytes), (296, 3, 1, 1)]
        tags += [(51123, 2, len(plane), end + len(text))]
        pages += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        pages += struct.pack("<I", (here + stride) * (k + 1 < len(frames))) + frame.tobytes()
    index = struct.pack("<II", 3453623, len(frames)) + b"".join(
        struct.pack("<5I", 0, 0, first + k, 0, start + k * stride) for k in range(len(frames))
    )
    at = end + len(text) + len(plane)
    marks = 54773648, at, 483765892, at + len(index), 99384722, 0, 2355492, len(summary)
    head = b"II*\0" + struct.pack("<9I", start, *marks) + summary
    settings = struct.pack("<II", 347834724, len(display)) + display
    path.write_bytes(head + pages + text + plane + index + settings)
    return path


@pytest.mark.parametrize("display", [b"[]", b"\xff{not json"])
def test_micro_manager_opens_by_any_file_whatever_its_display_settings(tmp_path, counts, display):
    names = "a_MMStack.ome.tif", "a_MMStack_1.ome.tif"
    pointer = ome(f'<BinaryOnly MetadataFile="{names[0]}"/>')
    described = ome(set_of(names[:1] * 3 + names[1:] * 2))
    first = save_micro_manager(tmp_path / names[0], counts[:3], 0, described, display)
    second = save_micro_manager(tmp_path / names[1], counts[3:], 3, pointer, display)
    for path in (first, second, tmp_path):
        stack = sr.read(path)
        assert (stack.axes, stack.scale, stack.notes) == ("TYX", (2, 0.3, 0.3), ())
        assert (stack.channel_names, stack.channel_colours) == (("A",), ("#ff0000",))
        assert_array_equal(stack.data, counts)
    second.unlink()
    assert "3 of the 5 images that were planned" in sr.read(first).notes[0]
    first.write_bytes(first.read_bytes()[:2500])
    with pytest.raises(sr.InputError, match="is truncated"):
        sr.read(first)


def test_each_ome_series_has_its_own_pixel_size(tmp_path, counts):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for name, size in (("10x", 0.65), ("20x", 0.325)):
            tiff.write(counts, metadata={"axes": "TYX", "Name": name, "PhysicalSizeX": size})
    with pytest.raises(sr.InputError, match=r"10x \(5 x 20 x 24, 0.65 um\); 20x"):
        sr.read(tmp_path / "a.ome.tif")
    assert sr.read(tmp_path / "a.ome.tif", position=0).pixel_size == (0.65, 0.65)
    assert sr.read(tmp_path / "a.ome.tif", position="20x").pixel_size == (0.325, 0.325)


def test_imagej_leaves_out_a_z_step_of_one(tmp_path, counts):
    metadata = {"axes": "ZYX", "unit": "micron"}
    tifffile.imwrite(tmp_path / "a.tif", counts, imagej=True, resolution=(4, 4), metadata=metadata)
    stack = sr.read(tmp_path / "a.tif")
    assert (stack.axes, stack.scale, stack.units[0]) == ("ZYX", (1, 0.25, 0.25), "um")


def test_imagej_signed_values(tmp_path, read, counts):
    metadata = {"axes": "TYX", "cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(tmp_path / "a.tif", counts, imagej=True, metadata=metadata)
    expected = (counts.astype(int) - 32768).astype(np.int16)
    assert_array_equal(np.asarray(read(tmp_path / "a.tif").data), expected, strict=True)


def test_colours_and_wavelengths_are_read(tmp_path):
    data, ramp = np.zeros((5, 2, 8, 9), np.uint8), np.arange(256, dtype=np.uint8)
    channels = [
        {"Color": 65535, "EmissionWavelength": 461},
        {"Color": -16776961, "EmissionWavelength": 0.61, "EmissionWavelengthUnit": "µm"},
    ]
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata={"axes": "TCYX", "Channel": channels})
    tables = [np.outer(colour, ramp).astype(np.uint8) for colour in ((0, 0, 1), (1, 0, 0))]
    metadata = {"axes": "TCYX", "LUTs": tables}
    tifffile.imwrite(tmp_path / "b.tif", data, imagej=True, metadata=metadata)
    for name in ("a.ome.tif", "b.tif"):
        assert sr.read(tmp_path / name).channel_colours == ("#0000ff", "#ff0000")
    assert sr.read(tmp_path / "a.ome.tif").wavelengths == (461, 610)


@pytest.mark.parametrize(
    ("facts", "colours"),
    [
        ({}, ("#00ff00", "#ff00ff")),
        ({"channel_names": ("DAPI", "actin")}, ("#0000ff", "#00ff00")),
        ({"channel_names": ("actin", "EGFP")}, ("#ff00ff", "#00ff00")),
        ({"wavelengths": (460, 610), "channel_colours": ("#ffffff",) * 2}, ("#0000ff", "#ff0000")),
        ({"wavelengths": (510, 530)}, ("#00ff00", "#ff00ff")),
        (
            {"channel_names": ("DAPI", "b"), "channel_colours": ("#00ffff", None)},
            ("#00ffff", "#00ff00"),
        ),
    ],
)
def test_channels_without_a_colour_get_the_customary_one(facts, colours):
    assert colours_of(sr.Stack(np.zeros((2, 4, 4)), "CYX", **facts)) == colours


@pytest.mark.parametrize(("planar", "axis"), [("contig", -1), ("separate", 1)])
def test_a_second_sample_is_opacity_or_else_a_channel(tmp_path, read, counts, planar, axis):
    data = np.stack([counts, counts // 2], axis)
    options = {"photometric": "minisblack", "planarconfig": planar}
    tifffile.imwrite(tmp_path / "a.tif", data, extrasamples=["unassalpha"], **options)
    tifffile.imwrite(tmp_path / "b.tif", data, extrasamples=["unspecified"], **options)
    assert_array_equal(read(tmp_path / "a.tif").data, counts)
    channels = read(tmp_path / "b.tif")
    assert channels.axes == "QCYX"
    assert_array_equal(channels.data[1:, 1, 3:], counts[1:, 3:] // 2)


def test_crops_of_large_compressed_pages_need_no_zarr(tmp_path, read, counts, monkeypatch):
    """tifffile's Zarr store works only with some versions of zarr."""
    monkeypatch.setitem(sys.modules, "zarr", None)
    tifffile.imwrite(tmp_path / "a.tif", counts, compression="zstd", predictor=True, tile=(16, 16))
    assert_array_equal(read(tmp_path / "a.tif").data[:, 17:, 2:18], counts[:, 17:, 2:18])
