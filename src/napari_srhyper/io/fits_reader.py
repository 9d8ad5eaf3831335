"""FITS images, cubes, exposures with error and quality extensions, and target pixel files."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from napari_srhyper.io import fits_header
from napari_srhyper.io.files import blamed_on
from napari_srhyper.io.fits_hdus import (
    MASKS,
    UNCERTAINTY_TYPES,
    VARIANCES,
    choose_frames,
    partners,
    pixel_table,
    require_complete,
    squared,
)
from napari_srhyper.io.lazy import Planes
from napari_srhyper.stacks.stack import Exposure, Stack


def open_fits(path: Path, extension: int | str | None = None) -> Stack:
    """The file's frames, unread. `extension` picks HDUs by number, name, or "name,version"."""
    with blamed_on(path, "FITS"), warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # truncation is checked below
        with fits.open(path, memmap=False, lazy_load_hdus=False) as hdus:
            require_complete(path, hdus)
            if extension is None and (table := pixel_table(hdus)) is not None:
                return _target_pixels(path, hdus, table)
            return _images(path, hdus, choose_frames(hdus, extension))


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
        found = Planes.of(reader, leading, first.shape[-2:], np.result_type(*set(dtypes)))
        # One 2D mask may serve a whole cube.
        served = math.prod(first.shape) // math.prod(sources[0].shape)
        return replace(found, numbers=np.asarray(found.numbers // served))

    def companion(conversions: dict[str, Any]) -> Planes | None:
        for name, convert in conversions.items():
            if name in hdus and (found := partners(hdus, chosen, name)):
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
        variance=companion(VARIANCES | {"UNCERT": UNCERTAINTY_TYPES.get(kind or "", squared)}),
    )


def _inherited(hdu: Any, hdus: fits.HDUList) -> fits.Header:
    """The HDU's header, with what only the primary header says of the observation."""
    header = hdu.header.copy()
    for key, value in fits_header.observation(hdus[0].header).items():
        header.setdefault(key, value)
    return header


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
        variance=column("FLUX_ERR", squared) if "FLUX_ERR" in table.columns.names else None,
    )


def _windows(
    values: np.ndarray, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    return iter(values[numbers, rows, columns])
