"""Which of the given files and folders hold frames, opened as one unread stack."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import CREATOR, READ_SUFFIXES, PathLike, blamed_on, format_of, legible
from napari_srhyper.io.folders import frames_in
from napari_srhyper.io.join import joined, require_alike
from napari_srhyper.io.sidecars import is_sidecar, sidecars_of
from napari_srhyper.stacks.stack import COLOURS, Exposure, Stack

if TYPE_CHECKING:
    from napari_srhyper.io.fits_masks import MaskBits

Paths = PathLike | Iterable[PathLike]
#: Words of IMAGETYP, and the kind of frame that each marks. A "dark flat" is a dark.
_KINDS = {"dark": "dark", "bias": "bias", "zero": "bias", "flat": "flat"}
#: PRODTYPE of NOIRLab's weight, quality and exposure maps.
_MAP_PRODUCTS = ("wtmap", "dqmask", "expmap")


def open_stack(
    paths: Paths,
    extension: int | str | None = None,
    mask_bits: MaskBits | None = None,
    kind: str = "light",
) -> Stack:
    """The frames in `paths`, unread. Of a folder that holds several kinds, those of `kind`."""
    given = as_list(paths)
    if not given:
        raise InputError("No file was given.")
    listings = [frames_in(path) if path.is_dir() else ([path], []) for path in given]
    listed = [file for files, _ in listings for file in files]
    images = {file for file in listed if not is_sidecar(file)} or set(listed)
    attached = {sidecar for file in images for sidecar in sidecars_of(file).values()}
    stacks: dict[Path, Stack] = {}
    skipped = sorted(set(listed) - images - attached)
    covered: set[Path] = set()
    for files, others in listings:
        opened = {}
        for file in files:
            # Any file of an OME or Micro-Manager set opens the whole set.
            if file in images and (place := file.resolve()) not in covered:
                opened[file], spread = open_file(file, extension, mask_bits)
                covered |= {place, *spread}
        strays = [file for file, stack in opened.items() if kind_of(stack.exposures[0]) != kind]
        strays = strays if len(strays) < len(opened) else []
        stacks |= {file: stack for file, stack in opened.items() if file not in strays}
        skipped += sorted(others + strays)
    require_alike(list(stacks.values()))
    stack = joined(stacks) if len(stacks) > 1 else next(iter(stacks.values()))
    if len(given) == 1:
        stack = replace(stack, name=str(given[0]))
    if skipped:
        names = ", ".join(path.name for path in skipped[:5]) + ", ..." * (len(skipped) > 5)
        stack = replace(stack, notes=(*stack.notes, f"Not taken as frames: {names}."))
    stack = _with_legible_names(stack)
    return _with_colours(stack) if format_of(next(iter(stacks))) == "FITS" else stack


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
) -> tuple[Stack, set[Path]]:
    """The file's unread stack, and the other files that it spreads over."""
    # Each library is imported only for its own files, since they are slow to load.
    match format_of(path):
        case "FITS":
            from napari_srhyper.io.fits_reader import open_fits

            return open_fits(path, extension, mask_bits), set()
        case "TIFF":
            from napari_srhyper.io.tiff_reader import open_tiff

            return open_tiff(path)
        case "PNG":
            from napari_srhyper.io.png_reader import open_png

            return open_png(path), set()
    with blamed_on(path, "an image"):
        endings = ", ".join(ending for endings in READ_SUFFIXES.values() for ending in endings)
        raise InputError(f"Its name does not end in one of {endings}. Save it as FITS or TIFF.")


def _with_legible_names(stack: Stack) -> Stack:
    return replace(
        stack,
        name=legible(stack.name),
        notes=tuple(map(legible, stack.notes)),
        channel_names=tuple(map(legible, stack.channel_names)),
        exposures=tuple(replace(e, name=legible(e.name)) for e in stack.exposures),
    )


def _with_colours(stack: Stack) -> Stack:
    """Colour cameras save a cube of three planes for each frame, and few name that axis."""
    if len(stack.axes) != 4 or stack.axes[0] not in "TIQ" or not stack.axes.endswith("QYX"):
        return stack
    if stack.shape[1] != len(COLOURS):
        return stack
    note = "The three planes of each frame were taken as red, green and blue."
    axes = f"{stack.axes[0]}CYX"
    return replace(stack, axes=axes, channel_names=COLOURS, notes=(*stack.notes, note))
