"""What the reader knows of a layer beyond its pixels."""

from dataclasses import dataclass
from typing import Any

from napari.layers import Layer

from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.stacks.channels import names_of, wavelengths_of
from napari_srhyper.stacks.stack import Stack


@dataclass(frozen=True, eq=False)
class Opened:
    """What a layer cannot hold of its files: masks, variances, sky positions and notes."""

    #: The files for which `read` gives `stack`. Empty if they hold several that differ.
    paths: tuple[str, ...]
    stack: Stack
    #: The array that the layer was given, to tell whether it still shows the files.
    data: Any
    #: Which of the stack's channels the layer shows, if they were split.
    channel: int | None = None

    @property
    def channel_name(self) -> str:
        name = names_of(self.stack)[self.channel or 0]
        return f"C{name}" if name.isdigit() else name

    @property
    def wavelength(self) -> float | None:
        is_one = self.channel is not None or self.stack.channel_count == 1
        return wavelengths_of(self.stack)[self.channel or 0] if is_one else None


def as_opened(layer: Layer) -> Opened | None:
    """A layer's `Opened`, if our reader made the layer and its array has not been replaced."""
    opened: Opened | None = layer.metadata.get(OPENED)
    return opened if opened and opened.data is layer.data else None
