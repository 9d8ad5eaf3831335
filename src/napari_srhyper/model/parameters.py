"""All that the model holds besides the scene. It is fitted once, and every tile shares it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from threading import RLock
from typing import Any

import numpy as np

from napari_srhyper.model.blocks import Blocks
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.motion import Motion, is_undithered, phase_coverage
from napari_srhyper.model.noise import Noise
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.palette import Palette
from napari_srhyper.model.psf import PSF

#: A square pixel that is turned by less than this blurs like an upright one.
UPRIGHT_DEGREES = 5
#: The frames' blurs are approximated to this share of the noise, by at most this many of them.
BLUR_ERROR, MOST_RANK = 0.15, 7
PER_FRAME = ("indices", "gains", "offsets", "extra_blur")
_building = RLock()


@dataclass(frozen=True, eq=False)
class Parameters:
    """`frame_k = gains[k] * W_k scene + offsets[k] + noise`, in the units of `Frames.read`.

    W_k blurs by `psfs[k]`, `extra_blur[k]` and the pixel, and samples at `motion[k]`. Arrays have
    one entry for each of the input frames in `indices`.
    """

    indices: np.ndarray
    factor: int
    fill_factor: float
    psfs: tuple[PSF | None, ...]
    motion: Motion
    gains: np.ndarray
    offsets: np.ndarray
    #: `(frame, 3)`: see `Optics`.
    extra_blur: np.ndarray
    noise: Noise
    #: The strength of the papers' prior.
    alpha: float = 1.0
    #: Of a colour scene, in which alpha is the first component's.
    palette: Palette | None = None
    #: Whether the frames have backgrounds of their own, which each patch then fits for itself.
    has_backgrounds: bool = False
    #: The same for local motion, and where a scanner's two-way offset starts from; see `Flow`.
    has_flow: bool = False
    two_way: float = 0.0
    #: Costly tables, which all parameters that derive from these may reuse if they are close.
    tables: dict[Any, Any] = field(default_factory=dict, repr=False)
    _shared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def plain(
        cls,
        indices: np.ndarray,
        factor: int,
        fill_factor: float,
        psfs: tuple[PSF | None, ...],
        motion: Motion,
    ) -> Parameters:
        """Frames that differ in nothing but PSF and position."""
        ones, zeros, blur = np.ones(len(indices)), np.zeros(len(indices)), np.zeros((len(psfs), 3))
        return cls(
            indices, factor, fill_factor, psfs, motion, ones, zeros, blur, Noise(ones, zeros)
        )

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, kept: np.ndarray) -> Parameters:
        """Only the frames at the positions `kept`."""
        parts = {name: getattr(self, name)[kept] for name in (*PER_FRAME, "motion", "noise")}
        return replace(self, psfs=tuple(self.psfs[k] for k in kept), **parts)

    @staticmethod
    def joined(parts: list[Parameters]) -> Parameters:
        """The frames of all `parts`, which share everything else."""
        first, terms = parts[0], max(p.motion.coefficients.shape[2] for p in parts)
        coefficients = np.concatenate([p.motion.with_terms(terms).coefficients for p in parts])
        noise = replace(
            first.noise,
            variances=np.concatenate([p.noise.variances for p in parts]),
            outlier_rates=np.concatenate([p.noise.outlier_rates for p in parts]),
        )
        arrays: dict[str, Any] = {n: np.concatenate([vars(p)[n] for p in parts]) for n in PER_FRAME}
        return replace(
            first,
            psfs=tuple(psf for p in parts for psf in p.psfs),
            motion=Motion(coefficients, first.motion.shape),
            noise=noise,
            **arrays,
        )

    @cached_property
    def optics(self) -> Optics:
        degrees = (self.motion.degrees + 45) % 90 - 45
        degrees[abs(degrees) < UPRIGHT_DEGREES] = 0
        shapes = np.column_stack([self.extra_blur, degrees]).tobytes()
        tolerance = BLUR_ERROR * np.sqrt(self.alpha / np.median(self.betas))
        alike = len(set(self.psfs)) == 1 and not (self.extra_blur.any() or degrees.any())
        octave = 0 if alike else round(np.log2(tolerance))
        return _optics(self.psfs, self.factor, self.fill_factor, shapes, octave)

    @property
    def betas(self) -> np.ndarray:
        """`(frame,)`: each frame's mean precision, in the scene's levels."""
        return self.gains**2 / self.noise.variances

    @property
    def is_shifted(self) -> bool:
        """Whether all of a frame's pixels have the same sub-pixel phase."""
        return self.motion.is_translation and not self.has_flow

    @property
    def phase_coverage(self) -> float:
        """See `motion.phase_coverage`. Local motion gives the frames phases at random."""
        if self.has_flow:
            return len(self) / (len(self) + self.factor**2 - 1)
        return phase_coverage(self.motion, self.factor)

    @property
    def is_undithered(self) -> bool:
        return is_undithered(self.motion) and not self.has_flow

    def blocks(self, grid: Grid, any_phase: bool = False) -> Blocks:
        return Blocks(grid, self.optics, self.motion.shifts, any_phase)

    def shared[T](self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, made once for all tiles."""
        with _building:
            if (key := (build, *arguments)) not in self._shared:
                self._shared[key] = build(self, *arguments)
            return self._shared[key]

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
