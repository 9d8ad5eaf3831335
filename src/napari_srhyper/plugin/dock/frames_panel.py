"""The "Frames" tab: the table of one 2D result, and what can be done with it."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_srhyper.io.tables import full_table, save_table, table_text
from napari_srhyper.plugin.dock.controls import button, column, row, sentence
from napari_srhyper.plugin.dock.dialogs import file_to_save
from napari_srhyper.plugin.dock.frame_table import FrameTable
from napari_srhyper.plugin.dock.status import Status
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.stacks.layout import Index


class FramesPanel(QWidget):
    #: With all the frames to exclude.
    rerun_wanted = Signal(object)
    back_wanted = Signal()

    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status
        self._run: Run
        self._remarks: dict[int, str] = {}
        self.alpha = sentence()
        self.table = FrameTable()
        self.table.frame_chosen.connect(self._describe)
        self.remark = sentence()
        self.back = button("Back to the result", "Stop showing this frame", self.back_wanted.emit)
        self.back.hide()
        tip = "Repeat this run without the frames that are unticked"
        self.again = button("Run without unticked", tip, self._rerun)
        self.copy = button("Copy", "Copy the table, to paste in a spreadsheet", self._copy)
        tip = "Save the table. It can be loaded again as shifts."
        self.save = button("Save CSV...", tip, status.guard(self._save))
        buttons = row(self.again, self.copy, self.save)
        column(row(self.alpha, self.back), self.table, self.remark, buttons, on=self, margin=5)

    def show_run(self, run: Run, index: Index) -> None:
        self._run = run
        plane, frames = run.result.planes[index], run.frames(index)
        self._remarks = dict(zip(frames, plane.remarks, strict=True))
        self.remark.setText("Click a row to see that frame.")
        self.table.fill(plane.table | {"frame": frames}, set(run.request.choices.settings.exclude))
        self.alpha.setText(f"alpha = {plane.alpha:.4g}")

    def _describe(self, frame: int) -> None:
        self.remark.setText(f"Frame {frame}: {self._remarks[frame] or 'nothing suspect'}.")

    def _rerun(self) -> None:
        elsewhere = set(self._run.request.choices.settings.exclude) - self._remarks.keys()
        self.rerun_wanted.emit(tuple(sorted(elsewhere | self.table.unticked())))

    def _copy(self) -> None:
        self._status.copy("table", table_text(full_table(self._run.result), "\t"))

    def _save(self) -> None:
        if path := file_to_save(self, "Save the frame table", {"CSV": [".csv"]}):
            save_table(path, self._run.result)
            self._status.say(f"Saved {path}.")
