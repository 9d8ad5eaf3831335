"""napari's reader hook: files as calibrated layers, one for each channel."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.types import LayerData

from napari_srhyper.io.files import format_of, legible
from napari_srhyper.io.read import read
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.stacks.stack import AXIS_NAMES, Stack

CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


@dataclass(frozen=True, eq=False)
class Opened:
    """What a layer cannot hold of its files: masks, variances, sky positions and notes."""

    paths: tuple[str, ...]
    stack: Stack
    #: The array that the layer was given, to tell whether it still shows the files.
    data: Any
    #: Which of the stack's channels the layer shows, if they were split.
    channel: int | None = None

    @property
    def channel_name(self) -> str:
        names = self.stack.channel_names
        return names[self.channel or 0] if names else f"C{self.channel}"


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    first = Path(path[0] if isinstance(path, list) else path)
    names = first.iterdir() if first.is_dir() else [first]
    return read_layers if any(map(format_of, names)) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    paths = tuple(str(Path(p).absolute()) for p in (path if isinstance(path, list) else [path]))
    stack = read(paths)
    name = legible(Path(paths[0]).name) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    axis = stack.axes.find("C")
    if axis < 0 or not 1 < stack.shape[axis] <= len(CHANNEL_COLOURS):
        return [_layer(Opened(paths, stack, stack.data), name=name)]
    layers = []
    for channel, colour in enumerate(CHANNEL_COLOURS[: stack.shape[axis]]):
        opened = Opened(paths, stack, stack.data[*[slice(None)] * axis, channel], channel)
        look = {"colormap": colour, "blending": "additive" if channel else "translucent_no_depth"}
        layers.append(_layer(opened, name=f"{opened.channel_name}: {name}", **look))
    return layers


def _layer(opened: Opened, **options: Any) -> LayerData:
    stack = opened.stack
    rgb = stack.axes.endswith("S")
    axes = list(range(len(stack.axes) - rgb))
    if opened.channel is not None:
        axes.remove(stack.axes.index("C"))
    options |= {
        "rgb": rgb,
        "scale": [stack.scale[axis] for axis in axes],
        "units": [stack.units[axis] for axis in axes],
        "axis_labels": [
            AXIS_NAMES[stack.axes[axis]].replace("unnamed", f"axis {axis}") for axis in axes
        ],
        "contrast_limits": contrast_of(opened.data[(0,) * (len(axes) - 2)]),
        "metadata": {OPENED: opened},
    }
    return opened.data, options, "image"


def contrast_of(plane: Any) -> tuple[float, float] | None:
    """Limits that a few bright stars or hot pixels do not set."""
    step = max(max(plane.shape) // 1024, 1)
    values = np.asarray(plane)[::step, ::step]
    values = values[np.isfinite(values)].astype(float)
    low, high = np.percentile(values, (0.1, 99.9)) if values.size else (0, 0)
    return (low, high) if low < high else None
