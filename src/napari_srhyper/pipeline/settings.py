"""Every choice that a reconstruction takes, with its default and its check."""

from __future__ import annotations  # `io/settings_file.py` reads them as text

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from napari_srhyper.errors import InputError
from napari_srhyper.model.bayer import MOSAICS, NO_MOSAIC

if TYPE_CHECKING:  # not lazy, since a dataclass looks its fields' types up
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
MAX_DRAWS = 1000
_SWITCHES = (*CORRECTIONS, "refine", "uncertainty", "resolution", "residuals")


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
        "frame" (a noise level each), "shared", or a label per frame: equal labels share a level.
    output_psf
        Give the scene as this PSF would show it. With "linear", None keeps the optics' blur and
        sharpens the pixels' only.
    outliers, bad_frames, levels, photon_noise, frame_blur, rotation
        The corrections. Each acts only when the data call for it; False switches it off.
    local_motion, backgrounds, pattern
        Likewise: motion within a frame, each frame's own background, and the sensor's pattern.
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
        require_whole("factor", self.factor, 1, MAX_FACTOR)
        require_whole("number of draws", self.draws, 0, MAX_DRAWS)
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
        # These are kept in the form that a settings file can hold.
        for name in _SWITCHES:
            _require_choice(name, value := getattr(self, name), (True, False))
            object.__setattr__(self, name, bool(value))
        if isinstance(self.exclude, str) or not isinstance(self.exclude, Iterable):
            raise InputError(f"exclude must be a list of frames, like [3], not {self.exclude!r}.")
        object.__setattr__(self, "exclude", tuple(self.exclude))

    @property
    def has_uncertainty(self) -> bool:
        """An image to measure always comes with its errors."""
        return self.uncertainty or self.method == "linear"

    def kept_frames(self, count: int) -> list[int]:
        """Those of `count` frames that are not excluded."""
        return [k for k in range(count) if k not in self.exclude]

    def reference_among(self, frames: Sequence[int]) -> int:
        """The reference frame if it is one of `frames`, and else the first of them."""
        return next((k for k in frames if k == self.reference), frames[0])


def require_whole(name: str, value: Any, lowest: int, highest: int, kind: str = "number") -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and lowest <= value <= highest):
        raise InputError(
            f"The {name} must be a whole {kind} from {lowest} to {highest}, not {value!r}."
        )


def _require_choice(name: str, value: Any, choices: Sequence[object]) -> None:
    if not (isinstance(value, Hashable) and value in choices):
        raise InputError(f"{name} cannot be {value!r}. Use {' or '.join(map(repr, choices))}.")


def _require_positive(name: str, value: Any, highest: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 < float(value) <= highest):
        limit = f" and at most {highest}" if math.isfinite(highest) else ""
        raise InputError(f"{name} must be a number above zero{limit}, not {value!r}.")
