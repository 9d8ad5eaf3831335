"""Resolution by Fourier ring correlation between two independent halves of the frames."""

from dataclasses import dataclass

import numpy as np

THRESHOLD = 1 / 7


@dataclass(frozen=True, eq=False)
class Resolution:
    """Correlation curves, and the finest period that each supports, in input pixels."""

    #: Cycles per input pixel.
    frequencies: np.ndarray
    correlation: np.ndarray
    #: The same for the plainly aligned and averaged frames.
    mean_correlation: np.ndarray
    #: Infinite when the halves share nothing.
    period: float
    mean_period: float
    #: Whether the halves agree up to the output's own pixels, so a larger factor may do better.
    is_grid_limit: bool = False

    def describe(self, pixel_size: float, unit: str) -> str:
        if not np.isfinite(self.period):
            return "the two halves of the frames share no detail"
        ours = f"resolution {self.period * pixel_size:.3g} {unit}"
        if self.is_grid_limit:
            ours += " (the limit of the output grid)"
        if not np.isfinite(self.mean_period):
            return ours
        limited = " (the limit of its pixels)" if self.mean_period <= 2 else ""
        return f"{ours}, against {self.mean_period * pixel_size:.3g} for the aligned mean{limited}"
