"""The "Super-resolution" dock."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication, QFrame, QProgressBar, QScrollArea, QWidget

from napari_srhyper.pipeline.tasks import Progress, Steps, run_task
from napari_srhyper.plugin.dock.batch_panel import BatchPanel
from napari_srhyper.plugin.dock.controls import Fold, button, column, row
from napari_srhyper.plugin.dock.job import Job
from napari_srhyper.plugin.dock.options_panel import OptionsPanel
from napari_srhyper.plugin.dock.preview_panel import PreviewPanel
from napari_srhyper.plugin.dock.request_form import RequestForm
from napari_srhyper.plugin.dock.status import Status
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.in_view import at_position_in_view
from napari_srhyper.plugin.layers.preview import Region
from napari_srhyper.plugin.layers.publish import publish, show_part
from napari_srhyper.plugin.layers.request import Request, Run
lazy from napari_srhyper.plugin.dock.result_panel import ResultPanel

#: Room for the widest row and the scroll bar.
WIDTH = 400


class SuperResolutionWidget(QScrollArea):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        # napari's proxy would wrap each layer anew, and layers are told apart by identity.
        self.viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        #: The ids of the layers whose removal cancels the running job.
        self._needed_layers: list[Any] = []
        self._on_success: Callable[[Any], None]
        self._is_publishing = False

        self.inputs = RequestForm(viewer)
        self.status = Status()
        tip = "Estimate the motion, noise and smoothness, and compute the image"
        self.reconstruct = button("Reconstruct", tip, self.status.guard(self._reconstruct))
        self.reconstruct.setStyleSheet("font-weight: bold; padding: 6px")
        self.keep_last = CheckBox(text="Keep the last result", visible=False)
        self.keep_last.tooltip = "Add the next result beside the last one, instead of replacing it"
        self.job = Job(self)
        self.progress = QProgressBar()
        self.cancel = button("Cancel", "Stop this run", self._cancel)
        self._progress_row = column(row(self.progress, self.cancel))
        self._progress_row.hide()
        self.preview = PreviewPanel(viewer, self.inputs, self.status)
        self.options = OptionsPanel(self.inputs, self.status)
        self.batch = BatchPanel(self.inputs, self.status)
        self.folds = {
            "preview": Fold("Preview", "Try the settings on a small part", self.preview),
            "options": Fold("Options", "None of these is needed for a first result", self.options),
            "batch": Fold("Batch", "Save a result for each file or well of a folder", self.batch),
        }
        self._results_row = row()
        settings = self.inputs.settings
        self.setWidget(
            column(
                self.inputs,
                settings.basics,
                settings.psf,
                row(self.reconstruct, self.keep_last),
                self._progress_row,
                self.status,
                *self.folds.values(),
                self._results_row,
                margin=6,
            )
        )
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

        self.status.complained.connect(lambda: self.ensureVisible(0, 0))
        self.preview.wanted.connect(self.status.guard(self._reconstruct))
        self.batch.wanted.connect(self._start_job)
        self.inputs.source.changed.connect(self._clear_status)
        self.options.described.connect(self.folds["options"].heading.setText)
        self.job.progressed.connect(self._show_progress)
        self.job.succeeded.connect(self._succeed)
        self.job.failed.connect(self.status.complain)
        self.job.cancelled.connect(partial(self.status.say, "Cancelled."))
        self.job.ended.connect(partial(self._show_busy, False))
        self._connect_viewer(True)
        for layer in (*viewer.layers, None):
            self.inputs.follow_layers(new=layer)
        self._follow_runs()
        if parts.runs_in(viewer):
            self.results.choose_comparison()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 600)

    @cached_property
    def results(self) -> ResultPanel:
        """Built on first use, so that the dock opens without the plotting library."""
        panel = ResultPanel(self.viewer, self.status)
        panel.rerun_wanted.connect(self.status.guard(self._rerun))
        panel.settings_wanted.connect(
            self.status.guard(lambda run: self.inputs.put(run.request.choices))
        )
        panel.save_wanted.connect(self._save)
        panel.compare.line_drawn.connect(partial(self._scroll_to, panel.compare.plot))
        self._results_row.addWidget(panel)
        return panel

    @property
    def _has_results(self) -> bool:
        """Whether `results` has been built."""
        return "results" in vars(self)

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget out of it.
        if event.type() == QEvent.Type.ParentChange:
            self._connect_viewer(self.parent() is not None)
            if self.parent() is None:
                self.job.cancel()
                if self._has_results:
                    self.results.compare.leave()
        return super().event(event)

    def _connect_viewer(self, on: bool) -> None:
        layers = self.viewer.layers
        for emitter, listener in (
            (layers.events.inserted, self._follow_layers),
            (layers.events.removed, self._follow_layers),
            (layers.events.renamed, self._follow_layers),
            (layers.events.removing, self._make_canvas_current),
            (layers.selection.events.changed, self._follow_selection),
            (self.viewer.dims.events.point, self._follow_sliders),
        ):
            (emitter.connect if on else emitter.disconnect)(listener)

    def _make_canvas_current(self) -> None:
        """napari 0.10 frees a layer's buffers in whichever OpenGL context happens to be current.

        On Mesa, removing a stack from under its 2D result then crashes the program.
        """
        top: QObject = self
        while (parent := top.parent()) is not None:
            top = parent
        for canvas in top.findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    def _follow_layers(self, event: Any) -> None:
        if not set(self._needed_layers) <= {layer.unique_id for layer in self.viewer.layers}:
            self._cancel()
        if not self._is_publishing:
            self.inputs.follow_layers(event.value if event.type == "inserted" else None)
            self._follow_runs()

    def _follow_selection(self) -> None:
        if not self._is_publishing:
            self.inputs.follow_layers()
            self._follow_runs()

    def _follow_runs(self) -> None:
        """Show the run of the selected layer, or else the one on show, or else the newest."""
        runs, active = parts.runs_in(self.viewer), self.viewer.layers.selection.active
        self.keep_last.visible = bool(runs)
        if not runs and not self._has_results:
            return
        self.results.setVisible(bool(runs))
        part = parts.part_of(active) if active in self.viewer.layers else None
        shown = self.results.run
        run = part.run if part else shown if shown in runs else runs[-1] if runs else None
        if run is None or run is shown:
            self.results.run = run
            self.results.follow_layers()
        else:
            self.results.show_run(run)
            self.results.plane.value = at_position_in_view(run, run.result.clearest, self.viewer)

    def _follow_sliders(self) -> None:
        if self._has_results and (run := self.results.run) and not self._is_publishing:
            plane = self.results.plane
            plane.value = at_position_in_view(run, plane.value, self.viewer)

    def _scroll_to(self, widget: QWidget) -> None:
        # Qt would make room for a newly shown widget one parent at a time, in later events.
        parent: QWidget | None = widget
        while parent is not None:
            QApplication.sendPostedEvents(parent, QEvent.Type.LayoutRequest)
            parent = parent.parentWidget()
        # Of a plot, `ensureWidgetVisible` would show only the place of its text cursor.
        self.ensureVisible(0, widget.mapTo(self.widget(), widget.rect().bottomLeft()).y())

    def _clear_status(self) -> None:
        if not self.job.running:
            self.status.say("")

    def _reconstruct(self, region: Region | None = None) -> None:
        if not self.job.running:
            self._start_run(self.inputs.request(region))

    def _rerun(self, run: Run, changes: dict[str, Any], layer_kinds: Iterable[str]) -> None:
        if self.job.running:
            return
        source = self.inputs.source.value
        if source and [layer.unique_id for layer in source.layers] == run.request.layer_ids:
            self.inputs.settings.change(**changes)
        self._start_run(run.request.changed(**changes), layer_kinds, run)

    def _start_run(
        self, request: Request, layer_kinds: Iterable[str] = (), again: Run | None = None
    ) -> None:
        present = {layer.unique_id for layer in self.viewer.layers}
        self._start_job(request.steps(), partial(self._publish, layer_kinds, again))
        self._needed_layers = [each for each in request.layer_ids if each in present]

    def _save(self, write: Callable[[], None], path: str) -> None:
        if not self.job.running:
            self._start_job(
                run_task(write, "Saving", 0), lambda _: self.status.say(f"Saved {path}.")
            )
            self.cancel.setEnabled(False)  # a write cannot be stopped half-way

    def _start_job(self, steps: Steps[Any], on_success: Callable[[Any], None]) -> None:
        self._on_success = on_success
        self._show_busy(True)
        self._show_progress(Progress("Starting", 0))
        self.job.start(steps)

    def _cancel(self) -> None:
        if self.job.running:
            self.job.cancel()
            self.cancel.setEnabled(False)
            self.status.say("Cancelling...")

    def _show_busy(self, busy: bool) -> None:
        self._needed_layers = []
        self._progress_row.setVisible(busy)
        self.cancel.setEnabled(busy)
        for control in (self.reconstruct, self.preview, self.batch):
            control.setEnabled(not busy)
        if self._has_results:
            for control in self.results.job_buttons:
                control.setEnabled(not busy)

    def _show_progress(self, progress: Progress) -> None:
        self.progress.setValue(round(100 * progress.fraction))
        self.status.say(f"{progress.message}...")

    def _succeed(self, outcome: Any) -> None:
        self.status.say("")
        self._on_success(outcome)

    def _publish(self, layer_kinds: Iterable[str], again: Run | None, run: Run) -> None:
        mode = self.results.compare.mode
        self.results.compare.leave()
        # A run that only measures more gives the same image, so there is nothing to keep.
        is_same = again and again.result.settings.exclude == run.result.settings.exclude
        self._is_publishing = True
        dims, ndisplay = self.viewer.dims, self.viewer.dims.ndisplay
        try:
            if run.result.source.axes.endswith("S"):
                dims.ndisplay = 2  # napari 0.10 cannot add a hidden RGB image to the 3D view
            publish(run, self.viewer, self.keep_last.value and not is_same, again)
            for kind in layer_kinds:
                show_part(run, kind, True, self.viewer)
        finally:
            dims.ndisplay = ndisplay
            self._is_publishing = False
        self._follow_selection()
        self.results.choose_comparison()
        if mode is not None:
            self.results.compare.start(mode)
        if not run.request.region:
            self.folds["options"].heading.setChecked(False)  # to bring the result into view
