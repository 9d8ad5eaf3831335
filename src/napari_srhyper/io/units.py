"""The units of length, angle and time that files use, spelled as both pint and FITS read them."""

from napari_srhyper.errors import InputError
from napari_srhyper.stacks.stack import NO_UNIT
from napari_srhyper.stacks.unit_registry import unit_registry

LENGTHS = frozenset({"angstrom", "nm", "um", "mm", "cm", "m"})
ANGLES = frozenset({"mas", "arcsec", "arcmin", "deg", "rad"})
TIMES = frozenset({"us", "ms", "s", "min", "h", "d"})
#: A list, since a units library would take words of a table's heading, such as "in", for units.
_SPELLINGS = {
    "um": ("µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    "nm": ("nanometer", "nanometre"),
    "mm": ("millimeter", "millimetre"),
    "cm": ("centimeter", "centimetre"),
    "m": ("meter", "metre"),
    "angstrom": ("å",),
    "arcsec": ("arcsecond", "asec", '"', "″"),
    "deg": ("degree", "°"),
    "us": ("µs", "microsecond"),
    "ms": ("msec", "millisecond"),
    "s": ("sec", "second"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    NO_UNIT: ("px", "pix"),
}
_UNITS = {unit: unit for unit in (*LENGTHS, *ANGLES, *TIMES, NO_UNIT)} | {
    spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings
}


def known_unit(text: object) -> str | None:
    """The usual spelling of a unit, or None if `text` is not one."""
    name = str(text).strip().lower()
    return _UNITS.get(name) or _UNITS.get(name.removesuffix("s") if len(name) > 3 else name)


def tidy_unit(text: object) -> str:
    """The usual spelling of a unit, or "pixel" if `text` is not one."""
    return known_unit(text) or NO_UNIT


def convert(value: float, unit: str, wanted: str) -> float:
    if not any({unit, wanted} <= kind for kind in (LENGTHS, ANGLES, TIMES)):
        raise InputError(f"{unit} cannot be converted to {wanted}.")
    return float(value if unit == wanted else unit_registry().convert(value, unit, wanted))
