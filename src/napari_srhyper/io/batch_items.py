"""Split files and folders into the sets of frames that each give one result."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.io.file_names import without_channel_and_plane
from napari_srhyper.io.files import READ_SUFFIXES, format_of, is_folder, legible
from napari_srhyper.io.folders import entries_of, images_in, of_commonest_format, without_previews
from napari_srhyper.io.positions import positions_of
from napari_srhyper.io.read import Reading
from napari_srhyper.io.sidecars import is_sidecar
from napari_srhyper.io.sources import combined, kind_of, open_file, position_groups
from napari_srhyper.stacks.stack import COLOURS, Stack

#: Leaves room for a suffix, in the 255 bytes that file systems allow a name.
NAME_BYTES = 200
#: A file's series, or why it cannot be read.
Contents = list[Stack] | InputError


@dataclass(frozen=True, eq=False)
class Item:
    """The frames that give one result."""

    #: The name of its result, without a suffix.
    name: str
    files: tuple[Path, ...]
    #: Its frames, unread, or why they cannot be read.
    frames: Stack | InputError
    position: str = ""


@dataclass(frozen=True)
class Search:
    """Finds the items of a batch. It opens every file, and reads no pixels."""

    reading: Reading
    frame_axis: int | str | None
    #: Resolved files and folders that are not frames: the results, the darks and the like.
    ignored: Container[Path]

    def items(self, inputs: list[Path]) -> list[Item]:
        loose = defaultdict(list)
        found: list[Item] = []
        for path in dict.fromkeys(inputs):
            if is_folder(path):
                found += self._under(path, [path.name] * (len(inputs) > 1))
            else:
                loose[path.parent].append(path)
        for folder, files in loose.items():
            found += self._among(files, [folder.name] * (len(loose) > 1))
        return _with_unique_names(found)

    def _under(
        self, folder: Path, words: list[str], above: tuple[Path, ...] = ()
    ) -> Iterator[Item]:
        """The items at any depth. `words` start their names, and `above` are the folders passed."""
        if (place := folder.resolve()) in self.ignored or place in above:  # a link may lead back up
            return
        try:
            images, folders = images_in(folder), list(filter(is_folder, entries_of(folder)))
        except OSError as error:
            yield Item(folder.name, (folder,), InputError(f"{folder}: {error.strerror}."))
            return
        yield from self._among(images, words)
        for inner in folders:
            yield from self._under(inner, [*words, inner.name], (*above, place))

    def _among(self, files: list[Path], words: list[str]) -> Iterator[Item]:
        """The files' items: one for each stack, and one for each position's single images."""
        contents, members = self._opened(without_previews(files))
        first = {file: own[0] if isinstance(own, list) else None for file, own in contents.items()}
        stack_files = [file for file, own in contents.items() if self._has_frames(file, own)]
        others = [file for file, own in contents.items() if not self._has_frames(file, own)]
        # A damaged file fails the burst that it belongs to, or else only itself.
        formats = {format_of(file) for file in others if first[file]}
        stills = [file for file in others if format_of(file) in formats]
        stack_files += [file for file in others if format_of(file) not in formats]
        groups = defaultdict(list)
        for name, file in zip(without_channel_and_plane(stack_files), stack_files, strict=True):
            groups[name].append(file)
        named = [(_stem(name if own[1:] else own[0].name), own) for name, own in groups.items()]
        stills = of_commonest_format(stills)
        if stills:
            named += position_groups({file: first[file] for file in stills}).items()
        for name, own in named:
            title = "_".join(filter(None, [*words, name])) or own[0].parent.name
            used = tuple(dict.fromkeys(member for file in own for member in members[file]))
            for item in _positions(title, used, {file: contents[file] for file in own}):
                yield replace(item, position=name) if own[0] in stills and name else item

    def _opened(self, files: list[Path]) -> tuple[dict[Path, Contents], dict[Path, list[Path]]]:
        """For each file of frames: its unread series, and all files that they spread over."""
        contents: dict[Path, Contents] = {}
        members: dict[Path, list[Path]] = {}
        covered: set[Path] = set()
        for file in files:
            checkpoint()
            if (place := file.resolve()) in self.ignored or place in covered or is_sidecar(file):
                continue
            try:
                series, spread = open_file(file, self.reading.extension, self.reading.mask_bits)
            except InputError as error:
                contents[file], members[file] = error, [file]
                continue
            covered |= {place, *spread}
            if kind_of(series[0].exposures[0]) == "light":
                contents[file], members[file] = series, [file, *sorted(spread - {place})]
        return contents, members

    def _has_frames(self, file: Path, series: Contents) -> bool:
        if isinstance(series, InputError):
            return False
        stack = series[0]
        is_colour_cube = stack.axes == "QYX" and stack.shape[0] == len(COLOURS)
        if format_of(file) == "FITS" and (stack.detectors or is_colour_cube):
            return False
        return any(own.has_frames or str(self.frame_axis).upper() in own.leading for own in series)


def _positions(name: str, files: tuple[Path, ...], contents: dict[Path, Contents]) -> list[Item]:
    for own in contents.values():
        if isinstance(own, InputError):
            return [Item(name, files, own)]
    try:
        parts = positions_of(combined({k: v for k, v in contents.items() if isinstance(v, list)}))
    except InputError as error:
        return [Item(name, files, error)]
    return [
        Item(f"{name}_{position}" if len(parts) > 1 else name, files, stack, position)
        for position, stack in parts.items()
    ]


def _stem(name: str) -> str:
    endings = [
        end for end in READ_SUFFIXES.get(str(format_of(name)), ()) if name.lower().endswith(end)
    ]
    stem = name[: len(name) - max(map(len, endings), default=0)]
    return re.sub(r"\.ome$", "", stem, flags=re.I)


def _with_unique_names(items: list[Item]) -> list[Item]:
    """Names that any file system takes, and that differ in more than letter case."""
    taken: set[str] = set()
    renamed = []
    for item in items:
        safe = re.sub(r"[^\w.+-]+", "_", legible(item.name)).strip("._") or "result"
        stem = name = safe.encode()[-NAME_BYTES:].decode(errors="ignore")
        copy = 1
        while name.lower() in taken:
            copy += 1
            name = f"{stem}_{copy}"
        taken.add(name.lower())
        renamed.append(replace(item, name=name))
    return renamed
