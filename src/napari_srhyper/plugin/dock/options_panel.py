"""The "Options" fold: its tabs, and the buttons that save, load and reset the settings."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_srhyper.io.settings_file import SavedSettings, load_settings, save_settings
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.dock.controls import Tabs, button, column, row
from napari_srhyper.plugin.dock.dialogs import file_to_open, file_to_save
from napari_srhyper.plugin.dock.request_form import RequestForm
from napari_srhyper.plugin.dock.status import Status


class OptionsPanel(QWidget):
    #: With a title that counts the changed fields, so that none acts unseen behind the fold.
    described = Signal(str)

    def __init__(self, inputs: RequestForm, status: Status) -> None:
        super().__init__()
        self._inputs, self._status = inputs, status
        titles = "Frames", "Motion", "Faults", "Model", "Output"
        self._forms = {title: getattr(inputs.settings, title.lower()) for title in titles}
        self.tabs = Tabs(**{title: column(form, margin=5) for title, form in self._forms.items()})
        tip = "Save the fields. The srhyper command can repeat the run from this file."
        self.save = button("Save settings...", tip, status.guard(self._save))
        self.load = button(
            "Load...", "Fill the fields from a settings file", status.guard(self._load)
        )
        self.reset = button("Reset", "Put every field back to its default", self._reset)
        column(self.tabs, row(self.save, self.load, self.reset), on=self)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._defaults = {title: form.values() for title, form in self._forms.items()}
        for form in self._forms.values():
            form.changed.connect(self._describe)

    def _describe(self) -> None:
        total = 0
        for tab, (title, form) in enumerate(self._forms.items()):
            pairs = zip(form.values(), self._defaults[title], strict=True)
            total += (count := sum(now != usual for now, usual in pairs))
            self.tabs.setTabText(tab, title + "*" * bool(count))
        corrects_faults = self._inputs.settings.model.method.value != "published"
        self.tabs.setTabVisible(list(self._forms).index("Faults"), corrects_faults)
        self.described.emit(f"Options ({total} changed)" if total else "Options")

    def _save(self) -> None:
        choices = self._inputs.get()
        if path := file_to_save(self, "Save the settings", {"Settings": [".json"]}):
            save_settings(path, *choices)
            left_out = ", ".join(self._inputs.edits()) if self._inputs.source.value else ""
            self._status.say(
                f"Saved {path}." + (f" It does not hold: {left_out}." * bool(left_out))
            )

    def _load(self) -> None:
        if path := file_to_open(self, "Load settings", "Settings (*.json);;All (*)"):
            self._inputs.put(load_settings(path))
            self._status.say(f"Loaded {path}.")

    def _reset(self) -> None:
        frames = self._inputs.settings.frames
        for field in (frames.bad_pixels, *frames.companions.values()):
            field.value = None
        frames.mask_bits.value = ""
        self._inputs.settings.motion.grid.value = None
        self._inputs.put(SavedSettings(Settings()))
