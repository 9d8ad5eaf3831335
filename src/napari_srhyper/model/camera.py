"""The camera operator W = D H B: from a scene's spectrum to the frames' pixels."""

from functools import lru_cache

import numpy as np

from napari_srhyper.model.grid import Grid
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.sampling import REACH, ShiftedSampler, WarpedSampler, spline_response


class Camera:
    """Blurs a scene, samples it, and applies each frame's gain.

    Spectra are `(fy, fx)` and frames `(frame, y, x)`. Frame pixel (y, x) is centred on the grid's
    input pixel `(y, x) + pad + displacements`. The pad holds no data, which opens the periodic
    grid's borders. `displacements` is `(frame, 2)`, or `(frame, 2, y, x)` for warps.
    """

    def __init__(
        self,
        grid: Grid,
        optics: Optics,
        displacements: np.ndarray,
        gains: np.ndarray,
        pad: int,
        shape: tuple[int, int],
    ) -> None:
        self.grid, self.count, self.shape = grid, len(gains), shape
        self.displacements = displacements
        factor = grid.factor
        # The kernels do not check their indices, so no sample may leave the grid.
        room = pad - (REACH + 1) / factor
        start = (np.clip(displacements, -room, room) + pad) * factor + (factor - 1) / 2
        self.sampler = (
            ShiftedSampler(start, factor, grid.shape[1])
            if displacements.ndim == 2
            else WarpedSampler(start, factor)
        )
        self.shares = np.ascontiguousarray(optics.mixtures.T * gains, np.float32)
        self.filters, self._conjugates = _filters(grid, optics)

    def forward(self, spectrum: np.ndarray) -> np.ndarray:
        frames = np.zeros((self.count, *self.shape), np.float32)
        self.sampler.sample(self.grid.image(spectrum, self.filters), self.shares, frames)
        return frames

    def adjoint(self, frames: np.ndarray) -> np.ndarray:
        scenes = np.zeros((len(self.shares), *self.grid.fine_shape), np.float32)
        self.sampler.spread(frames, self.shares, scenes)
        parts = self.grid.spectrum(scenes)
        parts *= self._conjugates
        return parts.sum(0) if len(parts) > 1 else parts[0]


@lru_cache(maxsize=4)
def _filters(grid: Grid, optics: Optics) -> tuple[np.ndarray, np.ndarray]:
    """And their conjugates. Both are complex, since numpy is slow to multiply mixed types."""
    spline = np.outer(*(spline_response(f / grid.factor) for f in (grid.fy, grid.fx)))
    filters = (optics.bank(grid) / spline).astype(np.complex64)
    return filters, filters.conj() if filters.imag.any() else filters
