"""Plain TIFF, OME-TIFF, ImageJ and Micro-Manager stacks."""

import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_srhyper.errors import InputError
from napari_srhyper.io import tiff_metadata
from napari_srhyper.io.files import CREATOR, blamed_on
from napari_srhyper.io.lazy import Planes
from napari_srhyper.stacks.stack import NO_UNIT, Exposure, Stack

#: A compressed page with more values than this is decoded strip by strip, as windows need it.
WHOLE_PAGE_VALUES = 2**20
_LOST_DATA = re.compile("page offset|offset to page|corrupted|OME series|missing|failed to")


def open_tiff(path: Path) -> tuple[Stack, set[Path]]:
    """The file's images, unread, and every file that they are spread over."""
    with blamed_on(path, "TIFF"), _refusing_damage(), tifffile.TiffFile(path) as tiff:
        every = [series for series in tiff.series if not series.keyframe.is_reduced]
        if not every:
            raise InputError("It holds no image.")
        is_ours = f'Creator="{CREATOR}' in (tiff.ome_metadata or "")
        every = every[:1] if is_ours else every
        if len(shapes := {series.shape for series in every}) > 1:
            raise InputError(
                f"Its images differ in size ({' and '.join(map(str, sorted(shapes)[:3]))}). "
                "Save the frames of one size in a file of their own."
            )
        first = every[0]
        axes, notes = tiff_metadata.axes(tiff, first)
        y = axes.rindex("Y")
        leading, parts = first.shape[:y], [_planes(series, y) for series in every]
        if len(every) > 1:
            axes, leading = ("R" if tiff.is_ome else "Q") + axes, (len(every), *leading)
        steps, names = tiff_metadata.calibration(tiff)
        scale, units = zip(*(steps.get(axis, (1.0, NO_UNIT)) for axis in axes), strict=True)
        data: Any = Planes.joined([planes for planes, _ in parts], leading)
        if axes.endswith("S") and first.keyframe.photometric == tifffile.PHOTOMETRIC.RGB:
            data = data.narrowed((..., slice(3)))  # opacity is not a measurement
        stack = Stack(
            data,
            axes,
            scale,
            units,
            exposures=(Exposure(path.name, header={"CREATOR": CREATOR} if is_ours else {}),),
            name=str(path),
            notes=notes,
        )
        if "C" in axes and len(names) == stack.shape[axes.index("C")]:
            stack = replace(stack, channel_names=names)
        return stack, {file for _, files in parts for file in files}


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """Of a truncated file tifffile returns what it can, and only logs that the rest is lost."""
    thread, losses = threading.get_ident(), []

    def collect(record: logging.LogRecord) -> bool:
        if record.thread == thread and _LOST_DATA.search(message := record.getMessage()):
            losses.append(re.sub("^<.*?> ", "", message))
        return record.thread != thread

    tifffile.logger().addFilter(collect)
    try:
        yield
    except InputError:
        if not losses:
            raise
    finally:
        tifffile.logger().removeFilter(collect)
    if losses:
        raise tifffile.TiffFileError(losses[0])


@dataclass(frozen=True)
class _Page:
    path: Path
    index: int
    #: Where its values start, if they are stored as one plain block.
    offset: int | None


def _planes(series: Any, y_axis: int) -> tuple[Planes, set[Path]]:
    if series.dtype.kind not in "buif":
        raise InputError(f"Its pixels are {series.dtype}, not real numbers.")
    if series.dataoffset is not None:  # large ImageJ files list only their first page
        pages = [_Page(Path(series.parent.filehandle.path), 0, series.dataoffset)]
        end = series.dataoffset + series.nbytes
        _require_within(series.parent, end)
    else:
        pages = [_locate(page) for page in series]
    leading, image = series.shape[:y_axis], series.shape[y_axis:]
    stored = series.dtype.newbyteorder(series.parent.byteorder)
    reader = partial(_read_planes, pages, math.prod(leading) // len(pages), image, stored)
    return Planes.of(reader, leading, image, series.dtype), {page.path for page in pages}


def _locate(page: Any) -> _Page:
    if page is None or not any(page.databytecounts):
        raise InputError(
            "Some of the planes that it lists are missing. It is truncated, the acquisition was "
            "stopped, or another file of the set is not beside it."
        )
    _require_within(page.parent, max(map(sum, zip(page.dataoffsets, page.databytecounts))))  # noqa: B905
    is_plain = page.keyframe.is_final
    return _Page(
        Path(page.parent.filehandle.path), page.index, page.dataoffsets[0] if is_plain else None
    )


def _require_within(tiff: tifffile.TiffFile, end: int) -> None:
    if end > (size := tiff.filehandle.size):
        raise InputError(
            f"{tiff.filename} is truncated: it has {size} bytes and needs {end}. "
            "Copy or save it again."
        )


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
                    window = np.memmap(page.path, stored, "r", start, image)[rows, columns]
                else:
                    if page.path not in opened:
                        opened[page.path] = tifffile.TiffFile(page.path)
                    found = opened[page.path].pages.get(page.index)
                    window = _decode(found, inside, image, rows, columns)
            yield window
    finally:
        for tiff in opened.values():
            tiff.close()


def _decode(page: Any, inside: int, image: tuple[int, ...], rows: slice, columns: slice) -> Any:
    plane = np.unravel_index(inside, page.shape[: page.ndim - len(image)])
    key: Any = (*map(int, plane), rows, columns)
    is_whole = (rows.stop - rows.start, columns.stop - columns.start) == image[:2]
    if is_whole or page.size <= WHOLE_PAGE_VALUES:
        return page.asarray()[key]
    import zarr  # slow to import

    with page.aszarr() as store:
        return zarr.open_array(store, mode="r")[key]
