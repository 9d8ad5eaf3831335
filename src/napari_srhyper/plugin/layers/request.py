"""All that one run needs, taken from the viewer at the moment of the click."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_srhyper.errors import InputError
from napari_srhyper.io.read import read
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.tasks import Steps, run_task
from napari_srhyper.plugin.layers.geometry import (
    full_resolution,
    painted,
    to_canvas,
    to_world,
    trailing,
)
from napari_srhyper.plugin.layers.layer_stack import files_of, stack_loader
from napari_srhyper.plugin.layers.preview import Region, cropped
from napari_srhyper.plugin.layers.sources import Source
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.masters import with_dark, with_flat
from napari_srhyper.stacks.stack import Stack

if TYPE_CHECKING:
    from napari_srhyper.stacks.result import StackResult

Edit = Callable[[Stack], Stack]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a source layer lay and how it looked. It outlives the layer."""

    layer_id: Any
    #: The names of the exposures that it shows.
    exposure_names: tuple[str, ...]
    world: np.ndarray
    units: tuple[Any, ...]
    axis_labels: tuple[str, ...]
    look: dict[str, Any]

    @classmethod
    def of(cls, layer: Image) -> Origin:
        look = {name: getattr(layer, name) for name in ("colormap", "contrast_limits", "gamma")}
        place = to_world(layer), layer.units, layer.axis_labels
        opened = layer.metadata.get(OPENED)
        names = tuple(exposure.name for exposure in opened.stack.exposures) if opened else ()
        return cls(layer.unique_id, names, *place, look)


@dataclass(frozen=True, eq=False)
class Request:
    name: str
    origins: tuple[Origin, ...]
    load: Callable[[], Stack]
    choices: SavedSettings
    #: The files that hold the source, if any do.
    paths: list[str]
    #: Whether the source's layers are channels.
    is_channels: bool
    #: Changes to the stack, by what they are called in the dock: a mask, a dark, ...
    edits: dict[str, Edit] = field(default_factory=dict)
    #: The part to preview, or None for a full run.
    region: Region | None = None

    @classmethod
    def of(cls, source: Source, choices: SavedSettings, **rest: Any) -> Request:
        origins = tuple(map(Origin.of, source.layers))
        load, paths = stack_loader(source), files_of(source)
        return cls(source.name, origins, load, choices, paths, source.is_channels, **rest)

    @property
    def layer_ids(self) -> list[Any]:
        return [origin.layer_id for origin in self.origins]

    def changed(self, **settings: Any) -> Request:
        chosen = replace(self.choices.settings, **settings)
        return replace(self, choices=self.choices._replace(settings=chosen))

    def steps(self) -> Steps[Run]:
        stack, choices, start = yield from run_task(self._prepare, "Loading", 0)
        from napari_srhyper.stacks.run import stack_steps

        result = yield from stack_steps(
            stack, choices.settings, frame_axis=choices.frame_axis, window=choices.window
        )
        return Run(self, result, start)

    def _prepare(self) -> tuple[Stack, SavedSettings, tuple[int, ...]]:
        import napari_srhyper.stacks.run  # noqa: F401 (slow, so done behind a message)

        stack = self.load()
        for edit in self.edits.values():
            stack = edit(stack)
        if self.region is None:
            return stack, self.choices, (0,) * len(stack.axes)
        return cropped(stack, self.choices, self.region)


@dataclass(frozen=True, eq=False)
class Run:
    """A request that was carried out."""

    request: Request
    result: StackResult
    #: Where the reconstructed part starts along each axis of the stack.
    start: tuple[int, ...]

    @property
    def channel_axis(self) -> int | None:
        """The axis that runs over the source's layers, if those were channels."""
        return self.result.source.y_axis - 1 if self.request.is_channels else None

    def corner(self, index: Index) -> list[int]:
        """Where a plane's frames start along each axis of the reconstructed stack."""
        keys = self.result.layout.key(index)
        return [key if isinstance(key, int) else key.start or 0 for key in keys]

    def locate(self, frame: int, index: Index) -> tuple[Any, list[int]]:
        """The id of the layer that holds a plane's frame, and the place along its leading axes."""
        layout, origins = self.result.layout, self.request.origins
        place = np.add(self.corner(index), self.start).tolist()
        place[layout.frame_axis] = frame
        place = place[: layout.stack.y_axis]
        if self.channel_axis is not None:
            return origins[place.pop()].layer_id, place
        if not origins[1:]:
            return origins[0].layer_id, place
        # Files may have been skipped or put in order, so their names come first.
        name = layout.exposures[frame - self.start[0]].name if layout.exposures else None
        named = [origin for origin in origins if name in origin.exposure_names]
        each = max(len(origins[0].exposure_names), 1) if len(origins[0].units) > 2 else 1
        origin = named[0] if len(named) == 1 else origins[frame // each]
        return origin.layer_id, [frame % each] * (each > 1)


def companion_edits(layers: dict[str, Image]) -> dict[str, Edit]:
    """Use image layers as those of "dark", "flat", "flat dark" and "variance" that are given."""
    edits: dict[str, Edit] = {}
    load = {
        name: stack_loader(Source((layer,))) for name, layer in layers.items() if name != "variance"
    }
    if "dark" in load:
        edits["dark"] = lambda stack: with_dark(stack, load["dark"]())
    if "flat" in load or "flat dark" in load:
        parts = load.get("flat"), load.get("flat dark")
        edits["flat"] = lambda stack: with_flat(
            stack, *(part() if part else None for part in parts)
        )
    if "variance" in layers:
        edits["variance"] = partial(replace, variance=full_resolution(layers["variance"]))
    return edits


def mask_bits_edit(bits: str, source: Source) -> Edit:
    """Read the masks of the source's files again, with these bits as the bad ones."""
    if not (paths := files_of(source)):
        raise InputError(
            "Mask bits need FITS layers as the Super-resolution reader opened them. Open the "
            "files again, or clear the mask bits."
        )
    return partial(_with_mask_bits, paths, bits)


def mask_edit(labels: Labels, source: Source, every_frame: bool, viewer: ViewerModel) -> Edit:
    """Mask what is painted in `labels`, wherever its own grid puts that on the source."""
    layer = source.layers[0]
    ndim = 2 if every_frame or labels.ndim == 2 or layer.ndim == 2 else layer.ndim
    if labels.ndim < ndim:
        raise InputError(
            f"The mask {labels.name!r} has {labels.ndim} axes and the frames have {layer.ndim}. "
            "Tick 'On every frame', or use a mask with the frames' axes."
        )
    own, other = (trailing(to_canvas(each, viewer), ndim) for each in (layer, labels))
    shape = full_resolution(layer).shape[layer.ndim - ndim : layer.ndim]
    to_labels = np.linalg.inv(other) @ own
    return partial(_with_mask, full_resolution(labels), to_labels, shape, source.is_channels)


def _with_mask_bits(paths: list[str], bits: str, stack: Stack) -> Stack:
    again = read(paths, mask_bits=bits)
    mask = again.mask
    if "C" in again.axes and "C" in stack.axes:  # layers put their channels next to y and x
        mask = np.moveaxis(mask, again.axes.index("C"), stack.axes.index("C"))
    return replace(stack, mask=mask, notes=again.notes)


def _with_mask(
    labels: Any, to_labels: np.ndarray, shape: tuple[int, ...], is_channels: bool, stack: Stack
) -> Stack:
    marked = np.asarray(labels).any(axis=tuple(range(labels.ndim - len(shape))))
    mask = painted(marked, to_labels, shape)
    if not mask.any():
        raise InputError(
            "Nothing of the mask is painted over the frames. Paint it, or choose none."
        )
    mask = np.expand_dims(mask, -3) if is_channels else mask
    mask = mask[..., None] if stack.axes.endswith("S") else mask
    mask = mask.reshape((1,) * (len(stack.axes) - mask.ndim) + mask.shape)
    if len(stack.detectors) > 1 and len(mask) > 1:  # a detector's mask holds in each exposure
        mask = np.resize(mask, stack.shape)
    if stack.mask is not None:
        return replace(stack, mask=stack.mask | mask)
    return replace(stack, mask=np.broadcast_to(mask, stack.shape))
