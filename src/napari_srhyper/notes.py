"""Notes are plain sentences. Each is a warning, unless it is marked as routine."""

from collections.abc import Iterable


class Routine(str):
    """A note that only informs: nothing is wrong with the frames or the image."""

    __slots__ = ()


def warnings_among(notes: Iterable[str]) -> tuple[str, ...]:
    return tuple(note for note in notes if not isinstance(note, Routine))
