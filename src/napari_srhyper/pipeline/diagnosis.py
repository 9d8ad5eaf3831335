"""What a fit shows to be wrong with the frames or the settings, as notes that name the cause."""

import numpy as np

from napari_srhyper.infer.any_sensor import align
from napari_srhyper.infer.bad_frames import neighbour_covariance
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.flow_evidence import shows_local_motion
from napari_srhyper.infer.term_fit import TermFit
from napari_srhyper.infer.terms import Shifts
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.self_calibration import SelfCalibration

#: The model's error, as a share of the local contrast, from which it costs visible sharpness.
NOTABLE_ERROR = 0.04
#: It must also reach this many times the noise somewhere.
ABOVE_NOISE = 2.0
#: This share of outliers, or correlation of adjacent residuals, may be a scene that moves under
#: the given positions.
NOTABLE_OUTLIERS, NOTABLE_PATTERN = 0.002, 0.05
#: Given positions are contradicted from this error on, in input pixels.
NOTABLE_OFFSET = 0.15


def misfit_notes(estimate: Estimate, given: Parameters | None) -> list[str]:
    """`given` holds all frames' positions, if the user fixed them."""
    error = estimate.parameters.noise.model_error
    if given is not None and len(given) > 1:
        is_suspect = error > NOTABLE_ERROR or len(given) > len(estimate.parameters)
        is_suspect |= bool(estimate.parameters.noise.outlier_rates.mean() > NOTABLE_OUTLIERS)
        is_suspect |= bool(neighbour_covariance(estimate).mean() > NOTABLE_PATTERN)
        if is_suspect or _shifts_pull(estimate):
            offset = _largest_offset(estimate, given)
            if offset > NOTABLE_OFFSET:
                return [notes.contradicted_positions(offset)]
    contrast = estimate.likelihood.contrast
    beside_noise = error**2 * contrast.max() ** 2 * np.median(estimate.parameters.betas)
    if error < NOTABLE_ERROR or beside_noise < ABOVE_NOISE**2:
        return []
    return [notes.misfit(error, shows_local_motion(estimate))]


def pattern_note(sensor: SelfCalibration) -> str:
    if sensor.local is None:
        return notes.VIGNETTING
    return notes.pattern(float(sensor.local.offsets.std() * sensor.fit.estimate.patch.frames.scale))


def _shifts_pull(estimate: Estimate) -> bool:
    """A score test, which spares sound positions the cost of a search."""
    linear = TermFit([Shifts()], estimate, estimate.parameters)
    return bool(linear.needed) and abs(linear.estimates).max() > NOTABLE_OFFSET / 4


def _largest_offset(estimate: Estimate, given: Parameters) -> float:
    found = align(estimate.patch.frames, given.indices, given.motion, turning=False)
    errors = (found.motion.shifts - given.motion.shifts)[found.matched]
    return float(np.hypot(*(errors - np.median(errors, axis=0)).T).max()) if len(errors) else 0.0
