"""Optical blurs given by a formula. Lengths are in input pixels."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import fft, special

from napari_srhyper.errors import InputError

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
AIRY_FWHM_TIMES_CUTOFF = 1.02899


class PSF(ABC):
    """A point spread function, known by its transfer function."""

    #: Whether the blur already holds the integration over a sensor pixel.
    includes_pixel: bool = False

    @abstractmethod
    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        """The transfer function on the grid `fy` x `fx` (1D, cycles per input pixel); 1 at 0."""

    def picture(self, size: int = 33, factor: int = 4) -> np.ndarray:
        """The PSF on `size` x `size` samples, `factor` of them to an input pixel."""
        frequencies = fft.fftfreq(size) * factor
        return fft.fftshift(fft.ifft2(self.otf(frequencies, frequencies)).real)


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"The PSF's {name} must be a number above zero, not {value!r}.")


@dataclass(frozen=True)
class GaussianPSF(PSF):
    """A round Gaussian of full width at half maximum `fwhm`."""

    fwhm: float

    def __post_init__(self) -> None:
        require_positive(fwhm=self.fwhm)

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        rate = -2 * (np.pi * self.fwhm / FWHM_PER_SIGMA) ** 2
        return np.outer(np.exp(rate * fy**2), np.exp(rate * fx**2))


@dataclass(frozen=True)
class DiskPSF(PSF):
    """The uniform disk of an out-of-focus lens."""

    radius: float

    def __post_init__(self) -> None:
        require_positive(radius=self.radius)

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        phase = np.maximum(2 * np.pi * self.radius * np.hypot(fy[:, None], fx), 1e-9)
        return 2 * special.j1(phase) / phase


@dataclass(frozen=True)
class AiryPSF(PSF):
    """The diffraction pattern of a clear round aperture."""

    fwhm: float

    def __post_init__(self) -> None:
        require_positive(fwhm=self.fwhm)

    @classmethod
    def from_microscope(
        cls, *, wavelength_nm: float, numerical_aperture: float, pixel_size_um: float
    ) -> AiryPSF:
        """A widefield objective. The pixel size is measured in the specimen."""
        require_positive(
            wavelength=wavelength_nm, aperture=numerical_aperture, pixel_size=pixel_size_um
        )
        cutoff = 2 * numerical_aperture / (wavelength_nm * 1e-3) * pixel_size_um
        return cls(AIRY_FWHM_TIMES_CUTOFF / cutoff)

    @classmethod
    def from_telescope(
        cls, *, wavelength_nm: float, diameter_m: float, pixel_size_arcsec: float
    ) -> AiryPSF:
        """A diffraction-limited telescope."""
        require_positive(
            wavelength=wavelength_nm, diameter=diameter_m, pixel_size=pixel_size_arcsec
        )
        cutoff = diameter_m / (wavelength_nm * 1e-9) * math.radians(pixel_size_arcsec / 3600)
        return cls(AIRY_FWHM_TIMES_CUTOFF / cutoff)

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        part = np.minimum(np.hypot(fy[:, None], fx) * self.fwhm / AIRY_FWHM_TIMES_CUTOFF, 1)
        return 2 / np.pi * (np.arccos(part) - part * np.sqrt(1 - part**2))


@dataclass(frozen=True)
class MoffatPSF(PSF):
    """Atmospheric seeing, `(1 + r² / a²) ** -beta`. A smaller `beta` has wider wings."""

    fwhm: float
    beta: float = 2.5

    def __post_init__(self) -> None:
        require_positive(fwhm=self.fwhm, beta=self.beta)
        if not 1 < self.beta <= 20:
            raise InputError(
                f"The Moffat beta must be above 1 and at most 20, not {self.beta}. "
                "Beyond 20, use a Gaussian."
            )

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        core = self.fwhm / (2 * math.sqrt(2 ** (1 / self.beta) - 1))
        order = self.beta - 1
        radial = 2 * np.pi * core * np.hypot(fy[:, None], fx).astype(float)
        # The Bessel function is slow, so it is tabulated along one radius.
        knots = np.geomspace(1e-6, max(radial.max(), 1.0), 8192)
        table = 2 * (knots / 2) ** order * special.kv(order, knots) / special.gamma(order)
        return np.interp(radial, knots, table, left=1.0)


@dataclass(frozen=True)
class NarrowedPSF(PSF):
    """Another PSF at a `share` of its width."""

    psf: PSF
    share: float

    @property
    def includes_pixel(self) -> bool:  # type: ignore[override]
        return self.psf.includes_pixel

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        return self.psf.otf(fy * self.share, fx * self.share)
