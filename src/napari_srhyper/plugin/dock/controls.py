"""The small parts that the dock is built from."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import ComboBox, FileEdit, LineEdit
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_srhyper.errors import InputError


def _always() -> bool:
    return True


class Form(QWidget):
    """Rows of magicgui fields. A row shows only while its condition holds."""

    changed = Signal()

    def __init__(self, label_width: int = 150) -> None:
        super().__init__()
        self._label_width = label_width
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(4)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._conditions: list[Callable[[], Any]] = []
        self._choices: list[Any] = []

    def add(
        self,
        label: str,
        field: Any,
        tip: str,
        when: Callable[[], Any] = _always,
        is_choice: bool = False,
    ) -> Any:
        """Add a row that shows `when` that holds, and give its field.

        A row with a condition is left out of `values`, unless it `is_choice`.
        """
        caption = QLabel(label)
        caption.setFixedWidth(self._label_width)  # so that separate forms line up
        field.label = label
        field.tooltip = f"<p>{tip}</p>"  # as rich text it wraps
        caption.setToolTip(field.tooltip)
        self._rows.addRow(caption, field.native)
        self._conditions.append(when)
        self._choices += [field] if is_choice or when is _always else []
        field.changed.connect(self.refresh)
        return field

    def values(self) -> list[Any]:
        """What the rows hold, less those that only add detail to another row's choice."""
        return [field.value for field in self._choices]

    def refresh(self) -> None:
        for row, applies in enumerate(self._conditions):
            self._rows.setRowVisible(row, bool(applies()))
        self.changed.emit()


class Choice(ComboBox):
    """A drop-down list that never widens the dock, and whose entries can be replaced."""

    def __init__(self, entries: Iterable[tuple[str, Any]] = ()) -> None:
        self._entries = list(entries)
        super().__init__(choices=lambda _: self._entries)
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )

    @classmethod
    def of(cls, *texts: str) -> Choice:
        return cls((text, text) for text in texts)

    def offer(self, entries: Iterable[tuple[str, Any]], choose: Any = None) -> None:
        """Take `choose` if it is among the entries, or else keep the current one if that is."""
        before, self._entries = self.value, list(entries)
        with self.changed.blocked():
            self.reset_choices()
            if found := [v for v in (choose, before) if v is not None and v in self.choices]:
                self.value = found[0]
            elif self._entries:
                self.native.setCurrentIndex(0)
        if self.value != before:
            self.changed.emit(self.value)


class Number(LineEdit):
    """A number of any size and precision. If `blank` says what that means, it may be left empty."""

    def __init__(self, value: float | None = None, blank: str = "") -> None:
        super().__init__()
        self._is_optional = bool(blank)
        self.native.setPlaceholderText(blank)
        self.put(value)

    def put(self, value: float | None) -> None:
        self.value = "" if value is None else f"{value:.6g}"

    def get(self, kind: Callable[[str], Any] = float) -> Any:
        if not (text := self.value.strip()) and self._is_optional:
            return None
        try:
            if math.isfinite(number := kind(text)):
                return number
        except ValueError:
            pass
        wanted = "a whole number" if kind is int else "a number, such as 0.8,"
        raise InputError(
            f"Enter {wanted} for {self.label!r}" + (f", not {text!r}." if text else ".")
        )


class File(FileEdit):
    """A file to read, or without `patterns` a folder."""

    def __init__(self, patterns: str | None = None) -> None:
        mode = FileDialogMode.EXISTING_FILE if patterns else FileDialogMode.EXISTING_DIRECTORY
        super().__init__(mode=mode, filter=patterns, nullable=True)
        self.choose_btn.text = "..."
        self.line_edit.min_width = 60

    def get(self) -> Any:
        if not self.line_edit.value.strip():
            raise InputError(f"Choose a file for {self.label!r}.")
        return self.value


class Fold(QWidget):
    """A heading that shows or hides its content, which may change in height while it shows."""

    def __init__(self, title: str, tip: str, content: QWidget) -> None:
        super().__init__()
        self.heading = QToolButton()
        self.heading.setText(title)
        self.heading.setToolTip(tip)
        self.heading.setCheckable(True)
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.setStyleSheet("border: none; background: none; font-weight: bold")
        self.heading.toggled.connect(self._show)
        self._content = content
        column(self.heading, content, on=self)
        self._show(False)

    def _show(self, is_open: bool) -> None:
        self._content.setVisible(is_open)
        self.heading.setArrowType(Qt.ArrowType.DownArrow if is_open else Qt.ArrowType.RightArrow)


class Tabs(QTabWidget):
    """As high as the current page, not the highest."""

    def __init__(self, **pages: QWidget) -> None:
        super().__init__()
        self._pages = list(pages.values())
        for title, page in pages.items():
            self.addTab(column(page), title)
        self.setStyleSheet("QTabBar::tab { padding: 3px 8px }")
        self.currentChanged.connect(self._show_only)
        self._show_only(0)

    def _show_only(self, current: int) -> None:
        for index, page in enumerate(self._pages):
            page.setVisible(index == current)


def button(text: str, tip: str, action: Callable[[], Any]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(f"<p>{tip}</p>")
    made.clicked.connect(lambda: action())
    return made


def sentence(text: str = "") -> QLabel:
    """A label that wraps, can be copied, and never reads names or messages as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # a long path must not widen the dock
    return label


def row(*parts: Any) -> QHBoxLayout:
    return _filled(QHBoxLayout(), parts)


def column(*parts: Any, on: QWidget | None = None, margin: int = 0) -> QWidget:
    """`parts`, from the top down, on a given or new widget."""
    holder = QWidget() if on is None else on
    layout = _filled(QVBoxLayout(holder), parts)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setAlignment(Qt.AlignmentFlag.AlignTop)
    return holder


def _filled[Box: (QHBoxLayout, QVBoxLayout)](layout: Box, parts: Iterable[Any]) -> Box:
    layout.setSpacing(5)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(getattr(part, "native", part))
    return layout
