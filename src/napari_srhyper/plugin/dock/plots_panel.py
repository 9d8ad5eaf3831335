"""The "Plots" tab: the plots and the PSF of one 2D result."""

import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QWidget

from napari_srhyper.pipeline.result import Result
from napari_srhyper.plugin.dock import plots
from napari_srhyper.plugin.dock.controls import Choice, button, column, row, sentence

THUMBNAIL_SIDE = 48
THUMBNAIL_INPUT_PIXELS = 8


class PlotsPanel(QWidget):
    resolution_wanted = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._result: Result | None = None
        self._frames: list[int] = []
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

    def show_result(self, result: Result, frames: list[int]) -> None:
        self._result, self._frames = result, frames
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
            draw(self.plot, self._result, self._frames)
