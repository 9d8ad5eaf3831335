"""How much each pixel of a patch counts: masks, variances, noise law, saturation and outliers."""

import numpy as np

from napari_srhyper.estimate.calibration import Calibration
from napari_srhyper.estimate.filters import over_3x3
from napari_srhyper.estimate.outliers import FEWEST_FRAMES, Envelope, contradicted
from napari_srhyper.estimate.patch import Patch, per_frame
from napari_srhyper.estimate.solver import Scene


class Weights:
    """The diagonal that stands where the papers have beta_k. Calling it multiplies by it.

    Under one global smoothness, bright pixels keep their full weight although they are noisier:
    their detail is stronger too, and lower weights would let the prior flatten the stars.
    `follow_brightness` is for priors that adapt to that detail.
    """

    def __init__(self, patch: Patch, calibration: Calibration, find_outliers: bool) -> None:
        self.patch, self.follow_brightness = patch, False
        self.find_outliers = find_outliers and len(calibration) >= FEWEST_FRAMES
        self.rejected = np.zeros(patch.valid.shape, bool)
        #: Saturated pixels that the image already exceeds, and that so say nothing more.
        self.exceeded = patch.saturated if np.any(patch.saturated) else None
        self.brightness = patch.values
        self.refresh(calibration)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return frames * self.values

    @property
    def counted(self) -> np.ndarray:
        counted = self.patch.valid & ~self.rejected
        return counted if self.exceeded is None else counted & ~self.exceeded

    def refresh(self, calibration: Calibration) -> None:
        values = self.patch.valid * per_frame(1 / calibration.variances)
        law = None if calibration.law is None else calibration.law(self.brightness)
        variance = law if self.patch.variance is None else self.patch.variance
        #: One over each valid pixel's noise variance.
        self.precision = values if variance is None else values / variance
        if law is None or self.follow_brightness:
            values = self.precision
        elif self.patch.variance is not None:
            values = self.precision * law
        everything = self.exceeded is None and not self.rejected.any()
        self.values = values if everything else values * self.counted

    def screen(self, calibration: Calibration) -> None:
        """Reject gross outliers, before an image has a chance to absorb them."""
        if self.find_outliers:
            self.rejected = Envelope(self.patch).far_outside(self.patch, self.precision)
            self.refresh(calibration)

    def review(self, calibration: Calibration, scene: Scene) -> int:
        """Judge every pixel against `scene`. Returns how many changed their state."""
        before = self.counted
        if calibration.law is not None:
            self.brightness = self.patch.values - scene.residuals
            self.refresh(calibration)
        if self.exceeded is not None:
            self.exceeded = self.patch.saturated & (scene.residuals < 0)
        if self.find_outliers:
            self.rejected = contradicted(self.patch, scene.residuals, self.precision, self.rejected)
            if self.exceeded is not None:
                self.rejected &= ~over_3x3(np.logical_or, self.patch.saturated)
        changed = np.count_nonzero(before != self.counted)
        if changed:
            self.refresh(calibration)
        return int(changed)
