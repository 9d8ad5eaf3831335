"""FITS images, cubes, exposures with error and quality extensions, and target pixel files."""

import gzip
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from napari_srhyper.errors import InputError
from napari_srhyper.io import fits_header
from napari_srhyper.io.files import blamed_on
from napari_srhyper.io.lazy import Planes
from napari_srhyper.pipeline.stack import Exposure, Stack


def _is_flagged(quality: np.ndarray) -> np.ndarray:
    return quality != 0


def _squared(error: np.ndarray) -> np.ndarray:
    return np.square(error, dtype=np.result_type(error, np.float32))


def _inverse(weight: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 1 / weight.astype(np.result_type(weight, np.float32))


MASKS = {"DQ": _is_flagged, "MASK": _is_flagged}
VARIANCES = {"ERR": _squared, "VAR": np.asarray, "VARIANCE": np.asarray, "IVAR": _inverse}
#: What astropy's CCDData keeps in its UNCERT extension.
UNCERTAINTY_TYPES = {"VarianceUncertainty": np.asarray, "InverseVariance": _inverse}
NOT_FRAMES = {*MASKS, *VARIANCES, "UNCERT", "WHT", "WEIGHT", "CON", "CTX", "COVERAGE", "APERTURE"}
NOT_FRAMES |= {"D2IMARR", "WCSDVARR"}


def open_fits(path: Path, extension: int | str | None = None) -> Stack:
    """The file's frames, unread. `extension` picks HDUs by number, name, or "name,version"."""
    with blamed_on(path, "FITS"), warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # truncation is checked below
        with fits.open(path, memmap=False, lazy_load_hdus=False) as hdus:
            _require_complete(path, hdus)
            if extension is None and (table := _pixel_table(hdus)) is not None:
                return _target_pixels(path, hdus, table)
            return _images(path, hdus, _choose(hdus, extension))


def _require_complete(path: Path, hdus: fits.HDUList) -> None:
    last = hdus.fileinfo(len(hdus) - 1)
    with (gzip.open if last["file"].compression == "gzip" else open)(path, "rb") as file:
        size = file.seek(0, 2)
        file.seek(min(last["datLoc"] + last["datSpan"], size))
        is_cut_in_header = b"XTENSION".startswith(file.read(8) or b"-")
    # Some cameras leave off the padding that follows the data.
    stored = last["datSpan"] if isinstance(hdus[-1], fits.CompImageHDU) else hdus[-1].size
    if is_cut_in_header or size < last["datLoc"] + stored:
        raise InputError(f"It is truncated: it ends after {size} bytes. Copy or save it again.")


def _choose(hdus: fits.HDUList, extension: int | str | None) -> list[Any]:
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


def _images(path: Path, hdus: fits.HDUList, chosen: list[Any]) -> Stack:
    first = chosen[0]
    headers = [_inherited(hdu, hdus) for hdu in chosen]
    # Radio maps have frequency and Stokes axes of length one.
    kept = [n for n in range(len(first.shape), 2, -1) if first.shape[-n] > 1]
    leading = [len(chosen)] * (len(chosen) > 1) + [first.shape[-n] for n in kept]

    def planes(sources: list[Any], convert: Callable[..., np.ndarray]) -> Planes:
        reader = partial(_read_planes, path, [hdus.index(hdu) for hdu in sources], convert)
        dtypes = [
            convert(hdu.section[(*[0] * (len(hdu.shape) - 2), slice(1))]).dtype for hdu in sources
        ]
        return Planes.of(reader, leading, first.shape[-2:], np.result_type(*set(dtypes)))

    def companion(conversions: dict[str, Any]) -> Planes | None:
        for name, convert in conversions.items():
            found = [_partner(hdus, hdu, name) for hdu in chosen]
            if all(hdu is not None for hdu in found):
                return planes(found, convert)
        return None

    kind = hdus["UNCERT"].header.get("UTYPE") if "UNCERT" in hdus else None
    exposures = tuple(
        Exposure(
            path.name if len(chosen) == 1 else f"{path.name}[{hdus.index(hdu)}]",
            fits_header.celestial_wcs(header, hdus),
            fits_header.observation(header),
        )
        for hdu, header in zip(chosen, headers, strict=True)
    )
    axes = [("I", 1.0, "pixel")] * (len(chosen) > 1)
    axes += [fits_header.leading_axis(headers[0], n) for n in kept]
    return _stack(
        path,
        planes(chosen, np.asarray),
        axes,
        headers[0],
        exposures,
        mask=companion(MASKS),
        variance=companion(VARIANCES | {"UNCERT": UNCERTAINTY_TYPES.get(kind or "", _squared)}),
    )


def _inherited(hdu: Any, hdus: fits.HDUList) -> fits.Header:
    """The HDU's header, with what only the primary header says of the observation."""
    header = hdu.header.copy()
    for key, value in fits_header.observation(hdus[0].header).items():
        header.setdefault(key, value)
    return header


def _partner(hdus: fits.HDUList, image: Any, name: str) -> Any:
    """The extension of this name that belongs to `image`. Empty ones say nothing."""
    for hdu in hdus:
        if hdu.name == name and hdu.ver == image.ver and hdu.is_image and hdu is not image:
            if hdu.shape not in ((), image.shape):
                raise InputError(
                    f"Its {name} extension has shape {hdu.shape}, and its image {image.shape}."
                )
            return hdu if hdu.shape else None
    return None


def _stack(
    path: Path,
    data: Planes,
    leading: list[tuple[str, float, str]],
    header: fits.Header,
    exposures: tuple[Exposure, ...],
    **companions: Any,
) -> Stack:
    height, width, unit = fits_header.pixel_size(header, exposures[0].wcs)
    letters, scale, units = zip(*leading, ("Y", height, unit), ("X", width, unit), strict=True)
    return Stack(
        data,
        "".join(letters),
        scale,
        units,
        fits_header.channel_names(header),
        str(exposures[0].header.get("BUNIT", "")),
        exposures=exposures,
        name=str(path),
        **companions,
    )


def _read_planes(
    path: Path,
    indices: Sequence[int],
    convert: Callable[..., np.ndarray],
    numbers: Sequence[int],
    rows: slice,
    columns: slice,
) -> Iterator[np.ndarray]:
    with blamed_on(path, "FITS"), fits.open(path, memmap=False) as hdus:
        leading = hdus[indices[0]].shape[:-2]
        for number in numbers:
            which, inside = divmod(number, math.prod(leading))
            hdu = hdus[indices[which]]
            plane = tuple(map(int, np.unravel_index(inside, leading)))
            if isinstance(hdu, fits.CompImageHDU):
                yield convert(hdu.section[*plane, rows, columns])
            else:  # whole rows are one read, where a window is one read per row
                yield convert(hdu.section[*plane, rows][:, columns])


def _pixel_table(hdus: fits.HDUList) -> Any:
    """The table in which Kepler and TESS keep one small image per row."""
    for hdu in hdus:
        is_table = isinstance(hdu, fits.BinTableHDU) and "FLUX" in hdu.columns.names
        if is_table and "," in (hdu.columns["FLUX"].dim or "") and "APERTURE" in hdus:
            return hdu
    return None


def _target_pixels(path: Path, hdus: fits.HDUList, table: Any) -> Stack:
    def column(name: str, convert: Callable[..., np.ndarray]) -> Planes:
        values = convert(table.data[name])
        return Planes.of(
            partial(_windows, values), values.shape[:1], values.shape[1:], values.dtype
        )

    header = _inherited(hdus["APERTURE"], hdus)
    header["BUNIT"] = table.columns["FLUX"].unit or ""
    wcs = fits_header.celestial_wcs(header, hdus)
    return _stack(
        path,
        column("FLUX", np.array),
        [("T", 1.0, "pixel")],
        header,
        (Exposure(path.name, wcs, fits_header.observation(header)),),
        variance=column("FLUX_ERR", _squared) if "FLUX_ERR" in table.columns.names else None,
    )


def _windows(
    values: np.ndarray, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    return iter(values[numbers, rows, columns])
