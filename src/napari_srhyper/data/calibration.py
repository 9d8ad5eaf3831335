"""All that is known of the camera and the scene's smoothness, shared by every tile."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from napari_srhyper.data.noise_law import NoiseLaw
from napari_srhyper.model.blocks import Blocks
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.psf import PSF

#: A square pixel that is turned by less than this blurs like an upright one.
UPRIGHT_DEGREES = 5
#: The frames' blurs are approximated to this share of the noise, by at most this many of them.
BLUR_ERROR, MOST_RANK = 0.15, 7
T = TypeVar("T")
_building = Lock()


@dataclass(frozen=True, eq=False)
class Calibration:
    """Arrays have one entry for each frame in `indices`. Levels are those of `Frames.read`."""

    indices: np.ndarray
    factor: int
    fill_factor: float
    psfs: tuple[PSF | None, ...]
    motion: Motion
    #: A frame is `gain * scene + offset`.
    gains: np.ndarray
    offsets: np.ndarray
    #: `(frame, 3)`: see `Optics`.
    extra_blur: np.ndarray
    #: 1 / beta, in the scene's units.
    variances: np.ndarray
    alpha: float = 1.0
    law: NoiseLaw | None = None
    #: The share of a typical pixel's noise that the image follows.
    leverage: float = 0.0
    #: How many times more unresolved detail the scene has than the usual one.
    hidden_detail: float = 1.0
    _shared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def plain(
        cls,
        indices: np.ndarray,
        factor: int,
        fill_factor: float,
        psfs: tuple[PSF | None, ...],
        motion: Motion,
    ) -> "Calibration":
        """Frames that differ in nothing but PSF and position."""
        ones, zeros = np.ones(len(indices)), np.zeros(len(indices))
        return cls(
            indices, factor, fill_factor, psfs, motion, ones, zeros, np.zeros((len(ones), 3)), ones
        )

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, kept: np.ndarray) -> "Calibration":
        """Only the frames at the positions `kept`."""
        per_frame = ("indices", "motion", "gains", "offsets", "extra_blur", "variances")
        parts = {name: getattr(self, name)[kept] for name in per_frame}
        return replace(self, psfs=tuple(self.psfs[k] for k in kept), **parts)

    def relevelled(self, gains: np.ndarray, offsets: np.ndarray) -> "Calibration":
        """With further gains and offsets, in the scene's levels."""
        return replace(self, gains=self.gains * gains, offsets=self.offsets + self.gains * offsets)

    def referred_to(self, anchor: "Calibration", target: Motion | None) -> "Calibration":
        """In the levels of `anchor`'s one frame, and on the grid where it lies at `target`."""
        gain, offset = float(anchor.gains[0]), float(anchor.offsets[0])
        return replace(
            self,
            motion=self.motion.anchored(anchor.motion, target) if target else self.motion,
            gains=self.gains / gain,
            offsets=self.offsets - self.gains / gain * offset,
            variances=self.variances * gain**2,
            alpha=self.alpha / gain**2,
            law=self.law and self.law.relevelled(gain, offset),
        )

    @cached_property
    def optics(self) -> Optics:
        degrees = (self.motion.degrees + 45) % 90 - 45
        degrees[abs(degrees) < UPRIGHT_DEGREES] = 0
        shapes = np.column_stack([self.extra_blur, degrees]).tobytes()
        tolerance = BLUR_ERROR * np.sqrt(self.alpha * np.median(self.variances))
        alike = len(set(self.psfs)) == 1 and not (self.extra_blur.any() or degrees.any())
        octave = 0 if alike else round(np.log2(tolerance))
        return _optics(self.psfs, self.factor, self.fill_factor, shapes, octave)

    @property
    def betas(self) -> np.ndarray:
        return 1 / self.variances

    def resembles(self, other: "Calibration") -> bool:
        """Whether the two have nearly the same Q, up to a factor."""
        return (
            len(self) == len(other)
            and self.motion.is_translation == other.motion.is_translation
            and abs(self.motion.shifts - other.motion.shifts).max() < 0.01
            and abs(self.extra_blur - other.extra_blur).max() < 0.01
            and np.ptp(ratios := np.log(self.betas / other.betas)) < 0.4
            and abs(np.log(self.alpha / other.alpha) - ratios.mean()) < 0.5
        )

    def blocks(self, grid: Grid, any_phase: bool = False) -> Blocks:
        return Blocks(grid, self.optics, self.motion.shifts, any_phase)

    def shared(self, build: Callable[["Calibration", Grid], T], grid: Grid) -> T:
        """`build(self, grid)`, made once for all tiles of a size."""
        with _building:
            if (build, grid) not in self._shared:
                self._shared[build, grid] = build(self, grid)
            return self._shared[build, grid]

    def data_spectrum(self, grid: Grid) -> np.ndarray:
        """The data's precision at each frequency: the diagonal of `sum_k beta_k W_k^T W_k`."""
        mixtures, bank = self.optics.mixtures, self.optics.bank(grid)
        mixed = np.tensordot((mixtures.T * self.betas) @ mixtures, bank, 1)
        return np.maximum((bank.conj() * mixed).real.sum(0), 0) / self.factor**2


@lru_cache(maxsize=2)
def _optics(
    psfs: tuple[PSF | None, ...], factor: int, fill_factor: float, shapes: bytes, octave: int
) -> Optics:
    """Most rounds of a fit leave the blurs alone, and so keep their tables."""
    table = np.frombuffer(shapes).reshape(-1, 4)
    return Optics(psfs, factor, fill_factor, table[:, :3], table[:, 3], 2.0**octave, MOST_RANK)
