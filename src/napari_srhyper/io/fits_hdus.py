"""Which HDUs of a FITS file are frames, and which hold their masks and errors."""

import gzip
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from napari_srhyper.errors import InputError


def _is_flagged(quality: np.ndarray) -> np.ndarray:
    return quality != 0


def squared(error: np.ndarray) -> np.ndarray:
    return np.square(error, dtype=np.result_type(error, np.float32))


def _inverse(weight: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 1 / weight.astype(np.result_type(weight, np.float32))


MASKS = {"DQ": _is_flagged, "MASK": _is_flagged}
VARIANCES = {"ERR": squared, "VAR": np.asarray, "VARIANCE": np.asarray, "IVAR": _inverse}
#: What astropy's CCDData keeps in its UNCERT extension.
UNCERTAINTY_TYPES = {"VarianceUncertainty": np.asarray, "InverseVariance": _inverse}
NOT_FRAMES = {*MASKS, *VARIANCES, "UNCERT", "WHT", "WEIGHT", "CON", "CTX", "COVERAGE", "APERTURE"}
NOT_FRAMES |= {"D2IMARR", "WCSDVARR"}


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
    images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]
    if not images:
        raise InputError("It holds no image, only headers, tables or spectra.")
    listing = "; ".join(f"{hdus.index(hdu)} ({hdu.name},{hdu.ver})" for hdu in images[:12])
    if extension is not None:
        wanted = str(extension).upper().replace(" ", "")
        chosen = [
            hdu
            for hdu in images
            if wanted in (str(hdus.index(hdu)), hdu.name, f"{hdu.name},{hdu.ver}")
        ]
        if not chosen:
            raise InputError(f"It has no image extension {extension}. Choose from: {listing}.")
    else:
        chosen = [hdu for hdu in images if hdu.name == "SCI"]
        chosen = chosen or [hdu for hdu in images if hdu.name not in NOT_FRAMES] or images
    detectors = {
        tuple(hdu.header.get(key) for key in ("CCDCHIP", "CCDNUM", "DETECTOR")) for hdu in chosen
    }
    # FRAME1, FRAME2... are frames. A picture beside its BACKGROUND is not.
    kinds = {hdu.name.rstrip("0123456789_- ") for hdu in chosen if hdu.name != "PRIMARY"}
    has_primary = chosen[0].name == "PRIMARY"
    if len(detectors) > 1:
        problem = "come from different detectors"
    elif len({hdu.shape for hdu in chosen}) > 1:
        problem = "differ in size"
    elif len(kinds | ({""} if has_primary else set())) > 1:
        problem = "have different names"
    else:
        return chosen
    raise InputError(
        f"Its images {problem}, so they are not frames of one scene. "
        f"Choose one with the extension option: {listing}."
    )


def partners(hdus: fits.HDUList, images: list[Any], name: str) -> list[Any]:
    """Each image's extension of this name, by version and then by order; none if one lacks it."""
    alike = defaultdict(list)
    for hdu in hdus:
        alike[hdu.name, hdu.ver].append(hdu)
    found = []
    for image in images:
        peers, own = alike[image.name, image.ver], alike[name, image.ver]
        if len(own) not in (1, len(peers)) or name == image.name:
            return []
        hdu = own[peers.index(image) % len(own)]
        if not (hdu.is_image and hdu.shape):  # raw HST files have empty ones
            return []
        if hdu.shape not in (image.shape, image.shape[-2:]):
            raise InputError(
                f"Its {name} extension has shape {hdu.shape}, and its image {image.shape}."
            )
        found.append(hdu)
    return found


def pixel_table(hdus: fits.HDUList) -> Any:
    """The table in which Kepler and TESS keep one small image per row."""
    for hdu in hdus:
        is_table = isinstance(hdu, fits.BinTableHDU) and "FLUX" in hdu.columns.names
        if is_table and "," in (hdu.columns["FLUX"].dim or "") and "APERTURE" in hdus:
            return hdu
    return None
