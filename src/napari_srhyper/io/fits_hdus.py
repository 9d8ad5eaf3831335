"""Which HDUs of a FITS file are frames, and which hold their masks and errors."""

import gzip
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from napari_srhyper.errors import InputError
from napari_srhyper.io.fits_header import card_value


def squared(error: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(error, dtype=np.result_type(error, np.float32)))


def inverse(weight: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / weight.astype(np.result_type(weight, np.float32)))


MASKS = ("DQ", "MASK")
VARIANCES = {"ERR": squared, "VAR": np.asarray, "VARIANCE": np.asarray, "IVAR": inverse}
#: What astropy's CCDData keeps in its UNCERT extension.
UNCERTAINTY_TYPES = {"VarianceUncertainty": np.asarray, "InverseVariance": inverse}
#: Inverse variances on any scale.
WEIGHTS = ("WHT", "WEIGHT", "WGT")
NOT_FRAMES = {*MASKS, *VARIANCES, *WEIGHTS, "UNCERT", "CON", "CTX", "COVERAGE", "APERTURE"}
NOT_FRAMES |= {"D2IMARR", "WCSDVARR", "PSF", "PSFIMAGE", "NOISECOR", "FLAGS"}
#: If a file has one of these, its other extensions are not frames. STPSF saves one PSF four
#: ways, and OVERDIST is the finely sampled one that has the detector's effects.
_PREFERRED = ("SCI", "OVERDIST", "OVERSAMP", "DET_DIST")
#: Keywords that tell the detectors of a mosaic camera apart.
_DETECTOR_CARDS = ("CCDCHIP", "CCDNUM", "CCDNAME", "DETECTOR", "ESO DET CHIP NO", "DETSEC")


def role(hdu: Any) -> str:
    """The extension's name, unless EXTTYPE says what it holds, as in files of Rubin and HSC."""
    kind = str(hdu.header.get("EXTTYPE", "")).upper()
    is_unnamed = hdu.name in ("", "COMPRESSED_IMAGE")
    return kind if kind in NOT_FRAMES or (kind and is_unnamed) else hdu.name


def require_complete(path: Path, hdus: fits.HDUList) -> None:
    last = hdus.fileinfo(len(hdus) - 1)
    with (gzip.open if last["file"].compression == "gzip" else open)(path, "rb") as file:
        size = file.seek(0, 2)
        file.seek(min(last["datLoc"] + last["datSpan"], size))
        is_cut_in_header = b"XTENSION".startswith(file.read(8) or b"-")
    # Some cameras leave off the padding that follows the data.
    stored = last["datSpan"] if isinstance(hdus[-1], fits.CompImageHDU) else hdus[-1].size
    if is_cut_in_header or size < last["datLoc"] + stored:
        raise InputError(f"It is truncated: it ends after {size} bytes. Copy or save it again.")


def choose_frames(hdus: fits.HDUList, extension: int | str | None) -> list[Any]:
    images = _images(hdus)
    if not images:
        raise InputError("It holds no image, only headers, tables or spectra.")
    listing = "; ".join(f"{hdus.index(hdu)} ({role(hdu)},{hdu.ver})" for hdu in images[:12])
    if extension is not None:
        wanted = str(extension).upper().replace(" ", "")
        chosen = [
            hdu
            for hdu in images
            if wanted in (str(hdus.index(hdu)), hdu.name, role(hdu))
            or wanted in (f"{hdu.name},{hdu.ver}", f"{role(hdu)},{hdu.ver}")
        ]
        if not chosen:
            raise InputError(f"It has no image extension {extension}. Choose from: {listing}.")
    else:
        chosen = _frames_among(images)
    # FRAME1, FRAME2... are frames. A picture beside its BACKGROUND is not.
    kinds = {hdu.name.rstrip("0123456789_- ") for hdu in chosen if hdu.name != "PRIMARY"}
    has_primary = chosen[0].name == "PRIMARY"
    if len({hdu.shape for hdu in chosen}) > 1:
        problem = "differ in size"
    elif len(kinds | ({""} if has_primary else set())) > 1 and not _detector_card(chosen):
        problem = "have different names"
    else:
        return chosen
    raise InputError(
        f"Its images {problem}, so they are not frames of one scene. "
        f"Choose one with the extension option: {listing}."
    )


def detectors_of(hdus: fits.HDUList, images: list[Any]) -> list[str]:
    """Each image's detector, such as "CCDCHIP 2". Empty unless the file holds several."""
    key = _detector_card(_frames_among(_images(hdus)))
    return [f"{key} {card_value(hdu.header, key)}" if key else "" for hdu in images]


def _detector_card(images: list[Any]) -> str | None:
    """The keyword with the most distinct values among the images, if any differs."""
    counts = {}
    for key in _DETECTOR_CARDS:
        values = {card_value(hdu.header, key) for hdu in images}
        if None not in values:
            counts[key] = len(values)
    return max(counts, key=counts.__getitem__) if max(counts.values(), default=0) > 1 else None


def _images(hdus: fits.HDUList) -> list[Any]:
    return [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]


def _frames_among(images: list[Any]) -> list[Any]:
    named = ([hdu for hdu in images if role(hdu) == name] for name in _PREFERRED)
    others = [hdu for hdu in images if role(hdu) not in NOT_FRAMES]
    return next(filter(None, named), others or images)


def companion_extensions(hdus: fits.HDUList, images: list[Any], name: str) -> list[Any]:
    """Each image's extension of this role, by version and then by order; none if one lacks it."""
    alike = defaultdict(list)
    for hdu in hdus:
        alike[role(hdu), hdu.ver].append(hdu)
    found = []
    for image in images:
        peers, own = alike[role(image), image.ver], alike[name, image.ver]
        if len(own) not in (1, len(peers)) or name == role(image):
            return []
        hdu = own[peers.index(image) % len(own)]
        if not (hdu.is_image and hdu.shape):  # raw HST files have empty ones
            return []
        found.append(_of_matching_shape(hdu, image, f"{name} extension"))
    return found


def sidecar_extensions(sidecar: fits.HDUList, images: list[Any]) -> list[Any]:
    """Each image's extension in a mask or weight file: that of its name, or the only one."""
    maps = [hdu for hdu in sidecar if hdu.is_image and hdu.shape]
    found = []
    for image in images:
        own = [hdu for hdu in maps if (hdu.name, hdu.ver) == (image.name, image.ver)] or maps
        if len(own) != 1:
            raise InputError(
                f"It has no one extension for the image's {image.name},{image.ver}. "
                "Replace it, or move it out of the image's folder."
            )
        found.append(_of_matching_shape(own[0], image, "data"))
    return found


def _of_matching_shape(hdu: Any, image: Any, name: str) -> Any:
    if hdu.shape not in (image.shape, image.shape[-2:]):
        raise InputError(f"Its {name} has shape {hdu.shape}, and its image {image.shape}.")
    return hdu


def pixel_table(hdus: fits.HDUList) -> Any:
    """The table in which Kepler and TESS keep one small image per row."""
    for hdu in hdus:
        is_table = isinstance(hdu, fits.BinTableHDU) and "FLUX" in hdu.columns.names
        if is_table and "," in (hdu.columns["FLUX"].dim or "") and "APERTURE" in hdus:
            return hdu
    return None
