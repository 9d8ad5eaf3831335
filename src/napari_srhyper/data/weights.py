"""How much each pixel of a patch counts: masks, variances, noise law, saturation and outliers."""

from enum import Enum, auto

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import over_3x3, robust_sigma
from napari_srhyper.data.outliers import FEWEST_FRAMES, contradicted, far_outside
from napari_srhyper.data.patch import Patch, per_frame

#: The error of a saturated pixel and of its neighbours, as a share of its height. A profile that
#: is cut off cannot be fitted closely without rings around it.
SATURATED, BESIDE_SATURATED = 0.1, 0.3
#: Misfit is shared by neighbouring pixels, so it counts for more than noise of its size.
MISFIT_GAIN = 3


class Follow(Enum):
    """How far the weights follow noise that grows with brightness."""

    #: Bright pixels have stronger detail too, and under one global smoothness lower weights would
    #: flatten the stars.
    NOT = auto()
    #: Only pixels that are noisier than the mean count less. For weak priors, which still suit
    #: the periodic preconditioner then.
    DOWNWARDS = auto()
    FULLY = auto()


class Weights:
    """The diagonal that stands where the papers have beta_k. Calling it multiplies by it."""

    def __init__(self, patch: Patch, calibration: Calibration, find_outliers: bool) -> None:
        self.patch, self.follow = patch, Follow.NOT
        self.find_outliers = find_outliers and len(calibration) >= FEWEST_FRAMES
        self.rejected = np.zeros(patch.valid.shape, bool)
        self.brightness = patch.values
        #: Valid pixels that follow the noise model, and any further variance of a pixel.
        self.sound, self.allowance = patch.valid, None
        if patch.saturated is not None and patch.saturated.any():
            beside = over_3x3(np.logical_or, patch.saturated)
            self.sound = patch.valid & ~beside
            heights = patch.values - min(np.percentile(patch.values[..., ::3, ::3], 5), 0)
            shares = np.where(patch.saturated, SATURATED, BESIDE_SATURATED * beside)
            self.allowance = ((shares * heights) ** 2).astype(np.float32)
        self.refresh(calibration)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return frames * self.values

    @property
    def counted(self) -> np.ndarray:
        return self.sound & ~self.rejected

    def allow(self, variance: np.ndarray, calibration: Calibration) -> None:
        """Expect a further error, on top of the noise."""
        self.allowance = variance if self.allowance is None else self.allowance + variance
        self.refresh(calibration)

    def allow_for_misfit(self, calibration: Calibration, residuals: np.ndarray) -> bool:
        """Trust the frames less wherever they disagree. Returns whether they do anywhere.

        A prior that adapts would otherwise explain the disagreement by false fine detail.
        """
        squares = over_3x3(np.add, np.einsum("wkyx,wkyx->wyx", self(residuals), residuals))
        counts = over_3x3(np.add, self.patch.valid.sum(1, dtype=np.float32)) + 1e-6
        excess = squares / counts - (1.5 + 8 / np.sqrt(counts))
        excess[:, [0, -1]] = excess[:, :, [0, -1]] = 0
        if excess.max() <= 0:
            return False
        excess = over_3x3(np.maximum, np.maximum(excess, 0)) * (
            MISFIT_GAIN / max(1 - calibration.leverage, 0.2)
        )
        self.allow(excess[:, None] / (self.precision + ~self.patch.valid), calibration)
        return True

    def set_follow(self, follow: Follow, calibration: Calibration) -> None:
        self.follow = follow
        if calibration.law is not None:
            self.refresh(calibration)

    def refresh(self, calibration: Calibration) -> None:
        values = self.patch.valid * per_frame(calibration.betas)
        law = None if calibration.law is None else calibration.law(self.brightness)
        variance = law if self.patch.variance is None else self.patch.variance
        #: One over each valid pixel's noise variance.
        self.precision = values if variance is None else values / variance
        if law is None or self.follow is Follow.FULLY:
            values = self.precision
        elif self.follow is Follow.DOWNWARDS:
            values = self.precision * np.minimum(law, 1)
        elif self.patch.variance is not None:
            values = self.precision * law
        if self.allowance is not None:
            values, self.precision = (
                w / (1 + w * self.allowance) for w in (values, self.precision)
            )
        self.values = values * ~self.rejected if self.rejected.any() else values

    def screen(self, calibration: Calibration) -> None:
        """Reject gross outliers too, before an image has a chance to absorb them."""
        if self.find_outliers:
            self.rejected |= far_outside(self.patch, self.precision) & self.sound
            self.refresh(calibration)

    def review(self, calibration: Calibration, residuals: np.ndarray) -> int:
        """Judge every pixel by its residual. Returns how many changed their state."""
        before, precision = self.rejected, self.precision
        if calibration.law is not None:
            self.brightness = self.patch.values - residuals
            if self.patch.variance is None:
                # Few photons have a long bright tail, so a high pixel is judged halfway up to it.
                law = calibration.law
                variance = law(self.brightness) + law.b / 2 * np.maximum(residuals, 0)
                precision = self.sound * per_frame(calibration.betas) / variance
        if self.find_outliers:
            precision = _sharpened(precision, calibration.variances, residuals)
            self.rejected = contradicted(self.patch, residuals, precision, before) & self.sound
            if before.any():  # where too few frames can contradict a pixel, the screening stands
                self.rejected |= before & (self.patch.valid.sum(1, keepdims=True) < FEWEST_FRAMES)
        changed = int(np.count_nonzero(before != self.rejected))
        if changed or calibration.law is not None:
            self.refresh(calibration)
        return changed


def _sharpened(precision: np.ndarray, variances: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Outliers inflate their frame's variance and would hide in it, so it is taken robustly."""
    excess = variances / np.median(variances)
    gains = np.ones(len(variances))
    for k in np.flatnonzero(excess > 1.5):
        scaled = (residuals[:, k] * np.sqrt(precision[:, k]))[precision[:, k] > 0]
        gains[k] = 1 / np.clip(1.3 * robust_sigma(scaled) ** 2, 1 / excess[k], 1)
    return precision * per_frame(gains) if (gains != 1).any() else precision
