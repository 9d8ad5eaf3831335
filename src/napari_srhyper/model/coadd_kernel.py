"""The linear method's one kernel, and the PSF that it gives every source.

The frames' samples are averaged as points and convolved with the kernel S. A source then has the
transfer function `S H`, where H is the frames' mean one, optics and pixel. With q the filter that
would turn H into the wanted PSF exactly,

    S = q / (1 + damping * |C q|²),

where C is the papers' Laplacian at factor 2. That is a Wiener filter, and its gain is at most
`1 / (2 C sqrt(damping))`. Frequencies are in cycles per input pixel.
"""

from functools import cached_property

import numpy as np
from scipy import fft

from napari_srhyper.model.grid import Grid
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.psf import PSF

#: By default, q only halves the pixel. With this damping, stars keep the depth that drizzle gives
#: them, and dip by 1% of their peak if the optics are 0.9 pixels wide.
DAMPING = 0.1
#: A PSF that was asked for is followed more closely, at the price of more noise.
CHOSEN_DAMPING = 0.02
#: Optics that pass less than this share of a frequency are not undone there.
LEAST_TRANSFER = 3e-3
#: S fades over this share of its band. With a kink at the edge, bright stars would grow a cross.
TAPER = 0.1
#: Pictures are computed this many input pixels wide, and cut to this share of their absolute sum.
PICTURE_CELLS, PICTURE_SHARE = 128, 0.999


class CoaddKernel:
    """Its filters are on the half spectrum of `grid`."""

    def __init__(self, parameters: Parameters, grid: Grid, wanted: PSF | None) -> None:
        self.grid, self.wanted, optics = grid, wanted, parameters.optics
        #: The box of one output pixel, which a scene on the grid already holds.
        self.box = np.outer(*(np.sinc(f / grid.factor) for f in (grid.fy, grid.fx)))
        shares = parameters.betas @ optics.mixtures / parameters.betas.sum()
        #: H
        self.frames = np.tensordot(shares, optics.bank(grid), 1) * self.box

    @cached_property
    def transfer(self) -> np.ndarray:
        """S. At factor 1 the default is twice as wide, so that the grid can hold it."""
        grid = self.grid
        band = min(grid.factor / 2, 1.0) if self.wanted is None else 1.0
        down, across = (np.cos(np.pi * np.clip(f / band, -1, 1)) for f in (grid.fy, grid.fx))
        roughness = (1 - (down[:, None] + across) / 2) ** 2
        edge = band if self.wanted is None else grid.factor / 2
        rooms = (np.maximum(1 - abs(f) / edge, 0) for f in (grid.fy, grid.fx))
        taper = np.outer(*(-np.expm1(-((room / TAPER) ** 2)) for room in rooms))
        if self.wanted is None:
            halves = np.sqrt(np.outer(1 + down, 1 + across)) / 2  # a pixel over half of one: 1 / q
            return taper * halves / (halves**2 + DAMPING * roughness)
        damping = CHOSEN_DAMPING * abs(self._target) ** 2 + LEAST_TRANSFER**2
        wiener = self.frames.conj() / (abs(self.frames) ** 2 + damping * roughness)
        return taper * self._target * wiener

    @cached_property
    def _target(self) -> np.ndarray:
        assert self.wanted is not None
        return self.wanted.otf(self.grid.fy, self.grid.fx) * self.box

    @property
    def aliased(self) -> float:
        """The most that H passes of any frequency that a single frame cannot hold."""
        beyond = np.maximum(abs(self.grid.fy[:, None]), self.grid.fx) > 0.49
        return float(abs(self.frames[beyond]).max())

    def psf(self) -> np.ndarray:
        """A point on the middle pixel of an odd square of output pixels. It sums to 1."""
        picture = _trimmed(self._centred(self.transfer * self.frames))
        return picture / picture.sum()

    def noise_correlation(self) -> np.ndarray:
        """Between the middle pixel of an odd square of output pixels and each of the others."""
        picture = _trimmed(self._centred(abs(self.transfer) ** 2))
        return picture / picture.max()

    def miss(self) -> float:
        """How far the PSF is from the wanted one at worst, as a share of that one's peak."""
        wanted = self._centred(self._target)
        return float(abs(self._centred(self.transfer * self.frames) - wanted).max() / wanted.max())

    def _centred(self, transfer: np.ndarray) -> np.ndarray:
        return fft.fftshift(fft.irfft2(transfer, self.grid.fine_shape))[1:, 1:]


def picture_kernel(parameters: Parameters, wanted: PSF | None) -> CoaddKernel:
    """The kernel on a grid that is wide enough for the wings of a PSF."""
    return CoaddKernel(parameters, Grid((PICTURE_CELLS,) * 2, parameters.factor), wanted)


def _trimmed(picture: np.ndarray) -> np.ndarray:
    middle = len(picture) // 2
    rings = abs(np.indices(picture.shape) - middle).max(0)
    within = np.bincount(rings.ravel(), abs(picture).ravel()).cumsum()
    cut = middle - int(np.searchsorted(within, PICTURE_SHARE * within[-1]))
    return picture[cut : len(picture) - cut, cut : len(picture) - cut]
