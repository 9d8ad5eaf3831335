"""The "Batch" fold: the dock's settings, run on every file, position or well of a folder."""

from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_srhyper.errors import InputError
from napari_srhyper.io.batch_records import DONE, SUMMARY, BatchRow
from napari_srhyper.io.files import is_folder
from napari_srhyper.plugin.dock.controls import Choice, File, Form, button, column
from napari_srhyper.plugin.dock.request_form import RequestForm
from napari_srhyper.plugin.dock.status import Status
from napari_srhyper.plugin.metadata import OPENED
lazy from napari_srhyper.io.batch import Batch

RESULTS = "super-resolved"
FORMATS = {
    "TIFF, or FITS for FITS": None,
    "OME-Zarr": "ome.zarr",
    "OME-TIFF": "ome.tif",
    "FITS": "fits",
}


class BatchPanel(QWidget):
    #: With the batch's steps, and what to call with their value.
    wanted = Signal(object, object)

    def __init__(self, inputs: RequestForm, status: Status) -> None:
        super().__init__()
        self._inputs, self._status = inputs, status
        form = Form()
        tip = "Each file, position or well in this folder and below it gives one result"
        self.source = form.add("Frames in", File(), tip)
        self.source.line_edit.native.setPlaceholderText("those of the layer")
        tip = f"The folder for the results and for {SUMMARY}, the table that sums them up"
        self.folder = form.add("Results in", File(), tip)
        self.folder.line_edit.native.setPlaceholderText(RESULTS)
        self.format = form.add("Format", Choice(FORMATS.items()), "That of the results")
        tip = "Replace results that were made from other settings or frames"
        self.overwrite = form.add("", CheckBox(text="Overwrite"), tip)
        tip = "Run the settings above on all of them. Results that are up to date are kept."
        self.run = button("Run or resume the batch", tip, status.guard(self._request_batch))
        column(form, self.run, on=self)

    def _request_batch(self) -> None:
        paths = [self.source.value] if self.source.line_edit.value.strip() else self._opened()
        beside = paths[0] if is_folder(paths[0]) else paths[0].parent
        # A plain name is a folder beside the frames.
        folder = beside / Path(self.folder.line_edit.value.strip() or RESULTS).expanduser()
        choices, reading = self._inputs.get(for_any_file=True), self._inputs.reading()
        batch = Batch(folder, choices, reading, self.format.value, overwrite=self.overwrite.value)
        self.wanted.emit(batch.steps(paths), lambda rows: self._report(rows, folder))

    def _opened(self) -> list[Path]:
        layers = self._inputs.source.value.layers if self._inputs.source.value else ()
        opened = [layer.metadata[OPENED] for layer in layers if OPENED in layer.metadata]
        if not (paths := list(dict.fromkeys(Path(path) for own in opened for path in own.paths))):
            raise InputError(f"Choose a folder for {self.source.label!r}.")
        return paths

    def _report(self, rows: list[BatchRow], folder: Path) -> None:
        failed = [row for row in rows if row.status != DONE]
        done = f"{len(rows) - len(failed)} of {len(rows)} results are in {folder}."
        if failed:
            first = f"{failed[0].output} failed: {failed[0].notes}"
            self._status.complain(f"{done} {first} {SUMMARY} lists them all.")
        else:
            self._status.say(f"{done} Read their notes in {SUMMARY}.")
