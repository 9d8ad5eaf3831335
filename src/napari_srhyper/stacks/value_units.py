"""The unit of the frames' values, and whether a value grows with the area of its pixel."""

import math
import re
import warnings
from enum import Enum, auto
from functools import cache

from astropy import units as u

#: Lower-case spellings of archives and cameras that astropy reads otherwise, or not at all.
_SPELLINGS = {
    **dict.fromkeys(("e", "electron", "electrons"), u.electron),
    **dict.fromkeys(("count", "counts", "cts"), u.count),
    **dict.fromkeys(("photon", "photons"), u.photon),
    **dict.fromkeys(("px", "pix", "pixel", "pixels"), u.pix),
    **dict.fromkeys(("s", "sec", "second", "seconds"), u.s),
    **dict.fromkeys(("sr", "ster", "sterad", "steradian"), u.sr),
    **dict.fromkeys(("nmgy", "nanomaggy", "nanomaggies"), u.nmgy),
    **dict.fromkeys(("k", "kelvin", "kcmb"), u.K),
    **dict.fromkeys(("adu", "adus"), u.adu),
    **dict.fromkeys(("erg", "ergs"), u.erg),
    **dict.fromkeys(("angstrom", "ang"), u.AA),
    **{"dn": u.DN, "jy": u.Jy, "beam": u.beam, "arcsec": u.arcsec, "cm": u.cm, "km": u.km},
    **{"hz": u.Hz, "cps": u.count / u.s, "mkcmb": u.mK, "ukcmb": u.uK},
}
_COUNTS = (u.adu, u.count, u.DN, u.electron, u.photon)
_UNKNOWN = "A unit that astropy does not know."
_PER_ANGLE = {u.rad, u.beam, u.K}
_FLUXES = (
    *(u.Jy, u.mgy, u.W, u.W / u.m**2, u.W / u.m**3, u.Jy * u.m / u.s),
    *(u.m**-2 / u.s, u.m**-3 / u.s),  # rates of photons
)
#: A run of letters, but not the exponent's in 1e-17.
_WORD = re.compile(r"(?!(?<=[\d.])[eE][-+]?\d)[^\W\d]+")


class Quantity(Enum):
    """What the values measure."""

    #: What a detector pixel counted, or anything in an unknown unit. A flat evens out its area.
    COUNTS = auto()
    #: The flux that falls in a pixel, such as Jy/pixel or nJy.
    FLUX = auto()
    #: Independent of the pixel's size, such as MJy/sr, Jy/beam or K km/s.
    INTENSITY = auto()


@cache
def parsed(text: str) -> u.UnitBase:
    """The unit that `text` stands for. A word that is no known unit becomes one of its own."""
    words: list[u.UnitBase] = []

    def spelled(match: re.Match[str]) -> str:
        words.append(_word(match[0]))
        return f"word_{'x' * len(words)}"

    plain = re.sub(r"\be-(?!\d)", "electron", text.replace("a.u.", "arbitrary"))
    plain = re.sub(r"\s+per\s+", "/", re.sub(r"[\[\]]", " ", plain)).strip()
    # astropy parses the expression, around stand-ins for the words.
    expression = _WORD.sub(spelled, plain)
    stand_ins = {u.def_unit(f"word_{'x' * n}"): word for n, word in enumerate(words, 1)}
    with u.add_enabled_units(list(stand_ins)), warnings.catch_warnings():
        warnings.simplefilter("ignore", u.UnitsWarning)  # of style, such as two slashes
        unit = u.Unit(expression, parse_strict="silent")
    if isinstance(unit, u.UnrecognizedUnit):
        # Its powers are lost, but its words still show an intensity or a unit per pixel.
        unit = math.prod((w**-1 if w == u.pix else w for w in words), start=u.one)
        return unit * _unknown(text)
    bases = [stand_ins.get(base, base) for base in unit.bases]
    return u.CompositeUnit(unit.scale, bases, unit.powers)


def quantity_of(text: str) -> Quantity:
    unit = parsed(text).decompose()
    powers = dict(zip(unit.bases, unit.powers, strict=True))
    if _PER_ANGLE & powers.keys():
        return Quantity.INTENSITY
    if powers.get(u.pix, 0) < 0:
        return Quantity.FLUX
    known = {base: n for base, n in powers.items() if base not in _COUNTS and not _is_unknown(base)}
    physical = u.CompositeUnit(1, list(known), list(known.values()))
    if physical.is_equivalent((u.one, u.s**-1)):
        return Quantity.COUNTS
    return Quantity.FLUX if physical.is_equivalent(_FLUXES) else Quantity.INTENSITY


def unit_per_finer_pixel(text: str, factor: int) -> str:
    """The unit of values that stay those of a whole input pixel, on a grid `factor` times finer."""
    if factor == 1 or quantity_of(text) is not Quantity.FLUX:
        return text
    unit = parsed(text)
    return f"{unit.scale / factor**2:.10g} {u.CompositeUnit(1, unit.bases, unit.powers)}"


def _word(word: str) -> u.UnitBase:
    name = word.partition("_")[0]  # as in K_CMB
    unit = _SPELLINGS.get(name.lower()) or u.Unit(name, parse_strict="silent")
    if isinstance(unit, u.UnrecognizedUnit) or not name:
        return _unknown(word.lower())
    return unit if isinstance(unit, u.UnitBase) else u.mag


@cache
def _unknown(name: str) -> u.UnitBase:
    return u.def_unit(name, doc=_UNKNOWN)


def _is_unknown(unit: u.UnitBase) -> bool:
    return bool(unit.__doc__ == _UNKNOWN)
