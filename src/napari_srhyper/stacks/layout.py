"""How a stack splits into the (frame, y, x) sets that each give one 2D result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_srhyper.stacks.stack import AXIS_NAMES, COLOURS, Exposure, Stack
from napari_srhyper.stacks.windows import Window, as_window

#: Where a 2D result lies along the output's axes other than y and x.
Index = tuple[int, ...]
#: The first and last plane of a z-stack stand for depths this many planes beyond them.
OVERHANG = 0.25


@dataclass(frozen=True, eq=False)
class Layout:
    """A stack, the index of its frame axis, and its window if it makes a movie."""

    stack: Stack
    frame_axis: int
    window: int | Window | None = None
    #: By `motion_group`, where the focus drifts: how many planes deeper each frame shows the scene.
    focus: Mapping[Index, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.window is not None:
            as_window(self.window).require_fits(self.frame_count)

    @property
    def frame_count(self) -> int:
        return self.stack.shape[self.frame_axis]

    @property
    def length(self) -> int:
        """How many frames go into each 2D result."""
        return self.frame_count if self.window is None else as_window(self.window).length

    @property
    def step(self) -> int:
        """How many frames lie between the starts of two windows."""
        return (self.window is not None and as_window(self.window).step) or self.length

    @property
    def window_count(self) -> int:
        return (self.frame_count - self.length) // self.step + 1

    @property
    def is_steady(self) -> bool:
        """Whether there are several windows, which are to lie on one grid."""
        return self.window is not None and as_window(self.window).steady and self.window_count > 1

    @property
    def output_axes(self) -> list[int]:
        """The stack's axes that the output keeps."""
        return [i for i in range(len(self.stack.axes)) if self.window or i != self.frame_axis]

    @property
    def plane_axes(self) -> list[int]:
        """The stack's axes that an `Index` runs along."""
        return [i for i in self.output_axes if self.stack.axes[i] not in "YX"]

    @property
    def shape(self) -> tuple[int, ...]:
        """The range of an `Index`."""
        sizes = list(self.stack.shape)
        sizes[self.frame_axis] = self.window_count
        return tuple(sizes[axis] for axis in self.plane_axes)

    @property
    def exposures(self) -> tuple[Exposure, ...]:
        """One for each frame, or none."""
        exposures = self.stack.exposures
        if len(exposures) == 1:
            return exposures * self.frame_count
        return exposures if self.frame_axis == 0 else ()

    @property
    def depth_place(self) -> int | None:
        """Which entry of an `Index` counts focal planes, if one does."""
        axis = self.stack.axes.find("Z")
        return None if axis in (-1, self.frame_axis) else self.plane_axes.index(axis)

    def depths(self, index: Index) -> np.ndarray | None:
        """`(frame,)`: the depth, in planes, at which each frame's z-stack shows the plane `index`.

        It is NaN for a frame that has drifted past that plane. None if the focus does not drift.
        """
        drift, place = self.focus.get(self.motion_group(index)), self.depth_place
        if drift is None or place is None:
            return None
        depths = index[place] + drift
        inside = depths.clip(0, self.shape[place] - 1)
        return np.where(abs(depths - inside) > OVERHANG, np.nan, inside)

    def frames(self, index: Index) -> range:
        """The frames of a 2D result, counted through the whole stack."""
        start = self._along(index).get(self.frame_axis, 0) * self.step
        return range(start, start + self.length)

    def window_at(self, frame: int) -> int:
        """The window whose middle is nearest to a frame."""
        number = round((frame - (self.length - 1) / 2) / self.step)
        return min(max(number, 0), self.window_count - 1)

    def key(self, index: Index) -> tuple[int | slice, ...]:
        """What to take from the stack for one 2D result."""
        frames = self.frames(index)
        keys = self._along(index) | {self.frame_axis: slice(frames.start, frames.stop)}
        return tuple(keys.get(axis, slice(None)) for axis in range(len(self.stack.axes)))

    def channel(self, index: Index) -> int:
        """Which of the stack's channels a 2D result shows."""
        axis = self.stack.channel_axis
        return 0 if axis in (None, self.frame_axis) else index[self.plane_axes.index(axis)]

    def motion_group(self, index: Index) -> Index:
        """Equal for results that were exposed together. Windows and stage positions were not."""
        return tuple(
            i
            for axis, i in self._along(index).items()
            if axis == self.frame_axis or self.stack.axes[axis] in "RTI"
        )

    def grid_group(self, index: Index) -> Index:
        """Equal for results that lie on one grid, as the windows of a steady movie do."""
        return self.motion_group(self.in_window(index, 0) if self.is_steady else index)

    def in_window(self, index: Index, number: int) -> Index:
        """The same channel, plane and position in another window."""
        return tuple(number if a == self.frame_axis else i for a, i in self._along(index).items())

    def labels(self, index: Index) -> dict[str, int | str]:
        """Such as `{"window": 3, "channel": "GFP"}`."""
        labels: dict[str, int | str] = {}
        named = {"C": self.stack.channel_names, "S": COLOURS, "R": self.stack.position_names}
        for (axis, i), size in zip(self._along(index).items(), self.shape, strict=True):
            letter = self.stack.axes[axis]
            names = named.get(letter, ())
            if axis == self.frame_axis:
                labels["window"] = i
            elif size > 1:
                name = f"axis {axis}" if letter in "QI" else AXIS_NAMES[letter]
                labels[name] = names[i] if len(names) == size else i
        return labels

    def describe(self, index: Index) -> str:
        """Such as "Window 3, channel GFP"."""
        text = ", ".join(f"{name} {label}" for name, label in self.labels(index).items())
        return text[:1].upper() + text[1:]

    def _along(self, index: Index) -> dict[int, int]:
        return dict(zip(self.plane_axes, index, strict=True))
