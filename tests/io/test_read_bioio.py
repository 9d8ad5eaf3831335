"""Vendors' formats and OME-Zarr."""

import pickle
import re
import struct
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import napari_srhyper as sr
from napari_srhyper.io.bioio_reader import READERS, XSDATA

DATA = np.random.default_rng(0).integers(0, 255, (2, 4, 2, 12, 16), np.uint8)
#: A title that makes room in the XML of a CZI file.
SPARE = "x" * 200
NEEDS_CZI = pytest.mark.skipif(not find_spec("bioio_czi"), reason="the czi extra is not installed")


def save_czi(path, data=DATA, lists_scenes=True):
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for scene, t, c in np.ndindex(data.shape[:3]):
            plane = {"T": t, "C": c, "Z": 0}
            file.write(np.atleast_3d(data[scene, t, c]), (99 * scene, 0), plane, scene=scene)
        colours = [czi.Rgb8Color(0, 0, 255), czi.Rgb8Color(255, 128, 0)][: data.shape[2]]
        shown = [
            czi.ChannelDisplaySettingsDataClass(True, czi.TintingMode.Color, x, 0, 1)
            for x in colours
        ]
        names = dict(enumerate(("DAPI", "Cy3")[: data.shape[2]]))
        file.write_metadata(SPARE, names, 2e-7, 3e-7, display_settings=dict(enumerate(shown)))
    if lists_scenes:  # as ZEN does, and this writer does not
        (xml,) = re.findall(b"<ImageDocument>.*</ImageDocument>", path.read_bytes(), re.DOTALL)
        scenes = "".join(f'<Scene Index="{k}" Name="P{k}"/>' for k in range(len(data)))
        listed = f"<Dimensions><S><Scenes>{scenes}</Scenes></S>".encode()
        new = xml.replace(SPARE.encode(), b"").replace(b"<Dimensions>", listed).ljust(len(xml))
        path.write_bytes(path.read_bytes().replace(xml, new))
    return path


def save_lif(path, **images):
    """Each image is (axis, channel, y, x), with the LIF code of its first axis."""
    elements, blocks = "", b""
    for name, (code, data) in images.items():
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="{table}" '
            f'IsLUTInverted="0" BytesInc="{k * data.strides[1]}" BitInc="0"/>'
            for k, table in enumerate(("Blue", "Red"))
        )
        axes = "".join(
            f'<DimensionDescription DimID="{number}" NumberOfElements="{data.shape[axis]}" '
            f'Origin="0" Length="{step * (data.shape[axis] - 1)}" Unit="{unit}" BitInc="0" '
            f'BytesInc="{data.strides[axis]}"/>'
            for number, axis, step, unit in (
                (1, 3, 2e-7, "m"),
                (2, 2, 2e-7, "m"),
                (code, 0, 3, "s"),
            )
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{data.nbytes}" MemoryBlockID="{name}"/><Children/></Element>'
        )
        label = name.encode("utf-16-le")
        blocks += struct.pack("<IIBQBI", 112, 14 + len(label), 42, data.nbytes, 42, len(name))
        blocks += label + data.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data><Experiment/></Data>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 112, 5 + 2 * len(xml), 42, len(xml)) + xml.encode("utf-16-le")
    path.write_bytes(head + blocks)
    return path


@NEEDS_CZI
def test_czi_scenes_are_positions_with_their_calibration(tmp_path, read):
    stack = read(save_czi(tmp_path / "a.czi"))
    assert (stack.axes, stack.unit, stack.channel_names) == ("RTCYX", "um", ("DAPI", "Cy3"))
    assert stack.pixel_size == pytest.approx((0.3, 0.2))
    assert (stack.channel_colours, stack.position_names) == (("#0000ff", "#ff8000"), ("P0", "P1"))
    with pytest.raises(sr.InputError, match="holds 2 scenes"):
        read(save_czi(tmp_path / "b.czi", lists_scenes=False))
    assert_array_equal(pickle.loads(pickle.dumps(stack.data))[1, 1:, 1, 2:], DATA[1, 1:, 1, 2:])


@NEEDS_CZI
def test_colour_czi_is_red_green_blue(tmp_path):
    bgr = np.stack([DATA[:1, :, :1] // k for k in (1, 2, 3)], -1)
    stack = sr.read(save_czi(tmp_path / "a.czi", bgr))
    assert stack.axes == "TYXS"
    assert_array_equal(stack.data, bgr[0, :, 0, ..., ::-1])


def test_lif_is_read_and_no_axis_is_silently_dropped(tmp_path, read):
    stack = read(save_lif(tmp_path / "a.lif", sweep=(5, DATA[0]), burst=(4, DATA[1])))
    assert (stack.axes, stack.units[0], stack.position_names) == ("TCYX", "s", ("burst",))
    assert stack.scale == pytest.approx((3, 1, 0.2, 0.2))
    assert stack.channel_colours == ("#0000ff", "#ff0000")
    assert "'sweep' has 4 emission wavelengths" in stack.notes[0]
    assert_array_equal(stack.data[:, 1, 3:], DATA[1, :, 1, 3:])
    with pytest.raises(sr.InputError, match="4 emission wavelengths"):
        read(save_lif(tmp_path / "a.lif", sweep=(5, DATA[0])))


@pytest.mark.parametrize(("version", "unit"), [(2, "nanometer"), (3, "nanometer"), (3, None)])
def test_an_ome_zarr_plate_has_its_wells_and_only_the_units_that_it_states(
    tmp_path, read, version, unit
):
    plate = zarr.open_group(tmp_path / "plate.ome.zarr", mode="w", zarr_format=version)
    for well, data in zip(("B/2", "B/10"), DATA, strict=True):
        image = plate.create_group(f"{well}/0")
        image.create_array("0", data=data, chunks=(1, 1, 8, 8))
        axes = [{"name": "t", "unit": "minute"}, {"name": "c"}]
        axes += [{"name": name} | ({"unit": unit} if unit else {}) for name in "yx"]
        scale = [{"type": "scale", "scale": [5, 1, 200, 200]}]
        levels = [{"path": "0", "coordinateTransformations": scale}]
        channels = [{"label": "DAPI", "color": "0000FF"}, {"label": "GFP", "color": "00FF00"}]
        stated = {
            "multiscales": [{"axes": axes, "datasets": levels}],
            "omero": {"channels": channels},
        }
        image.attrs.update({"ome": stated} if version == 3 else stated)
    stack = read(tmp_path / "plate.ome.zarr")
    assert (stack.axes, stack.position_names) == ("RTCYX", ("B2 0", "B10 0"))
    assert (stack.scale[1], stack.units[1]) == (5, "min")
    assert (stack.pixel_size, stack.unit) == (((200, 200), "nm") if unit else ((1, 1), "pixel"))
    assert (stack.channel_names, stack.channel_colours) == (("DAPI", "GFP"), ("#0000ff", "#00ff00"))
    assert_array_equal(stack.data[1, :, 0, 5:], DATA[1, :, 0, 5:])


@pytest.mark.parametrize("suffix", [pytest.param("czi", marks=NEEDS_CZI), "nd2", "lif", "zarr"])
def test_a_damaged_file_is_named_and_a_missing_reader_gets_its_command(
    tmp_path, monkeypatch, suffix
):
    path = tmp_path / f"a.{suffix}"
    if suffix == "zarr":
        path.mkdir()
    (path / ".zgroup" if suffix == "zarr" else path).write_bytes(b"<html>" * 999)
    with pytest.raises(sr.InputError, match=f"a.{suffix}: It is truncated, damaged or not"):
        sr.read(path)
    package = f"bioio-{suffix}".replace("zarr", "ome-zarr")
    monkeypatch.setitem(sys.modules, package.replace("-", "_"), None)
    with pytest.raises(sr.InputError, match=f'pip install {package} "xsdata<27"$'):
        sr.read(path)


def test_each_reader_is_an_extra():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for package, _ in READERS.values():
        reader, pin = project["optional-dependencies"][package.removeprefix("bioio-")]
        assert (reader.split(">=")[0], pin) == (package, XSDATA)
