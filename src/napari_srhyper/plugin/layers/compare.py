"""Ways to look at images against each other. Each undoes all that it did when it is closed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.experimental import layers_linked
from napari.layers import Image, Layer

from napari_srhyper.plugin.contrast import DISPLAY_SETTINGS
from napari_srhyper.plugin.layers.geometry import (
    apply,
    full_resolution,
    in_pixels,
    to_canvas,
    to_world,
)
from napari_srhyper.plugin.metadata import TEMPORARY

OUTLINE = {"visible": True, "points": False, "line_color": "orange", "line_thickness": 2}
GRIP_SCREEN_PIXELS = 12


#: The channels of one image, or just one layer.
Group = Sequence[Image]


class Comparison(ExitStack):
    """Hides all images but `groups`, which show their names and take the last group's contrast.

    A layer that is not in the viewer is added until the comparison is closed.
    """

    def __init__(self, viewer: ViewerModel, groups: Sequence[Group]) -> None:
        super().__init__()
        self.viewer = viewer
        #: It cannot go on once one of these is removed.
        self.needed = [layer for group in groups for layer in group if layer in viewer.layers]
        self.callback(self._select, list(viewer.layers.selection))
        self.change(viewer.dims, ndisplay=2)
        self.groups = [
            [
                layer if layer in viewer.layers else self.add_copy(layer, layer.name)
                for layer in group
            ]
            for group in groups
        ]
        self.layers = [layer for group in self.groups for layer in group]
        for layer in viewer.layers:
            if isinstance(layer, Image):
                self.change(layer, visible=layer in self.layers)
        for group in self.groups:
            lowest = min(group, key=viewer.layers.index)
            for layer, model in zip(group, self.groups[-1], strict=True):
                display = {name: getattr(model, name) for name in DISPLAY_SETTINGS}
                blending = "translucent" if layer is lowest else "additive"
                self.restore_on_close(layer, "contrast_limits", "contrast_limits_range")
                self.change(layer, opacity=1.0, blending=blending, **display)
                self.change(layer.name_overlay, visible=True)
        for channel in zip(*self.groups, strict=True) if len(groups) > 1 else ():
            self.enter_context(layers_linked(channel, DISPLAY_SETTINGS))

    def add_copy(self, layer: Image, name: str, above: Image | None = None) -> Image:
        """A view of `layer`, which lasts as long as the comparison."""
        copy = Image(
            full_resolution(layer),
            name=name,
            rgb=layer.rgb,
            affine=to_world(layer),
            units=layer.units,
            axis_labels=layer.axis_labels,
            metadata={TEMPORARY: True},
            **{name: getattr(layer, name) for name in DISPLAY_SETTINGS},
        )
        layers = self.viewer.layers
        layers.insert(len(layers) if above is None else layers.index(above) + 1, copy)
        self.needed.append(copy)
        self.callback(self._remove, copy)
        return copy

    def _remove(self, layer: Image) -> None:
        if layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    def restore_on_close(self, target: Any, *names: str) -> None:
        for name in names:
            self.callback(setattr, target, name, getattr(target, name))

    def change(self, target: Any, **values: Any) -> None:
        """Set attributes for as long as the comparison lasts."""
        self.restore_on_close(target, *values)
        for name, value in values.items():
            setattr(target, name, value)

    def _select(self, layers: list[Layer]) -> None:
        self.viewer.layers.selection = [layer for layer in layers if layer in self.viewer.layers]


class OneFrame(Comparison):
    """One plane of a layer, clear of the results that cover it."""

    def __init__(self, viewer: ViewerModel, layer: Image, plane: Sequence[int]) -> None:
        super().__init__(viewer, [[layer]])
        point = apply(to_canvas(layer, viewer), [*plane, 0, 0])
        for axis in range(-layer.ndim, -2):
            viewer.dims.set_point(axis, point[axis])


class SideBySide(Comparison):
    """One tile for each group, under one camera."""

    def __init__(self, viewer: ViewerModel, groups: Sequence[Group]) -> None:
        super().__init__(viewer, groups)
        self.restore_on_close(viewer.scene.camera, "center", "zoom")
        for layer in viewer.layers:  # any other visible layer would take a tile
            self.change(layer, visible=layer in self.layers)
        if (stride := len(groups[0])) > 1:  # napari fills its tiles from the bottom of the list
            self.callback(self._put_first, list(viewer.layers))
            self._put_first(
                [x for own in self.groups for x in sorted(own, key=viewer.layers.index)]
            )
        camera = viewer.scene.camera
        center, zoom = camera.center, camera.zoom
        viewer.fit_to_view()
        was_zoomed_in = zoom > 1.1 * camera.zoom
        height, width = viewer.canvas.size
        shape = (1, -1) if width > 0.7 * len(groups) * height else (-1, -1)
        self.change(viewer.canvas.grid, stride=stride, shape=shape, spacing=4, enabled=True)
        viewer.fit_to_view()
        if was_zoomed_in:
            camera.center, camera.zoom = center, zoom

    def _put_first(self, wanted: list[Any]) -> None:
        layers = self.viewer.layers
        for place, layer in enumerate([layer for layer in wanted if layer in layers]):
            layers.move(layers.index(layer), place)


class Blink(Comparison):
    """Two groups in turn, at each call of `swap`."""

    def __init__(self, viewer: ViewerModel, groups: Sequence[Group]) -> None:
        super().__init__(viewer, groups)
        self.change(viewer.canvas.grid, enabled=False)
        for layer in self.groups[0]:
            layer.visible = False

    def swap(self) -> None:
        for first, second in zip(*self.groups, strict=True):
            first.visible, second.visible = second.visible, not second.visible


class Split(Comparison):
    """The first group left of a divider that can be dragged, and the second right of it.

    napari cannot clip a 2D layer, so the left side is layers that hold a cropped view.
    """

    def __init__(self, viewer: ViewerModel, groups: Sequence[Group]) -> None:
        self._left, rights = groups
        super().__init__(viewer, [rights])
        self.needed += [layer for layer in self._left if layer in viewer.layers]
        self.change(viewer.canvas.grid, enabled=False)
        self.covers: list[Image] = []
        top = max(self.layers, key=viewer.layers.index)
        for left, right in zip(self._left, self.layers, strict=True):
            self.change(right.name_overlay, position="bottom_right")
            top = self.add_copy(left, f"{left.name} (left)", above=top)
            top.blending = "additive" if self.covers else "translucent"
            for name in DISPLAY_SETTINGS:
                setattr(top, name, getattr(right, name))
            top.name_overlay.visible = True
            self.covers.append(top)
            self.enter_context(layers_linked([top, right], DISPLAY_SETTINGS))
        self.cover.bounding_box.update(OUTLINE)
        viewer.mouse_drag_callbacks.append(self._drag)
        self.callback(viewer.mouse_drag_callbacks.remove, self._drag)
        self.move_to(viewer.scene.camera.center)

    @property
    def cover(self) -> Image:
        """The layer whose edge is the divider."""
        return self.covers[-1]

    @property
    def columns(self) -> int:
        """How many of the left layer's columns are shown."""
        return int(self.cover.data.shape[self.cover.ndim - 1])

    def move_to(self, position: Sequence[float]) -> None:
        """Put the divider through a point on the canvas."""
        columns = max(round(self._column_at(position)), 1)
        for cover, left in zip(self.covers, self._left, strict=True):
            cover.data = full_resolution(left)[*[slice(None)] * (left.ndim - 1), :columns]

    def _column_at(self, position: Sequence[float]) -> float:
        return float(in_pixels(position[-2:], self._left[0], self.viewer)[1] + 0.5)

    def _drag(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        camera = viewer.scene.camera
        pixel = np.linalg.norm(to_canvas(self.cover, viewer)[:-1, -2]) * camera.zoom
        if abs(self._column_at(event.position) - self.columns) * pixel > GRIP_SCREEN_PIXELS:
            return
        could_pan, camera.mouse_pan = camera.mouse_pan, False
        yield
        while event.type == "mouse_move":
            self.move_to(event.position)
            yield
        camera.mouse_pan = could_pan
