"""A result as OME-TIFF: the image, then its uncertainty, coverage and PSF as further series.

Like Micro-Manager's files, it also has ImageJ's description and tags, for readers of either kind.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_srhyper.io.contents import (
    bands,
    display_range,
    meaning_of_values,
    purpose_of,
    stored_images,
    stored_settings,
    stored_shape,
)
from napari_srhyper.io.facts import Channel, Spacings
from napari_srhyper.io.files import CREATOR
from napari_srhyper.io.ome_axes import OmeAxes
from napari_srhyper.io.ome_xml import ARCSEC_KEY, OF, OME_STEPS
from napari_srhyper.io.tables import full_table, table_text
from napari_srhyper.stacks.channels import WHITE
from napari_srhyper.stacks.result import StackResult

_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COLOUR_TABLE_TAG = 320


def write_tiff(path: Path, result: StackResult, flux: bool) -> None:
    axes = OmeAxes.of(result.layout)
    names, leading = stored_images(result), tuple(axes.sizes.values())
    shapes = {name: stored_shape(result, name) for name in names}
    values = len(result.planes) * sum(map(math.prod, shapes.values()))
    series = [(name, *image) for name in names for image in axes.images().items()]
    titles = [_text(name + OF + position if position else name) for name, position, _ in series]
    steps = axes.steps(result)
    height, width = (steps[axis][0] if axis in steps else 1 for axis in "YX")
    ome = tifffile.OmeXml(Creator=CREATOR)
    for number, (title, (name, _, _)) in enumerate(zip(titles, series, strict=True)):
        stored = (math.prod(leading), 1, 1, *shapes[name], 1)
        metadata = _calibration(axes, steps) | ({} if number else _description(result, flux))
        ome.addimage(np.float32, leading + shapes[name], stored, Name=title, **metadata)
    with tifffile.TiffWriter(path, bigtiff=4 * values > _CLASSIC_TIFF_BYTES, ome=False) as tiff:
        # OME's readers take the first description, and ImageJ the last. Empty metadata makes
        # tifffile add a second, which is filled in below.
        first: dict[str, Any] = {
            "description": ome.tostring(declaration=True).encode(),
            "metadata": {},
            "extratags": _imagej_tags(result, axes, flux, tiff.tiff.byteorder),
        }
        for number, (name, _, planes) in enumerate(series):
            tiff.write(
                (band.tobytes() for band in bands(result, name, flux, planes)),
                shape=leading + shapes[name],
                dtype=np.float32,
                photometric="minisblack",
                resolution=(1 / width, 1 / height),
                resolutionunit="NONE",
                **({"metadata": None} if number else first),
            )
    with tifffile.TiffFile(path, mode="r+") as written:
        second = written.pages.first.tags.get("ImageDescription", index=1)
        assert second is not None
        second.overwrite(_imagej_description(axes, steps))


def _calibration(axes: OmeAxes, steps: Spacings) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes.letters}
    for letter, (step, unit) in steps.items():
        if unit == "arcsec":  # OME's pixel sizes can only be lengths
            metadata.setdefault("MapAnnotation", {})[f"{ARCSEC_KEY}{letter}"] = str(step)
        else:
            name, _ = OME_STEPS[letter]
            metadata |= {name: step, f"{name}Unit": unit.replace("um", "µm")}
    if channels := axes.channels():
        metadata["Channel"] = list(map(_ome_channel, channels))
    return metadata


def _ome_channel(channel: Channel) -> dict[str, Any]:
    stated = {
        "Name": channel.name and _text(channel.name),
        "Color": int.from_bytes(_rgb(channel) + b"\xff", signed=True),
        "EmissionWavelength": channel.wavelength,
    }
    return {key: value for key, value in stated.items() if value is not None}


def _imagej_description(axes: OmeAxes, steps: Spacings) -> str:
    count = math.prod(axes.sizes.values())
    keys = {"C": "channels", "Z": "slices", "T": "frames"}
    stated: dict[str, Any] = {"ImageJ": "1.11a", "images": count}
    stated |= {keys[letter]: size for letter, size in axes.sizes.items()}
    stated |= {"hyperstack": "true", "mode": "composite"} if count > 1 else {}
    stated |= {"unit": steps["X"][1]} if "X" in steps else {}
    stated |= {"spacing": steps["Z"][0], "zunit": "um"} if "Z" in steps else {}
    stated |= {"finterval": steps["T"][0]} if "T" in steps else {}
    return "".join(f"{key}={value}\n" for key, value in stated.items())


def _imagej_tags(result: StackResult, axes: OmeAxes, flux: bool, byteorder: Any) -> list[Any]:
    """The names, colours and display ranges of the first series's channels."""
    channels, planes = axes.channels(), next(iter(axes.images().values()))
    ramp = np.linspace(0, 1, 256)
    tables = [np.outer(list(_rgb(channel)), ramp).round().astype("u1") for channel in channels]
    names = [_text(channel.name or "") for channel in channels] or [""]
    labels = [names[result.layout.channel(index) % len(names)] for index in planes]
    extras: dict[str, Any] = {"Labels": labels}
    tags = []
    if len(channels) > 1:
        own = ([i for i in planes if result.layout.channel(i) == k] for k in range(len(channels)))
        ranges = [end for part in own for end in display_range(result, flux, part)]
        extras |= {"LUTs": tables, "Ranges": ranges}
    elif channels and channels[0].colour != WHITE:  # TIFF's own table has 16 bits
        tags.append(
            (_COLOUR_TABLE_TAG, "H", tables[0].size, 257 * tables[0].ravel().astype("u2"), True)
        )
    return [*tags, *tifffile.imagej_metadata_tag(extras, byteorder)]


def _rgb(channel: Channel) -> bytes:
    return bytes.fromhex(str(channel.colour)[1:])


def _description(result: StackResult, flux: bool) -> dict[str, Any]:
    values = f"This image is {purpose_of(result)}. Values are {meaning_of_values(flux)}."
    return {
        "Description": _text(" ".join((result.summary(), values, *result.notes))),
        "CommentAnnotation": [
            {"Namespace": f"{CREATOR}/frames", "Value": _text(table_text(full_table(result)))},
            {"Namespace": f"{CREATOR}/settings", "Value": stored_settings(result)},
        ],
    }


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)
