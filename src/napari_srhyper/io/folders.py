"""Which files of a folder are frames, in what order, and along which axes."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import format_of

_INDEX_WORDS = {"R": "position|pos|xy", "T": "time|t", "C": "channel|ch|c|w", "Z": "z"}
_MICRO_MANAGER_1 = re.compile(r"img_(?P<T>\d{9})_(?P<C>.*)_(?P<Z>\d{3})\.tif")


def natural_key(text: object) -> list[tuple[int, str]]:
    """Sorts frame2 before frame10."""
    pieces = re.findall(r"([0-9]+)|([^0-9]+)", str(text).lower())
    return [(int(number) if number else -1, word) for number, word in pieces]


def frames_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files of the folder's commonest image format in natural order, and its other images."""
    by_format = defaultdict(list)
    for path in sorted(folder.iterdir(), key=lambda path: (natural_key(path.stem), path.name)):
        if (kind := format_of(path)) and path.is_file() and not path.name.startswith("."):
            by_format[kind].append(path)
    if not by_format:
        raise InputError(f"{folder}: The folder holds no FITS, TIFF or PNG file.")
    # FITS and TIFF win a tie, since a PNG beside each of them is a preview.
    kind = max(by_format, key=lambda kind: (len(by_format[kind]), kind != "PNG"))
    frames = by_format.pop(kind)
    return frames, [path for paths in by_format.values() for path in paths]


def arrange(paths: Sequence[Path]) -> tuple[list[Path], dict[str, list[str]]]:
    """Files named like `img_t003_c1.tif` in the order of their axes, and each axis's labels.

    Other files stay as they are, along no axis, as do FITS files, whose names are serial codes.
    """
    found = [{} if format_of(path) == "FITS" else _indices(path.name) for path in paths]
    labels = {
        axis: sorted({indices[axis] for indices in found}, key=natural_key)
        for axis in _INDEX_WORDS
        if all(axis in indices for indices in found)
    }
    labels = {axis: values for axis, values in labels.items() if len(values) > 1}
    if len(labels) < 2 and not labels.keys() & {"C", "Z"}:
        return list(paths), {}
    places = [tuple(labels[axis].index(indices[axis]) for axis in labels) for indices in found]
    if len(labels) == 1:
        return _with_counter(paths, places, labels)
    if not len(set(places)) == len(paths) == math.prod(map(len, labels.values())):
        raise _incomplete(paths, labels)
    return [path for _, path in sorted(zip(places, paths, strict=True))], labels


def _with_counter(
    paths: Sequence[Path], places: list[tuple[int, ...]], labels: dict[str, list[str]]
) -> tuple[list[Path], dict[str, list[str]]]:
    """For names like `cell_007_ch1.tif`, where a bare number counts the frames."""
    groups = defaultdict(list)
    for place, path in zip(places, paths, strict=True):
        groups[place].append(path)
    if len({len(group) for group in groups.values()}) > 1:
        raise _incomplete(paths, labels)
    moments = list(zip(*(groups[place] for place in sorted(groups)), strict=True))
    counter = {"I": list(map(str, range(len(moments))))} if len(moments) > 1 else {}
    return [path for moment in moments for path in moment], counter | labels


def _incomplete(paths: Sequence[Path], labels: dict[str, list[str]]) -> InputError:
    sizes = " and ".join(f"{len(values)} values of {axis}" for axis, values in labels.items())
    return InputError(
        f"The names of the {len(paths)} files from {paths[0]} on have {sizes}, but not each "
        "combination equally often. Add the missing files, or give those of one channel and plane."
    )


def _indices(name: str) -> dict[str, str]:
    if match := _MICRO_MANAGER_1.fullmatch(name):
        return match.groupdict()
    matches = {
        axis: re.search(rf"(?<![a-z])(?:{words})[_-]?([0-9]+)", name.lower())
        for axis, words in _INDEX_WORDS.items()
    }
    return {axis: match[1] for axis, match in matches.items() if match}
