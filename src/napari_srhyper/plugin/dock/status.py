"""The line under the Reconstruct button: progress, a confirmation, or what went wrong."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QWidget

from napari_srhyper.errors import InputError
from napari_srhyper.plugin.dock.controls import column, sentence

WARNING_STYLE = "border-left: 3px solid #e08a00; border-radius: 0; padding-left: 4px"


class Status(QWidget):
    complained = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.label = sentence()
        column(self.label, on=self)
        self.say("")

    def say(self, text: str, style: str = "") -> None:
        self.label.setText(text)
        self.label.setStyleSheet(style)
        self.setVisible(bool(text))

    def complain(self, text: str) -> None:
        self.say(text, WARNING_STYLE)
        self.complained.emit()

    def copy(self, what: str, text: str) -> None:
        if (clipboard := QApplication.clipboard()) is not None:
            clipboard.setText(text)
            self.say(f"The {what} is on the clipboard.")

    def guard(self, action: Callable[..., Any]) -> Callable[..., None]:
        """`action`, with its `InputError` shown here."""

        def guarded(*arguments: Any) -> None:
            try:
                action(*arguments)
            except InputError as error:
                self.complain(str(error))

        return guarded
