"""Which layers are the channels of one image, and what each is called and coloured."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image

from napari_srhyper.io.facts import hex_colour
from napari_srhyper.plugin.layers.geometry import full_resolution
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.plugin.opened import as_opened

#: How readers join the file, the scene and the channel in a layer's name.
_SEPARATOR = re.compile(r"\s*::\s*|: | - ")
#: A ramp's middle is half its end, up to the rounding of a table of 256 colours.
_RAMP_TOLERANCE = 0.01


def channel_groups(images: Sequence[Image]) -> list[list[Image]]:
    """The sets of layers that a reader split from one image. Equal shapes are not enough.

    Other readers give the channels of an image one source and a colour each. A colour that comes
    again starts the next position or scene.
    """
    groups: list[list[Image]] = []
    open_groups: dict[Any, list[Image]] = {}
    for layer in images:
        if layer.ndim < 3 or layer.rgb or (key := _image_key(layer)) is None:
            continue
        group = open_groups.get(key, [])
        if not group or not (OPENED in layer.metadata or _is_next_channel(group, layer)):
            groups.append(group := [])
            open_groups[key] = group
        group.append(layer)
    return [group for group in groups if len(group) > 1]


def _image_key(layer: Image) -> Any:
    """What the channels of one image have in common. None if the layer cannot be one."""
    if OPENED in layer.metadata:
        opened = as_opened(layer)
        return opened.stack if opened and opened.channel is not None else None
    source = layer.source
    return source.path, source.sample, full_resolution(layer).shape, tuple(layer.scale)


def _is_next_channel(group: list[Image], layer: Image) -> bool:
    # Layers from a script have no source, but `channel_axis` makes them add up.
    is_related = layer.source.path or layer.source.sample or layer.blending == "additive"
    return bool(is_related) and all(layer.colormap.name != other.colormap.name for other in group)


def distinct_names(layers: Sequence[Image]) -> list[str]:
    """The layers' names, without the parts that they all share."""
    parts = [_SEPARATOR.split(layer.name) for layer in layers]
    shared = set(parts[0]).intersection(*parts)
    own = (", ".join(part for part in name if part not in shared) for name in parts)
    return [name or layer.name for name, layer in zip(own, layers, strict=True)]


def colour_of(layer: Image) -> str | None:
    """The colour that its colormap rises to from black, if it is such a ramp."""
    start, middle, end = layer.colormap.map(np.array([0, 0.5, 1]))[:, :3]
    if start.any() or not end.any() or not np.allclose(middle, end / 2, atol=_RAMP_TOLERANCE):
        return None
    return hex_colour(*np.round(255 * end).astype(int))
