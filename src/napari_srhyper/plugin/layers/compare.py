"""Ways to look at images against each other. Each undoes all that it did when it is closed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.experimental import layers_linked
from napari.layers import Image, Layer

from napari_srhyper.plugin.layers.geometry import (
    apply,
    full_resolution,
    in_pixels,
    to_canvas,
    to_world,
)
from napari_srhyper.plugin.metadata import TEMPORARY

SHARED_LOOK = ("contrast_limits", "gamma", "colormap")
OUTLINE = {"visible": True, "points": False, "line_color": "orange", "line_thickness": 2}
GRIP_SCREEN_PIXELS = 12


class Comparison(ExitStack):
    """Shows only `layers` among the images, named, and all with the look of the last one."""

    def __init__(self, viewer: ViewerModel, layers: Sequence[Image]) -> None:
        super().__init__()
        self.viewer, self.layers = viewer, layers
        #: It cannot go on once one of these is removed.
        self.needed = list(layers)
        self.callback(self._select, list(viewer.layers.selection))
        self.change(viewer.dims, ndisplay=2)
        for layer in viewer.layers:
            if isinstance(layer, Image):
                self.change(layer, visible=layer in layers)
        look = {name: getattr(layers[-1], name) for name in SHARED_LOOK}
        for layer in layers:
            self.keep(layer, "contrast_limits", "contrast_limits_range")
            self.change(layer, opacity=1.0, blending="translucent", **look)
            self.change(layer.name_overlay, visible=True)
        self.enter_context(layers_linked(layers, SHARED_LOOK))

    def keep(self, target: Any, *names: str) -> None:
        for name in names:
            self.callback(setattr, target, name, getattr(target, name))

    def change(self, target: Any, **values: Any) -> None:
        self.keep(target, *values)
        for name, value in values.items():
            setattr(target, name, value)

    def _select(self, layers: list[Layer]) -> None:
        self.viewer.layers.selection = [layer for layer in layers if layer in self.viewer.layers]


class OneFrame(Comparison):
    """One plane of a layer, clear of the results that cover it."""

    def __init__(self, viewer: ViewerModel, layer: Image, plane: Sequence[int]) -> None:
        super().__init__(viewer, [layer])
        point = apply(to_canvas(layer, viewer), [*plane, 0, 0])
        for axis in range(-layer.ndim, -2):
            viewer.dims.set_point(axis, point[axis])


class SideBySide(Comparison):
    """One tile for each layer, under one camera."""

    def __init__(self, viewer: ViewerModel, layers: Sequence[Image]) -> None:
        super().__init__(viewer, layers)
        self.keep(viewer.scene.camera, "center", "zoom")
        for layer in viewer.layers:  # any other visible layer would take a tile
            self.change(layer, visible=layer in layers)
        camera = viewer.scene.camera
        center, zoom = camera.center, camera.zoom
        viewer.fit_to_view()
        was_zoomed_in = zoom > 1.1 * camera.zoom
        height, width = viewer.canvas.size
        shape = (1, -1) if width > 0.7 * len(layers) * height else (-1, -1)
        self.change(viewer.canvas.grid, stride=1, shape=shape, spacing=4, enabled=True)
        viewer.fit_to_view()
        if was_zoomed_in:
            camera.center, camera.zoom = center, zoom


class Blink(Comparison):
    """Two layers in turn, at each call of `swap`."""

    def __init__(self, viewer: ViewerModel, layers: Sequence[Image]) -> None:
        super().__init__(viewer, layers)
        self.change(viewer.canvas.grid, enabled=False)
        layers[0].visible = False

    def swap(self) -> None:
        first, second = self.layers
        first.visible, second.visible = second.visible, not second.visible


class Split(Comparison):
    """The first layer left of a divider that can be dragged, and the second right of it.

    napari cannot clip a 2D layer, so the left side is a layer that holds a cropped view.
    """

    def __init__(self, viewer: ViewerModel, layers: Sequence[Image]) -> None:
        super().__init__(viewer, layers)
        left, right = layers
        self.change(viewer.canvas.grid, enabled=False)
        self.change(right.name_overlay, position="bottom_right")
        left.visible = False
        self.cover = Image(
            full_resolution(left),
            name=f"{left.name} (left)",
            rgb=left.rgb,
            affine=to_world(left),
            units=left.units,
            axis_labels=left.axis_labels,
            metadata={TEMPORARY: True},
            **{name: getattr(left, name) for name in SHARED_LOOK},
        )
        viewer.layers.insert(viewer.layers.index(right) + 1, self.cover)
        self.needed.append(self.cover)
        self.callback(self._remove_cover)
        self.cover.name_overlay.visible = True
        self.cover.bounding_box.update(OUTLINE)
        self.enter_context(layers_linked([self.cover, right], SHARED_LOOK))
        viewer.mouse_drag_callbacks.append(self._drag)
        self.callback(viewer.mouse_drag_callbacks.remove, self._drag)
        self.move_to(viewer.scene.camera.center)

    @property
    def columns(self) -> int:
        """How many of the left layer's columns are shown."""
        return self.cover.data.shape[self.cover.ndim - 1]

    def move_to(self, position: Sequence[float]) -> None:
        """Put the divider through a point on the canvas."""
        left = self.layers[0]
        columns = max(round(self._column_at(position)), 1)
        self.cover.data = full_resolution(left)[*[slice(None)] * (left.ndim - 1), :columns]

    def _column_at(self, position: Sequence[float]) -> float:
        return in_pixels(position[-2:], self.layers[0], self.viewer)[1] + 0.5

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

    def _remove_cover(self) -> None:
        if self.cover in self.viewer.layers:
            self.viewer.layers.remove(self.cover)
