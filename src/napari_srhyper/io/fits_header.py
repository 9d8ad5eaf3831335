"""Calibration from FITS headers."""

from collections.abc import Iterable
from itertools import count, takewhile
from numbers import Real
from typing import Any
from urllib.parse import unquote

from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from napari_srhyper.io.fits_time import TIME_CARDS, exposure_times
from napari_srhyper.io.join import FILTER_CARDS
from napari_srhyper.io.units import tidy_unit
from napari_srhyper.model.bayer import MOSAICS, mosaic_from
from napari_srhyper.stacks.stack import AXIS_NAMES, COLOURS, NO_UNIT

#: Keywords that stay true of the output. Gain, read noise and the like describe sensor pixels.
CARRIED = (
    *("OBJECT", "TELESCOP", "INSTRUME", "OBSERVER", "OBSERVAT", "FOCALLEN", "ROWORDER"),
    *FILTER_CARDS,
    *("RA", "DEC", "OBJCTRA", "OBJCTDEC", "RA_TARG", "DEC_TARG", "TARG_RA", "TARG_DEC"),
    *("RA_OBJ", "DEC_OBJ", "SITELAT", "SITELONG", "SITEELEV", "BMAJ", "BMIN", "BPA"),
)
#: The system of RA and DEC, for an output that has no WCS to state its own.
POINTING_SYSTEM = ("RADESYS", "EQUINOX")
#: Keywords that give the size of a pixel, and the power of its width that each is.
PIXEL_MEASURES = {"XPIXSZ": 1, "YPIXSZ": 1, "PIXAR_SR": 2, "PIXAR_A2": 2}
#: Keywords that turn a sum of pixels into a flux, true only while that sum is kept.
PHOTOMETRIC = ("PHOTFLAM", "PHOTFNU", "PHOTPLAM", "PHOTZPT", "MAGZERO", "MAGZP", "MAGZPT")
_IDENTIFYING = (
    *("BUNIT", "EXPNUM", "CREATOR", "IMAGETYP", "PRODTYPE"),
    *("OVERSAMP", "DET_SAMP", "PRFSAMPX"),
)
_ARCSEC_PER_PIXEL = ("PIXSCALE", "SECPIX", "IM_SCALE")
#: CTYPE of the axes that the FITS writer names.
AXIS_TYPES = {letter: name.upper() for letter, name in AXIS_NAMES.items()}
_OTHER_TYPES = {
    **dict.fromkeys(("UTC", "TAI", "TT", "TDB", "MJD", "JD"), "T"),
    **dict.fromkeys(("FREQ", "ENER", "WAVN", "VRAD", "WAVE", "VOPT", "ZOPT", "AWAV"), "E"),
    **dict.fromkeys(("VELO", "VELOCITY", "FELO", "BETA", "LAMBDA"), "E"),
    "STOKES": "C",
}


def observation(header: fits.Header, primary: fits.Header) -> dict[str, Any]:
    """The keywords that are kept with a frame. Its own header overrides the file's `primary`."""
    keys = (*CARRIED, *POINTING_SYSTEM, *PIXEL_MEASURES, *PHOTOMETRIC, *_IDENTIFYING)
    times = exposure_times(_cards(header, TIME_CARDS), _cards(primary, TIME_CARDS))
    return _cards(primary, keys) | _cards(header, keys) | times | _cards(header, ["EXTNAME"])


def pixel_size(header: fits.Header, wcs: WCS | None) -> tuple[float, float, str]:
    """A pixel's height, width and their unit."""
    if wcs is not None:
        width, height = (proj_plane_pixel_scales(wcs) * 3600).tolist()
        return height, width, "arcsec"
    (width, unit), (height, other) = _step(header, 1), _step(header, 2)
    if unit == other != NO_UNIT:
        return height, width, unit
    for key in _ARCSEC_PER_PIXEL:
        if isinstance(size := card_value(header, key), int | float) and size > 0:
            return float(size), float(size), "arcsec"
    return 1.0, 1.0, NO_UNIT


def leading_axis(header: fits.Header, number: int) -> tuple[str, float, str]:
    """The letter, step and unit of the FITS axis `number`, which is 3 or more."""
    kind = str(card_value(header, f"CTYPE{number}")).upper().split("-")[0]
    if number == 3 and _is_rgb(header):
        return "C", 1.0, NO_UNIT
    letters = {name: letter for letter, name in AXIS_TYPES.items()} | _OTHER_TYPES
    return letters.get(kind, "Q"), *_step(header, number)


def channel_names(header: fits.Header) -> tuple[str, ...]:
    if card_value(header, "NAXIS3") == len(COLOURS) and _is_rgb(header):
        return COLOURS
    keys = takewhile(header.__contains__, (f"CHAN{n}" for n in count(1)))
    return tuple(unquote(str(card_value(header, key))) for key in keys)


def mosaic(
    header: fits.Header, primary: fits.Header, height: int
) -> tuple[str | None, tuple[str, ...]]:
    """The Bayer pattern of the rows as they are stored, and a note if it cannot be used.

    BAYERPAT describes the top of the picture, which is the last row if ROWORDER is BOTTOM-UP.
    Capture programs that state no order store the top row first.
    """
    keys = ("BAYERPAT", "XBAYROFF", "YBAYROFF", "ROWORDER")
    cards = _cards(primary, keys) | _cards(header, keys)
    pattern = str(cards.get("BAYERPAT") or "NONE").strip().upper()
    if pattern in ("NONE", "MONO"):
        return None, ()
    if pattern not in MOSAICS:
        return None, (f"BAYERPAT is {pattern}, which is not one of {', '.join(MOSAICS)}.",)
    row, column = (int(float(cards.get(key) or 0)) for key in ("YBAYROFF", "XBAYROFF"))
    is_flipped = str(cards.get("ROWORDER")).strip().upper() == "BOTTOM-UP"
    return mosaic_from(pattern, row + (height - 1) * is_flipped, column), ()


def _is_rgb(header: fits.Header) -> bool:
    return any(str(card_value(header, key)).upper() == "RGB" for key in ("CTYPE3", "COLORSPC"))


def _cards(header: fits.Header, keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key in keys if (value := card_value(header, key)) is not None}


def _step(header: fits.Header, number: int) -> tuple[float, str]:
    step, unit = (
        card_value(header, f"CDELT{number}"),
        tidy_unit(card_value(header, f"CUNIT{number}")),
    )
    is_known = isinstance(step, Real) and step != 0 and unit != NO_UNIT
    return (abs(float(step)), unit) if is_known else (1.0, NO_UNIT)


def card_value(header: fits.Header, key: str) -> Any:
    """None for a card that is absent, or too malformed to read."""
    try:
        return header.get(key)
    except fits.VerifyError:
        return None
