"""Any mix of files and folders as one `Stack`."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import CREATOR, READ_SUFFIXES, PathLike, blamed_on, format_of
from napari_srhyper.io.folders import arrange, frames_in
from napari_srhyper.io.lazy import FileArray, Planes
from napari_srhyper.stacks.stack import NO_UNIT, Stack

#: Stacks up to this size are read at once. Larger ones stay in their files.
EAGER_BYTES = 2**27
_CALIBRATION_FRAMES = ("dark", "bias", "flat", "zero")


def read(paths: PathLike | Iterable[PathLike], *, extension: int | str | None = None) -> Stack:
    """Open FITS, TIFF or PNG files, or folders of them, with their axes and calibration.

    Files keep the order that they are given in, and a folder's come in natural order. Several
    files add a first axis, "I". `extension` picks a FITS HDU by number, name or "name,version".
    The data is a numpy array, or a dask array when it is large.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("No file was given.")
    stacks: dict[Path, Stack] = {}
    skipped: list[Path] = []
    covered: set[Path] = set()
    for path in given:
        files, others = frames_in(path) if path.is_dir() else ([path], [])
        opened = {}
        for file in files:
            # Any file of an OME or Micro-Manager set opens the whole set.
            if (place := file.resolve()) not in covered:
                opened[file], spread = _open(file, extension)
                covered |= {place, *spread}
        strays = [file for file, stack in opened.items() if _is_stray(stack)]
        strays = strays if len(strays) < len(opened) else []
        stacks |= {file: stack for file, stack in opened.items() if file not in strays}
        skipped += sorted(others + strays)
    stack = _joined(stacks) if len(stacks) > 1 else next(iter(stacks.values()))
    if len(given) == 1:
        stack = replace(stack, name=str(given[0]))
    if skipped:
        names = ", ".join(path.name for path in skipped[:5]) + ", ..." * (len(skipped) > 5)
        stack = replace(stack, notes=(*stack.notes, f"Not taken as frames: {names}."))
    is_small = math.prod(stack.shape) * stack.data.dtype.itemsize <= EAGER_BYTES
    arrays: dict[str, Any] = {
        name: planes.read() if is_small else FileArray(planes)
        for name in ("data", "mask", "variance")
        if (planes := getattr(stack, name)) is not None
    }
    return replace(stack, **arrays)


def read_image(path: PathLike) -> np.ndarray:
    """The values of one file, such as a mask, a dark or a flat."""
    return np.asarray(read(path).data)


def is_result(path: Path) -> bool:
    """Whether `write` made this file."""
    return _open(path, None)[0].exposures[0].header.get("CREATOR") == CREATOR


def _open(path: Path, extension: int | str | None) -> tuple[Stack, set[Path]]:
    # Each library is imported only for its own files, since they are slow to load.
    match format_of(path):
        case "FITS":
            from napari_srhyper.io.fits_reader import open_fits

            return open_fits(path, extension), set()
        case "TIFF":
            from napari_srhyper.io.tiff_reader import open_tiff

            return open_tiff(path)
        case "PNG":
            from napari_srhyper.io.png_reader import open_png

            return open_png(path), set()
    with blamed_on(path, "an image"):
        endings = ", ".join(ending for endings in READ_SUFFIXES.values() for ending in endings)
        raise InputError(f"Its name does not end in one of {endings}. Save it as FITS or TIFF.")


def _is_stray(stack: Stack) -> bool:
    """Whether a file in a folder is an earlier result, or a dark, bias or flat."""
    header = stack.exposures[0].header
    kind = str(header.get("IMAGETYP", "")).lower()
    return header.get("CREATOR") == CREATOR or any(word in kind for word in _CALIBRATION_FRAMES)


def _joined(stacks: dict[Path, Stack]) -> Stack:
    paths, labels = arrange(list(stacks))
    parts = [stacks[path] for path in paths]
    first = parts[0]
    # The exposures inside FITS files continue one sequence.
    own = slice(1 if first.axes[0] == "I" else 0, None)
    _require_alike(parts)
    exposures = tuple(exposure for part in parts for exposure in part.exposures)
    outer = {axis: len(values) for axis, values in labels.items()} or {"I": len(exposures)}
    leading = (*outer.values(), *first.shape[: first.y_axis][own])

    def join(name: str, filler: Callable[[Stack], Planes] | None = None) -> Planes | None:
        found = [getattr(part, name) for part in parts]
        if filler and any(found):
            found = [planes or filler(part) for planes, part in zip(found, parts, strict=True)]
        return Planes.joined(found, leading) if all(found) else None

    notes = tuple(part.notes[0] for part in parts if part.notes)[:1]
    if 0 < (count := sum(part.variance is not None for part in parts)) < len(parts):
        notes += (f"Only {count} of {len(parts)} files state their errors, so none is used.",)
    if 0 < (count := sum(part.has_wcs for part in parts)) < len(parts):
        notes += (f"Only {count} of {len(parts)} files have a WCS, so none gives a position.",)
    return Stack(
        join("data"),
        "".join(outer) + first.axes[own],
        (1.0,) * len(outer) + first.scale[own],
        (NO_UNIT,) * len(outer) + first.units[own],
        tuple(labels.get("C", first.channel_names)),
        first.value_unit,
        mask=join("mask", lambda part: Planes.constant(False, part.data, bool)),
        variance=join("variance"),
        exposures=exposures[:: len(exposures) // leading[0]],
        name=f"{first.name} and {len(parts) - 1} more",
        notes=notes,
    )


def _require_alike(parts: list[Stack]) -> None:
    """Name the file that differs from most of the others."""

    def traits(stack: Stack) -> dict[str, str]:
        own = slice(1 if stack.axes[0] == "I" else 0, None)
        return {
            "size": " x ".join(map(str, stack.shape[own])),
            "axes": stack.axes[own],
            # A WCS states any change of scale, and the motion takes it up.
            "pixel size": ""
            if stack.has_wcs or stack.unit == NO_UNIT
            else f"{stack.pixel_size[1]:.3g} {stack.unit}",
            "channels": ", ".join(stack.channel_names),
            "unit": stack.value_unit.lower(),
            "filter": str(stack.exposures[0].header.get("FILTER", "")).lower(),
        }

    every = [traits(part) for part in parts]
    for trait in every[0]:
        stated = {
            part.name: own[trait] for part, own in zip(parts, every, strict=True) if own[trait]
        }
        if len(counts := Counter(stated.values())) > 1:
            usual = counts.most_common(1)[0][0]
            odd = next(name for name, value in stated.items() if value != usual)
            other = next(name for name, value in stated.items() if value == usual)
            raise InputError(
                f"{odd} has {trait} {stated[odd]}, but {other} has {trait} {usual}. "
                "Give only files that match."
            )
    seen: dict[Any, Stack] = {}
    for part in parts:
        number = part.exposures[0].header.get("EXPNUM")
        twin = seen.setdefault(number, part)
        if number and twin.data.dtype.kind != part.data.dtype.kind:
            raise InputError(
                f"{twin.name} and {part.name} are parts of exposure {number}, such as its image, "
                "mask and weight. Give only the images."
            )
