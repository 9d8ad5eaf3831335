"""FITS images, cubes, exposures with error and quality extensions, and target pixel files."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
    WEIGHTS,
    choose_frames,
    companion_extensions,
    detectors_of,
    inverse,
    pixel_table,
    require_complete,
    sidecar_extensions,
    squared,
)
from napari_srhyper.io.fits_masks import MaskBits, mask_rule
from napari_srhyper.io.fits_wcs import celestial_wcs
from napari_srhyper.io.sidecars import sidecars_of
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import Exposure, Stack

#: A mask or a variance if there is one, and the notes on how it is read.
Companion = tuple[FilePlanes | None, tuple[str, ...]]
_WEIGHT_NOTE = "Pixels are weighted by {}, as relative inverse variances."


def open_fits(
    path: Path, extension: int | str | None = None, mask_bits: MaskBits | None = None
) -> Stack:
    """The file's frames, unread. `extension` picks HDUs by number, name, or "name,version"."""
    with _opened(path) as hdus:
        if extension is None and (table := pixel_table(hdus)) is not None:
            return _target_pixels(path, hdus, table)
        return _images(path, hdus, choose_frames(hdus, extension), mask_bits)


def extension_names(path: Path) -> list[str]:
    with _opened(path) as hdus:
        return [hdu.name for hdu in hdus]


@contextmanager
def _opened(path: Path) -> Iterator[fits.HDUList]:
    with blamed_on(path, "FITS"), warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # truncation is checked below
        with fits.open(path, memmap=False, lazy_load_hdus=False) as hdus:
            require_complete(path, hdus)
            yield hdus


def _images(path: Path, hdus: fits.HDUList, images: list[Any], mask_bits: MaskBits | None) -> Stack:
    header = images[0].header
    exposures = tuple(
        _exposure(path.name + f"[{hdus.index(hdu)}]" * (len(images) > 1), hdu.header, hdus, chip)
        for hdu, chip in zip(images, detectors_of(hdus, images), strict=True)
    )
    axes = [("I", 1.0, "pixel")] * (len(images) > 1)
    axes += [fits_header.leading_axis(header, n) for n in _leading_axes(images[0])]
    mask, mask_notes = _mask(path, hdus, images, mask_bits)
    variance, variance_notes = _variance(path, hdus, images)
    data = _planes(path, hdus, images, images[0], np.asarray)
    notes = mask_notes + variance_notes
    stack = _stack(path, data, axes, header, exposures, mask=mask, variance=variance, notes=notes)
    if stack.channel_axis is not None:  # programs that demosaic often leave BAYERPAT behind
        return stack
    mosaic, mosaic_notes = fits_header.mosaic(header, hdus[0].header, stack.frame_shape[0])
    return replace(stack, mosaic=mosaic, notes=notes + mosaic_notes)


def _exposure(name: str, header: fits.Header, hdus: fits.HDUList, detector: str = "") -> Exposure:
    cards = fits_header.observation(header, hdus[0].header)
    if "MJD-OBS" in cards:  # wcslib would take a date without its TIME-OBS for midnight
        header = header.copy()
        header.update({key: cards[key] for key in ("DATE-OBS", "MJD-OBS")})
    return Exposure(name, celestial_wcs(header, hdus), cards, detector)


def _mask(path: Path, hdus: fits.HDUList, images: list[Any], bits: MaskBits | None) -> Companion:
    def flagged(file: Path, its_hdus: fits.HDUList, found: list[Any]) -> Companion:
        rule = mask_rule(found[0].header, hdus[0].header, bits)
        return _planes(file, its_hdus, found, images[0], rule), (rule.note,)

    for name in MASKS:
        if found := companion_extensions(hdus, images, name):
            return flagged(path, hdus, found)
    if file := sidecars_of(path).get("mask"):
        with _opened(file) as sidecar:
            return flagged(file, sidecar, sidecar_extensions(sidecar, images))
    return None, ()


def _variance(path: Path, hdus: fits.HDUList, images: list[Any]) -> Companion:
    kind = hdus["UNCERT"].header.get("UTYPE") if "UNCERT" in hdus else None
    stated: dict[str, Any] = VARIANCES | {"UNCERT": UNCERTAINTY_TYPES.get(kind or "", squared)}
    for name, convert in (stated | dict.fromkeys(WEIGHTS, inverse)).items():
        if found := companion_extensions(hdus, images, name):
            notes = (_WEIGHT_NOTE.format(f"the {name} extension"),) * (name in WEIGHTS)
            return _planes(path, hdus, found, images[0], convert), notes
    if file := sidecars_of(path).get("weight"):
        with _opened(file) as sidecar:
            planes = _planes(file, sidecar, sidecar_extensions(sidecar, images), images[0], inverse)
        return planes, (_WEIGHT_NOTE.format("the weight file beside the image"),)
    return None, ()


def _leading_axes(image: Any) -> list[int]:
    """The FITS numbers of the axes beyond y and x. Radio maps have some of length one."""
    return [n for n in range(len(image.shape), 2, -1) if image.shape[-n] > 1]


def _planes(
    path: Path,
    hdus: fits.HDUList,
    sources: list[Any],
    image: Any,
    convert: Callable[..., np.ndarray],
) -> FilePlanes:
    """The converted values of the HDUs `sources`, each in the shape of the HDU `image`."""
    leading = [len(sources)] * (len(sources) > 1) + [image.shape[-n] for n in _leading_axes(image)]
    reader = partial(_read_planes, path, [hdus.index(hdu) for hdu in sources], convert)
    dtypes = {convert(hdu.section[*[0] * (len(hdu.shape) - 2), :1]).dtype for hdu in sources}
    planes = FilePlanes.of(reader, leading, image.shape[-2:], np.result_type(*dtypes))
    # One 2D mask may serve a whole cube.
    served = math.prod(image.shape) // math.prod(sources[0].shape)
    return replace(planes, numbers=np.asarray(planes.numbers // served))


def _stack(
    path: Path,
    data: FilePlanes,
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
            else:  # whole rows are one read, where a crop is one read per row
                yield convert(hdu.section[*plane, rows][:, columns])


def _target_pixels(path: Path, hdus: fits.HDUList, table: Any) -> Stack:
    def column(name: str, convert: Callable[..., np.ndarray]) -> FilePlanes:
        values = convert(table.data[name])
        return FilePlanes.of(
            partial(_crops, values), values.shape[:1], values.shape[1:], values.dtype
        )

    header = hdus["APERTURE"].header.copy()
    header["BUNIT"] = table.columns["FLUX"].unit or ""
    header.extend(table.header["DATE-OBS*"], update=True)
    return _stack(
        path,
        column("FLUX", np.array),
        [("T", 1.0, "pixel")],
        header,
        (_exposure(path.name, header, hdus),),
        variance=column("FLUX_ERR", squared) if "FLUX_ERR" in table.columns.names else None,
    )


def _crops(
    values: np.ndarray, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    return iter(values[numbers, rows, columns])
