"""The parameters of the likelihood. `infer/likelihood.py` applies them."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Noise:
    """A pixel of frame k has the variance `variances[k] * law + (model_error * contrast)²`.

    The law is `floor + slope * max(brightness - dark, 0)`, for read and photon noise, and has the
    mean 1. Brightness and contrast are the scene's.
    """

    #: `(frame,)`: the papers' 1 / beta, in each frame's own levels.
    variances: np.ndarray
    #: `(frame,)`: the share of each frame's pixels that are outliers.
    outlier_rates: np.ndarray
    dark: float = 0.0
    floor: float = 1.0
    slope: float = 0.0
    #: What the model misses, as a share of the scene's range within 3 x 3 input pixels.
    model_error: float = 0.0
    #: How much a stated variance rises with its own pixel's noise. It does if it was computed
    #: from the pixel's value, and weights that followed it would lower the sky.
    leak: float = 0.0
    #: Like `model_error`, but what the image must allow for since it does not average out.
    shared_error: float = 0.0
    #: False for frames that were judged already, or whose pattern would pass for outliers.
    has_outliers: bool = True

    def __getitem__(self, frames: np.ndarray) -> Noise:
        return replace(
            self, variances=self.variances[frames], outlier_rates=self.outlier_rates[frames]
        )
