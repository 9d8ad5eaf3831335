"""Lists of frames as people write them: "3, 20-25"."""

import itertools
import re
from collections.abc import Iterable

from napari_srhyper.errors import InputError


def parse(text: str) -> tuple[int, ...]:
    frames: set[int] = set()
    for word in re.findall(r"[^\s,;]+", re.sub(r"\s*-\s*", "-", text)):
        match = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", word)
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"{word!r} is not a frame or a range. Write them like this: 3, 20-25.")
        frames.update(span)
    return tuple(sorted(frames))


def spell(frames: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(set(frames))), lambda pair: pair[1] - pair[0])
    spans = ([frame for _, frame in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)
