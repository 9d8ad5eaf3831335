"""The position, time, channel and plane that a microscope writes into each file's name."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import format_of
from napari_srhyper.io.folders import natural_key

_INDEX = {
    axis: re.compile(rf"(?<![a-z])(?:{words})[_-]?([0-9]+)", re.I)
    for axis, words in {"T": "time|t", "C": "channel|ch|c|w", "Z": "z"}.items()
}
#: MetaMorph puts the channel's name after its number, and ImageXpress a unique code.
_AFTER_CHANNEL = re.compile(
    r"(?<=_w[0-9])(?:[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12}|(?![a-z][0-9])[a-z][^_.]*)", re.I
)
_POSITION = re.compile(
    r"(?<![a-z])(?:(?:position|pos|xy|site|series|scene|field|fov|well|tile)[_-]?|s|p)[0-9]+", re.I
)
#: Beside a time, "f" counts fields. Alone it may count frames.
_FIELD = re.compile(r"(?<![a-z])f[0-9]+", re.I)
#: The rows and columns of plates of up to 384 wells.
_WELL = re.compile(r"(?:(?<![a-z0-9])|(?<=well))[a-p](?:0?[1-9]|1[0-9]|2[0-4])(?![a-z0-9])", re.I)
#: Whole names whose letters have other meanings: Micro-Manager 1, and Opera or Operetta.
_SCHEMES = (
    re.compile(r"img_(?P<T>\d{9})_(?P<C>.*)_(?P<Z>\d{3})\.tif"),
    re.compile(r"(?P<R>r\d+c\d+f\d+)p(?P<Z>\d+)-ch(?P<C>\d+)sk(?P<T>\d+)fk\d+fl\d+\.tiff?"),
)
#: Their names hold no indices, only serial codes.
_UNINDEXED = ("FITS", "camera raw")


def by_position(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each well or stage position, by its name. That is "" if there is only one."""
    found = _indices(paths)
    places = {tuple(indices.get(axis) for axis in "RTCZ") for indices in found}
    # Where times repeat, as in ctrl_t1 and drug_t1, what comes before them names the position.
    repeats = len(places) < len(paths) and len({indices.get("T") for indices in found}) > 1
    key = "prefix" if repeats and all("T" in indices for indices in found) else "R"
    groups = defaultdict(list)
    for path, indices in zip(paths, found, strict=True):
        groups[indices.get(key, "")].append(path)
    return dict(groups) if len(groups) > 1 and "" not in groups else {"": list(paths)}


def spans_plate_rows(positions: Sequence[str]) -> bool:
    """Whether these are wells beyond doubt, which no dither's positions are named like."""
    return len({position[0].lower() for position in positions}) > 1


def without_channel_and_plane(paths: Sequence[Path]) -> list[str]:
    """A name for each file, which those share that differ only in channel or plane."""
    return [indices["rest"] for indices in _indices(paths)]


def arrange(paths: Sequence[Path]) -> tuple[list[Path], dict[str, list[str]]]:
    """One position's files in the order of their axes, and each axis's labels.

    Files that are not named like `img_t003_c1.tif` stay as they are, along no axis.
    """
    found = _indices(paths)
    labels = {
        axis: sorted({indices[axis] for indices in found}, key=natural_key)
        for axis in _INDEX
        if all(axis in indices for indices in found)
    }
    labels = {axis: values for axis, values in labels.items() if len(values) > 1}
    if not labels.keys() & {"C", "Z"}:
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


def _indices(paths: Sequence[Path]) -> list[dict[str, str]]:
    """For each file, what its name gives of R, T, C and Z.

    "prefix" is the position with all else that comes before the time, and "rest" the name less
    its channel and plane.
    """
    words = [_WELL.findall(path.name) for path in paths]
    # One name cannot tell well C1 from channel 1, but the same word of all the names can.
    slots = zip(*words, strict=True) if len(set(map(len, words))) == 1 else ()
    wells = next(filter(_are_wells, slots), [""] * len(paths))
    return list(map(_indices_of, paths, wells, strict=True))


def _are_wells(words: Sequence[str]) -> bool:
    return spans_plate_rows(words) or all(re.fullmatch("[A-P][0-9]{2}", word) for word in words)


def _indices_of(path: Path, well: str) -> dict[str, str]:
    if format_of(path) in _UNINDEXED:
        return {"rest": path.name}
    for scheme in _SCHEMES:
        if match := scheme.fullmatch(path.name):
            return match.groupdict() | {"prefix": match.groupdict().get("R", ""), "rest": path.name}
    # The well is hidden while the other words are read, since C03 is no channel.
    name, found = _AFTER_CHANNEL.sub("", path.name), {}
    name = name.replace(well, "\0", 1) if well else name
    for axis in "CZ":
        if match := _INDEX[axis].search(name):
            found[axis] = match[1]
            before, after = name[: match.start()].rstrip("_- "), name[match.end() :]
            name = before + "_" * after[:1].isalnum() + after
    words = [well, *_POSITION.findall(name)]
    if match := _INDEX["T"].search(name):
        words += _FIELD.findall(name)
        prefix = name[: match.start()].replace("\0", well).strip("_- ")
        later = [word for word in words if word not in prefix]
        found |= {"T": match[1], "prefix": "_".join([prefix, *later])}
    return found | {"R": "_".join(filter(None, words)), "rest": name.replace("\0", well)}
