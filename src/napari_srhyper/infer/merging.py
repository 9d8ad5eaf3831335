"""Merge any number of frames into a few, one for each sub-pixel phase and class of blur.

A merged frame is what a draft of the scene predicts for it, plus the mean residual of the pixels
that lie nearest to its phase. So the error of binning applies only to the draft's error.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.noise_fit import least_model_error
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.parameters import Parameters

#: Phases along each axis, beyond the factor.
SPARE_PHASES = 2
#: Classes of blur grow by this factor in `FINEST_BLUR + variance`, in input pixels squared.
BLUR_RATIO, FINEST_BLUR, MOST_CLASSES = 1.7, 0.3, 6
#: Frames of one phase share the grid's error, so this much of it stays however many there are.
SAME_PHASE = 0.5


@dataclass(frozen=True, eq=False)
class Bins:
    """Which merged frame each pixel goes to. All tiles share it."""

    #: `(frame, phase y, phase x)`. A phase that a frame has no pixel at may have any bin.
    table: np.ndarray
    #: Of the merged frames, in the scene's levels.
    parameters: Parameters

    @classmethod
    def of(cls, frames: Parameters) -> Bins:
        side, count, betas = frames.factor + SPARE_PHASES, len(frames), frames.betas
        widths = frames.extra_blur[:, :2].mean(1).clip(0)
        classes = np.minimum(np.log1p(widths / FINEST_BLUR) // np.log(BLUR_RATIO), MOST_CLASSES - 1)
        kinds = {psf: i for i, psf in enumerate(dict.fromkeys(frames.psfs))}
        classes += MOST_CLASSES * np.array([kinds[psf] for psf in frames.psfs])
        if frames.is_shifted:
            shifts = frames.motion.shifts - frames.motion.shifts.round()
            phases, owners = np.minimum((shifts + 0.5) * side // 1, side - 1), np.arange(count)
        else:
            phases = np.tile(np.indices((side, side)).reshape(2, -1).T, (count, 1))
            shifts, owners = (phases + 0.5) / side - 0.5, np.arange(count).repeat(side**2)
        keys = (classes[owners] * side + phases[:, 0]) * side + phases[:, 1]
        _, firsts, bins = np.unique(keys, return_index=True, return_inverse=True)
        shares = betas[owners] * count / len(owners)
        totals = np.bincount(bins, shares)

        def means(values: np.ndarray) -> np.ndarray:
            return np.column_stack([np.bincount(bins, shares * v) / totals for v in values.T])

        psfs = tuple(frames.psfs[k] for k in owners[firsts])
        motion = Motion.from_shifts(means(shifts), frames.motion.shape)
        merged = Parameters.plain(
            np.arange(len(psfs)), frames.factor, frames.fill_factor, psfs, motion
        )
        unaveraged = SAME_PHASE * least_model_error(frames.factor)
        fewer = np.sqrt(len(psfs) / count)
        noise = replace(
            frames.noise,
            variances=1 / totals,
            outlier_rates=0 * totals,
            model_error=max(frames.noise.model_error * fewer, unaveraged),
            shared_error=frames.noise.shared_error * fewer,
            leak=0.0,
            has_outliers=False,
        )
        merged = replace(
            merged,
            extra_blur=means(frames.extra_blur[owners]),
            noise=noise,
            alpha=frames.alpha,
        )
        table = bins.reshape(count, -1) * np.ones(side**2, int)
        return cls(table.reshape(count, side, side), merged)


class Merger:
    """The sums for one tile."""

    def __init__(self, bins: Bins, draft: Estimate) -> None:
        self.bins, self.draft = bins, draft
        self.sums = np.zeros((len(bins.parameters), 2, *draft.patch.shape), np.float32)

    def add(self, batch: Estimate, positions: np.ndarray, rejected: np.ndarray) -> None:
        """`batch` holds the frames at these `positions`, with their residuals from the draft."""
        moves = batch.camera.displacements.astype(np.float32)
        gains = per_frame(batch.parameters.gains)
        _add_by_phase(
            batch.likelihood.censored(batch.residuals) / gains,
            batch.weights.even * ~rejected * gains**2,
            moves if moves.ndim == 4 else moves[:, :, None, None],
            self.bins.table[positions],
            self.sums,
        )

    def frames(self) -> Frames:
        patch, merged = self.draft.patch, self.bins.parameters
        camera = Camera(
            patch.grid, merged.optics, merged.motion.shifts, merged.gains, patch.pad, patch.shape
        )
        sums, weights = self.sums.swapaxes(0, 1)
        values = camera.forward(self.draft.spectrum) + sums / (weights + 1e-30)
        # As a flat, each cell's weight scales the noise law. A stated variance would replace it.
        flat = np.sqrt(weights * per_frame(merged.noise.variances))
        return Frames(values * flat, flat=flat, corner=tuple(patch.regions.corners[0]))


@kernel
def _add_by_phase(
    residuals: np.ndarray,
    weights: np.ndarray,
    moves: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """`moves` is `(frame, 2, y, x)`, or `(frame, 2, 1, 1)` if a frame's pixels all share theirs."""
    count, height, width = residuals.shape
    side, run = table.shape[1], width if moves.shape[3] == 1 else 1
    for k in range(count):
        for y in range(height):
            for first in range(0, width, run):
                down, across = moves[k, :, min(y, moves.shape[2] - 1), first]
                dy, i = divmod(int(np.floor((down + 0.5) * side)), side)
                dx, j = divmod(int(np.floor((across + 0.5) * side)), side)
                if run > 1:
                    dy = dx = 0
                if 0 <= y + dy < height and 0 <= first + dx < width:
                    sums = out[table[k, i, j], :, y + dy, first + dx :]
                    for x in range(run):
                        sums[0, x] += weights[k, y, first + x] * residuals[k, y, first + x]
                        sums[1, x] += weights[k, y, first + x]
