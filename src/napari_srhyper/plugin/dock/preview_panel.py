"""The "Preview" fold."""

from collections.abc import Callable
from functools import partial

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_srhyper.plugin.dock.controls import button, column, row
from napari_srhyper.plugin.dock.request_form import RequestForm
from napari_srhyper.plugin.dock.status import Status
from napari_srhyper.plugin.layers.drawing import start_drawing
from napari_srhyper.plugin.layers.preview import (
    VIEW_SIDE,
    Region,
    region_in_rectangle,
    region_in_view,
)


class PreviewPanel(QWidget):
    #: With the `Region` to reconstruct.
    wanted = Signal(object)

    def __init__(self, viewer: ViewerModel, inputs: RequestForm, status: Status) -> None:
        super().__init__()
        self._viewer, self._inputs = viewer, inputs
        tip = f"Try the settings on the middle of the view, at most {VIEW_SIDE} pixels a side"
        self.view = button(
            "Current view", tip, status.guard(partial(self._request_preview, region_in_view))
        )
        tip = "Try the settings on the newest rectangle in any Shapes layer"
        action = status.guard(partial(self._request_preview, region_in_rectangle))
        self.rectangle = button("Drawn rectangle", tip, action)
        self.draw = button("Draw", "Drag a rectangle over the frames", status.guard(self._draw))
        column(row(self.view, self.rectangle, self.draw), on=self)

    def _request_preview(self, find: Callable[[Image, ViewerModel], Region]) -> None:
        self.wanted.emit(find(self._inputs.chosen().layers[0], self._viewer))

    def _draw(self) -> None:
        start_drawing("rectangle", "preview area", self._inputs.chosen().layers[0], self._viewer)
