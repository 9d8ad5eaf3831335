"""What bioio's common interface leaves out of each format: colours, wavelengths, and lost axes.

Each function imports the library that comes with that format's reader.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any

lazy import zarr
lazy from aicspylibczi import CziFile
lazy from liffile import LifFile
lazy from nd2 import ND2File

from napari_srhyper.errors import InputError
from napari_srhyper.io.facts import Channel, Spacings, hex_colour
from napari_srhyper.io.files import CREATOR
from napari_srhyper.io.folders import natural_key
from napari_srhyper.io.units import tidy_unit
from napari_srhyper.stacks.channels import NAMED_COLOURS
from napari_srhyper.stacks.stack import NO_UNIT

_CZI_AXES = {"H": "phases", "V": "views", "I": "illuminations", "R": "rotations", "B": "blocks"}
_LIF_AXES = {"λ": "emission wavelengths", "Λ": "excitation wavelengths", "S": "RGB colours"}
_LIF_TIME = "4"


@dataclass(frozen=True)
class Scene:
    """One image of a file, as bioio counts them."""

    path: Path
    index: int
    name: str
    channels: Sequence[Channel] = ()
    #: Steps that bioio does not give, or gives wrongly.
    steps: Spacings = field(default_factory=dict)
    #: The unit of bioio's pixel sizes. `NO_UNIT` if the file's axes state their own.
    default_unit: str = "um"
    #: In words, any axis that a `Stack` has no meaning for, or that bioio would drop.
    unread_axes: str = ""
    #: Zeiss and Nikon store colours as blue, green, red, and bioio keeps that order.
    is_bgr: bool = False
    #: Whether `write` made it.
    is_ours: bool = False


def czi_scenes(path: Path, reader_class: Any) -> list[Scene]:
    with path.open("rb") as file:
        spans = CziFile(file).get_dims_shape()
    reader = reader_class(path)
    sizes = {axis: end - start for own in spans for axis, (start, end) in own.items()}
    if (count := max(len(spans), sizes.get("S", 1))) > len(reader.scenes):
        raise InputError(
            f"It holds {count} scenes, but its metadata does not list them all. Export the frames "
            "as OME-TIFF."
        )
    shown = reader.metadata.findall("Metadata/DisplaySetting/Channels/Channel")
    colours = {channel.get("Id"): channel.findtext("Color") for channel in shown}
    channels = []
    for channel in reader.metadata.findall(
        "Metadata/Information/Image/Dimensions/Channels/Channel"
    ):
        argb = colours.get(channel.get("Id")) or channel.findtext("Color")
        wavelength = float(channel.findtext("EmissionWavelength") or 0)
        channels.append(Channel(channel.get("Name"), argb and f"#{argb[-6:].lower()}", wavelength))
    unread = _in_words({axis: sizes.get(axis, 1) for axis in _CZI_AXES}, _CZI_AXES)
    first = Scene(
        path, 0, "", channels[: sizes.get("C", 1)], unread_axes=unread, is_bgr="A" in sizes
    )
    return [replace(first, index=k, name=name) for k, name in enumerate(reader.scenes)]


def nd2_scenes(path: Path, reader_class: Any) -> list[Scene]:
    with ND2File(path) as nd2:
        stated, is_bgr = getattr(nd2.metadata, "channels", None) or (), "S" in nd2.sizes
    channels = [
        Channel(own.name, hex_colour(*own.color[:3]), own.emissionLambdaNm)
        for own in (each.channel for each in stated)
    ]
    # Without a calibration, the library gives steps of 1 µm.
    known = zip("XYZ", stated[0].volume.axesCalibrated, strict=True) if stated else ()
    steps = {axis: (0.0, NO_UNIT) for axis, is_calibrated in known if not is_calibrated}
    return [
        Scene(path, index, name, channels, steps, is_bgr=is_bgr)
        for index, name in enumerate(reader_class(path).scenes)
    ]


def lif_scenes(path: Path, reader_class: Any) -> list[Scene]:
    scenes, reader = [], reader_class(path)
    with LifFile(path) as lif:
        for index, image in enumerate(lif.images):
            lost = {axis: size for axis, size in image.sizes.items() if axis not in "MTCZYX"}
            scene = Scene(path, index, image.path, unread_axes=_in_words(lost, _LIF_AXES))
            if not scene.unread_axes:
                reader.set_scene(index)
                scene = _with_lif_facts(scene, image.xml_element, reader.channel_names)
            scenes.append(scene)
    return scenes


def _with_lif_facts(scene: Scene, xml: Any, names: Sequence[str]) -> Scene:
    tables = [channel.get("LUTName", "") for channel in xml.iterfind("Data//ChannelDescription")]
    channels = [
        Channel(str(name), NAMED_COLOURS.get(table.lower()))
        for name, table in zip(names, tables, strict=True)
    ]
    steps = {}
    time = xml.find(f"Data//DimensionDescription[@DimID='{_LIF_TIME}']")
    if time is not None and (count := int(time.get("NumberOfElements"))) > 1:
        steps["T"] = float(time.get("Length")) / (count - 1), tidy_unit(time.get("Unit"))
    return replace(scene, channels=channels, steps=steps)


def zarr_scenes(path: Path, reader_class: Any) -> list[Scene]:
    """The images of an OME-Zarr plate or collection, of which bioio reads only one."""
    return list(_images_under(zarr.open_group(path, mode="r"), path))


def _images_under(group: Any, root: Path) -> Iterator[Scene]:
    stated, ours = group.attrs.get("ome", group.attrs), group.attrs.get(CREATOR, {})
    if "multiscales" not in stated:
        for _, child in sorted(group.groups(), key=lambda item: natural_key(item[0])):
            yield from _images_under(child, root)
        return
    shown = stated.get("omero", {}).get("channels", ())
    channels = [
        Channel(own.get("label"), own.get("color") and f"#{own['color'][-6:].lower()}", wavelength)
        for own, wavelength in zip(shown, ours.get("wavelengths") or repeat(None), strict=False)
    ]
    steps = {axis: (size, "arcsec") for axis, size in ours.get("arcsec", {}).items()}
    # A plate's images are named by their row, column and field, and a collection's by a number.
    name = "/" not in group.path and stated["multiscales"][0].get("name")
    name = name or group.path.replace("/", "", 1).replace("/", " ")
    yield Scene(root / group.path, 0, name, channels, steps, NO_UNIT, is_ours=bool(ours))


def _in_words(sizes: dict[str, int], meanings: dict[str, str]) -> str:
    return " and ".join(
        f"{size} {meanings.get(axis, f'steps along its axis {axis}')}"
        for axis, size in sizes.items()
        if size > 1
    )
