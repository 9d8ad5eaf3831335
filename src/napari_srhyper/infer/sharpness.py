"""How blurred each frame is, from its power spectrum, which no motion changes."""

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import MAD_TO_SIGMA, binned, filled, high_pass, spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.model.grid import laplacian_response
from napari_srhyper.model.parameters import Parameters

#: Rings of frequency up to half a cycle per pixel. The corners beyond them show the noise.
RINGS = 16
#: Frames are read this many at a time. So many tell first whether they differ at all.
BATCH, PROBES = 48, 12
#: They differ if the two halves of the rings agree on a scatter of this much, in input pixels
#: squared. The fit finds smaller differences by itself, and the second is worth undoing.
WIDE, NOTABLE = 0.2, 0.05
#: The frames at this quantile of blur set the resolution. The very sharpest may be so by chance.
SHARPEST = 0.1


def relative_blurs(frames: Frames, start: Parameters, regions: Regions) -> np.ndarray | None:
    """`(frame,)`: variances of a Gaussian blur, up to a constant; or None if they are alike.

    Against the median spectrum, the logarithm of a frame's falls by `4 pi² variance f²`.
    """
    probe = _ring_powers(frames, start[spaced(len(start), PROBES)], regions)
    halves = np.array([_blurs(probe[:, i], np.median(probe[:, i], axis=0)) for i in (0, 1)])
    # Medians, since one spoiled frame does not make a stack that lucky imaging suits.
    shared, apart = (
        np.median(abs(a - np.median(a))) for a in (halves.mean(0), np.subtract(*halves))
    )
    if MAD_TO_SIGMA * shared < WIDE or shared < apart:
        return None
    batches = np.array_split(np.arange(len(start)), -(-len(start) // BATCH))
    powers = np.concatenate([_ring_powers(frames, start[b], regions).mean(1) for b in batches])
    return _blurs(powers, np.median(powers, axis=0)) * (4 if start.palette else 1)


def _ring_powers(frames: Frames, some: Parameters, regions: Regions) -> np.ndarray:
    """`(frame, 2, ring)`, for the left and right half of the spectrum. The last ring is noise."""
    patch = Patch(frames, some, regions)
    values = filled(patch.split(patch.values), patch.split(patch.valid))
    values = values if patch.colours is None else binned(values, 2)  # without the mosaic
    shape = values.shape[-2:]
    taper = np.outer(*(np.hanning(n + 2)[1:-1] for n in shape)).astype(np.float32)
    powers = (abs(fft.rfft2(high_pass(values) * taper)) ** 2).sum(0)
    fy, fx = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    powers /= laplacian_response(fy, fx) ** 2 + 1e-9
    rings = np.minimum(np.hypot(fy, fx) * 2 * RINGS, RINGS).astype(int) + (RINGS + 1) * (fy < 0)
    members = rings.ravel() == np.arange(2 * RINGS + 2)[:, None]
    means = powers.reshape(len(some), -1) @ (members / np.maximum(members.sum(1), 1)[:, None]).T
    return means.reshape(len(some), 2, -1)


def _blurs(powers: np.ndarray, typical: np.ndarray) -> np.ndarray:
    own, usual = (np.maximum(a[..., 1:-1] - a[..., -1:], 1e-20) for a in (powers, typical))
    # A ring counts as far as it stands above the noise in both.
    weights = (own / (powers[:, 1:-1] + 1e-20) * usual / (typical[1:-1] + 1e-20)).clip(1e-3, 1) ** 4
    squares = ((np.arange(1, RINGS) + 0.5) / (2 * RINGS)) ** 2
    squares = squares - (weights @ squares / weights.sum(1))[:, None]
    slopes = (weights * squares * np.log(own / usual)).sum(1) / (weights * squares**2).sum(1)
    return -slopes / (4 * np.pi**2)


def from_sharpest(extra_blur: np.ndarray) -> np.ndarray:
    """`(frame, 3)` blurs, measured from the sharpest frames and not from the typical one."""
    least = np.quantile(extra_blur[:, :2].mean(1), SHARPEST, method="higher")
    return extra_blur - least * np.array([1, 1, 0])
