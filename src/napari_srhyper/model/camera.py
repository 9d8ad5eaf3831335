"""The camera operator W = D H B: from a scene's spectrum to the frames' pixels."""

from functools import lru_cache

import numpy as np

from napari_srhyper.model.grid import Grid
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.sampling import REACH, ShiftedSampler, WarpedSampler, spline_response


class Camera:
    """Blurs windows of a scene and samples them.

    Spectra are `(window, fy, fx)` and frames `(window, frame, y, x)`. Frame pixel (y, x) is centred
    on the grid's input pixel `(y, x) + pad + offsets`. The pad holds no data, which opens the
    periodic grid's borders. `offsets` is `(frame, 2)`, or `(window, frame, 2, y, x)` for warps.
    """

    def __init__(
        self, grid: Grid, optics: Optics, offsets: np.ndarray, pad: int, shape: tuple[int, int]
    ) -> None:
        self.grid, self.shape, self.offsets = grid, shape, offsets
        factor = grid.factor
        # The kernels do not check their indices, so no sample may leave the grid.
        room = pad - (REACH + 1) / factor
        start = (np.clip(offsets, -room, room) + pad) * factor + (factor - 1) / 2
        self.sampler = (
            ShiftedSampler(start, factor, grid.shape[1])
            if offsets.ndim == 2
            else WarpedSampler(start, factor)
        )
        self.shares = np.ascontiguousarray(optics.mixtures.T, np.float32)
        self.filters = _filters(grid, optics)[:, None]

    def farthest(self, valid: np.ndarray) -> float:
        """The largest offset of any `valid` sample."""
        offsets = self.offsets if self.offsets.ndim == 2 else self.offsets * valid[:, :, None]
        return float(abs(offsets).max())

    def forward(self, spectra: np.ndarray) -> np.ndarray:
        frames = np.zeros((len(spectra), self.shares.shape[1], *self.shape), np.float32)
        self.sampler.sample(self.grid.image(spectra, self.filters), self.shares, frames)
        return frames

    def adjoint(self, frames: np.ndarray) -> np.ndarray:
        scenes = np.zeros((len(self.shares), len(frames), *self.grid.fine_shape), np.float32)
        self.sampler.spread(frames, self.shares, scenes)
        parts = self.grid.spectrum(scenes)
        parts *= self.filters.conj()
        return parts.sum(0) if len(parts) > 1 else parts[0]


@lru_cache(maxsize=4)
def _filters(grid: Grid, optics: Optics) -> np.ndarray:
    spline = np.outer(*(spline_response(f / grid.factor) for f in (grid.fy, grid.fx)))
    filters = optics.bank(grid) / spline
    return filters.astype(np.complex64 if np.iscomplexobj(filters) else np.float32)
