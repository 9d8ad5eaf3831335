"""The "Plots" and "Layers" tabs, which inspect one 2D result of a run."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QWidget

from napari_srhyper.pipeline.result import Result
from napari_srhyper.plugin.dock import plots
from napari_srhyper.plugin.dock.controls import Choice, Form, button, column, row, sentence
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.comparable import BASELINES

THUMBNAIL_SIDE = 48
THUMBNAIL_INPUT_PIXELS = 8


class PlotsPanel(QWidget):
    resolution_wanted = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._result: Result | None = None
        self.kind = Choice.of(*plots.RESULT_PLOTS)
        self.kind.tooltip = "What to plot"
        self.kind.changed.connect(self._draw)
        self.plot = plots.Plot(viewer)
        self.caption = sentence()
        tip = "Run again, and compare two halves of the frames"
        self.measure = button("Measure the resolution", tip, self.resolution_wanted.emit)
        self.thumbnail = QLabel()
        self.thumbnail.setFixedSize(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        self.thumbnail.setStyleSheet("padding: 0")
        self.psf_caption = sentence()
        psf = row(self.thumbnail, self.psf_caption)
        column(self.kind, self.plot, self.caption, self.measure, psf, on=self, margin=5)

    def show_result(self, result: Result) -> None:
        self._result = result
        self._draw()
        self.thumbnail.setVisible(result.psf is not None)
        if result.psf is None:
            self.psf_caption.setText("No PSF: only the sensor pixel's blur was undone.")
            return
        picture = result.psf.picture(THUMBNAIL_SIDE, THUMBNAIL_SIDE // THUMBNAIL_INPUT_PIXELS)
        grey = (255 * np.sqrt(picture.clip(0) / picture.max())).astype(np.uint8)
        pixels, side = grey.tobytes(), THUMBNAIL_SIDE
        image = QImage(pixels, side, side, side, QImage.Format.Format_Grayscale8)
        self.thumbnail.setPixmap(QPixmap.fromImage(image.copy()))
        self.psf_caption.setText(
            f"The PSF that was used, in a box of {THUMBNAIL_INPUT_PIXELS} input pixels."
        )

    def _draw(self) -> None:
        if self._result is not None:
            draw, caption = plots.RESULT_PLOTS[self.kind.value]
            is_missing = draw is plots.resolution and self._result.resolution is None
            self.measure.setVisible(is_missing)
            self.plot.setVisible(not is_missing)
            self.caption.setText(caption)
            draw(self.plot, self._result)


class LayersPanel(Form):
    toggled = Signal(str, bool)

    def __init__(self) -> None:
        super().__init__()
        self.boxes = {
            kind: self.add(kind.capitalize(), CheckBox(), tip)
            for kind, tip in {
                parts.UNCERTAINTY: "One standard deviation for each output pixel, in frame units",
                parts.COVERAGE: "How many frames saw each output pixel. At 0 it is only filled in.",
                parts.RESIDUALS: "Each frame minus its prediction. They should look like noise.",
                parts.REJECTED: "Rings on the outliers of the frame under the result",
            }.items()
        }
        self._found: set[str] = set()
        for kind, tip in {
            parts.PATTERN: "What stays on the sensor and was removed: what it adds to an even "
            "scene of the frames' median brightness. Pixels that hold no data are transparent.",
            parts.LOCAL_MOTION: "Arrows on each frame, from a pixel to where its light belongs. "
            "They are magnified by the layer's vector length.",
        }.items():
            is_found = partial(lambda own: own in self._found, kind)
            self.boxes[kind] = self.add(kind.capitalize(), CheckBox(), tip, is_found)
        self._offers_baselines = False
        tips = {
            parts.MEAN: "The frames aligned and averaged, with nothing rejected or sharpened",
            parts.HOLD: "One frame, enlarged, to see what was gained",
            parts.G_SUM: "All frames' pixels, each at its nearest place, with nothing restored",
        }
        for kind in BASELINES:
            self.boxes[kind] = self.add(
                kind.capitalize(), CheckBox(), tips[kind], lambda: self._offers_baselines
            )
        for kind, box in self.boxes.items():
            box.changed.connect(lambda shown, kind=kind: self.toggled.emit(kind, shown))

    def offer_baselines(self, offered: bool) -> None:
        """Show the boxes for the baseline images, which a run of several channels does not add."""
        self._offers_baselines = offered
        self.refresh()

    def offer_found(self, kinds: set[str]) -> None:
        """Show the boxes for these of the kinds that only some runs have."""
        self._found = kinds
        self.refresh()

    def show_state(self, shown: set[str], missing: set[str]) -> None:
        for kind, box in self.boxes.items():
            with box.changed.blocked():
                box.value = kind in shown and (self._offers_baselines or kind not in BASELINES)
            box.text = "Run again, and show" if kind in missing else "Show"
