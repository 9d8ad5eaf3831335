"""Axes, pixel size and channels from a TIFF's OME, ImageJ or Micro-Manager metadata."""

import math
from dataclasses import replace
from itertools import repeat, zip_longest
from typing import Any

import numpy as np
import tifffile

from napari_srhyper.io import ome_xml
from napari_srhyper.io.facts import Channel, Facts, Spacings, hex_colour
from napari_srhyper.io.units import LENGTHS, tidy_unit
from napari_srhyper.stacks.stack import NO_UNIT

#: ImageJ stores signed 16-bit values as unsigned ones, with a calibration that adds this.
SIGNED_OFFSET = -32768
_PLANNED = ("Frames", "Positions", "Slices", "Channels")


def axes(tiff: tifffile.TiffFile, series: Any) -> tuple[str, tuple[str, ...]]:
    """The series's axis letters, and a note on any that was reinterpreted or cut short."""
    letters = "".join(axis if axis in "TCSZERYX" else "Q" for axis in series.axes)
    imagej = tiff.imagej_metadata if series.kind == "imagej" else None
    if imagej and letters in ("ZYX", "ZYXS") and not _z_step(imagej):
        note = (
            f"ImageJ calls the images of {tiff.filename} slices, as in any plain stack, and gives "
            "no z step. They count as frames: check that they are not focal planes."
        )
        return "Q" + letters[1:], (note,)
    if letters == "SYX" and series.kind == "shaped":
        # Asked to save an array of three or four frames, tifffile marks them as colours.
        return "QYX", (f"The colour planes of {tiff.filename} count as frames.",)
    if series.kind == "mmstack":
        planned = math.prod(int(_summary(tiff).get(key) or 1) for key in _PLANNED)
        if len(series) < planned:
            return letters, (
                f"{tiff.filename} gives {len(series)} of the {planned} images that were planned. "
                "The acquisition was stopped, or other files of the set are not beside it.",
            )
    return letters, ()


def is_signed_by_imagej(series: Any) -> bool:
    stated = series.parent.imagej_metadata or {}
    calibration = tuple(map(stated.get, ("cf", "c0", "c1")))  # a straight line is function 0
    return series.dtype == np.uint16 and calibration == (0, SIGNED_OFFSET, 1)


def facts(tiff: tifffile.TiffFile) -> list[Facts]:
    """The calibration and channels of each OME image, or else of the whole file."""
    page, found = tiff.pages.first, ome_xml.facts(tiff.ome_metadata)
    if len(found) == 1:  # a lone image's name is that of its file
        found = [replace(found[0], position_names=())]
    elif not found and tiff.is_imagej:
        found = [_imagej(tiff.imagej_metadata or {}, page)]
    elif not found:
        is_metric = page.resolutionunit > tifffile.RESUNIT.INCH  # dots per inch are for print
        found = [Facts(_resolution(page, "um", tifffile.RESUNIT.MICROMETER) if is_metric else {})]
    return [_with_summary(own, _summary(tiff)) for own in found] if tiff.is_micromanager else found


def _summary(tiff: tifffile.TiffFile) -> dict[str, Any]:
    return dict((tiff.micromanager_metadata or {}).get("Summary", {}))


def _with_summary(stated: Facts, summary: dict[str, Any]) -> Facts:
    """Every file of a Micro-Manager set has the summary, which fills in what else is not stated."""
    keys = {
        "X": ("PixelSize_um", "um"),
        "Z": ("z-step_um", "um"),
        "T": ("Interval_ms", "ms"),
    }
    steps = {axis: (float(summary.get(key) or 0), unit) for axis, (key, unit) in keys.items()}
    steps |= {axis: step for axis, step in stated.steps.items() if step[0] and step[1] != NO_UNIT}
    # Java's colours are the bytes of opacity, red, green and blue.
    colours = [hex_colour(*(int(x) % 2**32).to_bytes(4)[1:]) for x in summary.get("ChColors", ())]
    planned = list(map(Channel, summary.get("ChNames", ()), colours or repeat(None), strict=False))
    channels = [
        Channel(own.name or other.name, own.colour or other.colour, own.wavelength)
        for own, other in zip_longest(stated.channels, planned, fillvalue=Channel())
    ]
    return replace(stated, steps=steps, channels=channels)


def _z_step(imagej: dict[str, Any]) -> float:
    """The z step, or 0 if unknown. With a unit of length, ImageJ leaves out a step of 1."""
    has_length = tidy_unit(imagej.get("zunit", imagej.get("unit"))) in LENGTHS
    step: float = imagej.get("spacing", int(has_length))
    return step


def _imagej(metadata: dict[str, Any], page: Any) -> Facts:
    unit = tidy_unit(metadata.get("unit"))
    steps = _resolution(page, unit)
    steps["Y"] = steps["Y"][0], tidy_unit(metadata.get("yunit", unit))
    steps["Z"] = _z_step(metadata), tidy_unit(metadata.get("zunit", unit))
    steps["T"] = metadata.get("finterval", 0), tidy_unit(metadata.get("tunit", "s"))
    # Labels belong to planes. They name the channels if they repeat with them.
    labels, count = np.atleast_1d(metadata.get("Labels", ())).tolist(), metadata.get("channels", 1)
    names = (
        labels[:count] if count > 1 and labels == labels[:count] * (len(labels) // count) else []
    )
    # One channel keeps its colours in TIFF's own table, of 16 bits.
    tables = metadata.get("LUTs", () if page.colormap is None else page.colormap >> 8)
    colours = [hex_colour(*table[:, -1]) for table in np.reshape(tables, (-1, 3, 256))]
    return Facts(steps, [Channel(*pair) for pair in zip_longest(names, colours)])


def _resolution(page: Any, unit: str, per: Any = None) -> Spacings:
    densities = page.get_resolution(per)
    return {axis: (1 / d if d else 0, unit) for axis, d in zip("XY", densities, strict=True)}
