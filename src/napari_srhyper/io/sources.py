"""Which of the given files and folders hold frames, opened as unread stacks."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from napari_srhyper.errors import InputError
from napari_srhyper.io.file_names import by_position, spans_plate_rows
from napari_srhyper.io.files import (
    CREATOR,
    READ_SUFFIXES,
    PathLike,
    blamed_on,
    format_of,
    is_folder,
    legible,
)
from napari_srhyper.io.folders import frames_in
from napari_srhyper.io.join import joined, require_alike
from napari_srhyper.io.positions import together
from napari_srhyper.io.raw_reader import open_raw
from napari_srhyper.io.ser_reader import open_ser
from napari_srhyper.io.sidecars import is_sidecar, sidecars_of
from napari_srhyper.stacks.stack import COLOURS, Exposure, Stack
lazy from napari_srhyper.io.bioio_reader import open_with_bioio
lazy from napari_srhyper.io.fits_masks import MaskBits
lazy from napari_srhyper.io.fits_reader import open_fits
lazy from napari_srhyper.io.jpeg_reader import open_jpeg
lazy from napari_srhyper.io.png_reader import open_png
lazy from napari_srhyper.io.tiff_reader import open_tiff
lazy from napari_srhyper.io.video_reader import open_video

Paths = PathLike | Iterable[PathLike]
#: Words of IMAGETYP, and the kind of frame that each marks. A "dark flat" is a dark.
_KINDS = {"dark": "dark", "bias": "bias", "zero": "bias", "flat": "flat"}
#: PRODTYPE of NOIRLab's weight, quality and exposure maps.
_MAP_PRODUCTS = ("wtmap", "dqmask", "expmap")


def open_series(
    paths: Paths,
    extension: int | str | None = None,
    mask_bits: MaskBits | None = None,
    kind: str = "light",
) -> list[Stack]:
    """The frames in `paths`, unread: a stack for each series of a file, or position in the names.

    Of a folder that holds several kinds of frames, those of `kind` are taken.
    """
    given = as_list(paths)
    if not given:
        raise InputError("No file was given.")
    listings = [frames_in(path) if is_folder(path) else ([path], []) for path in given]
    listed = [file for files, _ in listings for file in files]
    images = {file for file in listed if not is_sidecar(file)} or set(listed)
    attached = {sidecar for file in images for sidecar in sidecars_of(file).values()}
    contents: dict[Path, list[Stack]] = {}
    skipped = sorted(set(listed) - images - attached)
    covered: set[Path] = set()
    for files, others in listings:
        opened = {}
        for file in files:
            # Any file of an OME or Micro-Manager set opens the whole set.
            if file in images and (place := file.resolve()) not in covered:
                opened[file], spread = open_file(file, extension, mask_bits)
                covered |= {place, *spread}
        strays = [file for file, own in opened.items() if kind_of(own[0].exposures[0]) != kind]
        strays = strays if len(strays) < len(opened) else []
        contents |= {file: own for file, own in opened.items() if file not in strays}
        skipped += sorted(others + strays)
    series = combined(contents)
    if len(given) == 1:
        series = [replace(stack, name=legible(str(given[0]))) for stack in series]
    if skipped:
        names = ", ".join(path.name for path in skipped[:5]) + ", ..." * (len(skipped) > 5)
        note = legible(f"Not taken as frames: {names}.")
        series = [replace(stack, notes=(*stack.notes, note)) for stack in series]
    return series


def combined(contents: dict[Path, list[Stack]]) -> list[Stack]:
    """The series of one file, or those that several files make together."""
    if len(contents) == 1:
        (series,) = contents.values()
        require_alike(series[:1])  # its extensions may differ
    else:
        stacks = {file: together(own) for file, own in contents.items()}
        series = [
            _at(name, joined({file: stacks[file] for file in files}))
            for name, files in position_groups(stacks).items()
        ]
    is_fits = format_of(next(iter(contents))) == "FITS"
    return [_with_legible_names(_with_colours(stack) if is_fits else stack) for stack in series]


def position_groups(stacks: Mapping[Path, Stack | None]) -> dict[str, list[Path]]:
    """As `by_position`, but positions with one plain image each are those of a dither."""
    groups = by_position(list(stacks))
    is_dither = len(groups) == len(stacks) > 1 and not any(
        stack and stack.has_frames for stack in stacks.values()
    )
    return {"": list(stacks)} if is_dither and not spans_plate_rows(list(groups)) else groups


def _at(position: str, stack: Stack) -> Stack:
    if not position:
        return stack
    inner = stack.position_names if "R" in stack.axes else ("",)
    return replace(stack, position_names=tuple(f"{position} {name}".strip() for name in inner))


def as_list(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def kind_of(exposure: Exposure) -> str:
    """One of "light", "dark", "bias", "flat", "map" and "result", by the header."""
    header = exposure.header
    if header.get("CREATOR") == CREATOR:
        return "result"
    if str(header.get("PRODTYPE")).lower() in _MAP_PRODUCTS:
        return "map"
    stated = str(header.get("IMAGETYP", "")).lower()
    return next((kind for word, kind in _KINDS.items() if word in stated), "light")


def open_file(
    path: Path, extension: int | str | None = None, mask_bits: MaskBits | None = None
) -> tuple[list[Stack], set[Path]]:
    """The file's series, unread, and the other files that they spread over."""
    # Each library is imported only for its own files, since they are slow to load.
    match format_of(path):
        case "FITS":
            return [open_fits(path, extension, mask_bits)], set()
        case "TIFF":
            return open_tiff(path)
        case "CZI" | "ND2" | "LIF" | "OME-Zarr":
            return open_with_bioio(path), set()
        case "PNG":
            return [open_png(path)], set()
        case "JPEG":
            return [open_jpeg(path)], set()
        case "video":
            return [open_video(path)], set()
        case "SER":
            return [open_ser(path)], set()
        case "camera raw":
            return [open_raw(path)], set()
    with blamed_on(path, "an image"):
        raise InputError(
            f"The end of its name is not that of a known format ({', '.join(READ_SUFFIXES)}). "
            "Save it as FITS or TIFF."
        )


def _with_legible_names(stack: Stack) -> Stack:
    return replace(
        stack,
        name=legible(stack.name),
        notes=tuple(type(note)(legible(note)) for note in stack.notes),
        channel_names=tuple(map(legible, stack.channel_names)),
        position_names=tuple(map(legible, stack.position_names)),
        exposures=tuple(replace(e, name=legible(e.name)) for e in stack.exposures),
    )


def _with_colours(stack: Stack) -> Stack:
    """Take an unnamed axis of three planes in each FITS frame as red, green and blue."""
    if len(stack.axes) != 4 or stack.axes[0] not in "TIQ" or not stack.axes.endswith("QYX"):
        return stack
    if stack.shape[1] != len(COLOURS):
        return stack
    note = "The three planes of each frame were taken as red, green and blue."
    axes = f"{stack.axes[0]}CYX"
    return replace(stack, axes=axes, channel_names=COLOURS, mosaic=None, notes=(*stack.notes, note))
