"""All the fields of a run's settings, read from and written to `Settings`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from magicgui.widgets import SpinBox

from napari_srhyper.io import frame_numbers
from napari_srhyper.model.psf import GaussianPSF
from napari_srhyper.pipeline.settings import MAX_FACTOR, Settings
from napari_srhyper.plugin.dock.controls import Choice, Form, Number
from napari_srhyper.plugin.dock.option_forms import (
    FaultsForm,
    FramesForm,
    ModelForm,
    MotionForm,
    OutputForm,
)
from napari_srhyper.plugin.dock.psf_form import LOADED, MICROSCOPE, PsfForm

SHARPEST, TO_MEASURE = "sharpest", "to measure"


@dataclass
class _Binding:
    """One setting's fields.

    Until they are edited, `get` gives the very value that was `put`, so that loaded settings lose
    neither digits nor what no field can show.
    """

    fields: list[Any]
    read: Callable[[], Any]
    write: Callable[[Any], None]
    _value: Any = None
    _shown: Any = None

    def put(self, value: Any) -> None:
        self.write(value)
        self._value, self._shown = value, [field.value for field in self.fields]

    def get(self) -> Any:
        is_untouched = self._shown == [field.value for field in self.fields]
        return self._value if is_untouched else self.read()


class SettingsForm:
    def __init__(self) -> None:
        self.basics = Form()
        self.purpose = self.basics.add(
            "Image",
            Choice([("The sharpest picture", SHARPEST), ("One to measure", TO_MEASURE)]),
            "In the sharpest picture, bright sources come out sharper than faint ones. In one to "
            "measure, all have the same PSF, which is saved with it, as are its errors.",
        )
        self.factor = self.basics.add(
            "Factor (times finer)",
            SpinBox(value=1, min=1, max=MAX_FACTOR),
            "Output pixels per input pixel along each axis. It takes about factor² frames.",
        )
        self.psf = PsfForm()
        self.frames, self.motion = frames, motion = FramesForm(), MotionForm()
        self.faults, self.output = FaultsForm(), OutputForm()
        self.model = ModelForm(has_prior=lambda: self.purpose.value == SHARPEST)
        self.purpose.changed.connect(self._follow_purpose)
        model, output = self.model, self.output
        motion.set_frames(None, has_wcs=False)

        plain = {"factor": self.factor}
        plain |= self.faults.boxes | output.boxes | {"refine": motion.refine}
        plain["mosaic"] = frames.mosaic
        numbers = {"saturation": frames.saturation} | {
            name: getattr(model, name) for name in ("alpha", "alpha_scale", "fill_factor")
        }
        self._bindings = {
            name: _Binding([field], field.get_value, partial(setattr, field, "value"))
            for name, field in plain.items()
        }
        self._bindings |= {name: _Binding([f], f.get, f.put) for name, f in numbers.items()}
        self._bindings |= {
            "method": _Binding([self.purpose, model.method], self._get_method, self._put_method),
            "extent": _Binding([motion.extent], motion.extent.get_value, motion.put_extent),
            "psf": _Binding(self.psf.fields, self.psf.get, self.psf.put),
            "shifts": _Binding([motion.shifts], motion.get, motion.put),
            "reference": _Binding(
                [frames.reference], partial(frames.reference.get, int), frames.reference.put
            ),
            "exclude": _Binding(
                [frames.exclude],
                lambda: frame_numbers.parse(frames.exclude.value),
                lambda value: setattr(frames.exclude, "value", frame_numbers.spell(value)),
            ),
            "noise_variance": _Binding(
                [model.noise_variance], model.noise_variance.get, self._put_noise
            ),
            "noise_groups": _Binding([model.noise_groups], self._get_groups, self._put_groups),
            "output_psf": _Binding([output.output_psf], self._get_output_psf, self._put_output_psf),
        }
        self.put(Settings())

    def put(self, settings: Settings) -> None:
        self._loaded = settings
        self.change(**{name: getattr(settings, name) for name in self._bindings})

    def change(self, **values: Any) -> None:
        for name, value in values.items():
            self._bindings[name].put(value)
        for form in (self.frames, self.motion, self.model):
            form.refresh()

    def get(self, for_any_file: bool = False) -> Settings:
        readers = {name: binding.get for name, binding in self._bindings.items()}
        if self.psf.kind.value == MICROSCOPE:  # its fields also change with the layer
            readers["psf"] = self.psf.microscope_for_any_file if for_any_file else self.psf.get
        values = {name: read() for name, read in readers.items()}
        values["refine"] &= values["shifts"] is not None  # its box is hidden
        return replace(self._loaded, **values)

    def _follow_purpose(self) -> None:
        if self.purpose.value == TO_MEASURE:  # the hidden field must not count as changed
            self.model.method.value = Settings.method
        self.model.refresh()

    def _put_method(self, method: str) -> None:
        self.purpose.value = TO_MEASURE if method == "linear" else SHARPEST
        if method != "linear":
            self.model.method.value = method

    def _get_method(self) -> str:
        return "linear" if self.purpose.value == TO_MEASURE else self.model.method.value

    def _put_noise(self, variance: Any) -> None:
        is_number = variance is None or isinstance(variance, int | float)
        _put_or_mark(self.model.noise_variance, variance if is_number else LOADED)

    def _put_groups(self, groups: Any) -> None:
        entries = [("One for each frame", "frame"), ("Shared by all frames", "shared")]
        if not isinstance(groups, str):
            entries.append((LOADED, groups := LOADED))
        self.model.noise_groups.offer(entries, choose=groups)

    def _get_groups(self) -> Any:
        chosen = self.model.noise_groups.value
        return self._loaded.noise_groups if chosen == LOADED else chosen

    def _put_output_psf(self, psf: Any) -> None:
        shown = psf.fwhm if isinstance(psf, GaussianPSF) else psf and LOADED
        _put_or_mark(self.output.output_psf, shown)

    def _get_output_psf(self) -> GaussianPSF | None:
        fwhm = self.output.output_psf.get()
        return None if fwhm is None else GaussianPSF(fwhm)


def _put_or_mark(field: Number, value: Any) -> None:
    if value == LOADED:
        field.value = LOADED
    else:
        field.put(value)
