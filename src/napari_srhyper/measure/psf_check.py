"""Whether the frames hold more fine detail than a given PSF can pass.

No scene is sharper than points, whose power is the same at all frequencies. So the frames' power,
divided by the PSF's, may fall or stay level towards the finest detail that stands above the noise.
If it rises there in most directions, the PSF is too wide.
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import repeated
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.measure.coadd import Coadd
from napari_srhyper.model.coadd_kernel import CoaddKernel
from napari_srhyper.model.grid import grid_of
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.psf import PSF, NarrowedPSF

#: The rings' edges, in cycles per input pixel. Beyond the last, aliases are hard to tell apart.
EDGES = 0.7 / 1.2 ** np.arange(14)[::-1]
SECTORS = 6
#: A ring counts if its power is this many times the noise's, in this many frequencies a sector.
CLEAR, FEWEST = 3.0, 12
#: Its power must also spread over this share of them, unlike a lattice's. Random detail fills half.
SPREAD = 0.25
#: The finest such ring is compared with that which lies this many further in, at 0.58 of it.
SPAN = 3
#: The rise between those rings for points, and for most scenes, whose power falls as frequency⁻².
POINTS, USUAL = 1.0, 1 / 3
#: The variance of a rise's logarithm, times the frequencies in a ring: 3.8 for the window, which
#: ties them together, times 1.6 for the median.
RISE_VARIANCE = 6.0
#: A rise counts from this many standard errors, and at least from what aliasing may feign.
SIGMAS, LEAST_RISE = 2.5, 1.25


class DetailPower:
    """The power of the frames' coadd above its noise, by `(ring, sector)`."""

    def __init__(self, estimate: Estimate) -> None:
        patch, coadd = estimate.patch, Coadd.plain(estimate)
        whole, factor = patch.grid, patch.grid.factor
        # The Laplacian keeps the strong coarse detail from leaking through the window.
        bends = whole.image(whole.spectrum(coadd.image()), whole.laplacian)
        self.grid = grid = grid_of(patch.regions.shape, factor)
        window = np.outer(*map(np.hanning, grid.fine_shape))
        power = (abs(fft.rfft2(patch.split(patch.inside(bends)) * window)) ** 2).sum(0)
        cells = repeated((coadd.shares**2 * coadd.variances).sum(0), factor)
        noise = (patch.split(cells) * window**2).sum() * factor**2
        self.filter = (CoaddKernel(estimate.parameters, grid, None).transfer * grid.laplacian) ** 2
        rings = np.digitize(np.hypot(grid.fy[:, None], grid.fx), EDGES)
        turns = np.arctan2(grid.fy[:, None], grid.fx) / np.pi
        self.bins = rings * SECTORS + (turns * SECTORS).round().astype(int) % SECTORS
        noises = self._sums(noise * self.filter)
        self.power = self._sums(power) - noises
        sizes = self._sums(np.ones_like(power))
        counts = sizes * len(patch.regions.corners)
        is_clear = (
            (self.power > CLEAR * noises) & (counts >= FEWEST) & (EDGES[1:, None] < factor / 2)
        )
        spreads = self._sums(power) ** 2 / (sizes * self._sums(power**2) + 1e-30)
        counted = (is_clear.sum(1) >= SECTORS - 1) & (np.median(spreads, 1) > SPREAD)
        clear = [n for n in range(SPAN, len(counted)) if counted[n - SPAN : n + 1].all()]
        #: The finest ring that stands above the noise, as do those it is compared with.
        self.finest = max(clear, default=None)
        self.parameters, self.counts = estimate.parameters, counts.sum(1)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.bins.ravel(), values.ravel(), (len(EDGES) + 1) * SECTORS)
        return sums.reshape(-1, SECTORS)[1:-1]

    def _rise(self, parameters: Parameters) -> float:
        """How many times the scene's power rises to its finest detail, under these optics."""
        assert self.finest is not None
        passed = self._sums(self.filter * abs(CoaddKernel(parameters, self.grid, None).frames) ** 2)
        scene = self.power.clip(0) / (passed + 1e-30)
        return float(np.median(scene[self.finest] / (scene[self.finest - SPAN] + 1e-30)))

    def contradicts_psf(self) -> bool:
        if self.finest is None:
            return False
        error = np.sqrt(RISE_VARIANCE * np.sum(1 / self.counts[[self.finest, self.finest - SPAN]]))
        return self._rise(self.parameters) > max(LEAST_RISE, np.exp(SIGMAS * error))

    def share_for(self, rise: float) -> float:
        """The share of its width at which the PSF leaves the scene's power this `rise`."""
        low, high = 0.0, 1.0
        while high - low > 0.01:
            share = (low + high) / 2
            psfs = narrowed(self.parameters.psfs, share)
            is_wide = self._rise(replace(self.parameters, psfs=psfs)) > rise
            low, high = (low, share) if is_wide else (share, high)
        return high


def narrowed(psfs: tuple[PSF | None, ...], share: float) -> tuple[PSF | None, ...]:
    return tuple(psf and NarrowedPSF(psf, share) for psf in psfs)
