"""Whether a TIFF file holds all that it lists. Of a cut file, tifffile returns what is left."""

import json
import math
import struct
from pathlib import Path
from typing import Any

import tifffile

from napari_srhyper.errors import InputError
from napari_srhyper.io import ome_xml

MISSING_PLANES = (
    "Some of the planes that it lists are missing. It is truncated, the acquisition was stopped, "
    "or another file of the set is not beside it."
)
_DESCRIPTION_TAG = 270


def require_complete(tiff: tifffile.TiffFile) -> list[Any]:
    """The file's series, without thumbnails."""
    if not tiff.pages:
        raise InputError("It holds no image, so it is truncated. Copy or save it again.")
    _require_descriptions(tiff)
    # Micro-Manager's own index finds its files, even if they were renamed.
    for name in () if tiff.is_mmstack else ome_xml.other_files(tiff.ome_metadata):
        if not Path(tiff.filehandle.dirname, name).exists():
            raise InputError(
                f"{name}, another file of its set, is missing. Put it beside this one."
            )
    every = [series for series in tiff.series if not series.keyframe.is_reduced]
    if not every:
        raise InputError("It holds no image but thumbnails. Give the file of the full images.")
    kind = every[0].kind
    if kind not in ("ome", "mmstack"):  # those list their planes, which are checked one by one
        _require_last_page(tiff)
    if kind != "mmstack" and len(every) < len(ome_xml.images(tiff.ome_metadata)):
        raise InputError(MISSING_PLANES)
    if kind not in ("ome", "mmstack") and sum(x.size for x in every) < _stated_values(tiff):
        raise InputError(MISSING_PLANES)
    return every


def require_whole_pages(path: Path) -> None:
    """For formats that keep their images in the pages and sub-pages of a TIFF."""
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        for page in (*tiff.pages, *(first.pages or ())):
            require_whole_page(page)


def require_whole_page(page: Any) -> None:
    parts = zip(page.dataoffsets, page.databytecounts, strict=False)
    require_within(page.parent, max(map(sum, parts), default=0))


def require_within(tiff: tifffile.TiffFile, end: int) -> None:
    if end > (size := tiff.filehandle.size):
        raise InputError(
            f"{tiff.filename} is truncated: it has {size} bytes and needs {end}. "
            "Copy or save it again."
        )


def _require_descriptions(tiff: tifffile.TiffFile) -> None:
    """The text that names the axes often comes last, and tifffile skips a tag that was cut off."""
    layout, start = tiff.tiff, tiff.pages.first.offset
    for number in range(_number_at(tiff, start, layout.tagnoformat)):
        offset = start + layout.tagnosize + number * layout.tagsize
        if _number_at(tiff, offset, layout.byteorder + "H") == _DESCRIPTION_TAG:
            tag = tifffile.TiffTag.fromfile(tiff, offset=offset, validate=False)
            require_within(tiff, tag.valueoffset + tag.count)


def _require_last_page(tiff: tifffile.TiffFile) -> None:
    """Raise if the last page that was found points to another, which is then missing."""
    layout, place = tiff.tiff, tiff.pages.next_page_offset
    require_within(tiff, (place or 0) + layout.offsetsize)
    if place and _number_at(tiff, place, layout.offsetformat):
        raise InputError(MISSING_PLANES)


def _stated_values(tiff: tifffile.TiffFile) -> int:
    """How many values the description of ImageJ, or of tifffile, promises."""
    page = tiff.pages.first
    if tiff.is_imagej:
        return int(
            (tiff.imagej_metadata or {}).get("images", 1) * page.imagelength * page.imagewidth
        )
    text = page.shaped_description or ""
    return math.prod(json.loads(text)["shape"]) if text.startswith("{") else 0


def _number_at(tiff: tifffile.TiffFile, offset: int, kind: str) -> int:
    tiff.filehandle.seek(offset)
    return int(struct.unpack(kind, tiff.filehandle.read(struct.calcsize(kind)))[0])
