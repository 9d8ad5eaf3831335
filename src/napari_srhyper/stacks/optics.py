"""A microscope's PSF, which differs from channel to channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.model.psf import PSF, AiryPSF, require_positive
from napari_srhyper.stacks.channels import names_of, wavelengths_of
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.unit_registry import unit_registry

#: No objective passes light shorter than this, in nm. A smaller number is in another unit.
SHORTEST_WAVELENGTH = 100
#: The aperture cannot exceed the refractive index of the immersion medium.
LARGEST_APERTURE = 2


@dataclass(frozen=True)
class MicroscopePSF(PSF):
    """The Airy pattern of a widefield objective, at each channel's own wavelength.

    Attributes
    ----------
    wavelength_nm
        Of the emission: one for all channels, or one each. None takes the stack's.
    pixel_size_um
        In the specimen. None takes the stack's.
    """

    numerical_aperture: float
    wavelength_nm: float | Sequence[float] | None = None
    pixel_size_um: float | None = None

    def __post_init__(self) -> None:
        require_positive(aperture=self.numerical_aperture)
        if self.numerical_aperture > LARGEST_APERTURE:
            raise InputError(
                f"No objective has a numerical aperture of {self.numerical_aperture:g}. Give the "
                "number after the magnification, such as 0.8 for 20x/0.8."
            )
        if self.pixel_size_um is not None:
            require_positive(pixel_size=self.pixel_size_um)
        if isinstance(self.wavelength_nm, list | np.ndarray):  # a PSF must be hashable
            object.__setattr__(self, "wavelength_nm", tuple(self.wavelength_nm))
        for wavelength in self.wavelengths:
            require_positive(wavelength=wavelength)
            if wavelength < SHORTEST_WAVELENGTH:
                raise InputError(
                    f"A wavelength is in nm, such as 520, so it cannot be {wavelength:g}."
                )

    @property
    def wavelengths(self) -> tuple[float, ...]:
        """Those that were given."""
        given = self.wavelength_nm
        return () if given is None else tuple(given) if isinstance(given, Sequence) else (given,)

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        return self.for_plain_frames().otf(fy, fx)

    def for_plain_frames(self) -> AiryPSF:
        """For an array, which has one channel and states nothing."""
        return self.for_channel(Stack(np.zeros((1, 1)), name="The array"), 0)

    def for_channel(self, stack: Stack, channel: int) -> AiryPSF:
        return AiryPSF.from_microscope(
            wavelength_nm=self._wavelength(stack, channel),
            numerical_aperture=self.numerical_aperture,
            pixel_size_um=self.pixel_size_um or _micrometres(stack),
        )

    def _wavelength(self, stack: Stack, channel: int) -> float:
        given, names = self.wavelengths, names_of(stack)
        each = f" one for each of {', '.join(names)}" if len(names) > 1 else " one"
        if len(given) not in (0, 1, len(names)):
            raise InputError(f"The PSF has {len(given)} wavelengths. Give{each}.")
        if given:
            return given[channel % len(given)]
        if (stated := wavelengths_of(stack)[channel]) is None:
            which = f" for {names[channel]}" * (len(names) > 1)
            raise InputError(
                f"{stack.name} states no wavelength{which}. Give the PSF{each}, in nm."
            )
        return stated


def _micrometres(stack: Stack) -> float:
    """The width of the stack's pixels."""
    units, unit = unit_registry(), stack.unit
    if not (unit and unit in units and units.is_compatible_with(unit, "um")):
        raise InputError(f"{stack.name} states no pixel size as a length. Give the PSF one, in µm.")
    return float(units.convert(stack.pixel_size[1], unit, "um"))
