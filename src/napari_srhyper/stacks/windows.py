"""How the frames of a movie are divided among its images."""

from dataclasses import dataclass

from napari_srhyper.errors import InputError
from napari_srhyper.pipeline.settings import require_whole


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
        require_whole("window", self.length, 2, frame_count, "number of frames")
        if self.step is not None:
            require_whole("window's step", self.step, 1, self.length, "number of frames")


def as_window(window: int | Window) -> Window:
    return window if isinstance(window, Window) else Window(window)


def window_of(length: int | None, step: int | None, steady: bool) -> int | Window | None:
    """The simplest `window` argument for these choices."""
    if step is None and steady:
        return length
    if length is None:
        raise InputError("Only a movie has a step or a steady grid. Give its window too.")
    return Window(length, step, steady)
