"""Which bits of a data quality array mark a pixel as bad: each mission's rule, or the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from astropy.io import fits
lazy from astropy.nddata.bitmask import interpret_bit_flags

from napari_srhyper.errors import InputError
from napari_srhyper.io.fits_header import card_value
from napari_srhyper.notes import Routine

MaskBits = int | str | Sequence[int] | Sequence[str]
_EVERY_BIT = -1
_DECAM = "DECam's rule"
_JWST_FLAGS = (
    *("DO_NOT_USE", "SATURATED", "JUMP_DET", "DROPOUT", "OUTLIER", "PERSISTENCE", "AD_FLOOR"),
    *("CHARGELOSS", "UNRELIABLE_ERROR", "NON_SCIENCE", "DEAD", "HOT", "WARM", "LOW_QE", "RC"),
    *("TELEGRAPH", "NONLINEAR", "BAD_REF_PIXEL", "NO_FLAT_FIELD", "NO_GAIN_VALUE", "NO_LIN_CORR"),
    *("NO_SAT_CHECK", "UNRELIABLE_BIAS", "UNRELIABLE_DARK", "UNRELIABLE_SLOPE", "UNRELIABLE_FLAT"),
    *("OPEN", "ADJ_OPEN", "FLUX_ESTIMATED", "MSA_FAILED_OPEN", "OTHER_BAD_PIXEL"),
    "REFERENCE_PIXEL",
)
#: What the JWST pipeline's resample step leaves out.
_JWST_BAD = ("DO_NOT_USE", "NON_SCIENCE")
#: What the coadds of LSSTCam and HSC leave out, then the planes whose pixels were filled in.
_RUBIN_BAD = (
    *("BAD", "SAT", "EDGE", "NO_DATA", "SUSPECT", "PARTLY_VIGNETTED", "SPIKE"),
    *("CR", "INTRP", "UNMASKEDNAN"),
)
#: The bits that AstroDrizzle keeps (its `final_bits`), by instrument and detector.
_HST_KEPT = {
    "ACS/WFC": (16, 64, 256),
    "ACS/HRC": (64,),
    "WFC3/UVIS": (16, 64, 256),
    "WFC3/IR": (16, 512),
    "WFPC2": (1024,),
}


@dataclass(frozen=True)
class MaskRule:
    """Called on a data quality array, it gives True at the bad pixels."""

    #: Whose rule it is, such as "JWST's rule".
    origin: str
    #: The bad bits. A negative number is the complement of those that are kept.
    bits: int
    #: The value of each bit that has a name.
    flags: Mapping[str, int] = field(default_factory=dict)

    def __call__(self, quality: np.ndarray) -> np.ndarray:
        if self.bits == _EVERY_BIT:
            return np.asarray(quality != 0)
        # Only the stored bits count: widening a negative number would set all the higher ones.
        width = 8 * quality.dtype.itemsize if quality.dtype.kind in "iu" else 64
        stored = np.nan_to_num(quality).astype(np.int64).view(np.uint64)
        return np.asarray((stored & np.uint64(self.bits % 2**width) != 0) | np.isnan(quality))

    @property
    def note(self) -> str:
        listed = ~self.bits if self.bits < 0 else self.bits
        names = {value: name for name, value in self.flags.items()}
        values = (1 << n for n in range(listed.bit_length()) if listed >> n & 1)
        listing = ", ".join(names.get(value, str(value)) for value in values)
        if self.bits < 0:
            bad = f"every bit but {listing} is bad" if listing else "every value but 0 is bad"
        else:
            bad = f"the bad bits are {listing}" if listing else "no pixel is masked"
        return Routine(f"Mask, by {self.origin}: {bad}.")


def mask_rule(header: fits.Header, primary: fits.Header, chosen: MaskBits | None) -> MaskRule:
    """The rule for the mask extension with this `header`, unless the user has `chosen` bits."""
    rule = _mission_rule(header, primary)
    if chosen is None:
        return rule
    try:
        bits = interpret_bit_flags(chosen, flag_name_map=rule.flags) or 0
    except (KeyError, TypeError, ValueError) as error:
        names = f", or names from {', '.join(rule.flags)}" if rule.flags else ""
        raise InputError(
            f"The mask bits {chosen!r} are not bits of its mask. "
            f"Give values such as 1,4,512{names}."
        ) from error
    if bits and rule.origin == _DECAM:
        raise InputError(
            "DECam's masks hold codes, not bits. Leave out the mask bits, or give 0 for no mask."
        )
    return replace(rule, origin="your choice", bits=bits)


def _mission_rule(header: fits.Header, primary: fits.Header) -> MaskRule:
    telescope, instrument, detector = (
        str(card_value(primary, key) or card_value(header, key)).upper()
        for key in ("TELESCOP", "INSTRUME", "DETECTOR")
    )
    planes = {
        key.removeprefix("MP_"): 1 << bit
        for key in header
        if key.startswith("MP_") and isinstance(bit := card_value(header, key), int)
    }
    if planes:
        bits = sum(planes.get(name, 0) for name in _RUBIN_BAD)
        return MaskRule("the rule of Rubin and HSC", bits, planes)
    if telescope == "JWST":
        flags = {name: 1 << n for n, name in enumerate(_JWST_FLAGS)}
        return MaskRule("JWST's rule", sum(flags[name] for name in _JWST_BAD), flags)
    for camera in (f"{instrument}/{detector}", instrument):
        if camera in _HST_KEPT:
            return MaskRule(f"DrizzlePac's rule for HST {camera}", ~sum(_HST_KEPT[camera]))
    return MaskRule(_DECAM if instrument == "DECAM" else "default", _EVERY_BIT)
