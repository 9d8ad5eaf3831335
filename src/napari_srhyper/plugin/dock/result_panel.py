"""The part of the dock that shows a finished run."""

from functools import partial
from typing import Any

from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_srhyper.errors import InputError
from napari_srhyper.io import pattern_files
from napari_srhyper.io.files import WRITE_SUFFIXES
from napari_srhyper.io.write import write
from napari_srhyper.plugin.dock.compare_panel import ComparePanel
from napari_srhyper.plugin.dock.controls import Choice, Form, Tabs, button, column, row, sentence
from napari_srhyper.plugin.dock.dialogs import file_to_save
from napari_srhyper.plugin.dock.frames_panel import FramesPanel
from napari_srhyper.plugin.dock.layers_panel import LayersPanel
from napari_srhyper.plugin.dock.plots_panel import PlotsPanel
from napari_srhyper.plugin.dock.status import WARNING_STYLE, Status
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.compare import OneFrame
from napari_srhyper.plugin.layers.publish import rivals_of, show_part
from napari_srhyper.plugin.layers.repeat import python_for
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.plugin.metadata import PART

MOST_NOTE_LETTERS = 1500
SAVE_FORMATS = {
    "OME-TIFF": (".ome.tif", *WRITE_SUFFIXES["TIFF"]),
    "FITS": WRITE_SUFFIXES["FITS"],
    "OME-Zarr": (".ome.zarr",),
}


class ResultPanel(QWidget):
    #: With the run, the settings to change, and the kinds of optional layer to show after it.
    rerun_wanted = Signal(object, object, object)
    settings_wanted = Signal(object)
    #: With a function that writes a file, and its path.
    save_wanted = Signal(object, str)

    def __init__(self, viewer: ViewerModel, status: Status) -> None:
        super().__init__()
        self._viewer, self._status = viewer, status
        self.run: Run | None = None
        self.summary, self.warnings, self.notes = sentence(), sentence(), sentence()
        self.warnings.setStyleSheet(WARNING_STYLE)
        picker = Form()
        tip = "The window, channel or plane that the sentence, the table and the plots describe"
        self.plane = picker.add("Details of", Choice(), tip, lambda: len(self.plane.choices) > 1)
        self.plane.changed.connect(self._show_plane)
        self.plane.native.activated.connect(lambda: self.choose_comparison())

        self.compare = ComparePanel(viewer)
        self.compare.complained.connect(status.complain)
        self.frames = FramesPanel(status)
        self.frames.table.frame_chosen.connect(self._show_frame)
        self.frames.back_wanted.connect(self.compare.leave)
        self.frames.rerun_wanted.connect(lambda frames: self._rerun(exclude=frames))
        self.compare.left_comparison.connect(self.frames.back.hide)
        self.plots = PlotsPanel(viewer)
        self.plots.resolution_wanted.connect(lambda: self._rerun(resolution=True))
        self.layers = LayersPanel()
        self.layers.toggled.connect(self._show_part)
        self.tabs = Tabs(
            Compare=self.compare,
            Frames=self.frames,
            Plots=self.plots,
            Layers=column(self.layers, margin=5),
            Save=self._save_tab(),
        )
        #: The buttons that start work, of which there is one at a time.
        self.job_buttons = self.save, self.save_pattern, self.frames.again, self.plots.measure
        self.tabs.currentChanged.connect(self._stop_showing_frame)
        column(self.summary, self.warnings, self.notes, picker, self.tabs, on=self)

    def _save_tab(self) -> QWidget:
        self.call = QPlainTextEdit()
        self.call.setReadOnly(True)
        self.call.setMinimumHeight(130)
        self.call.setToolTip("This result's settings, as the Python call that repeats it")
        self.flux = CheckBox(text="As flux per pixel")
        self.flux.tooltip = (
            "<p>Divide the saved values by factor², so that a star sums to what it does in a "
            "frame. Otherwise they keep the frames' surface brightness.</p>"
        )
        tip = "Save as OME-TIFF or FITS, with calibration, uncertainty, table and settings"
        self.save = button("Save the image...", tip, self._save)
        self.copy = button("Copy Python call", "Put this call on the clipboard", self._copy_call)
        tip = "Put this result's settings in the fields above"
        self.reuse = button("Use these settings", tip, lambda: self.settings_wanted.emit(self.run))
        tip = (
            "Save the sensor's pattern as two files, which replace any dark and flat in later runs"
        )
        save = self._status.guard(self._save_pattern)
        self.save_pattern = button("Save the pattern as a dark and flat...", tip, save)
        rows = row(self.save, self.flux), self.save_pattern, self.call, row(self.copy, self.reuse)
        return column(*rows, margin=5)

    def show_run(self, run: Run) -> None:
        self.run = run
        # A preview's pattern covers only its region.
        self.save_pattern.setVisible(parts.has(run, kinds.PATTERN) and not run.request.region)
        warnings = run.result.warnings
        routine = [note for note in run.result.notes if note not in warnings]
        for label, notes in ((self.warnings, warnings), (self.notes, routine)):
            text = "\n".join(notes)
            label.setText(text[:MOST_NOTE_LETTERS] + "..." * (len(text) > MOST_NOTE_LETTERS))
            label.setVisible(bool(text))
        with self.plane.changed.blocked():
            self.plane.offer((name, index) for index, name in run.result.fits.items())
        self.plane.changed.emit(self.plane.value)
        self.follow_layers()

    def choose_comparison(self) -> None:
        """The reconstruction against one that was kept, or else against its aligned mean."""
        run = self.run
        assert run is not None
        channel = 0 if run.channel_axis is None else run.corner(self.plane.value)[run.channel_axis]

        def layer(of: Run, kind: str) -> Any:
            return next(iter(parts.layers_of(of, self._viewer, kind)[channel:]), None)

        mean, image = layer(run, kinds.MEAN), layer(run, kinds.RECONSTRUCTION)
        if kept := [rival for rival in rivals_of(run, self._viewer) if rival is not run]:
            self.compare.choose(layer(kept[-1], kinds.RECONSTRUCTION), image, mean)
        else:
            self.compare.choose(mean, image, layer(run, kinds.HOLD))

    def follow_layers(self) -> None:
        self.compare.follow_layers()
        if self.run is None or not (layers := parts.layers_of(self.run, self._viewer)):
            return
        self.layers.show_run(self.run, {layer.metadata[PART].kind for layer in layers})
        self.call.setPlainText(python_for(self.run, self._viewer))

    def _show_plane(self) -> None:
        assert self.run is not None
        index = self.plane.value
        prefix = "Preview. " if self.run.request.region else ""
        self.summary.setText(prefix + self.run.result.summary(index))
        self.frames.show_run(self.run, index)
        self.plots.show_result(self.run.result.planes[index], self.run.frames(index))

    def _show_frame(self, frame: int) -> None:
        assert self.run is not None
        layer_id, position = self.run.locate(frame, self.plane.value)
        layers = [layer for layer in self._viewer.layers if layer.unique_id == layer_id]
        if not layers:
            self._status.complain("The frame cannot be shown, since its layer was removed.")
            return
        self.compare.enter(partial(OneFrame, self._viewer, layers[0], position))
        self.frames.back.show()

    def _stop_showing_frame(self) -> None:
        if isinstance(self.compare.comparison, OneFrame):
            self.compare.leave()

    def _show_part(self, kind: str, shown: bool) -> None:
        assert self.run is not None
        self.compare.leave()
        if parts.needs_rerun(self.run, kind):
            self._rerun(kind, **{kind: True})
            self.follow_layers()  # the box is ticked once the layer is there
        else:
            show_part(self.run, kind, shown, self._viewer)

    def _rerun(self, *new_kinds: str, **settings: Any) -> None:
        shown = [kind for kind, box in self.layers.boxes.items() if box.value]
        self.rerun_wanted.emit(self.run, settings, dict.fromkeys([*shown, *new_kinds]))

    def _copy_call(self) -> None:
        self._status.copy("call", self.call.toPlainText())

    def _save(self) -> None:
        assert self.run is not None
        result = self.run.result
        if path := self._ask_for_file("Save the reconstruction", SAVE_FORMATS):
            self.save_wanted.emit(partial(write, path, result, flux=self.flux.value), path)

    def _save_pattern(self) -> None:
        assert self.run is not None
        title = "Name the dark and flat: _dark and _flat are added"
        if path := self._ask_for_file(title, pattern_files.SUFFIXES):
            dark, flat = pattern_files.pattern_paths(path)
            # The dialog has not asked about these two, which may be this run's own inputs.
            if taken := [file for file in (dark, flat) if file.exists()]:
                raise InputError(f"{taken[0]} exists. Choose another name.")
            save = partial(pattern_files.save_pattern, path, self.run.result)
            self.save_wanted.emit(save, f"{dark} and {flat.name}")

    def _ask_for_file(self, title: str, formats: dict[str, tuple[str, ...]]) -> str | None:
        assert self.run is not None
        source = self.run.result.source
        is_astronomy = source.has_wcs or source.unit == "arcsec"
        return file_to_save(
            self, title, dict(reversed(formats.items())) if is_astronomy else formats
        )
