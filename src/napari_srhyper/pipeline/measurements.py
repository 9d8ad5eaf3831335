"""The optional measurements on the frames: their PSF, and the resolution that they reach."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.errors import InputError
from napari_srhyper.infer.colour_views import without_colour
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.fit import Task, fit_sample
from napari_srhyper.infer.pattern import shared_power
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.infer.sample_fit import CELLS_TO_REGISTER, MOST_SAMPLES
from napari_srhyper.measure.psf_likelihood import likeliest_psf
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.measure.ring_correlation import measure_resolution
from napari_srhyper.model.psf import PSF
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.calibrate import (
    Calibration,
    calibrate,
    in_scaled_units,
)
from napari_srhyper.pipeline.inputs import Inputs

STAR_FRAMES = 7
STAR_CELLS = 1024**2
RESOLUTION_CELLS = 192**2


def calibrate_with_psf(inputs: Inputs, suspects_pattern: bool = False) -> Calibration:
    """`calibrate`, measuring the PSF first if the settings ask for that."""
    found = calibrate(inputs, suspects_pattern)
    if not isinstance(inputs.settings.psf, str):
        return found
    psf, sentence = (_from_stars if inputs.settings.psf == "stars" else _from_likelihood)(
        inputs, found
    )
    if psf is not None:
        found = calibrate(replace(inputs, psfs=(psf,) * len(inputs.psfs)), suspects_pattern)
    return replace(found, notes=(sentence if psf is None else Routine(sentence), *found.notes))


def _regions(found: Calibration, cells: int) -> Regions:
    parameters = found.parameters
    crop = found.frames.whole(parameters.indices[found.reference])
    return choose_regions(crop, found.reference, parameters.motion, cells, math.isqrt(cells) // 2)


def _from_stars(inputs: Inputs, found: Calibration) -> tuple[PSF | None, str]:
    from napari_srhyper.measure.star_psf import measure_psf  # its optimiser is slow to import

    parameters = found.parameters
    # Frames are blurred relative to the typical one, so that is where the PSF is measured.
    typical = np.argsort(abs(parameters.extra_blur).sum(1))[
        : max(len(parameters) // 2, STAR_FRAMES)
    ]
    some = parameters[np.sort(typical[spaced(len(typical), STAR_FRAMES)])]
    patch = Patch(found.frames, some, _regions(found, STAR_CELLS))
    return measure_psf(without_colour(patch, some) if some.palette else patch, some.fill_factor)


def _from_likelihood(inputs: Inputs, found: Calibration) -> tuple[PSF | None, str]:
    parameters = found.parameters
    # The blur shows beyond the frames' own sampling, which factor 1 has no room for.
    parameters = replace(parameters, factor=max(parameters.factor, 2))
    regions = _regions(found, min(CELLS_TO_REGISTER, MOST_SAMPLES // len(parameters)))
    given = replace(in_scaled_units(inputs.given, found.frames), alpha=None)[parameters.indices]

    def fit_with(psf: PSF) -> Estimate:
        trial = replace(parameters, psfs=(psf,) * len(parameters))
        return fit_sample(found.frames, trial, regions, Task(trial, given, (), False)).sar

    return likeliest_psf(fit_with)


def resolution_of(inputs: Inputs, found: Calibration) -> Resolution:
    if len(found.parameters) < 2:
        raise InputError(
            "Resolution is measured between frames, and only one is usable. Switch it off."
        )
    regions = _regions(found, min(RESOLUTION_CELLS, MOST_SAMPLES // len(found.parameters)))
    pattern = partial(shared_power, found.parameters, found.pattern_power, found.local_pattern)
    return measure_resolution(found.frames, found.parameters, regions, pattern)
