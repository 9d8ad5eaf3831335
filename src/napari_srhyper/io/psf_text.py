"""A PSF as the command line names it: "gaussian:1.2", "microscope:520,0.8" or a file."""

from collections.abc import Callable

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import format_of
from napari_srhyper.io.psf_file import read_psf
from napari_srhyper.io.units import convert
from napari_srhyper.model.psf import PSF, AiryPSF, DiskPSF, GaussianPSF, MoffatPSF
from napari_srhyper.pipeline.settings import MEASURED_PSFS
from napari_srhyper.stacks.optics import MicroscopePSF
from napari_srhyper.stacks.stack import Stack

FORMULAS: dict[str, Callable[..., PSF]] = {
    "gaussian": GaussianPSF,
    "airy": AiryPSF,
    "moffat": MoffatPSF,
    "disk": DiskPSF,
}
#: Each instrument's PSF, the name of its aperture, and the unit of its pixel size.
OPTICS: dict[str, tuple[Callable[..., PSF], str, str]] = {
    "microscope": (AiryPSF.from_microscope, "numerical_aperture", "um"),
    "telescope": (AiryPSF.from_telescope, "diameter_m", "arcsec"),
}


def parse_psf(
    text: str, stack: Stack, size: float | None = None, includes_pixel: bool = False
) -> PSF | str | None:
    """The `psf` setting for these frames. `size` and `includes_pixel` describe a PSF file."""
    if format_of(text):
        return read_psf(text, pixel_size=size, includes_pixel=includes_pixel, stack=stack)
    if text in ("none", *MEASURED_PSFS):
        return None if text == "none" else text
    kind, _, rest = text.lower().partition(":")
    try:
        if kind == "microscope" and ("/" in rest or rest.startswith("auto,")):
            return _per_channel(*rest.split(","))
        numbers = [float(number) for number in rest.split(",")]
        return _from_optics(kind, stack, *numbers) if kind in OPTICS else FORMULAS[kind](*numbers)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{text!r} is not a PSF. Use a form such as gaussian:1.2, or see --help."
        ) from error


def _per_channel(wavelengths: str, aperture: str, pixel: str | None = None) -> PSF:
    given = None if wavelengths == "auto" else tuple(map(float, wavelengths.split("/")))
    return MicroscopePSF(float(aperture), given, None if pixel is None else float(pixel))


def _from_optics(
    kind: str, stack: Stack, wavelength: float, aperture: float, pixel: float | None = None
) -> PSF:
    make, aperture_name, unit = OPTICS[kind]
    if pixel is None:
        try:
            pixel = convert(stack.pixel_size[1], stack.unit, unit)
        except InputError as error:
            message = f"The frames state no pixel size in {unit}. Add it to the PSF."
            raise InputError(message) from error
    return make(wavelength_nm=wavelength, **{aperture_name: aperture, f"pixel_size_{unit}": pixel})
