"""A result as OME-Zarr 0.4, with its uncertainty, coverage and PSF as images inside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_srhyper.io.contents import (
    bands,
    display_range,
    meaning_of_values,
    purpose_of,
    stored_images,
    stored_settings,
    stored_shape,
)
from napari_srhyper.io.files import CREATOR
from napari_srhyper.io.ome_axes import OmeAxes
from napari_srhyper.io.tables import full_table, table_text
from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.result import StackResult

#: The version that most viewers read. It is stored in version 2 of Zarr.
VERSION = "0.4"
#: Chunks of 4 MB: few files, and quick to show.
CHUNK_SIDE = 1024
_TYPES = {"T": "time", "C": "channel"}
_UNITS = {"um": "micrometer", "s": "second"}


def write_zarr(path: Path, result: StackResult, flux: bool) -> None:
    axes = OmeAxes.of(result.layout, order="TCZ")
    images = axes.images()
    root = zarr.open_group(path, mode="w", zarr_format=2)
    if len(images) > 1:  # the format's layout for a collection of images
        root.attrs["bioformats2raw.layout"] = 3
    for number, (position, planes) in enumerate(images.items()):
        image = root.create_group(str(number)) if len(images) > 1 else root
        for name in stored_images(result):
            group = image if name == "image" else image.create_group(name)
            _write_planes(group, result, name, flux, planes, axes)
            title = position if position and name == "image" else name
            group.attrs["multiscales"] = [_multiscale(title, result, axes)]
        image.attrs[CREATOR] = _provenance(result, flux, axes)
        if channels := _channels(result, flux, planes, axes):
            image.attrs["omero"] = {"version": VERSION, "channels": channels}


def _write_planes(
    group: Any, result: StackResult, name: str, flux: bool, planes: list[Index], axes: OmeAxes
) -> None:
    leading, shape = tuple(axes.sizes.values()), stored_shape(result, name)
    array = group.create_array(
        "0",
        shape=leading + shape,
        chunks=(1,) * len(leading) + tuple(min(side, CHUNK_SIDE) for side in shape),
        dtype=np.float32,
        fill_value=np.nan,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for place, index in zip(np.ndindex(leading), planes, strict=True):
        top = 0
        for band in bands(result, name, flux, [index]):
            array[*place, top : top + len(band)] = band
            top += len(band)


def _multiscale(title: str, result: StackResult, axes: OmeAxes) -> dict[str, Any]:
    steps = {axis: step for axis, step in axes.steps(result).items() if step[1] in _UNITS}
    listed = [
        {"name": letter.lower(), "type": _TYPES.get(letter, "space")}
        | ({"unit": _UNITS[steps[letter][1]]} if letter in steps else {})
        for letter in axes.letters
    ]
    # Without a unit, lengths are in input pixels. Either way the result lies over its source.
    y = result.axes.rindex("Y")
    scale = [steps[letter][0] if letter in steps else 1.0 for letter in axes.letters]
    if "X" not in steps:
        scale[-2:] = [1 / result.settings.factor] * 2
    start = np.divide(result.translate, result.scale)[y : y + 2] * scale[-2:]
    transformations = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": [0.0] * len(axes.sizes) + start.tolist()},
    ]
    dataset = {"path": "0", "coordinateTransformations": transformations}
    return {"version": VERSION, "name": title, "axes": listed, "datasets": [dataset]}


def _channels(
    result: StackResult, flux: bool, planes: list[Index], axes: OmeAxes
) -> list[dict[str, Any]]:
    listed = []
    for number, channel in enumerate(axes.channels()):
        own = [index for index in planes if result.layout.channel(index) == number]
        low, high = display_range(result, flux, own)
        listed.append(
            {"color": str(channel.colour)[1:].upper(), "active": True}
            | {"window": {"min": low, "max": high, "start": low, "end": high}}
            | ({"label": channel.name} if channel.name else {})
        )
    return listed


def _provenance(result: StackResult, flux: bool, axes: OmeAxes) -> dict[str, Any]:
    steps = axes.steps(result)
    return {
        "summary": result.summary(),
        "notes": list(result.notes),
        "image": purpose_of(result),
        "values": meaning_of_values(flux),
        "frames": table_text(full_table(result)),
        "settings": json.loads(stored_settings(result)),
        # The format has no place for these two.
        "wavelengths": [channel.wavelength for channel in axes.channels()],
        "arcsec": {axis: step for axis, (step, unit) in steps.items() if unit == "arcsec"},
    }
