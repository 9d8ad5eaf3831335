"""Plain TIFF, OME-TIFF, ImageJ and Micro-Manager stacks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_srhyper.errors import InputError
from napari_srhyper.io import ome_xml, tiff_metadata
from napari_srhyper.io.files import CREATOR, blamed_on
from napari_srhyper.io.tiff_damage import (
    MISSING_PLANES,
    require_complete,
    require_whole_page,
    require_within,
)
from napari_srhyper.stacks.lazy import FilePlanes, PlaneReader
from napari_srhyper.stacks.stack import Exposure, Stack

#: A compressed page with more values than this is decoded strip by strip, as crops need it.
WHOLE_PAGE_VALUES = 2**20
_OPACITY = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


def open_tiff(path: Path) -> tuple[list[Stack], set[Path]]:
    """The file's series, unread, and every file that they are spread over."""
    with blamed_on(path, "TIFF"):
        first, xml, describers = _start_of_set(path)
        with blamed_on(first, "TIFF"), tifffile.TiffFile(first, omexml=xml) as tiff:
            every = require_complete(tiff)
            is_ours = f'Creator="{CREATOR}' in (tiff.ome_metadata or "")
            if is_ours:  # the others are its uncertainty, coverage and PSF
                every = [series for series in every if series.name.startswith(ome_xml.IMAGE)]
            parts = [_planes(series) for series in every]
            files = describers.union(*(files for _, files in parts))
            exposure = Exposure(path.name, header={"CREATOR": CREATOR} if is_ours else {})
            stacks = _stacks(tiff, every, [planes for planes, _ in parts])
    named = [replace(stack, exposures=(exposure,), name=str(path)) for stack in stacks]
    return named, {file.resolve() for file in files}


def _start_of_set(path: Path) -> tuple[Path, str | None, set[Path]]:
    """The TIFF file to open, the XML of a companion file, and the files that lead there.

    In an OME set, files may hold only the name of the one file that describes them all.
    """
    describer = path
    if path.suffix.lower() != ".ome":
        with tifffile.TiffFile(path) as tiff:
            describer = path.parent / (ome_xml.metadata_file(tiff.ome_metadata) or path.name)
        if not describer.exists():
            raise InputError(f"Its set is described in {describer.name}. Put that file beside it.")
    if describer.suffix.lower() != ".ome":
        return describer, None, {path, describer}
    xml = describer.read_text("utf-8-sig")
    return describer.parent / ome_xml.first_file(xml), xml, {path, describer}


def _stacks(tiff: tifffile.TiffFile, every: list[Any], parts: list[FilePlanes]) -> list[Stack]:
    axes, notes = zip(*(tiff_metadata.axes(tiff, series) for series in every), strict=True)
    facts = tiff_metadata.facts(tiff)
    if len(every) > 1 and every[0].kind != "ome":  # frames that were written one by one
        if len(shapes := {series.shape for series in every}) > 1:
            raise InputError(
                f"Its images differ in size ({' and '.join(map(str, sorted(shapes)[:3]))}). "
                "Save the frames of one size in a file of their own."
            )
        parts = [FilePlanes.joined(parts, (len(parts), *parts[0].numbers.shape))]
        axes = ("Q" + axes[0],)
    if "R" in axes[0] and len(facts) > 1:  # Micro-Manager's positions are one series
        names = tuple(name for own in facts for name in own.position_names)
        facts = [replace(facts[0], position_names=names)]
    return [
        own.stack(*_without_opacity(planes, letters, series.keyframe), notes=its_notes)
        for series, planes, letters, its_notes, own in zip(
            every, parts, axes, notes, facts, strict=False
        )
    ]


def _without_opacity(planes: Any, axes: str, page: Any) -> tuple[FilePlanes, str]:
    """The stack without its alpha sample. Samples other than the three of RGB become channels."""
    if (axis := axes.find("S")) < 0:
        return planes, axes
    count = planes.shape[axis] - sum(kind in _OPACITY for kind in page.extrasamples)
    count = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else count
    planes = planes.narrowed((*[slice(None)] * axis, slice(count) if count > 1 else 0))
    if count == 1 or count == 3:
        return planes, axes if count == 3 else axes.replace("S", "")
    if not axes.endswith("S"):
        return planes, axes.replace("S", "C")
    samples = [planes.narrowed((..., k)) for k in range(count)]
    readers = np.stack([np.full(s.numbers.shape, partial(_read_part, s)) for s in samples], -1)
    numbers = np.stack([np.arange(s.numbers.size).reshape(s.numbers.shape) for s in samples], -1)
    return FilePlanes(readers, numbers, planes.inner[:2], planes.dtype), axes[:-3] + "CYX"


def _read_part(
    planes: FilePlanes, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    return (planes[*np.unravel_index(n, planes.numbers.shape), rows, columns] for n in numbers)


@dataclass(frozen=True)
class _Page:
    path: Path
    index: int
    #: Where its values start, if they are stored as one plain block.
    offset: int | None


def _planes(series: Any) -> tuple[FilePlanes, set[Path]]:
    if series.dtype.kind not in "buif":
        raise InputError(f"Its pixels are {series.dtype}, not real numbers.")
    if not series.axes.endswith(("YX", "YXS")):
        raise InputError(f"Its axes are {series.axes}. Save it with y and x as the last two.")
    # Large ImageJ files list only their first page. The files of a set each have their own offsets.
    if not series.is_multifile and series.dataoffset is not None:
        parent = series.keyframe.parent
        pages = [_Page(Path(parent.filehandle.path), 0, series.dataoffset)]
        require_within(parent, series.dataoffset + series.nbytes)
    else:
        pages = [_locate(page) for page in series]
    y_axis = series.axes.rindex("Y")
    leading, image, dtype = series.shape[:y_axis], series.shape[y_axis:], series.dtype
    stored = dtype.newbyteorder(series.parent.byteorder)
    reader: PlaneReader
    reader = partial(_read_planes, pages, math.prod(leading) // len(pages), image, stored)
    if tiff_metadata.is_signed_by_imagej(series):
        reader, dtype = partial(_read_signed, reader), np.int16
    return FilePlanes.of(reader, leading, image, dtype), {page.path for page in pages}


def _locate(page: Any) -> _Page:
    if page is None or not any(page.databytecounts):
        raise InputError(MISSING_PLANES)
    require_whole_page(page)
    is_plain = page.keyframe.is_final
    return _Page(
        Path(page.parent.filehandle.path), page.index, page.dataoffsets[0] if is_plain else None
    )


def _read_signed(
    reader: PlaneReader, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    crops = reader(numbers, rows, columns)
    return (crop.astype(np.int32) + tiff_metadata.SIGNED_OFFSET for crop in crops)


def _read_planes(
    pages: Sequence[_Page],
    per_page: int,
    image: tuple[int, ...],
    stored: np.dtype,
    numbers: Sequence[int],
    rows: slice,
    columns: slice,
) -> Iterator[np.ndarray]:
    opened: dict[Path, tifffile.TiffFile] = {}
    try:
        for number in numbers:
            page, inside = pages[number // per_page], number % per_page
            with blamed_on(page.path, "TIFF"):
                if page.offset is not None:
                    # A map per plane, soon dropped, so that pages of the file do not pile up.
                    start = page.offset + inside * math.prod(image) * stored.itemsize
                    crop = np.memmap(page.path, stored, "r", start, image)[rows, columns]
                else:
                    if page.path not in opened:
                        opened[page.path] = tifffile.TiffFile(page.path)
                    found = opened[page.path].pages.get(page.index)
                    crop = _decode(found, inside, image, rows, columns)
            yield crop
    finally:
        for tiff in opened.values():
            tiff.close()


def _decode(page: Any, inside: int, image: tuple[int, ...], rows: slice, columns: slice) -> Any:
    plane = np.unravel_index(inside, page.shape[: page.ndim - len(image)])
    key: Any = (*map(int, plane), rows, columns)
    is_whole = (rows.stop - rows.start, columns.stop - columns.start) == image[:2]
    if is_whole or page.size <= WHOLE_PAGE_VALUES or page.imagedepth > 1:
        return page.asarray()[key]
    crop = _segments(page, inside, rows, columns)
    return crop if len(image) == 3 else crop[..., 0]


def _segments(page: Any, plane: int, rows: slice, columns: slice) -> np.ndarray:
    """`(y, x, sample)`: a crop of a page, from only the strips or tiles that it touches."""
    height = page.tilelength or min(page.rowsperstrip, page.imagelength)
    width = page.tilewidth or page.imagewidth
    down, across = math.ceil(page.imagelength / height), math.ceil(page.imagewidth / width)
    ys = range(rows.start // height, math.ceil(rows.stop / height))
    xs = range(columns.start // width, math.ceil(columns.stop / width))
    block = np.full((len(ys) * height, len(xs) * width, page.shaped[-1]), page.nodata, page.dtype)
    file = page.parent.filehandle
    for y, x in product(ys, xs):
        index = (plane * down + y) * across + x
        if size := page.databytecounts[index]:
            file.seek(page.dataoffsets[index])
            (values,) = page.decode(file.read(size), index, jpegtables=page.jpegtables)[0]
            corner = block[(y - ys[0]) * height :, (x - xs[0]) * width :]
            corner[: values.shape[0], : values.shape[1]] = values
    crop = block[rows.start % height :, columns.start % width :]
    return crop[: rows.stop - rows.start, : columns.stop - columns.start]
