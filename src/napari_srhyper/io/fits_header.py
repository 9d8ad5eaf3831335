"""Calibration from FITS headers."""

from itertools import count, takewhile
from numbers import Real
from typing import Any
from urllib.parse import unquote

from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from napari_srhyper.errors import InputError
from napari_srhyper.io.units import tidy_unit
from napari_srhyper.stacks.stack import AXIS_NAMES, NO_UNIT

#: Keywords that stay true of the output. Gain, read noise and the like describe sensor pixels.
CARRIED = (
    *("OBJECT", "TELESCOP", "INSTRUME", "FILTER", "OBSERVER", "OBSERVAT"),
    *("DATE-OBS", "MJD-OBS", "EXPTIME", "BUNIT", "BMAJ", "BMIN", "BPA"),
)
#: Keywords that turn a sum of pixels into a flux, true only while that sum is kept.
PHOTOMETRIC = ("PHOTFLAM", "PHOTFNU", "PHOTPLAM", "PHOTZPT", "MAGZERO", "MAGZP", "MAGZPT")
_IDENTIFYING = ("EXPNUM", "CREATOR", "IMAGETYP", "OVERSAMP", "PRFSAMPX")
_ARCSEC_PER_PIXEL = ("PIXSCALE", "SECPIX", "IM_SCALE")
#: CTYPE of the axes that the FITS writer names.
AXIS_TYPES = {letter: name.upper() for letter, name in AXIS_NAMES.items()}
_OTHER_TYPES = {
    **dict.fromkeys(("UTC", "TAI", "TT", "TDB", "MJD", "JD"), "T"),
    **dict.fromkeys(("FREQ", "ENER", "WAVN", "VRAD", "WAVE", "VOPT", "ZOPT", "AWAV"), "E"),
    **dict.fromkeys(("VELO", "VELOCITY", "FELO", "BETA", "LAMBDA"), "E"),
    **dict.fromkeys(("STOKES", "RGB"), "C"),
}


def observation(header: fits.Header) -> dict[str, Any]:
    """The keywords that are kept with a frame."""
    values = {key: _value(header, key) for key in CARRIED + PHOTOMETRIC + _IDENTIFYING}
    return {key: value for key, value in values.items() if value is not None}


def celestial_wcs(header: fits.Header, hdus: fits.HDUList) -> WCS | None:
    """The WCS of the first two axes, if they lie on the sky."""
    kinds = [str(_value(header, f"CTYPE{n}")) for n in (1, 2)]
    if not all(len(kind) >= 8 and kind[4] == "-" for kind in kinds):
        return None
    try:
        wcs = WCS(header, hdus, naxis=2)
    except ValueError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"Its WCS is not valid ({cause}). Correct or remove it.") from error
    return wcs if wcs.is_celestial else None


def pixel_size(header: fits.Header, wcs: WCS | None) -> tuple[float, float, str]:
    """A pixel's height, width and their unit."""
    if wcs is not None:
        width, height = (proj_plane_pixel_scales(wcs) * 3600).tolist()
        return height, width, "arcsec"
    (width, unit), (height, other) = _step(header, 1), _step(header, 2)
    if unit == other != NO_UNIT:
        return height, width, unit
    for key in _ARCSEC_PER_PIXEL:
        if isinstance(size := _value(header, key), int | float) and size > 0:
            return float(size), float(size), "arcsec"
    return 1.0, 1.0, NO_UNIT


def leading_axis(header: fits.Header, number: int) -> tuple[str, float, str]:
    """The letter, step and unit of the FITS axis `number`, which is 3 or more."""
    kind = str(_value(header, f"CTYPE{number}")).upper().split("-")[0]
    letters = {name: letter for letter, name in AXIS_TYPES.items()} | _OTHER_TYPES
    return letters.get(kind, "Q"), *_step(header, number)


def channel_names(header: fits.Header) -> tuple[str, ...]:
    keys = takewhile(header.__contains__, (f"CHAN{n}" for n in count(1)))
    return tuple(unquote(str(_value(header, key))) for key in keys)


def _step(header: fits.Header, number: int) -> tuple[float, str]:
    step, unit = _value(header, f"CDELT{number}"), tidy_unit(_value(header, f"CUNIT{number}"))
    is_known = isinstance(step, Real) and step != 0 and unit != NO_UNIT
    return (abs(float(step)), unit) if is_known else (1.0, NO_UNIT)


def _value(header: fits.Header, key: str) -> Any:
    """None for a card that is absent, or too malformed to read."""
    try:
        return header.get(key)
    except fits.VerifyError:
        return None
