"""Axes, pixel size and channel names from a TIFF's OME, ImageJ or Micro-Manager metadata."""

from typing import Any
from xml.etree import ElementTree

import tifffile

from napari_srhyper.errors import InputError
from napari_srhyper.io.units import convert, tidy_unit
from napari_srhyper.stacks.stack import NO_UNIT

#: The step and its unit, by axis letter.
Steps = dict[str, tuple[float, str]]
#: The OME attribute that holds each axis's step, and the unit that the schema implies.
OME_STEPS = {
    "X": ("PhysicalSizeX", "um"),
    "Y": ("PhysicalSizeY", "um"),
    "Z": ("PhysicalSizeZ", "um"),
    "T": ("TimeIncrement", "s"),
}
#: With "X" or "Y" added, the annotation in which we keep a pixel size that is an angle.
ARCSEC_KEY = "ArcsecPerPixel"


def axes(tiff: tifffile.TiffFile, series: Any) -> tuple[str, tuple[str, ...]]:
    """The series's axis letters, and a note on any that was reinterpreted."""
    letters = "".join(axis if axis in "TCSZERYX" else "Q" for axis in series.axes)
    if not letters.endswith(("YX", "YXS")):
        raise InputError(f"Its axes are {series.axes}. Save it with y and x as the last two.")
    imagej = tiff.imagej_metadata if series.kind == "imagej" else None
    if imagej and letters in ("ZYX", "ZYXS") and "spacing" not in imagej:
        note = (
            f"ImageJ calls the images of {tiff.filename} slices, as in any plain stack, and gives "
            "no z step. They count as frames: check that they are not focal planes."
        )
        return "Q" + letters[1:], (note,)
    if letters == "SYX" and series.kind == "shaped":
        # Asked to save an array of three or four frames, tifffile marks them as colours.
        return "QYX", (f"The colour planes of {tiff.filename} count as frames.",)
    return letters, ()


def calibration(tiff: tifffile.TiffFile) -> tuple[Steps, tuple[str, ...]]:
    """The steps that the file states, and its channel names."""
    steps: Steps = {}
    names: tuple[str, ...] = ()
    if tiff.is_ome:
        steps, names = _ome(tiff.ome_metadata or "")
    elif tiff.is_imagej:
        steps, names = _imagej(tiff.imagej_metadata or {}, tiff.pages.first)
    elif tiff.pages.first.resolutionunit > tifffile.RESUNIT.INCH:  # dots per inch are for print
        steps = _resolution(tiff.pages.first, "um", tifffile.RESUNIT.MICROMETER)
    if tiff.is_micromanager:
        summary = (tiff.micromanager_metadata or {}).get("Summary", {})
        names = names or tuple(summary.get("ChNames", ()))
        if size := summary.get("PixelSize_um"):
            steps = dict.fromkeys("YX", (float(size), "um")) | steps
    steps = {axis: step for axis, step in steps.items() if step[0] > 0 and step[1] != NO_UNIT}
    if "X" in steps:
        unit = steps["X"][1]
        steps["Y"] = convert(*steps.get("Y", steps["X"]), unit), unit
    else:
        steps.pop("Y", None)
    return steps, names


def _ome(xml: str) -> tuple[Steps, tuple[str, ...]]:
    root = ElementTree.fromstring(xml)
    pixels = root.find(".//{*}Pixels")
    if pixels is None:
        return {}, ()
    steps = {
        axis: (float(pixels.get(name, 0)), tidy_unit(pixels.get(f"{name}Unit", unit)))
        for axis, (name, unit) in OME_STEPS.items()
    }
    for axis in "YX":
        if angle := root.findtext(f".//{{*}}M[@K='{ARCSEC_KEY}{axis}']"):
            steps[axis] = float(angle), "arcsec"
    names = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    return steps, tuple(name or str(i) for i, name in enumerate(names)) if any(names) else ()


def _imagej(metadata: dict[str, Any], page: Any) -> tuple[Steps, tuple[str, ...]]:
    unit = tidy_unit(metadata.get("unit"))
    steps = _resolution(page, unit)
    steps["Y"] = steps["Y"][0], tidy_unit(metadata.get("yunit", unit))
    steps["Z"] = metadata.get("spacing", 0), tidy_unit(metadata.get("zunit", unit))
    steps["T"] = metadata.get("finterval", 0), tidy_unit(metadata.get("tunit", "s"))
    # Labels belong to planes. They name the channels if they repeat with them.
    labels, channels = list(metadata.get("Labels", ())), metadata.get("channels", 1)
    repeats = labels == labels[:channels] * (len(labels) // channels)
    return steps, tuple(labels[:channels]) if repeats else ()


def _resolution(page: Any, unit: str, per: Any = None) -> Steps:
    densities = page.get_resolution(per)
    return {axis: (1 / d if d else 0, unit) for axis, d in zip("XY", densities, strict=True)}
