"""The celestial WCS of a FITS header."""

from astropy.io import fits
from astropy.wcs import WCS

from napari_srhyper.errors import InputError
from napari_srhyper.io.fits_header import card_value

_SIP_CARDS = ("A_*", "B_*", "AP_*", "BP_*")


def celestial_wcs(header: fits.Header, hdus: fits.HDUList) -> WCS | None:
    """The WCS of the first two axes, if they lie on the sky."""
    kinds = [str(card_value(header, f"CTYPE{n}")) for n in (1, 2)]
    is_plate = "AMDX1" in header and "PLTRAH" in header
    if not (is_plate or all(len(kind) >= 8 and kind[4] == "-" for kind in kinds)):
        return None
    header = _with_one_distortion(header, kinds)
    if is_plate:  # wcslib reads a plate solution only if this card comes before it
        header.insert(0, ("PLATEID", header.pop("PLATEID", "none")))
    try:
        wcs = WCS(header, hdus, naxis=2)
    except (ValueError, MemoryError) as error:  # wcslib reports bad distortion as the second
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"Its WCS is not valid ({cause}). Correct or remove it.") from error
    return wcs if wcs.is_celestial else None


def _with_one_distortion(header: fits.Header, kinds: list[str]) -> fits.Header:
    """A copy with SIP or TPV terms, as CTYPE says. Headers with both state one distortion twice."""
    header = header.copy()
    projection = kinds[0][5:8]
    # TAN takes no PV2_1, and no term beyond the fourth: those are SCAMP's polynomial.
    has_scamp_terms = card_value(header, "PV2_1") or "PV1_5" in header
    if not (projection == "TPV" or (projection == "TAN" and has_scamp_terms)):
        return header
    if kinds[0].endswith("-SIP") and "A_ORDER" in header:
        del header["PV1_*"], header["PV2_*"]
        return header
    for cards in _SIP_CARDS:
        del header[cards]
    header.update(CTYPE1=kinds[0][:5] + "TPV", CTYPE2=kinds[1][:5] + "TPV")
    return header
