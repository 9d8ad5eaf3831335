"""napari's reader hook: files as calibrated layers, one for each channel."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.types import LayerData

from napari_srhyper.io.files import format_of, is_folder, legible
from napari_srhyper.io.positions import alike_sets
from napari_srhyper.io.read import Reading
from napari_srhyper.io.sources import open_series
from napari_srhyper.io.units import LENGTHS
from napari_srhyper.plugin.contrast import display_of
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.plugin.opened import Opened
from napari_srhyper.stacks.channels import NAMED_COLOURS, colours_of
from napari_srhyper.stacks.stack import AXIS_NAMES, COLOURS, Stack

#: More channels than this cannot be told apart by colour, so they get a slider.
MOST_CHANNEL_LAYERS = 6


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    first = Path(path[0] if isinstance(path, list) else path)
    names = first.iterdir() if is_folder(first) else [first]
    return read_layers if any(map(format_of, names)) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    """Positions get a slider. Those that differ in size or calibration get their own layers."""
    paths = tuple(str(Path(p).absolute()) for p in (path if isinstance(path, list) else [path]))
    name = legible(Path(paths[0]).name) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    stacks = list(map(Reading().load, alike_sets(open_series(paths))))
    if len(stacks) == 1:
        return _layers(stacks[0], paths, name)
    return [
        layer
        for stack in stacks
        for layer in _layers(stack, (), f"{', '.join(stack.position_names[:3])} of {name}")
    ]


def _layers(stack: Stack, paths: tuple[str, ...], name: str) -> list[LayerData]:
    if "S" in stack.axes[:-1] and "C" not in stack.axes and stack.channel_count == len(COLOURS):
        # napari shows RGB only along the last axis.
        stack = replace(stack, axes=stack.axes.replace("S", "C"), channel_names=COLOURS)
    named = {colour: colormap for colormap, colour in NAMED_COLOURS.items()}
    colormaps = [named.get(colour, colour) for colour in colours_of(stack)]
    if (axis := stack.axes.find("C")) < 0 or not 1 < len(colormaps) <= MOST_CHANNEL_LAYERS:
        display = {"colormap": colormaps[0]} if len(colormaps) == 1 else {}
        return [_layer(Opened(paths, stack, stack.data), name=name, **display)]
    layers = []
    for channel, colormap in enumerate(colormaps):
        opened = Opened(paths, stack, stack.data[*[slice(None)] * axis, channel], channel)
        display = {
            "colormap": colormap,
            "blending": "additive" if channel else "translucent_no_depth",
        }
        layers.append(_layer(opened, name=f"{opened.channel_name}: {name}", **display))
    return layers


def _layer(opened: Opened, **options: Any) -> LayerData:
    stack = opened.stack
    rgb = stack.axes.endswith("S")
    axes = list(range(len(stack.axes) - rgb))
    if opened.channel is not None:
        axes.remove(stack.axes.index("C"))
    is_microscopy = stack.unit in LENGTHS or "Z" in stack.axes or any(stack.wavelengths)
    options |= {
        "rgb": rgb,
        "scale": [stack.scale[axis] for axis in axes],
        "units": [stack.units[axis] for axis in axes],
        "axis_labels": [
            AXIS_NAMES[stack.axes[axis]].replace("unnamed", f"axis {axis}") for axis in axes
        ],
        # Microscopists expect a linear display, also of beads and spots.
        **display_of(opened.data, may_be_sky=not is_microscopy),
        "metadata": {OPENED: opened},
    }
    return opened.data, options, "image"
