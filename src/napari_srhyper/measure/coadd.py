"""The linear method: an image in which every source has the same PSF, and its noise.

    image = S * (H * f + sum_k share_k (g_k - W_k f) / gain_k)

The second term averages the frames' residuals as points, and S and H are those of
`model/coadd_kernel.py`. Whatever part of a source is in the scene f, and whatever part is in the
residuals, it comes out through `S H`. So f does not set the sharpness or the flux. It only keeps
bright sources from aliasing, and bridges rejected pixels.
"""

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import repeated
from napari_srhyper.data.patch import per_frame
from napari_srhyper.infer.colour_views import without_colour
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.coadd_kernel import CoaddKernel
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.psf import PSF

#: The variance map places each sample on a grid of at least this many steps to an input pixel.
VARIANCE_STEPS = 4


class Coadd:
    """Images are on the whole grid of the estimate's patch, in the scene's levels."""

    def __init__(
        self, estimate: Estimate, weights: np.ndarray, variances: np.ndarray, wanted: PSF | None
    ) -> None:
        """`weights` and `variances` are `(frame, y, x)`. Weights must not follow the sources."""
        self.variances = variances
        self.estimate, patch, parameters = estimate, estimate.patch, estimate.parameters
        self.filters = parameters.shared(_Filters, patch.grid, wanted)
        gains = per_frame(parameters.gains)
        #: `share / gain`. The shares of each cell sum to 1, whichever frames are there.
        self.shares = weights * gains
        self.shares /= (self.shares * gains).sum(0) + np.float32(1e-30)
        moves, ones = estimate.camera.displacements, np.ones(len(parameters))
        self.points = Camera(patch.grid, self.filters.points, moves, ones, patch.pad, patch.shape)

    @classmethod
    def plain(cls, estimate: Estimate) -> Coadd:
        """With the default PSF, without the outliers, and with the fit's own variances."""
        estimate = without_colour(estimate) if estimate.parameters.palette else estimate
        weights = estimate.weights
        variances = 1 / np.where(estimate.patch.valid, weights.precision, np.float32(np.inf))
        return cls(estimate, weights.even * ~weights.outliers, variances, None)

    def _averaged(self, frames: np.ndarray) -> np.ndarray:
        return self.points.adjoint(self.shares * frames) * self.filters.on_samples

    def image(self) -> np.ndarray:
        estimate = self.estimate
        spectrum = self._averaged(estimate.likelihood.censored(estimate.residuals))
        return estimate.patch.grid.image(spectrum + estimate.spectrum * self.filters.on_scene)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The image of fresh noise in the frames."""
        noise = rng.standard_normal(self.shares.shape, np.float32) * np.sqrt(self.variances)
        return self.estimate.patch.grid.image(self._averaged(noise))

    def deviation(self) -> np.ndarray:
        """The root of `S² * sum_k share_k² variance_k`.

        Where no frame has a sample it is the scene's contrast there, or at least its spread.
        """
        patch, squares = self.estimate.patch, self.filters.squares
        grid, moves = patch.grid, self.estimate.camera.displacements
        moves = moves[:, :, None, None] if moves.ndim == 2 else moves
        places = (np.clip(moves, 1 - patch.pad, patch.pad - 1) + (patch.pad + 0.5)).astype(
            np.float32, copy=False
        )
        steps, (height, width) = len(squares), grid.fine_shape
        sums = np.zeros((height * steps, width * steps), np.float32)
        _bin(self.shares**2 * self.variances, places, grid.factor * steps, sums)
        by_step = sums.reshape(height, steps, width, steps).transpose(1, 3, 0, 2)
        variances = grid.image(np.einsum("abyx,abyx->yx", grid.spectrum(by_step), squares))
        if not (seen := self.shares.any(0)).all():
            unknown = ~seen * (1 + self.estimate.likelihood.contrast**2)
            variances += repeated(patch.padded(unknown), grid.factor)
        return np.sqrt(np.maximum(variances, 0))


class _Filters:
    """What all tiles of one size share."""

    def __init__(self, parameters: Parameters, grid: Grid, wanted: PSF | None) -> None:
        self.grid, self.kernel = grid, CoaddKernel(parameters, grid, wanted)
        transfer, box = self.kernel.transfer, self.kernel.box
        #: A camera without any blur, whose adjoint spreads samples as points but for the box.
        self.points = Optics((None,) * len(parameters), grid.factor, fill_factor=0.0)
        self.on_samples = (transfer * box * grid.factor**2).astype(np.complex64)
        self.on_scene = (transfer * self.kernel.frames / box).astype(np.complex64)
        steps = -(-VARIANCE_STEPS // grid.factor)
        offsets = ((np.arange(steps) + 0.5) / steps - 0.5) / grid.factor
        down, across = (np.exp(-2j * np.pi * np.outer(offsets, f)) for f in (grid.fy, grid.fx))
        moved = transfer * grid.factor**2 * down[:, None, :, None] * across[:, None]
        #: `(step, step, fy, fx)`: the spectrum of S², from each step within an output pixel.
        self.squares = fft.rfft2(fft.irfft2(moved.astype(np.complex64), grid.fine_shape) ** 2)


@kernel
def _bin(values: np.ndarray, places: np.ndarray, steps: int, sums: np.ndarray) -> None:
    """Share `(frame, y, x)` values among the four steps around `(y, x) + places` cells."""
    last = (places.shape[2] - 1, places.shape[3] - 1)
    for k in range(len(values)):
        for y in range(values.shape[1]):
            for x in range(values.shape[2]):
                i, j = min(y, last[0]), min(x, last[1])
                down = (y + places[k, 0, i, j]) * steps - 0.5
                across = (x + places[k, 1, i, j]) * steps - 0.5
                for row in range(int(down), int(down) + 2):
                    part = values[k, y, x] * (1 - abs(row - down))
                    for column in range(int(across), int(across) + 2):
                        sums[row, column] += part * (1 - abs(column - across))
