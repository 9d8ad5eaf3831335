"""What a reconstruction gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import repeated
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.errors import InputError
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.psf import PSF
from napari_srhyper.notes import warnings_among
from napari_srhyper.pipeline.settings import Settings

#: Less light than this share rounds to nothing in the summary.
NOTABLE_LIGHT = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A super-resolved image, with all that was estimated on the way.

    Images are in the reference frame's units and levels. Arrays with one entry per frame cover
    every input frame, those that were left out too.
    """

    settings: Settings
    image: np.ndarray
    #: The papers' g. Sample `L*i + l` stands for the box that starts there, so it overlays
    #: `image` when it is moved by `+(L - 1) / 2` output pixels.
    g_sum: np.ndarray
    #: The frames aligned and averaged, with nothing rejected: drizzle with whole drops.
    aligned_mean: np.ndarray
    #: How many frames saw each output pixel. Where it is 0 the image is filled in, not measured.
    coverage: np.ndarray
    #: The reference frame on the output's grid of input-sized pixels.
    reference_frame: np.ndarray
    #: Which pixel (y, x) of an unshifted frame the output starts at.
    origin: tuple[int, int]
    reference: int
    #: The global smoothness, before `alpha_scale`.
    alpha: float
    #: 1 / beta for each frame, in its own units squared, averaged over it. Infinite if left out.
    noise_variance: np.ndarray
    motion: Motion
    #: A frame is `gain * scene + offset`.
    gains: np.ndarray
    offsets: np.ndarray
    #: The FWHM of each frame's Gaussian blur beyond that of the typical frame, in input pixels.
    extra_blur: np.ndarray
    used: np.ndarray
    #: Why each frame was left out or is suspect; empty for a sound frame.
    remarks: tuple[str, ...]
    #: `(n, 3)`: the (frame, y, x) of each pixel that was rejected as an outlier.
    rejected: np.ndarray
    #: The PSF that was given or measured (the reference frame's, if they differ).
    psf: PSF | None
    #: From 0 to 1: how evenly the frames sample the `factor²` sub-pixel phases.
    phase_coverage: float
    #: Plain sentences on what the data could not give, or what had to be corrected.
    notes: tuple[str, ...]
    #: `(iteration, 2)`: alpha and the frames' median noise variance, as they converged.
    history: np.ndarray
    #: The share of the light above the frames' median that was left out as moving or varying.
    varying_light: float = 0.0
    #: One standard deviation per output pixel.
    uncertainty: np.ndarray | None = None
    #: `(draw, y, x)`: images from the posterior, or with method "linear" with fresh noise added.
    draws: np.ndarray | None = None
    #: `(frame, y, x)`: each frame minus its prediction. NaN where the frame was not used.
    residuals: np.ndarray | None = None
    resolution: Resolution | None = None
    #: The dark and flat that were found in the frames, beyond any that were given.
    pattern: SensorPattern | None = None
    #: `(frame, 2, y, x)`: (dy, dx) beyond `motion`, at every eighth pixel of `reference_frame`.
    local_motion: np.ndarray | None = None
    #: Whether the frames gave detail finer than their pixels. None if that was not tested.
    finer_detail: bool | None = None
    #: With method "linear", on odd squares of output pixels: the image of a point on the middle
    #: one, which sums to 1, and the correlation of each one's noise with the middle one's.
    psf_image: np.ndarray | None = None
    noise_correlation: np.ndarray | None = None

    @property
    def shifts(self) -> np.ndarray:
        """`(frame, 2)`: (dy, dx) at each frame's centre, in input pixels."""
        return self.motion.shifts

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes that are more than routine information."""
        return warnings_among(self.notes)

    @property
    def iterations(self) -> int:
        """How many times the hyperparameters were updated."""
        return len(self.history)

    @cached_property
    def zero_order_hold(self) -> np.ndarray:
        """The reference frame with each pixel repeated, on the output grid."""
        return repeated(np.asarray(self.reference_frame), self.settings.factor)

    @property
    def table(self) -> dict[str, list[Any]]:
        """Columns with one row per frame, as the widget, the command line and files show them."""
        count = len(self.used)
        columns = {
            "frame": np.arange(count),
            "used": self.used,
            "dy": self.shifts[:, 0],
            "dx": self.shifts[:, 1],
            "rotation": self.motion.degrees,
            "noise": np.sqrt(self.noise_variance),
            "beta": 1 / self.noise_variance,
            "gain": self.gains,
            "offset": self.offsets,
            "blur": self.extra_blur,
            "rejected": np.bincount(self.rejected[:, 0], minlength=count),
            "remark": np.array(self.remarks),
        }
        return {name: column.tolist() for name, column in columns.items()}

    def aperture_error(self, weights: np.ndarray) -> float:
        """The standard deviation of `(weights * image).sum()`, with method "linear".

        `weights` has the image's shape. The errors add in quadrature, times what the correlation
        of the noise makes of this aperture. That is exact on the sky, and for a whole source.
        """
        if self.noise_correlation is None or self.uncertainty is None:
            raise InputError('Only method="linear" gives aperture errors. Use draws otherwise.')
        if np.shape(weights) != self.image.shape:
            raise InputError(f"The aperture must have the image's shape, {self.image.shape}.")
        if not np.any(weights):
            return 0.0
        box = tuple(slice(used.min(), used.max() + 1) for used in np.nonzero(weights))
        weights = np.asarray(weights, float)[box]
        spread = ndimage.convolve(weights, self.noise_correlation, mode="constant")
        squares = np.sum((weights * self.uncertainty[box]) ** 2)
        return float(np.sqrt(squares * np.vdot(weights, spread) / np.vdot(weights, weights)))

    def summary(self, pixel_size: float = 1.0, unit: str = "input pixels") -> str:
        """One sentence on the run. `pixel_size` is an input pixel's width in `unit`."""
        sentence = (
            f"Used {self.used.sum()} of {len(self.used)} frames at factor {self.settings.factor}"
        )
        if self.resolution is not None:
            sentence += f"; {self.resolution.describe(pixel_size, unit)}"
        elif self.finer_detail is not None:
            amount = "finer detail" if self.finer_detail else "no finer detail"
            sentence += f"; they gave {amount} than the aligned mean"
        if self.varying_light >= NOTABLE_LIGHT:
            sentence += (
                f"; {self.varying_light:.0%} of the light was left out as moving or varying "
                "(it is in the aligned mean, at the rejected pixels)"
            )
        return sentence + "."

    def __repr__(self) -> str:
        return f"<Result {self.image.shape}: {' '.join((self.summary(), *self.notes))}>"
