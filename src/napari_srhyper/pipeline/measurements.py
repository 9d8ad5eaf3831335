"""The optional measurements on the frames: their PSF, and the resolution that they reach."""

import math
from collections.abc import Callable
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
from napari_srhyper.infer.restoration import restore
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.infer.sample_fit import CELLS_TO_REGISTER, MOST_SAMPLES
from napari_srhyper.measure.noise_law import NoiseLaw
from napari_srhyper.measure.psf_check import POINTS, USUAL, DetailPower, narrowed
from napari_srhyper.measure.psf_likelihood import likeliest_psf
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.measure.ring_correlation import measure_resolution
from napari_srhyper.measure.star_stamps import Stamps
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.psf import PSF
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.groups import calibrate_groups, pointings_of
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.placing import in_scaled_units
from napari_srhyper.pipeline.tile import solved
lazy from napari_srhyper.measure.star_psf import measure_psf

STAR_FRAMES = 10
#: A given PSF is checked on the fit's sample if its regions are this many input pixels wide, and
#: else on wider ones, in this many frames at most.
CHECKED_SIDE, CHECKED_FRAMES = 36, 16
STAR_CELLS = 1024**2
RESOLUTION_CELLS = 192**2
#: Pixels of all frames together. They give the noise of the sky to about 1.5%.
NOISE_SAMPLES = 160_000
Calibrate = Callable[[Inputs], Calibration]


def calibrate_and_measure(inputs: Inputs, suspects_pattern: bool = False) -> Calibration:
    """All that the tiles share."""
    found = _with_psf(inputs, partial(calibrate_groups, suspects_pattern=suspects_pattern))
    found = replace(found, sample=None)  # which the tiles need not carry
    if inputs.settings.method != "linear":
        return found
    parameters, settings = found.parameters, inputs.settings
    regions = _regions(found, max(NOISE_SAMPLES // len(parameters), 32**2), side=0)
    estimate = solved(Patch(found.frames, parameters, regions), parameters, settings)
    is_given = settings.noise_variance is not None
    return replace(found, noise_law=(NoiseLaw.of_fit if is_given else NoiseLaw.measured)(estimate))


def _with_psf(inputs: Inputs, calibrate: Calibrate) -> Calibration:
    """`calibrate`, measuring the PSF first if the settings ask for that."""
    found = calibrate(inputs)
    if not isinstance(inputs.settings.psf, str):
        return _with_possible_psf(inputs, found, calibrate) if any(inputs.psfs) else found
    psf, sentence = (_from_stars if inputs.settings.psf == "stars" else _from_likelihood)(
        inputs, found
    )
    if psf is not None:
        found = calibrate(replace(inputs, psfs=(psf,) * len(inputs.psfs)))
    return replace(found, notes=(sentence if psf is None else Routine(sentence), *found.notes))


def _with_possible_psf(inputs: Inputs, found: Calibration, calibrate: Calibrate) -> Calibration:
    """Undoing a PSF that is too wide makes rings. So one that the frames contradict is narrowed."""
    estimate = found.sample
    if estimate is None or min(estimate.patch.regions.shape) < CHECKED_SIDE:
        parameters = _near_reference(found)
        parameters = parameters[spaced(len(parameters), CHECKED_FRAMES)]
        patch = Patch(found.frames, parameters, _regions(found, CELLS_TO_REGISTER))
        estimate = restore(patch, parameters, None)
    power = DetailPower(estimate)
    if not power.contradicts_psf():
        return found
    # A picture had better be too smooth. An image to measure is mostly one of stars.
    widest = power.share_for(POINTS)
    used = widest if inputs.settings.method == "linear" else power.share_for(USUAL)
    found = calibrate(replace(inputs, psfs=narrowed(inputs.psfs, used)))
    note = (
        "The frames contradict the PSF: they hold finer detail than it can pass, so it is at most "
        f"{widest:.0%} as wide as given. {used:.0%} of its width was used. Check that it is in "
        "input pixels, and whether it includes the sensor's pixel."
    )
    return replace(found, notes=(note, *found.notes))


def _near_reference(found: Calibration) -> Parameters:
    """The frames of the reference frame's pointing."""
    others = [k for k in range(len(found.parameters)) if k != found.reference]
    near = pointings_of(found.parameters.motion, [found.reference, *others])[0]
    return found.parameters[np.sort(near)]


def _regions(found: Calibration, cells: int, side: int | None = None) -> Regions:
    side = math.isqrt(cells) // 2 if side is None else side
    return choose_regions(found.frames, found.parameters, cells, side, found.reference)


def _from_stars(inputs: Inputs, found: Calibration) -> tuple[PSF | None, str]:
    parameters = _near_reference(found)
    # Frames are blurred relative to the typical one, so that is where the PSF is measured.
    typical = np.argsort(abs(parameters.extra_blur).sum(1))[
        : max(len(parameters) // 2, STAR_FRAMES)
    ]
    some = parameters[np.sort(typical[spaced(len(typical), STAR_FRAMES)])]
    patch = Patch(found.frames, some, _regions(found, STAR_CELLS))
    if some.palette:  # which would pass for a chequerboard
        patch = without_colour(restore(patch, some, 1.0)).patch
    elif some.has_flow:  # it would pass for blur
        patch = restore(patch, some, None).patch
    return measure_psf(Stamps.of(patch, some), some.fill_factor)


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
