"""The optional measurements on the frames: their PSF, and the resolution that they reach."""

import math
from dataclasses import replace

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.patch import Patch, Windows
from napari_srhyper.data.sample import choose_windows
from napari_srhyper.errors import InputError
from napari_srhyper.estimate.fit import converge
from napari_srhyper.estimate.sample_fit import SampleFit
from napari_srhyper.measure.psf_likelihood import likeliest_psf
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.measure.ring_correlation import measure_resolution
from napari_srhyper.model.psf import PSF
from napari_srhyper.pipeline.calibrate import (
    CELLS_TO_REGISTER,
    MOST_SAMPLES,
    Calibrated,
    calibrate,
    in_scaled_units,
)
from napari_srhyper.pipeline.inputs import Inputs

STAR_FRAMES = 7
STAR_CELLS = 1024**2
RESOLUTION_CELLS = 192**2


def calibrate_with_psf(inputs: Inputs) -> Calibrated:
    """`calibrate`, measuring the PSF first if the settings ask for that."""
    found = calibrate(inputs)
    if not isinstance(inputs.settings.psf, str):
        return found
    psf, sentence = (_from_stars if inputs.settings.psf == "stars" else _from_likelihood)(
        inputs, found
    )
    if psf is not None:
        found = calibrate(replace(inputs, psfs=(psf,) * len(inputs.psfs)))
    found.notes.insert(0, sentence)
    return found


def _windows(found: Calibrated, cells: int) -> Windows:
    calibration = found.calibration
    crop = found.frames.whole(calibration.indices[found.reference])
    return choose_windows(crop, found.reference, calibration.motion, cells, math.isqrt(cells) // 2)


def _from_stars(inputs: Inputs, found: Calibrated) -> tuple[PSF | None, str]:
    from napari_srhyper.measure.star_psf import measure_psf  # its optimiser is slow to import

    calibration = found.calibration
    # Frames are blurred relative to the typical one, so that is where the PSF is measured.
    typical = np.argsort(abs(calibration.extra_blur).sum(1))[
        : max(len(calibration) // 2, STAR_FRAMES)
    ]
    some = calibration[np.sort(typical[spaced(len(typical), STAR_FRAMES)])]
    return measure_psf(Patch(found.frames, some, _windows(found, STAR_CELLS)), some.fill_factor)


def _from_likelihood(inputs: Inputs, found: Calibrated) -> tuple[PSF | None, str]:
    calibration = found.calibration
    # The blur shows beyond the frames' own sampling, which factor 1 has no room for.
    calibration = replace(calibration, factor=max(calibration.factor, 2))
    windows = _windows(found, min(CELLS_TO_REGISTER, MOST_SAMPLES // len(calibration)))
    given = replace(in_scaled_units(inputs.given, found.frames), alpha=None)[calibration.indices]
    allowed = {"outliers"} if inputs.settings.outliers else set()

    def fit_with(psf: PSF) -> SampleFit:
        trial = replace(calibration, psfs=(psf,) * len(calibration))
        fit = SampleFit(found.frames, trial, windows, given, allowed)
        converge(fit, (), allowed)
        return fit

    return likeliest_psf(fit_with)


def resolution_of(inputs: Inputs, found: Calibrated) -> Resolution:
    if len(found.calibration) < 2:
        raise InputError(
            "Resolution is measured between frames, and only one is usable. Switch it off."
        )
    windows = _windows(found, min(RESOLUTION_CELLS, MOST_SAMPLES // len(found.calibration)))
    return measure_resolution(found.frames, found.calibration, windows, inputs.settings.outliers)
