"""A result as OME-TIFF: the image, then its uncertainty and coverage as further series."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_srhyper.io.bands import bands, meaning_of_values, stored_images
from napari_srhyper.io.files import CREATOR
from napari_srhyper.io.settings_file import settings_text
from napari_srhyper.io.tables import full_table, table_text
from napari_srhyper.io.tiff_metadata import ARCSEC_KEY, OME_STEPS
from napari_srhyper.io.units import ANGLES, LENGTHS, TIMES, convert, tidy_unit
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.stack import COLOURS

_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_tiff(path: Path, result: StackResult, flux: bool) -> None:
    names, shape = stored_images(result), result.layout.shape + result.grid_shape
    is_big = 4 * len(names) * math.prod(shape) > _CLASSIC_TIFF_BYTES
    axes = ome_axes(result.axes.replace("YX", ""))
    with tifffile.TiffWriter(path, bigtiff=is_big, ome=True) as tiff:
        for name in names:
            metadata = _calibration(result, axes) | {"Name": name, "Creator": CREATOR}
            if name == "image":
                metadata |= _description(result, flux)
            tiff.write(
                (band.tobytes() for band in bands(result, name, flux, result.planes)),
                shape=shape,
                dtype=np.float32,
                photometric="minisblack",
                metadata=metadata,
            )


def ome_axes(leading: str) -> str:
    """OME knows only time, channel and plane, so each other axis takes one that is free."""
    letters = list(leading)
    for i, letter in enumerate(letters):
        if letter not in "TCZ" or letter in letters[:i]:
            free = [x for x in ("CTZ" if letter in "SE" else "TZC") if x not in letters]
            letters[i] = free[0]
    return "".join(letters) + "YX"


def _calibration(result: StackResult, axes: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes}
    order = sorted(range(len(axes)), key=lambda axis: result.axes[axis] in "YX")
    for letter, axis in zip(axes, order, strict=True):
        step, unit = result.scale[axis], tidy_unit(result.units[axis])
        if letter in OME_STEPS and unit in (TIMES if letter == "T" else LENGTHS):
            name, standard = OME_STEPS[letter]
            metadata[name] = convert(step, unit, standard)
            metadata[f"{name}Unit"] = standard.replace("um", "µm")
        elif letter in "YX" and unit in ANGLES:  # OME's pixel sizes can only be lengths
            arcsec = metadata.setdefault("MapAnnotation", {})
            arcsec[f"{ARCSEC_KEY}{letter}"] = str(convert(step, unit, "arcsec"))
    colours = COLOURS if "S" in result.axes and "C" not in result.axes else ()
    names = result.channel_names or colours
    if "C" in axes and len(names) == result.layout.shape[axes.index("C")]:
        metadata["Channel"] = {"Name": [_text(name) for name in names]}
    return metadata


def _description(result: StackResult, flux: bool) -> dict[str, Any]:
    layout = result.layout
    values = f"Values are {meaning_of_values(flux)}."
    return {
        "Description": _text(" ".join((result.summary(), values, *result.notes))),
        "CommentAnnotation": [
            {"Namespace": f"{CREATOR}/frames", "Value": _text(table_text(full_table(result)))},
            {
                "Namespace": f"{CREATOR}/settings",
                "Value": settings_text(result.settings, layout.frame_axis, layout.window),
            },
        ],
    }


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)
