"""Which files of a folder are frames."""

import re
from collections import defaultdict
from pathlib import Path

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import READ_SUFFIXES, format_of, is_folder


def natural_key(text: object) -> list[tuple[int, str]]:
    """Sorts frame2 before frame10."""
    pieces = re.findall(r"([0-9]+)|([^0-9]+)", str(text).lower())
    return [(int(number) if number else -1, word) for number, word in pieces]


def entries_of(folder: Path) -> list[Path]:
    """All in the folder that is not hidden, in natural order."""
    shown = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(shown, key=lambda path: (natural_key(path.stem), path.name))


def images_in(folder: Path) -> list[Path]:
    return [
        path
        for path in entries_of(folder)
        if format_of(path) and (path.is_file() or (path.is_dir() and not is_folder(path)))
    ]


def frames_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files of the folder's commonest image format in natural order, and its other images."""
    if not (images := images_in(folder)):
        raise InputError(
            f"{folder}: The folder holds no image or video file. For a folder of folders, run a "
            "batch."
        )
    frames = of_commonest_format(without_previews(images))
    return frames, sorted(set(images) - set(frames))


def without_previews(images: list[Path]) -> list[Path]:
    """A JPEG that is named as another image, perhaps with a word such as "_thn", is its preview."""
    stems = {path.stem for path in images if format_of(path) != "JPEG"}
    return [
        path
        for path in images
        if format_of(path) != "JPEG"
        or stems.isdisjoint((path.stem, re.sub("_[a-z]+$", "", path.stem)))
    ]


def of_commonest_format(images: list[Path]) -> list[Path]:
    by_format = defaultdict(list)
    for path in images:
        by_format[format_of(path)].append(path)
    return max((by_format[kind] for kind in READ_SUFFIXES), key=len)
