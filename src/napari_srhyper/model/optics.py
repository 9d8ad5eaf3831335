"""Each frame's whole blur: the papers' B (optics) times H (the sensor pixel)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from napari_srhyper.model.grid import Grid
from napari_srhyper.model.psf import PSF

#: A frame that is sharper than the typical one may pass at most e to this power times as much.
SHARPEST = 1.5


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
        The error allowed in a transfer function, weighted towards the scene's strong frequencies.
    """

    def __init__(
        self,
        psfs: Sequence[PSF | None],
        factor: int,
        fill_factor: float = 1.0,
        extra_blur: np.ndarray | None = None,
        degrees: np.ndarray | None = None,
        tolerance: float = 3e-3,
    ) -> None:
        self.psfs, self.factor, self.fill_factor = psfs, factor, fill_factor
        self.extra_blur = np.zeros((len(psfs), 3)) if extra_blur is None else extra_blur
        self.degrees = np.zeros(len(psfs)) if degrees is None else degrees
        self.tolerance = tolerance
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
        if psf is not None:
            response = response * psf.otf(fy, fx)
        if self.extra_blur[frame].any():
            yy, xx, yx = 2 * np.pi**2 * self.extra_blur[frame]
            power = -(yy * y**2 + xx * x**2 + 2 * yx * y * x)
            response *= np.exp(np.where(power > 0, SHARPEST * np.tanh(power / SHARPEST), power))
        return response

    @cached_property
    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames that span the rest, and each frame's `(frame, rank)` mixture of them."""
        alike = all(psf == self.psfs[0] for psf in self.psfs)
        if alike and not self.extra_blur.any() and not self.degrees.any():
            return np.array([0]), np.ones((len(self.psfs), 1))
        f = np.linspace(-1, 1, 24)
        f = f * abs(f) * self.factor / 2
        emphasis = 1 / (1 + 8 * np.hypot(f[:, None], f[12:]))
        table = np.array([self.transfer(k, f, f[12:]) * emphasis for k in range(len(self.psfs))])
        table = np.hstack([part.reshape(len(table), -1) for part in (table.real, table.imag)]).T
        triangle, order = linalg.qr(table, mode="r", pivoting=True)
        sizes = abs(np.diag(triangle))
        chosen = order[: np.count_nonzero(sizes > self.tolerance * sizes[0])]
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
