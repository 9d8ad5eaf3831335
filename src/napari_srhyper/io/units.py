"""The units of length, angle and time that files use, spelled as both pint and FITS read them."""

import math

from napari_srhyper.errors import InputError
from napari_srhyper.stacks.stack import NO_UNIT

LENGTHS = {"angstrom": 1e-10, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
ANGLES = {"mas": 1e-3, "arcsec": 1.0, "arcmin": 60.0, "deg": 3600.0, "rad": 648000 / math.pi}
TIMES = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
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
    for sizes in (LENGTHS, ANGLES, TIMES):
        if unit in sizes and wanted in sizes:
            return value * sizes[unit] / sizes[wanted]
    raise InputError(f"{unit} cannot be converted to {wanted}.")
