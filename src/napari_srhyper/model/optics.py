"""Each frame's whole blur: the papers' B (optics) times H (the sensor pixel)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from napari_srhyper.model.grid import Grid, laplacian_response
from napari_srhyper.model.psf import PSF

#: A frame that is sharper than the typical one may pass at most e to this power times as much,
#: beyond undoing the PSF down to the second transfer.
SHARPEST, FAINTEST_TRANSFER = 1.5, 1e-4


class Optics:
    """The frames' transfer functions, as mixtures of the few of them that span the rest.

    A stack with a blur per frame then costs `rank` blurs of the scene, whatever its length.

    Parameters
    ----------
    psfs
        One for each frame.
    extra_blur
        `(frame, 3)`: the variances (yy, xx, yx) of a further Gaussian, in input pixels squared.
    degrees
        `(frame,)`: how far each frame's square pixels are turned on the grid.
    tolerance
        The rms error allowed in a frame, for a scene whose alpha is 1.
    """

    def __init__(
        self,
        psfs: Sequence[PSF | None],
        factor: int,
        fill_factor: float = 1.0,
        extra_blur: np.ndarray | None = None,
        degrees: np.ndarray | None = None,
        tolerance: float = 1e-9,
        most_rank: int = 10**6,
    ) -> None:
        self.psfs, self.factor, self.fill_factor = psfs, factor, fill_factor
        self.extra_blur = np.zeros((len(psfs), 3)) if extra_blur is None else extra_blur
        self.degrees = np.zeros(len(psfs)) if degrees is None else degrees
        self.tolerance, self.most_rank = tolerance, most_rank
        self._banks: dict[Grid, np.ndarray] = {}

    def transfer(self, frame: int, fy: np.ndarray, fx: np.ndarray) -> np.ndarray:
        """From output pixels to the value that a frame's pixel would have at each place."""
        psf, y, x = self.psfs[frame], fy[:, None], fx
        # An output pixel is itself a box, so with it the sensor pixel is the sum of Eq. 4.
        along_y, along_x = 1 / np.sinc(y / self.factor), 1 / np.sinc(x / self.factor)
        if psf is None or not psf.includes_pixel:
            side, turn = np.sqrt(self.fill_factor), np.radians(self.degrees[frame])
            u, v = y, x
            if turn:
                u, v = y * np.cos(turn) + x * np.sin(turn), x * np.cos(turn) - y * np.sin(turn)
            along_y, along_x = along_y * np.sinc(side * u), along_x * np.sinc(side * v)
        response = along_y * along_x
        most = SHARPEST
        if psf is not None:
            response = response * (otf := psf.otf(fy, fx))
            most = SHARPEST - np.log(np.clip(abs(otf), FAINTEST_TRANSFER, 1))
        if self.extra_blur[frame].any():
            yy, xx, yx = 2 * np.pi**2 * self.extra_blur[frame]
            power = -(yy * y**2 + xx * x**2 + 2 * yx * y * x)
            response *= np.exp(np.where(power > 0, most * np.tanh(power / most), power))
        return response

    @cached_property
    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames that span the rest, and each frame's `(frame, rank)` mixture of them."""
        alike = all(psf == self.psfs[0] for psf in self.psfs)
        if alike and not self.extra_blur.any() and not self.degrees.any():
            return np.array([0]), np.ones((len(self.psfs), 1))
        f = (np.arange(-12, 12) + 0.5) / 24
        # Under the SAR prior the scene's amplitude is one over the Laplacian's.
        amplitude = 1 / laplacian_response(f[:, None], f[12:])
        f = f * self.factor
        table = np.array([self.transfer(k, f, f[12:]) for k in range(len(self.psfs))]) * amplitude
        table = np.hstack([part.reshape(len(table), -1) for part in (table.real, table.imag)]).T
        # Flux must be kept exactly, which the first row, for frequency zero, sees to.
        table = np.vstack([np.full(len(self.psfs), 10 * amplitude.max()), table]) / np.sqrt(
            amplitude.size
        )
        triangle, order = linalg.qr(table, mode="r", pivoting=True)
        rank = 1 + np.count_nonzero(abs(np.diag(triangle))[1:] > self.tolerance)
        chosen = order[: min(rank, self.most_rank)]
        mixtures = np.linalg.lstsq(table[:, chosen], table)[0].T
        return chosen, mixtures / mixtures.sum(1, keepdims=True)  # every frame keeps the flux

    @property
    def mixtures(self) -> np.ndarray:
        return self.basis[1]

    def bank(self, grid: Grid) -> np.ndarray:
        """`(rank, fy, fx)`: the spanning transfer functions on the grid's half spectrum."""
        if grid not in self._banks:
            bank = np.array([self.transfer(k, grid.fy, grid.fx) for k in self.basis[0]])
            # The Nyquist frequency has no mirror, so a fractional shift of it is not real.
            bank[:, np.isclose(grid.fy, -grid.factor / 2, rtol=1e-9)] = 0
            bank[:, :, np.isclose(grid.fx, grid.factor / 2, rtol=1e-9)] = 0
            self._banks[grid] = bank
        return self._banks[grid]
