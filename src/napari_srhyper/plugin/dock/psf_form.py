"""The fields that describe the optical blur."""

import re
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Image

from napari_srhyper.errors import InputError
from napari_srhyper.io.units import ANGLES, LENGTHS, convert, tidy_unit
from napari_srhyper.model.psf import AiryPSF, DiskPSF, GaussianPSF, MoffatPSF
from napari_srhyper.plugin.dock.controls import Choice, File, Form, Number
from napari_srhyper.plugin.layers.geometry import full_resolution
from napari_srhyper.plugin.layers.layer_stack import empty_stack
from napari_srhyper.plugin.layers.sources import Source
from napari_srhyper.stacks.channels import names_of, wavelengths_of
from napari_srhyper.stacks.optics import MicroscopePSF
from napari_srhyper.stacks.stack import NO_UNIT, Stack
lazy from napari_srhyper.io.psf_file import read_psf
lazy from napari_srhyper.model.sampled_psf import SampledPSF

NONE, MICROSCOPE, TELESCOPE = (
    "None (sensor pixel only)",
    "From microscope optics",
    "From telescope optics",
)
GAUSSIAN, AIRY, MOFFAT, DISK = "Gaussian", "Airy pattern", "Moffat (seeing)", "Defocus disk"
STARS, LIKELIHOOD = "Measure on stars or beads", "Fit a Gaussian's width"
LAYER, FILE, LOADED = "From a layer", "From a file", "As in the loaded settings"
KINDS = (NONE, GAUSSIAN, AIRY, MOFFAT, DISK, MICROSCOPE, TELESCOPE, STARS, LAYER, FILE, LIKELIHOOD)
_PLAIN = {NONE: None, STARS: "stars", LIKELIHOOD: "likelihood"}
_CLASSES: dict[str, Any] = {GAUSSIAN: GaussianPSF, AIRY: AiryPSF, MOFFAT: MoffatPSF, DISK: DiskPSF}


class PsfForm(Form):
    def __init__(self) -> None:
        super().__init__()
        self._frames: Stack | None = None
        self._loaded: Any = None
        self._stated_size = ""
        self._stated_wavelengths: tuple[float, ...] = ()
        self.kind = self.add(
            "PSF",
            Choice.of(*KINDS),
            "The blur of the optics, which is undone along with that of the sensor pixel. "
            "If unsure, take none: too narrow a PSF is merely soft, and too wide a one rings.",
        )

        def add(label: str, field: Any, tip: str, *kinds: str) -> Any:
            return self.add(label, field, tip, lambda: self.kind.value in kinds)

        tip = "Full width at half maximum of the optics alone, before the sensor pixel"
        self.fwhm = add("FWHM (input px)", Number(1), tip, GAUSSIAN, AIRY, MOFFAT)
        tip = "No unit. Smaller values have wider wings."
        self.beta = add("Moffat beta", Number(MoffatPSF.beta), tip, MOFFAT)
        self.radius = add("Radius (input px)", Number(1), "Radius of the blur circle", DISK)
        tip = (
            "The middle of the emission or filter band. For a microscope's channels, enter one "
            "each, such as 460, 520, or leave it empty to take those of the file."
        )
        self.wavelength = add("Wavelength (nm)", Number(), tip, MICROSCOPE, TELESCOPE)
        tip = "No unit. It is printed on the objective."
        self.aperture = add("Numerical aperture", Number(), tip, MICROSCOPE)
        tip = "In the specimen: the camera's pixel size times the binning, over the magnification"
        self.micrometres = add("Pixel size (µm)", Number(), tip, MICROSCOPE)
        tip = "Of the primary mirror or lens. Under seeing, measure the PSF on stars instead."
        self.diameter = add("Diameter (m)", Number(), tip, TELESCOPE)
        self.arcseconds = add("Pixel size (arcsec)", Number(), "One pixel, on the sky", TELESCOPE)
        tip = "An image of a point, or a focus series. It is cropped, centred and normalised."
        self.layer = add("PSF layer", Choice(), tip, LAYER)
        self.file = add("PSF file", File("FITS or TIFF (*.fit* *.fts *.tif*);;All (*)"), tip, FILE)
        self.sampling = add(
            "Its pixel (input px)",
            Number(blank="from its calibration"),
            "The width of the PSF image's pixels: 0.25 if it is sampled 4 times finer",
            LAYER,
            FILE,
        )
        self.includes_pixel = add(
            "",
            CheckBox(text="Includes the sensor pixel"),
            "Tick for an effective PSF, or a bead or star that the same camera imaged. "
            "The sensor pixel is then not counted twice.",
            LAYER,
            FILE,
        )
        self.fields = [self.kind, self.fwhm, self.beta, self.radius]
        self.refresh()

    def set_frames(self, frames: Stack | None) -> None:
        """Fill in the frames' pixel size, or clear the field if they state none."""
        self._frames = frames
        unit = tidy_unit(frames.unit) if frames else NO_UNIT
        for field, units, wanted in (
            (self.micrometres, LENGTHS, "um"),
            (self.arcseconds, ANGLES, "arcsec"),
        ):
            field.put(
                convert(frames.pixel_size[1], unit, wanted) if frames and unit in units else None
            )
        self._stated_size = self.micrometres.value

    def set_channels(self, frames: Stack | None) -> None:
        """Show the wavelengths that the frames state, or else the channels that need one."""
        stated = wavelengths_of(frames) if frames else (None,)
        self._stated_wavelengths = tuple(filter(None, stated)) if all(stated) else ()
        hint = f"for {', '.join(names_of(frames))}" if frames and len(stated) > 1 else ""
        hint = f"{_listed(self._stated_wavelengths)} (file)" if all(stated) else hint
        self.wavelength.native.setPlaceholderText(hint)

    def put(self, psf: Any) -> None:
        kinds = [kind for kind, cls in _CLASSES.items() if type(psf) is cls]
        if isinstance(psf, MicroscopePSF):
            kinds, self.wavelength.value = [MICROSCOPE], _listed(psf.wavelengths)
            self.aperture.put(psf.numerical_aperture)
            self.micrometres.put(psf.pixel_size_um)
            self.micrometres.value = self.micrometres.value or self._stated_size
        elif psf is None or isinstance(psf, str):
            kinds = [kind for kind, value in _PLAIN.items() if value == psf]
        elif kinds:
            for name, value in vars(psf).items():
                getattr(self, name).put(value)
        self._loaded = psf
        entries = KINDS if kinds else (*KINDS, LOADED)
        self.kind.offer([(kind, kind) for kind in entries], choose=kinds[0] if kinds else LOADED)

    def get(self) -> Any:
        kind = self.kind.value
        if kind in _CLASSES:
            names = _CLASSES[kind].__dataclass_fields__
            return _CLASSES[kind](*(getattr(self, name).get() for name in names))
        if kind == MICROSCOPE:
            wavelengths = self._typed_wavelengths() or self._stated_wavelengths
            wavelengths = wavelengths or (self.wavelength.get(),)
            psf = MicroscopePSF(self.aperture.get(), wavelengths, self.micrometres.get())
            return psf if len(wavelengths) > 1 else psf.for_plain_frames()
        if kind == TELESCOPE:
            return AiryPSF.from_telescope(
                wavelength_nm=self.wavelength.get(),
                diameter_m=self.diameter.get(),
                pixel_size_arcsec=self.arcseconds.get(),
            )
        if kind == FILE:
            options = {
                "pixel_size": self.sampling.get(),
                "includes_pixel": self.includes_pixel.value,
            }
            return read_psf(self.file.get(), stack=self._frames, **options)
        return (
            self._from_layer(self.layer.value) if kind == LAYER else _PLAIN.get(kind, self._loaded)
        )

    def microscope_for_any_file(self) -> MicroscopePSF:
        """Leaves the wavelengths and the pixel size to each file, unless they were typed."""
        size = self.micrometres
        is_typed = size.value.strip() and (
            size.value != self._stated_size or size.native.isModified()
        )
        wavelengths = self._typed_wavelengths() or None
        return MicroscopePSF(self.aperture.get(), wavelengths, size.get() if is_typed else None)

    def _typed_wavelengths(self) -> tuple[float, ...]:
        try:
            return tuple(map(float, re.findall(r"[^\s,;/]+", self.wavelength.value)))
        except ValueError as error:
            raise InputError(
                f"Enter numbers, such as 460, 520, for {self.wavelength.label!r}, not "
                f"{self.wavelength.value!r}."
            ) from error

    def _from_layer(self, layer: Image | None) -> Any:
        if layer is None or layer.rgb:
            raise InputError("Open a grey image of the PSF, and choose it as the 'PSF layer'.")
        if (size := self.sampling.get()) is None:
            own, frames = empty_stack(Source((layer,))), self._frames
            if frames is None or NO_UNIT in (own.unit, frames.unit):
                raise InputError(
                    f"{layer.name!r} and the frames do not both state a pixel size. Enter the "
                    "PSF's under 'Its pixel', such as 0.25 if it is sampled 4 times finer."
                )
            size = convert(own.pixel_size[1], own.unit, frames.unit) / frames.pixel_size[1]
        return SampledPSF(np.asarray(full_resolution(layer)), size, self.includes_pixel.value)


def _listed(wavelengths: tuple[float, ...]) -> str:
    return ", ".join(f"{wavelength:g}" for wavelength in wavelengths)
