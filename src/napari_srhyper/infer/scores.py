"""Each pixel's variance under the noise model, and its squared residual over that."""

from typing import NamedTuple

import numpy as np

from napari_srhyper.data.patch import Patch
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.parameters import Parameters

#: The error of a saturated pixel and of its neighbours, as a share of their height. A profile that
#: is cut off cannot be fitted closely without a crater in it and rings around it.
SATURATED_ERROR = 0.3
#: Taking its own noise out of a stated variance leaves at least this share.
LEAST_STATED = 0.05


class Scores(NamedTuple):
    """`(frame, y, x)`, and zero for invalid pixels. See `Weights` for the first two."""

    precision: np.ndarray
    even: np.ndarray
    scores: np.ndarray
    #: `(frame, y)`: no score in the row is higher.
    highest: np.ndarray


def scores_of(
    residuals: np.ndarray,
    patch: Patch,
    parameters: Parameters,
    unmodelled: np.ndarray,
    slack: np.ndarray,
) -> Scores:
    """`unmodelled` is the `(y, x)` squared contrast. Scores also allow for an error of `slack`."""
    noise, out = parameters.noise, tuple(np.empty_like(residuals) for _ in range(3))
    _score(
        patch.values,
        residuals,
        patch.valid,
        patch.variance,
        patch.near_saturated,
        np.float32(noise.model_error**2) * unmodelled,
        np.square(slack),
        np.column_stack([parameters.gains, parameters.offsets, noise.variances]).astype("f4"),
        np.array([noise.dark, noise.floor, noise.slope, noise.leak], np.float32),
        patch.frames.variance is not None,
        out,
        highest := np.empty(residuals.shape[:2], np.float32),
    )
    return Scores(out[0], out[1], out[2], highest)


@kernel
def _score(
    values: np.ndarray,
    residuals: np.ndarray,
    valid: np.ndarray,
    known: np.ndarray | None,
    saturated: np.ndarray | None,
    model_variance: np.ndarray,
    slack_variance: np.ndarray,
    frames: np.ndarray,
    law_terms: np.ndarray,
    is_stated: bool,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
    highest: np.ndarray,
) -> None:
    """A `known` variance that `is_stated` by the user holds the law already. A flat's does not."""
    dark, floor, slope, leak = law_terms
    precision, even, scores = out
    zero, one = np.float32(0), np.float32(1)
    for k in range(len(values)):
        gain, offset, scale = frames[k]
        black, rise = offset + gain * dark, slope / gain
        for y in range(values.shape[1]):
            for x in range(values.shape[2]):
                residual, height = residuals[k, y, x], values[k, y, x] - black
                law = floor + rise * max(height - residual, zero)
                typical, bound = scale, zero
                if known is not None:
                    least = np.float32(LEAST_STATED) * known[k, y, x]
                    own = max(known[k, y, x] - leak * residual, least)
                    typical *= own / law if is_stated else own
                if saturated is not None:
                    bound = (
                        (np.float32(SATURATED_ERROR) * height) ** 2 if saturated[k, y, x] else zero
                    )
                variance = typical * law + gain * gain * model_variance[y, x] + bound
                # Few photons have a long bright tail, which Bernstein's inequality bounds.
                tail = typical * rise * max(residual, zero) * np.float32(1 / 3)
                score = residual * residual / (variance + gain * gain * slack_variance[y, x] + tail)
                precision[k, y, x] = one / variance if valid[k, y, x] else zero
                even[k, y, x] = one / (typical + bound) if valid[k, y, x] else zero
                scores[k, y, x] = score if valid[k, y, x] else zero
            top = zero
            for x in range(values.shape[2]):
                top = scores[k, y, x] if scores[k, y, x] > top else top
            highest[k, y] = top
