"""What a tile's frames give besides the image: baselines, coverage and rejected pixels."""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.data.filters import neighbours, repeated
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.restoration import varying
from napari_srhyper.measure.aligned_mean import aligned_mean
from napari_srhyper.measure.g_sum import g_sum
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.tiling import Tile


@dataclass(eq=False)
class Tally:
    """Of all frames, or of one batch. Maps cover the tile's whole region."""

    #: How many frames have a usable pixel in each cell, and how many of those are saturated.
    coverage: np.ndarray
    saturated: np.ndarray
    #: The cells that lie outside every frame.
    outside: np.ndarray
    #: The g-sum and the aligned mean, by their names in `Result`. NaN where there are no data.
    baselines: dict[str, np.ndarray]
    #: `(n, 3)` frame pixels.
    rejected: list[np.ndarray]
    #: The light that was left out as varying, summed over the frames.
    lost: float
    #: `(frame, 2, y, x)`, at `Tile.sparse`.
    flows: list[np.ndarray]

    @classmethod
    def of(
        cls, estimate: Estimate, tile: Tile, rejects: bool, is_movie: bool
    ) -> tuple[Tally, np.ndarray]:
        """Also the `(frame, y, x)` pixels that are rejected."""
        patch, parameters = estimate.patch, estimate.parameters
        rejected = estimate.weights.outliers & rejects
        left_out = varying(estimate) if rejects else rejected
        if is_movie:
            rejected, left_out = rejected & ~left_out, np.zeros_like(left_out)
        usable = patch.valid & ~rejected
        coverage = usable.sum(0, dtype=np.uint16)
        saturated = np.zeros_like(coverage)
        if patch.saturated is not None:
            saturated = (patch.saturated & usable).sum(0, dtype=np.uint16)
        core = (slice(None), *tile.source)
        tally = cls(
            coverage,
            saturated,
            _outside(patch, parameters, coverage == 0),
            baselines_of(patch, parameters, usable),
            [frame_pixels(estimate, tile, rejected)],
            float(abs(estimate.residuals[core][left_out[core]]).sum(dtype=float)),
            [] if patch.flow is None else [_sparse_flow(patch.flow.field, tile)],
        )
        return tally, rejected

    def add(self, later: Tally) -> Tally:
        total = self.coverage + later.coverage
        share = (later.coverage / np.maximum(total, 1)).astype(np.float32)
        for name, new in later.baselines.items():
            old, factor = self.baselines[name], len(new) // len(share)
            mean = old + repeated(share, factor) * (new - old)
            self.baselines[name] = np.where(np.isnan(mean), np.fmax(old, new), mean)
        self.coverage, self.saturated = total, self.saturated + later.saturated
        self.outside &= later.outside
        self.rejected += later.rejected
        self.lost += later.lost
        self.flows += later.flows
        return self


def baselines_of(patch: Patch, parameters: Parameters, usable: np.ndarray) -> dict[str, np.ndarray]:
    moves, values = patch.displacements(parameters.motion), in_scene_levels(patch, parameters)
    return {
        "g_sum": g_sum(values, usable, moves, parameters.factor),
        "aligned_mean": aligned_mean(patch, parameters, moves),
    }


def frame_pixels(estimate: Estimate, tile: Tile, chosen: np.ndarray) -> np.ndarray:
    """`(n, 3)`: the input frame and sensor pixel of the `chosen` samples that the tile supplies."""
    core = chosen[(slice(None), *tile.source)]
    frame, y, x = np.unravel_index(np.flatnonzero(core), core.shape)
    pixels = estimate.patch.pixels(frame, y + tile.source[0].start, x + tile.source[1].start)
    return np.column_stack([estimate.parameters.indices[frame], pixels])


def in_scene_levels(patch: Patch, parameters: Parameters) -> np.ndarray:
    gains, offsets = parameters.gains, parameters.offsets
    is_level = (gains == 1).all() and not offsets.any()
    return patch.values if is_level else (patch.values - per_frame(offsets)) / per_frame(gains)


def _sparse_flow(field: np.ndarray, tile: Tile) -> np.ndarray:
    """Each row counts as much as its two neighbours, so that a two-way offset cancels."""
    rows, columns = tile.sparse
    above, below = neighbours(field[..., columns], -2)
    return (field[..., rows, columns] / 2 + (above + below)[..., rows, :] / 4).astype(np.float32)


def _outside(patch: Patch, parameters: Parameters, cells: np.ndarray) -> np.ndarray:
    """Those of the `(y, x)` cells that no frame reaches."""
    where, outside = np.nonzero(cells), cells.copy()
    batches = len(parameters) * len(where[0]) // cells.size + 1  # each about the size of a frame
    for frames in np.array_split(np.arange(len(parameters)), batches):
        y, x = np.moveaxis(patch.pixels(frames[:, None], *where), -1, 0)
        height, width = parameters.motion.shape
        outside[where] &= ((y < 0) | (y >= height) | (x < 0) | (x >= width)).all(0)
    return outside
