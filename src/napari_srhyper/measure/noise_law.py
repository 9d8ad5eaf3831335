"""Read and photon noise for error bars, from how the frames' sums over small blocks differ.

The fit's own noise serves to weight pixels. At a star it is hardly known from few frames, since the
image follows nearly all of it. But a sum over a block is free of aliasing, and the image follows
just the frames' mean of it. With s a frame's share in that mean,

    E[(sum of a frame's residuals less the mean's)²] = sum of (1 - s) * variance.

Adjoining blocks are subtracted, so that a background in which the frames differ drops out. A source
that lies across a block's rim does alias, as does one with a gap. Such blocks count less.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import optimize

from napari_srhyper.data.filters import over_3x3
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import scene_as_seen

#: A block's weights along each axis. It holds an undersampled star, and its rim hardly aliases.
WINDOW = np.array([0.25, 0.8, 1, 1, 0.8, 0.25])
#: Blocks overlap, so that each star is near the middle of one.
STEP = 3
#: What aliasing may leave on a rim, as a share of the contrast there: several times the usual.
RIM_ERROR = 0.03
#: With fewer blocks to spare, the fit's own noise is the better known.
FEWEST_BLOCKS = 200
#: A squared sum counts if it is below this many times its expectation, which costs noise 0.7%.
#: Beyond lie cosmic rays that hid in stars, and light that varies.
LONGEST_TAIL = 12.0
REWEIGHTINGS = 6


@dataclass(frozen=True)
class NoiseLaw:
    """The variance is a sum of `_parts`, each multiplied by its strength."""

    strengths: tuple[float, ...]

    def variances(self, estimate: Estimate) -> np.ndarray:
        """`(frame, y, x)`, in each frame's own levels."""
        return np.tensordot(np.array(self.strengths, np.float32), _parts(estimate), 1)

    @classmethod
    def of_fit(cls, estimate: Estimate) -> NoiseLaw:
        noise, is_stated = estimate.parameters.noise, estimate.patch.frames.variance is not None
        return cls((1.0, 0.0, 0.0) if is_stated else (noise.floor, noise.slope, 0.0))

    @classmethod
    def measured(cls, estimate: Estimate) -> NoiseLaw:
        patch, gains = estimate.patch, per_frame(estimate.parameters.gains)
        weights = estimate.weights.even * ~estimate.weights.outliers * gains**2
        if patch.saturated is not None:
            weights *= ~over_3x3(np.logical_or, patch.saturated)
        shares = weights / (weights.sum(0) + np.float32(1e-30))
        spare, start = (1 - shares) * (weights > 0), cls.of_fit(estimate)
        if spare.sum() < FEWEST_BLOCKS * WINDOW.sum() ** 2 or min(patch.shape) < 2 * len(WINDOW):
            return start
        misses = estimate.residuals - gains * (shares * estimate.residuals / gains).sum(0)
        used = np.minimum(*_blocks(spare, WINDOW)) > WINDOW.sum() ** 2 * spare.mean() / 2
        if not used.any():
            return start
        squares = np.subtract(*_blocks(misses * (weights > 0), WINDOW))[used] ** 2
        contrasts = (gains * estimate.likelihood.contrast) ** 2
        rims = np.add(*_blocks(contrasts, WINDOW)) - np.add(*_blocks(contrasts, WINDOW**2))
        rims += np.add(*_blocks(contrasts * (patch.valid.any(0) & (weights == 0)).any(0), WINDOW))
        table = np.add(*_blocks(_parts(estimate) * spare, WINDOW**2))[:, used].T
        if _states_photons(estimate):
            table[:, 1:] = 0
        strengths, doubts = np.array(start.strengths), RIM_ERROR**2 * rims[used].clip(0) + 1e-30
        for _ in range(REWEIGHTINGS):
            expected = table @ strengths + doubts
            scores = squares / expected
            trust = (scores < LONGEST_TAIL * max(np.median(scores), 1)) / expected
            strengths = optimize.nnls(table * trust[:, None], squares * trust)[0]
        return cls(tuple(strengths.tolist()))


def _states_photons(estimate: Estimate) -> bool:
    """Whether a stated variance at least doubles on the sources. A weight map's does not."""
    noise, brightest = estimate.parameters.noise, float(estimate.likelihood.contrast.max())
    return estimate.patch.frames.variance is not None and noise.slope * brightest > noise.floor


def _blocks(values: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums of `(..., y, x)` values: in each block, and in the next one to its right."""
    for _ in "yx":
        values = (sliding_window_view(values, len(window), -1)[..., ::STEP, :] @ window).mT
    apart = len(window) // STEP
    return values[..., :-apart], values[..., apart:]


def _parts(estimate: Estimate) -> np.ndarray:
    """`(3, frame, y, x)`: the noise of the sky or as stated, and two laws for the sources' photons.

    Their variance follows the sky's in frames that were scaled, and the gain in those that count.
    """
    patch, parameters = estimate.patch, estimate.parameters
    scale, known = per_frame(parameters.noise.variances), patch.variance
    above = np.maximum(scene_as_seen(estimate, estimate.residuals) - parameters.noise.dark, 0)
    if known is not None and patch.frames.variance is None:
        above *= np.sqrt(known)  # one over the flat
    sky = scale * (np.ones_like(above) if known is None else known)
    return np.array([sky, scale * above, per_frame(parameters.gains) * above], np.float32)
