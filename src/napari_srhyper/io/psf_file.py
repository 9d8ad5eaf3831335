"""A measured PSF from a FITS or TIFF file."""

from pathlib import Path

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on, format_of
from napari_srhyper.io.read import read
from napari_srhyper.io.units import convert, tidy_unit
from napari_srhyper.model.sampled_psf import SampledPSF
from napari_srhyper.stacks.stack import NO_UNIT, Stack
lazy from napari_srhyper.io.fits_reader import extension_names

#: FITS keywords that give the number of PSF samples to a detector pixel. Where STPSF gives
#: both, OVERSAMP is that of its Fourier transforms.
OVERSAMPLING = ("DET_SAMP", "OVERSAMP", "PRFSAMPX")
#: Where CCDData keeps the PSF of its image.
_CCDDATA_PSF = "PSFIMAGE"
#: Extensions that hold a PSF as the detector's pixels see it.
_ON_DETECTOR_PIXELS = (_CCDDATA_PSF, "DET_SAMP", "DET_DIST")


def read_psf(
    path: PathLike,
    *,
    pixel_size: float | None = None,
    includes_pixel: bool = False,
    stack: Stack | None = None,
) -> SampledPSF:
    """A PSF image, or the sharpest plane of a z-stack.

    `pixel_size` is the PSF's own, in input pixels. None reads it from the file: from its
    oversampling, or from its physical pixel size and that of the `stack` of frames.
    """
    psf = read(path, extension=_extension(Path(path)))
    with blamed_on(path, "a PSF"):
        if psf.leading not in ("", "Z", "Q"):
            raise InputError(f"A PSF is one image or a z-stack, but its axes are {psf.axes}.")
        if pixel_size is None and psf.exposures[0].header.get("EXTNAME") in _ON_DETECTOR_PIXELS:
            pixel_size, includes_pixel = 1.0, True
        if pixel_size is None:
            pixel_size = _stated_size(psf, stack)
        return SampledPSF(np.asarray(psf.data), pixel_size, includes_pixel)


def _extension(path: Path) -> str | None:
    if format_of(path) != "FITS":
        return None
    return _CCDDATA_PSF if _CCDDATA_PSF in extension_names(path) else None


def _stated_size(psf: Stack, stack: Stack | None) -> float:
    if stack is not None and NO_UNIT not in (psf.unit, stack.unit):
        return convert(psf.pixel_size[1], psf.unit, tidy_unit(stack.unit)) / stack.pixel_size[1]
    header = psf.exposures[0].header
    for key in OVERSAMPLING:
        if header.get(key):
            return float(1 / header[key])
    silent = "It does not state its" if psf.unit == NO_UNIT else "The frames do not state their"
    raise InputError(
        f"{silent} pixel size. Give the PSF's pixel size in input pixels, such as 0.25 for a PSF "
        "that is sampled four times finer than the frames."
    )
