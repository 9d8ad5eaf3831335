"""A result as FITS: the image, then ERR, COVERAGE, PSF, NOISECOR, FRAMES and SETTINGS."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from astropy.io import fits

from napari_srhyper.io.contents import (
    KERNELS,
    bands,
    meaning_of_values,
    purpose_of,
    stored_images,
    stored_settings,
    stored_shape,
)
from napari_srhyper.io.files import CREATOR
from napari_srhyper.io.fits_header import (
    AXIS_TYPES,
    CARRIED,
    PHOTOMETRIC,
    PIXEL_MEASURES,
    POINTING_SYSTEM,
)
from napari_srhyper.io.fits_time import combined_times
from napari_srhyper.io.tables import full_table
from napari_srhyper.io.units import tidy_unit
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.stack import NO_UNIT
from napari_srhyper.stacks.value_units import unit_per_finer_pixel

EXTENSIONS = {
    "uncertainty": "ERR",
    "coverage": "COVERAGE",
    "psf_image": "PSF",
    "noise_correlation": "NOISECOR",
}
_NOT_OF_THE_GRID = re.compile("WCSAXES|(DATE|MJD)-...|TIMESYS|XPOSURE|TELAPSE|TSTART|TSTOP")
_AREAS = {"PIXAR_SR": "sr", "PIXAR_A2": "arcsec2"}
_PRINTABLE = "".join(map(chr, range(32, 127))).replace("%", "")


def write_fits(path: Path, result: StackResult, flux: bool) -> None:
    for name in stored_images(result):
        with fits.StreamingHDU(str(path), _header(result, name, flux)) as stream:
            for band in bands(result, name, flux, result.planes):
                stream.write(band)
    with fits.open(path, "append") as hdus:
        hdus.append(_table("FRAMES", full_table(result)))
        hdus.append(_table("SETTINGS", {"json": [stored_settings(result).replace("\n", "")]}))


def _header(result: StackResult, name: str, flux: bool) -> fits.Header:
    empty = np.broadcast_to(np.float32(0), result.layout.shape + stored_shape(result, name))
    if name in KERNELS:
        return _kernel_header(fits.ImageHDU(empty, name=EXTENSIONS[name]).header, result, name)
    if name == "image":
        header = fits.PrimaryHDU(empty).header
        header["EXTEND"] = True
        header.extend(_description(result, flux))
    else:
        header = fits.ImageHDU(empty, name=EXTENSIONS[name]).header
    if name != "coverage" and (unit := result.source.value_unit):
        header["BUNIT"] = _text(
            unit if flux else unit_per_finer_pixel(unit, result.settings.factor)
        )
    header.extend(_coordinates(result), update=True)
    return header


def _kernel_header(header: fits.Header, result: StackResult, name: str) -> fits.Header:
    header["OVERSAMP"] = 1, "on the image's pixels, about the middle one"
    if name == "psf_image":
        is_whole = all(plane.psf is not None for plane in result.planes.values())
        header["SROPTICS"] = is_whole, "whether it holds the blur of the optics too"
    return header


def _description(result: StackResult, flux: bool) -> fits.Header:
    header = fits.Header()
    layout = result.layout
    reference = layout.frames(next(iter(result.planes)))[result.first.reference]
    observation = layout.exposures[reference].header if layout.exposures else {}
    factor = result.settings.factor
    keeps_sums = flux or factor == 1
    for key in CARRIED + PHOTOMETRIC * keeps_sums + POINTING_SYSTEM * (result.wcs is None):
        if key in observation:
            header[key] = _text(observation[key])
    y = result.axes.rindex("Y")
    width = math.sqrt(math.prod(result.scale[y : y + 2]) / math.prod(result.source.pixel_size))
    for key, power in PIXEL_MEASURES.items():
        if isinstance(size := observation.get(key), int | float):
            header[key] = size * width**power
    if result.source.grid is not None and result.wcs is not None:
        header.remove("ROWORDER", ignore_missing=True)  # the rows are no longer the sensor's
        area = result.wcs.proj_plane_pixel_area()
        header.update({key: area.to_value(unit) for key, unit in _AREAS.items() if key in header})
    header.update(_times(result, observation))
    header["CREATOR"] = CREATOR
    header["SRFACTOR"] = factor, "output pixels per input pixel, on each axis"
    header["SRMETHOD"] = result.settings.method
    header["SRIMAGE"] = purpose_of(result)
    header["SRVALUES"] = meaning_of_values(flux)
    header["NCOMBINE"] = int(result.first.used.sum()), "frames used"
    for number, channel in enumerate(result.channel_names, 1):
        header[f"CHAN{number}"] = quote(channel, _PRINTABLE)
    for sentence in (result.summary(), *result.notes):
        header.add_history(_text(sentence))
    return header


def _times(result: StackResult, reference: Mapping[str, Any]) -> dict[str, Any]:
    """The span of the frames that were used. The values keep the `reference` frame's levels."""
    layout = result.layout
    if not layout.exposures:
        return {}
    used = {
        index: [layout.frames(index)[k] for k in np.flatnonzero(plane.used)]
        for index, plane in result.planes.items()
    }
    kept = ("DATE-OBS", "MJD-OBS", "TIMESYS", "EXPTIME")
    cards = {key: _text(reference[key]) for key in kept if key in reference}
    cards |= combined_times([layout.exposures[k].header for k in set().union(*used.values())])
    # The detectors of one file were exposed together, so only one of them counts.
    frames = next(iter(used.values()))
    first = [
        k for k in frames if layout.exposures[k].detector == layout.exposures[frames[0]].detector
    ]
    seconds: list[Any] = [layout.exposures[k].header.get("EXPTIME") for k in first]
    if not result.settings.levels and len(set(seconds)) > 1:
        cards.pop("EXPTIME", None)  # the frames were not brought to one level
    elif "EXPTIME" in cards:
        cards["EXPTIME"] = cards["EXPTIME"], "[s] of the frame whose levels are kept"
    # The one EXPTIME of a cube may be that of a plane, or of them all.
    if len(result.source.exposures) > 1 and all(isinstance(s, int | float) for s in seconds):
        cards["TEXPTIME"] = sum(seconds), "[s] of all exposures used"
    return cards


def _coordinates(result: StackResult) -> fits.Header:
    header = fits.Header()
    y = result.axes.rindex("Y")
    order = [y + 1, y, *reversed([i for i, axis in enumerate(result.axes) if axis not in "YX"])]
    for number, axis in enumerate(order, 1):
        if number <= 2 and result.wcs is not None:
            continue
        header[f"CTYPE{number}"] = AXIS_TYPES[result.axes[axis]]
        header[f"CRPIX{number}"] = 1.0
        header[f"CRVAL{number}"] = result.translate[axis]
        header[f"CDELT{number}"] = result.scale[axis]
        if (unit := tidy_unit(result.units[axis])) != NO_UNIT:
            header[f"CUNIT{number}"] = unit.replace("angstrom", "Angstrom")
    if result.wcs is not None:
        sky = result.wcs.to_header(relax=True)
        # The WCS's own dates are those of one frame.
        header.extend(card for card in sky.cards if not _NOT_OF_THE_GRID.fullmatch(card.keyword))
    return header


def _table(name: str, columns: dict[str, list[Any]]) -> fits.BinTableHDU:
    arrays = {key: np.array([_text(value) for value in column]) for key, column in columns.items()}
    record = np.dtype([(key, array.dtype) for key, array in arrays.items()])
    return fits.BinTableHDU(np.rec.fromarrays(list(arrays.values()), record), name=name)


def _text(value: Any) -> Any:
    """FITS holds only printable ASCII, so other characters are percent-encoded."""
    return quote(value, _PRINTABLE + "%") if isinstance(value, str) else value
