"""Which layers of a viewer can be reconstructed, alone or together."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_srhyper.plugin.layers.channels import channel_groups
from napari_srhyper.plugin.layers.geometry import full_resolution
from napari_srhyper.plugin.metadata import OPENED, PART, TEMPORARY


@dataclass(frozen=True)
class Source:
    """One layer, or several: stacks as channels, and 2D layers as frames.

    An exposure with several detectors counts as a 2D layer.
    """

    layers: tuple[Image, ...]

    @property
    def is_frames(self) -> bool:
        return len(self.layers) > 1 and (self.layers[0].ndim == 2 or has_detectors(self.layers[0]))

    @property
    def is_channels(self) -> bool:
        return len(self.layers) > 1 and not self.is_frames

    @property
    def name(self) -> str:
        more = len(self.layers) - 1
        return str(self.layers[0].name) + (f" and {more} more" if more else "")

    def among(self, present: Container[Layer], set_aside: Container[Layer]) -> Source | None:
        """This source without the layers that were removed, or chosen as a dark, flat or PSF."""
        left = [layer for layer in self.layers if layer in present]
        left = [layer for layer in left if not (self.is_frames and layer in set_aside)]
        return Source(tuple(left)) if left else None

    def __str__(self) -> str:
        if len(self.layers) == 1:
            return self.name
        kind = "frames" if self.is_frames else "channels"
        return f"{len(self.layers)} layers as {kind}: {self.layers[0].name}, ..."


def has_detectors(layer: Image) -> bool:
    """Whether the layer's one slider runs over the detectors of a mosaic camera."""
    opened = layer.metadata.get(OPENED)
    return bool(opened) and layer.ndim == 3 and len(opened.stack.detectors) > 1


def own_images(viewer: ViewerModel) -> list[Image]:
    """The image layers that the plugin did not compute."""
    return [
        layer
        for layer in viewer.layers
        if isinstance(layer, Image) and not layer.metadata.keys() & {PART, TEMPORARY}
    ]


def sources_in(viewer: ViewerModel, set_aside: Container[Layer]) -> list[Source]:
    """Groups, then the selection, then each layer. Layers `set_aside` join no group of frames."""
    images = own_images(viewer)
    groups: dict[Any, list[Image]] = defaultdict(list)
    for layer in images:
        opened = layer.metadata.get(OPENED)
        is_channel = opened and opened.channel is not None
        if (layer.ndim == 2 or has_detectors(layer)) and not is_channel and layer not in set_aside:
            groups[full_resolution(layer).shape].append(layer)
    selected = [layer for layer in images if layer in viewer.layers.selection]
    every = (*channel_groups(images), *groups.values(), selected)
    found = [Source(tuple(group)) for group in every if len(group) > 1]
    return list(dict.fromkeys(found)) + [Source((layer,)) for layer in images]


def likeliest(sources: list[Source], current: Source | None, new: Layer) -> Source | None:
    """The source to choose once the layer `new` has been opened."""
    source = next((source for source in sources if new in source.layers), None)
    if source is None or current is None:
        return source or current
    # One or two single images are more likely a dark, a flat or a PSF than a burst.
    is_burst = new.ndim > 2 or len(source.layers) > 2
    is_single_image = len(current.layers) == 1 and current.layers[0].ndim == 2
    return source if is_burst or is_single_image else current
