"""Ask for a file."""

from collections.abc import Mapping, Sequence

from qtpy.QtWidgets import QFileDialog, QWidget


def file_to_save(parent: QWidget, title: str, kinds: Mapping[str, Sequence[str]]) -> str | None:
    """A name without a suffix gets its kind's first, before the user is asked about replacing."""
    suffixes = {f"{kind} (*{' *'.join(ends)})": ends[0] for kind, ends in kinds.items()}
    dialog = QFileDialog(parent, title)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(suffixes)
    dialog.setDefaultSuffix(next(iter(suffixes.values())))
    dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(suffixes[kind]))
    return _answer(dialog)


def file_to_open(parent: QWidget, title: str, patterns: str) -> str | None:
    dialog = QFileDialog(parent, title, filter=patterns)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return _answer(dialog)


def _answer(dialog: QFileDialog) -> str | None:
    path = dialog.selectedFiles()[0] if dialog.exec() else None
    dialog.deleteLater()
    return path
