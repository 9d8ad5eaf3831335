"""The "Compare" tab: side by side, split, blink, and the profile along a drawn line."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Shapes
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_srhyper.plugin.dock import plots
from napari_srhyper.plugin.dock.controls import Choice, Form, button, column, row
from napari_srhyper.plugin.layers.comparable import Comparable
from napari_srhyper.plugin.layers.compare import Blink, Comparison, SideBySide, Split
from napari_srhyper.plugin.layers.drawing import last_drawn, start_drawing
from napari_srhyper.plugin.layers.profile import line_profile

BLINK_MILLISECONDS = 600
LEGEND_LETTERS = 40


class ComparePanel(QWidget):
    complained = Signal(str)
    left_comparison = Signal()
    line_drawn = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self.comparison: Comparison | None = None
        self._comparable = Comparable(viewer)
        self._timer = QTimer(self)
        self._timer.setInterval(BLINK_MILLISECONDS)
        self._timer.timeout.connect(self._blink)
        form = Form(label_width=45)
        self.left = form.add("Left", Choice(), "Any image layer. Its other channels come with it.")
        self.right = form.add("Right", Choice(), "Any image layer. All take its contrast.")
        self.third = form.add("Also", Choice(), "A third image, for side by side and the profile")
        form.changed.connect(self._follow_choice)
        self.modes = {
            mode: button(text, f"{tip} Press again to leave.", partial(self._toggle, mode))
            for mode, text, tip in (
                (SideBySide, "Side by side", "Named tiles, with one camera and contrast."),
                (Split, "Split", "Left and right in one view. Drag the orange divider."),
                (Blink, "Blink", "Show left and right in turn."),
            )
        }
        self.side_by_side, self.split, self.blink = self.modes.values()
        for made in self.modes.values():
            made.setCheckable(True)
        tip = "Draw a line over the images, to plot their values along it"
        self.draw = button("Line profile", tip, self._draw_line)
        self.plot = plots.Plot(viewer)
        self.plot.hide()
        column(row(*self.modes.values(), self.draw), form, self.plot, on=self, margin=5)
        viewer.dims.events.point.connect(self.plot_profile)
        self.follow_layers()

    @property
    def chosen(self) -> list[Image]:
        picked = (self.left.value, self.right.value, self.third.value)
        return [layer for layer in dict.fromkeys(picked) if layer is not None]

    @property
    def mode(self) -> Any:
        """Which of the three comparisons is on, if one is."""
        return type(self.comparison) if type(self.comparison) in self.modes else None

    def follow_layers(self) -> None:
        layers = self._viewer.layers
        if self.comparison and not all(layer in layers for layer in self.comparison.needed):
            self.leave()
        self._comparable.follow_layers()
        images = [(layer.name, layer) for layer in self._comparable.images]
        self.left.offer(images)
        self.right.offer(images)
        self.third.offer([("None", None), *images])
        for layer in layers:
            if isinstance(layer, Shapes):
                layer.events.data.connect(self._follow_shapes)  # napari connects a method only once
        self.plot_profile()

    def choose(self, left: Image | None, right: Image | None, third: Image | None) -> None:
        self.leave()
        left = left or self._comparable.spare_baseline(right)
        for field, layer in ((self.left, left), (self.right, right), (self.third, third)):
            if layer in field.choices:
                field.value = layer

    def enter(self, start: Callable[[], Comparison]) -> None:
        """Leave whatever comparison is on, and start another."""
        self.leave()
        self.comparison = start()
        self._show_mode()

    def leave(self) -> None:
        comparison, self.comparison = self.comparison, None
        if comparison is not None:
            comparison.close()
            self.left_comparison.emit()
        self._show_mode()

    def plot_profile(self) -> None:
        ends = last_drawn("line", self._viewer)
        self.plot.setVisible(ends is not None)
        if ends is not None:
            curves = [
                (html.escape(layer.name[:LEGEND_LETTERS]), *line_profile(layer, ends, self._viewer))
                for layer in self.chosen
                if layer in self._comparable.images
            ]
            units = self._viewer.layers.units
            plots.profiles(self.plot, curves, f"{units[-1]:~}" if units else "world units")

    def _follow_shapes(self) -> None:
        had_line = not self.plot.isHidden()
        self.plot_profile()
        if self.plot.isVisible() and not had_line:
            self.line_drawn.emit()

    def _toggle(self, mode: Any) -> None:
        if isinstance(self.comparison, mode):
            self.leave()
        else:
            self.start(mode)

    def start(self, mode: Any) -> None:
        left, right = self.left.value, self.right.value
        if left is right:
            self.leave()
            self.complained.emit("Choose two different layers as 'Left' and 'Right'.")
            return
        third = self.chosen[2:] if mode is SideBySide else []
        groups = self._comparable.with_all_channels([left, *third, right])
        self.enter(partial(mode, self._viewer, groups))

    def _follow_choice(self) -> None:
        if self.mode is not None:
            self.start(self.mode)
        self.plot_profile()

    def _show_mode(self) -> None:
        for mode, made in self.modes.items():
            made.setChecked(isinstance(self.comparison, mode))
        (self._timer.start if isinstance(self.comparison, Blink) else self._timer.stop)()

    def _blink(self) -> None:
        if isinstance(self.comparison, Blink):
            self.comparison.swap()

    def _draw_line(self) -> None:
        if isinstance(self.comparison, SideBySide):  # there the line would get a tile of its own
            self.leave()
        if self.right.value is not None:
            start_drawing("line", "profile line", self.right.value, self._viewer)
