"""All that one run needs, taken from the viewer at the moment of the click."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image

from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.tasks import Steps, run_task
from napari_srhyper.plugin.contrast import DISPLAY_SETTINGS
from napari_srhyper.plugin.layers.edits import Edit
from napari_srhyper.plugin.layers.geometry import to_world
from napari_srhyper.plugin.layers.layer_stack import files_of, stack_loader
from napari_srhyper.plugin.layers.preview import Region, cropped
from napari_srhyper.plugin.layers.sources import Source
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.stack import Stack
lazy from napari_srhyper.stacks.run import stack_steps

if TYPE_CHECKING:  # not lazy, since a dataclass looks its fields' types up
    from napari_srhyper.stacks.result import StackResult


@dataclass(frozen=True, eq=False)
class LayerState:
    """A source layer's place and display settings when a run began. It outlives the layer."""

    layer_id: Any
    #: The names of the exposures that it shows.
    exposure_names: tuple[str, ...]
    #: The homogeneous matrix from its data coordinates to the world.
    world: np.ndarray
    units: tuple[Any, ...]
    axis_labels: tuple[str, ...]
    display: dict[str, Any]

    @classmethod
    def of(cls, layer: Image) -> LayerState:
        display = {name: getattr(layer, name) for name in DISPLAY_SETTINGS}
        place = to_world(layer), layer.units, layer.axis_labels
        opened = layer.metadata.get(OPENED)
        names = tuple(exposure.name for exposure in opened.stack.exposures) if opened else ()
        return cls(layer.unique_id, names, *place, display)


@dataclass(frozen=True, eq=False)
class Request:
    name: str
    states: tuple[LayerState, ...]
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
    def of(
        cls, source: Source, choices: SavedSettings, region: Region | None = None, **rest: Any
    ) -> Request:
        states = tuple(map(LayerState.of, source.layers))
        load, paths = stack_loader(source, for_preview=region is not None), files_of(source)
        return cls(
            source.name, states, load, choices, paths, source.is_channels, region=region, **rest
        )

    @property
    def layer_ids(self) -> list[Any]:
        return [state.layer_id for state in self.states]

    def changed(self, **settings: Any) -> Request:
        chosen = replace(self.choices.settings, **settings)
        return replace(self, choices=self.choices._replace(settings=chosen))

    def steps(self) -> Steps[Run]:
        stack, choices, start = yield from run_task(self._prepare, "Loading", 0)
        result = yield from stack_steps(
            stack, choices.settings, frame_axis=choices.frame_axis, window=choices.window
        )
        # Raw frames gain an axis of colours.
        return Run(self, result, start + (0,) * (len(result.source.axes) - len(start)))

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

    def frames(self, index: Index) -> list[int]:
        """The numbers of a plane's frames, counted through the whole source."""
        layout = self.result.layout
        return [self.start[layout.frame_axis] + frame for frame in layout.frames(index)]

    def corner(self, index: Index) -> list[int]:
        """Where a plane's frames start along each axis of the reconstructed stack."""
        keys = self.result.layout.key(index)
        return [key if isinstance(key, int) else key.start or 0 for key in keys]

    def locate(self, frame: int, index: Index) -> tuple[Any, list[int]]:
        """The id of the layer that holds a plane's frame, and the place along its leading axes."""
        layout, states = self.result.layout, self.request.states
        place = np.add(self.corner(index), self.start).tolist()
        place[layout.frame_axis] = frame
        place = place[: layout.stack.y_axis]
        if self.channel_axis is not None:
            return states[place.pop()].layer_id, place
        if not states[1:]:
            return states[0].layer_id, place
        # Files may have been skipped or put in order, so their names come first.
        name = layout.exposures[frame - self.start[0]].name if layout.exposures else None
        named = [state for state in states if name in state.exposure_names]
        per_layer = max(len(states[0].exposure_names), 1) if len(states[0].units) > 2 else 1
        state = named[0] if len(named) == 1 else states[frame // per_layer]
        return state.layer_id, [frame % per_layer] * (per_layer > 1)
