"""The OME-XML of an OME-TIFF set: its files, and each image's calibration."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from napari_srhyper.errors import InputError
from napari_srhyper.io.facts import Channel, Facts, hex_colour
from napari_srhyper.io.units import LENGTHS, convert, tidy_unit

#: The OME attribute that holds each axis's step, and the unit that the schema implies.
OME_STEPS = {
    "X": ("PhysicalSizeX", "um"),
    "Y": ("PhysicalSizeY", "um"),
    "Z": ("PhysicalSizeZ", "um"),
    "T": ("TimeIncrement", "s"),
}
#: With "X" or "Y" added, the annotation in which we keep a pixel size that is an angle.
ARCSEC_KEY = "ArcsecPerPixel"
#: How we name a result's series, and what comes between that and the name of its position.
IMAGE, OF = "image", " of "
#: Older schemas gave every channel the second of these colours by default.
_UNSTATED = ("", "-2147483648")


def metadata_file(xml: str | None) -> str | None:
    """The file that describes the set, if this one holds only pixels."""
    pointer = _root(xml).find("{*}BinaryOnly")
    return None if pointer is None else pointer.get("MetadataFile")


def other_files(xml: str | None) -> list[str]:
    """The files of the set. The one that holds this XML is left out, as it may be renamed."""
    root = _root(xml)
    others = (uuid for uuid in root.iterfind(".//{*}UUID") if uuid.text != root.get("UUID"))
    return list(dict.fromkeys(filter(None, (uuid.get("FileName") for uuid in others))))


def first_file(xml: str) -> str:
    if not (names := other_files(xml)):
        raise InputError("It names no TIFF file. Open one of the images themselves.")
    return names[0]


def images(xml: str | None) -> list[Element]:
    """The Image elements that have pixels, in the order of tifffile's series."""
    return _root(xml).findall("{*}Image/{*}Pixels/{*}TiffData/../..")


def facts(xml: str | None) -> list[Facts]:
    """The calibration and channels of each of `images`."""
    root = _root(xml)
    angles = {axis: root.findtext(f".//{{*}}M[@K='{ARCSEC_KEY}{axis}']") for axis in "YX"}
    on_sky = {axis: (float(angle), "arcsec") for axis, angle in angles.items() if angle}
    found = []
    for image in images(xml):
        (pixels,) = image.findall("{*}Pixels")
        steps = {
            axis: (float(pixels.get(name, 0)), tidy_unit(pixels.get(f"{name}Unit", unit)))
            for axis, (name, unit) in OME_STEPS.items()
        }
        labels = [element.get("Name") for element in (*image.findall("{*}StageLabel"), image)]
        name = next(filter(None, labels), "").removeprefix(IMAGE + OF)
        channels = list(map(_channel, pixels.findall("{*}Channel")))
        found.append(Facts(steps | on_sky, channels, (name,)))
    return found


def _root(xml: str | None) -> Element:
    return ElementTree.fromstring(xml or "<OME/>")


def _channel(element: Element) -> Channel:
    # A colour is the bytes of red, green, blue and opacity, as one signed integer.
    rgba = element.get("Color", "")
    colour = hex_colour(*(int(rgba) % 2**32).to_bytes(4)[:3]) if rgba not in _UNSTATED else None
    unit = tidy_unit(element.get("EmissionWavelengthUnit", "nm"))
    stated = float(element.get("EmissionWavelength", 0))
    wavelength = round(convert(stated, unit, "nm"), 6) if unit in LENGTHS else None
    return Channel(element.get("Name"), colour, wavelength)
