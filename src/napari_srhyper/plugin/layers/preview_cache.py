"""What one preview read and combined, kept for the next."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any

from napari.layers import Image

from napari_srhyper.plugin.layers.edits import Edit
from napari_srhyper.plugin.layers.layer_stack import empty_stack
from napari_srhyper.plugin.layers.request import Request
from napari_srhyper.plugin.layers.sources import Source
from napari_srhyper.plugin.opened import as_opened
from napari_srhyper.stacks.stack import Stack

#: The edits that read whole files. They are the first of a request's.
_KEPT_EDITS = ("mask bits", "dark", "flat")


class PreviewCache:
    """The whole stack with its masks, dark and flat, while the same files are previewed.

    Only layers that show their files count, since any other's pixels may change unannounced.
    """

    def __init__(self) -> None:
        self._key: Any = None
        self._load: Callable[[], Stack] | None = None
        self._edits: dict[str, Edit] = {}

    def clear(self) -> None:
        self._key, self._load, self._edits = None, None, {}

    def applied(
        self, request: Request, source: Source, masters: Sequence[Image | None], mask_bits: str
    ) -> Request:
        """`request`, with the slow steps of the last one if they are the same."""
        layers = (*source.layers, *masters)
        if not all(as_opened(layer) for layer in layers if layer is not None):
            self.clear()
            return request
        stack = empty_stack(source)
        calibration = [getattr(stack, own.name) for own in fields(stack) if own.name != "data"]
        key = [layer and as_opened(layer) for layer in layers], calibration, mask_bits
        if self._load is None or key != self._key:
            self._key, self._load = key, cache(request.load)
            self._edits = {n: cache(e) for n, e in request.edits.items() if n in _KEPT_EDITS}
        return replace(request, load=self._load, edits=request.edits | self._edits)
