"""A PSF that is given as an image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_srhyper.errors import InputError
from napari_srhyper.model.psf import PSF, require_positive

#: The wings are followed to at most this many times the core's width.
WIDEST = 12


@dataclass(frozen=True, eq=False)
class SampledPSF(PSF):
    """An image of a point. It may be large, off-centre, unnormalised and on a background.

    Parameters
    ----------
    image
        2D, or a focus series of which the sharpest plane is taken.
    pixel_size
        The width of its pixels, in input pixels: 0.25 for a PSF that is sampled 4 times finer.
    includes_pixel
        True if the sensor's pixel has already blurred it, as with an "effective" PSF or a bead
        that the same camera imaged. The pixel is then not counted a second time.
    """

    image: np.ndarray
    pixel_size: float
    includes_pixel: bool = False

    def __post_init__(self) -> None:
        require_positive(pixel_size=self.pixel_size)
        image: np.ndarray = np.array(np.ma.filled(np.ma.asarray(self.image, float), np.nan))
        if image.ndim not in (2, 3) or not np.isfinite(image).any():
            raise InputError(f"A PSF image must be 2D or a focus series, not {image.shape}.")
        object.__setattr__(self, "image", image)
        if not self.kernel.sum() > 0:
            raise InputError("The PSF image has no peak above its background. Pick another image.")

    @cached_property
    def kernel(self) -> np.ndarray:
        """The image without its background, cut to where the PSF stands above the noise."""
        planes = np.where(np.isfinite(self.image), self.image, np.nanmedian(self.image))
        planes = planes.reshape(-1, *planes.shape[-2:])
        softened = ndimage.gaussian_filter(planes, (0, 1, 1), mode="constant", cval=planes.min())
        plane, *peak = np.unravel_index(np.argmax(softened), planes.shape)
        image = planes[plane] - _background(planes[plane])
        y, x = np.indices(image.shape) - np.reshape(peak, (2, 1, 1))
        rings = np.hypot(y, x).round().astype(int)
        counts = np.bincount(rings.ravel())
        profile = np.bincount(rings.ravel(), image.ravel()) / counts
        noise = 1.48 * np.median(abs(np.diff(image, 2))) / np.sqrt(6) if image.shape[1] > 15 else 0
        brightest = int(np.argmax(profile))
        core = brightest + np.argmax(np.append(profile[brightest:], -np.inf) < profile.max() / 2)
        # Two dark rings in a row, since an Airy pattern has single ones.
        dark = np.append(profile < noise / np.sqrt(counts), [True, True])
        lost = core + np.argmax((dark[:-1] & dark[1:])[core:])
        radius = min(lost, 2 * WIDEST * core)
        rows, columns = (abs(axis) <= radius for axis in (y[:, 0], x[0]))
        return (image * (rings <= radius))[rows][:, columns]

    @cached_property
    def centre(self) -> np.ndarray:
        """The centroid of the core, so that the image does not move when the PSF is undone."""
        core = np.clip(self.kernel - 0.05 * self.kernel.max(), 0, None)
        return np.array(ndimage.center_of_mass(core))

    def otf(self, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        def transform(frequencies: np.ndarray, axis: int) -> np.ndarray:
            cycles = frequencies[:, None] * self.pixel_size
            places = np.arange(self.kernel.shape[axis]) - self.centre[axis]
            # Between its samples the PSF is a cubic spline, which fades out their aliases.
            spline = np.sinc(cycles) ** 4 * 3 / (2 + np.cos(2 * np.pi * cycles))
            return np.exp(-2j * np.pi * cycles * places) * spline

        return transform(fy, 0) @ (self.kernel / self.kernel.sum()) @ transform(fx, 1).T


def _background(image: np.ndarray) -> float:
    """The level of the image's rim, unless that still slopes and so belongs to the PSF."""
    if min(image.shape) < 5:
        return 0.0
    outer, inner = (
        np.median(np.r_[part[0], part[-1], part[1:-1, 0], part[1:-1, -1]])
        for part in (image, image[1:-1, 1:-1])
    )
    return float(outer) if abs(inner - outer) <= 0.25 * abs(outer) else 0.0
