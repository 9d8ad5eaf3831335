"""How the frames of a movie are divided among its images."""

from dataclasses import dataclass
from numbers import Integral

from napari_srhyper.errors import InputError


@dataclass(frozen=True)
class Window:
    """The frames of each image of a movie. A plain number `n` stands for `Window(n)`.

    Attributes
    ----------
    length
        Frames to an image.
    step
        Frames from the start of one window to that of the next. Below `length` they overlap.
        None is `length`.
    steady
        Put all images on the first one's grid, so that a drifting scene stays still. False
        leaves each where its own reference frame lies.
    """

    length: int
    step: int | None = None
    steady: bool = True

    def require_fits(self, frame_count: int) -> None:
        _require_frames("window", self.length, 2, frame_count)
        if self.step is not None:
            _require_frames("window's step", self.step, 1, self.length)


def as_window(window: int | Window) -> Window:
    return window if isinstance(window, Window) else Window(window)


def window_of(length: int | None, step: int | None, steady: bool) -> int | Window | None:
    """The simplest `window` argument for these choices."""
    if step is None and steady:
        return length
    if length is None:
        raise InputError("Only a movie has a step or a steady grid. Give its window too.")
    return Window(length, step, steady)


def _require_frames(name: str, count: object, least: int, most: int) -> None:
    if isinstance(count, bool) or not (isinstance(count, Integral) and least <= int(count) <= most):
        raise InputError(
            f"The {name} must be a whole number of frames from {least} to {most}, not {count!r}."
        )
