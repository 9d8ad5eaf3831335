"""What the result says about each input frame, in the user's units."""

from typing import Any

import numpy as np

from napari_srhyper.model.motion import Motion
from napari_srhyper.model.psf import FWHM_PER_SIGMA
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.inputs import Inputs

#: A frame is marked when it is this many times noisier than the typical one,
NOISY = 2
#: or has an extra blur of this FWHM in input pixels,
BLURRED = 1.6
#: or loses this share of its pixels more than others do.
SPOILED = 0.03


def per_frame_columns(inputs: Inputs, found: Calibration, rejected: np.ndarray) -> dict[str, Any]:
    """The attributes of `Result` that have one entry for each frame."""
    frames, count = found.frames, len(found.frames)
    fitted = [found.parameters, *found.rejects]
    start = inputs.motion or Motion.from_shifts(np.zeros((count, 2)), frames.shape)
    terms = max(motion.coefficients.shape[2] for motion in (start, *(c.motion for c in fitted)))
    coefficients = start.with_terms(terms).coefficients
    gains, offsets, blur = np.ones(count), np.zeros(count), np.zeros(count)
    variances, (gain, offset) = np.full(count, np.inf), found.levels
    for part in fitted:
        rows = part.indices
        coefficients[rows] = part.motion.with_terms(terms).coefficients
        gains[rows] = part.gains / gain
        offsets[rows] = (part.offsets - gains[rows] * offset) * frames.scale
        offsets[rows] += (1 - gains[rows]) * frames.centre
        variances[rows] = part.noise.variances * frames.scale**2
        blur[rows] = part.extra_blur[:, :2].mean(1)
    variances *= found.known_variances
    for k, twin in found.twins.items():
        coefficients[k], variances[k] = coefficients[twin], variances[twin]
    used = np.isin(np.arange(count), found.parameters.indices)
    blur = FWHM_PER_SIGMA * np.sqrt(np.maximum(blur - np.median(blur[used]), 0))
    noise = np.sqrt(variances) / gains
    noise /= np.median(noise[used])
    spoiled = np.bincount(rejected[:, 0], minlength=count) / np.prod(frames.shape)
    too_spoiled = SPOILED + 2 * np.median(spoiled)

    def remark(k: int) -> str:
        if k in found.left_out:
            return found.left_out[k]
        if spoiled[k] > too_spoiled:
            return f"{spoiled[k]:.0%} of its pixels rejected"
        if noise[k] > NOISY:
            return f"fits {noise[k]:.1f} times worse than most, so it counts less"
        return "blurrier than most, which is allowed for" if blur[k] > BLURRED else ""

    return {
        "motion": Motion(coefficients, frames.shape),
        "gains": gains,
        "offsets": offsets,
        "extra_blur": blur,
        "noise_variance": variances,
        "used": used,
        "remarks": tuple(map(remark, range(count))),
    }
