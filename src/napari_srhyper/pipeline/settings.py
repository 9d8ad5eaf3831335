"""Every choice that a reconstruction takes, with its default and its check."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from napari_srhyper.errors import InputError
from napari_srhyper.model.bayer import MOSAICS, NO_MOSAIC

if TYPE_CHECKING:  # the command line reads the defaults without loading the numerics
    import numpy as np

    from napari_srhyper.model.motion import Motion
    from napari_srhyper.model.psf import PSF

METHODS = ("adaptive", "linear", "sar", "published")
EXTENTS = ("reference", "union")
MEASURED_PSFS = ("stars", "likelihood")
CORRECTIONS = (
    "outliers",
    "bad_frames",
    "levels",
    "photon_noise",
    "frame_blur",
    "rotation",
    "local_motion",
    "backgrounds",
    "pattern",
)
MAX_FACTOR = 8


@dataclass(frozen=True)
class Area:
    """An extent of `shape` input pixels, from the pixel `origin` (y, x) of an unshifted frame."""

    origin: tuple[int, int]
    shape: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Settings:
    """The options of `reconstruct`. Lengths are in input pixels.

    Attributes
    ----------
    factor
        Output pixels per input pixel along each axis, 1 to 8.
    psf
        The optical blur: one PSF, one per frame, None (the sensor pixel only), "stars" (measure
        it on stars or beads in the frames) or "likelihood" (fit a Gaussian's width).
    shifts
        None (estimate them), "grid" (the papers' sensor array), `(frame, 2)` shifts (dy, dx),
        `(frame, 2 or 3, 3)` affine matrices on (y, x, 1), or a `Motion`. Frame k's pixel (y, x)
        sees what an unshifted frame sees at (y + dy, x + dx).
    refine
        Take `shifts` as starting positions, and refine them from the data.
    method
        "adaptive" (the sharpest picture), "linear" (one to measure: every source has the same
        known PSF, and errors come with it), "sar" (one global smoothness; fastest) or
        "published" (the papers).
    reference
        The frame whose position and levels the result keeps. None: the first usable one.
    exclude
        Frames to leave out.
    extent
        "reference" covers an unshifted frame, "union" all that any frame saw, an `Area` itself.
    fill_factor
        The light-sensitive share of a sensor pixel's area.
    saturation
        Values at or above it only bound the scene from below. None: found from the frames.
    mosaic
        The colour filters of raw frames: "RGGB", "BGGR", "GRBG" or "GBRG", or "none" for frames
        without. None: as the stack states, or else recognised from the frames.
    alpha, noise_variance
        Fix the global smoothness, or the noise (one value, or one per frame), instead of
        estimating it. The adaptive prior only starts from alpha; `alpha_scale` acts on it.
    alpha_scale
        Multiplies the smoothness that is used for the image.
    noise_groups
        "frame" (a beta each), "shared", or one label per frame: equal labels share a beta.
    output_psf
        Give the scene as this PSF would show it. With "linear", None keeps the optics' blur and
        sharpens the pixels' only.
    outliers, bad_frames, levels, photon_noise, frame_blur, rotation
        The corrections. Each acts only when the data call for it; False switches it off.
    local_motion, backgrounds, pattern
        Three more: seeing or a scanner's motion, what each frame adds, what stays on the sensor.
    uncertainty, resolution, residuals
        Also compute these parts of the result.
    draws
        How many images to draw from the posterior, or with "linear" from the noise, for the
        errors of any measurement.
    """

    factor: int = 2
    psf: PSF | Sequence[PSF | None] | str | None = None
    shifts: np.ndarray | Motion | str | None = None
    refine: bool = False
    method: str = METHODS[0]
    reference: int | None = None
    exclude: Sequence[int] = ()
    extent: str | Area = EXTENTS[0]
    fill_factor: float = 1.0
    saturation: float | None = None
    mosaic: str | None = None
    alpha: float | None = None
    alpha_scale: float = 1.0
    noise_variance: float | Sequence[float] | None = None
    noise_groups: str | Sequence[int | str] = "frame"
    output_psf: PSF | None = None
    outliers: bool = True
    bad_frames: bool = True
    levels: bool = True
    photon_noise: bool = True
    frame_blur: bool = True
    rotation: bool = True
    local_motion: bool = True
    backgrounds: bool = True
    pattern: bool = True
    uncertainty: bool = False
    resolution: bool = False
    residuals: bool = False
    draws: int = 0

    def __post_init__(self) -> None:
        _require_whole("factor", self.factor, 1, MAX_FACTOR)
        _require_whole("number of draws", self.draws, 0, 1000)
        _require_choice("method", self.method, METHODS)
        if not isinstance(self.extent, Area):
            _require_choice("extent", self.extent, EXTENTS)
        for name, choices in (
            ("psf", MEASURED_PSFS),
            ("shifts", ("grid",)),
            ("noise_groups", ("frame", "shared")),
        ):
            if isinstance(value := getattr(self, name), str):
                _require_choice(name, value, choices)
        if self.mosaic is not None:
            _require_choice("mosaic", self.mosaic, (*MOSAICS, NO_MOSAIC))
        _require_positive("alpha_scale", self.alpha_scale)
        _require_positive("fill_factor", self.fill_factor, 1)
        if self.alpha is not None:
            _require_positive("alpha", self.alpha)
        if self.saturation is not None and (
            not isinstance(self.saturation, Real) or math.isnan(self.saturation)
        ):
            raise InputError(f"The saturation must be a number, not {self.saturation!r}.")

    @property
    def has_uncertainty(self) -> bool:
        """An image to measure always comes with its errors."""
        return self.uncertainty or self.method == "linear"


def _require_whole(name: str, value: Any, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        value_fits = False
    else:
        value_fits = lowest <= int(value) <= highest
    if not value_fits:
        raise InputError(
            f"The {name} must be a whole number from {lowest} to {highest}, not {value!r}."
        )


def _require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. Use {' or '.join(map(repr, choices))}.")


def _require_positive(name: str, value: Any, highest: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 < float(value) <= highest):
        limit = f" and at most {highest}" if math.isfinite(highest) else ""
        raise InputError(f"{name} must be a number above zero{limit}, not {value!r}.")
