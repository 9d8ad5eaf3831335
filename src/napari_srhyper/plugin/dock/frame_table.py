"""The table of frames: read-only but for the tick that says whether a frame is used."""

import html
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

SUSPECT_COLOUR = QColor(224, 138, 0, 90)
FIRST_COLUMNS = ("frame", "used", "noise", "dy", "dx", "remark")
HELP = {
    "frame": "Counted from 0. Untick a frame to exclude it.",
    "noise": "Standard deviation of the frame about the model, in the frame's units",
    "dy": "Shift along y, in input pixels",
    "dx": "Shift along x, in input pixels",
    "remark": "Why the frame is suspect, or was left out",
    "used": "Whether the frame went into the result",
    "beta": "The papers' noise precision: 1 / noise²",
    "rotation": "In degrees",
    "gain": "Brightness relative to the reference frame",
    "offset": "Added level, in the frame's units",
    "blur": "Blur beyond that of the sharp frames: FWHM in input pixels",
    "rejected": "How many of its pixels were rejected as outliers",
}


class _Cell(QTableWidgetItem):
    """Shows a rounded value and sorts by the exact one."""

    def __init__(self, value: Any) -> None:
        super().__init__(_as_text(value))
        self.value = value
        self.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)

    def __lt__(self, other: Any) -> bool:
        return bool(self.value < other.value)


class FrameTable(QTableWidget):
    frame_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._ticks: list[_Cell] = []
        self.setMinimumHeight(170)
        self.setWordWrap(False)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        rows, columns = self.verticalHeader(), self.horizontalHeader()
        assert rows is not None and columns is not None
        rows.hide()
        rows.setDefaultSectionSize(20)
        columns.setMaximumSectionSize(220)
        columns.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.cellClicked.connect(self._choose)
        self.currentCellChanged.connect(self._choose)

    def sizeHint(self) -> Any:
        return self.minimumSize()

    def fill(self, table: dict[str, list[Any]], excluded: set[int]) -> None:
        names = [*FIRST_COLUMNS, *(name for name in table if name not in FIRST_COLUMNS)]
        self.setSortingEnabled(False)
        self.clear()
        self.setColumnCount(len(names))
        self.setRowCount(len(table["frame"]))
        self._ticks = []
        for column, name in enumerate(names):
            heading = QTableWidgetItem(name)
            heading.setToolTip(HELP.get(name, ""))
            self.setHorizontalHeaderItem(column, heading)
            for row, value in enumerate(table[name]):
                cell = _Cell(value)
                if remark := table["remark"][row]:
                    cell.setBackground(SUSPECT_COLOUR)
                    cell.setToolTip(f"<p>{html.escape(remark)}</p>")
                self.setItem(row, column, cell)
                self._ticks += [cell] * (name == "frame")
        for tick in self._ticks:
            tick.setFlags(tick.flags() | Qt.ItemFlag.ItemIsUserCheckable)
            state = Qt.CheckState.Unchecked if tick.value in excluded else Qt.CheckState.Checked
            tick.setCheckState(state)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.resizeColumnsToContents()

    def unticked(self) -> set[int]:
        return {t.value for t in self._ticks if t.checkState() == Qt.CheckState.Unchecked}

    def _choose(self, row: int) -> None:
        if isinstance(cell := self.item(row, 0), _Cell):
            self.frame_chosen.emit(cell.value)


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value + 0:.4g}" if abs(value) >= 1 else f"{value + 0:.3g}"
    return str(value)
