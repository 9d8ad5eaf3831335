"""The papers' Q and W for periodic, shifted frames, as one small block per frequency.

Without its phase ramp, frame k's spectrum at w is `sum_a E[k, a] h_k(w + a) F(w + a)`, over the
`L²` aliases a, with `E[k, a] = exp(2 pi i a . d_k)`. E does not depend on w, so all frames enter Q
through one matrix `T = E^H diag(beta) E`, and the cost is linear in their number.
"""

import numpy as np
from scipy import fft

from napari_srhyper.model.block_kernels import invert_blocks, multiply_blocks
from napari_srhyper.model.compiled import in_parts
from napari_srhyper.model.grid import LANES, Grid
from napari_srhyper.model.optics import Optics


class Blocks:
    """Frames at `shifts` on a periodic grid."""

    def __init__(
        self, grid: Grid, optics: Optics, shifts: np.ndarray, any_phase: bool = False
    ) -> None:
        """With `any_phase`, Q is averaged over all sub-pixel phases, as rotation spreads them."""
        self.grid, self.any_phase, aliases = grid, any_phase, grid.aliases
        # Output pixels L*i to L*i + L - 1 tile pixel i, so its centre is (L - 1) / 2 further on.
        self.centres = shifts + (grid.factor - 1) / (2 * grid.factor)
        phases = np.exp(2j * np.pi * self.centres @ aliases.steps)
        #: E, as `(frame, rank, alias)`
        self.phases = optics.mixtures[:, :, None] * phases[:, None]
        #: h, as `(chunk, rank, alias, lane)`
        self.transfer = np.stack(
            [aliases.gather(h / grid.factor) for h in optics.bank(grid)], 1, dtype=complex
        )

    def posterior(self, prior: np.ndarray, betas: np.ndarray, exact: bool = True) -> Posterior:
        """Invert Q (Eq. 15), where `prior` holds the eigenvalues of `alpha C^T C`.

        A preconditioner need not be `exact`: it is kept in single precision.
        """
        flat = self.phases.reshape(len(betas), -1)
        coupling = ((flat.conj().T * betas) @ flat).reshape(self.phases.shape[1:] * 2)
        if self.any_phase:
            coupling *= np.eye(self.grid.factor**2)[:, None]
        diagonal = self.grid.aliases.gather(prior).astype(float, copy=False)
        chunks, size, _ = diagonal.shape
        inverse = np.empty((chunks, size * (size + 1) // 2, 2, LANES), "f8" if exact else "f4")
        lift = 1 + (1e-13 if exact else 1e-5)  # keeps the rounded inverse positive definite

        def invert(part: slice) -> None:
            invert_blocks(self.transfer[part], coupling, diagonal[part], lift, inverse[part])

        in_parts(invert, chunks, smallest=1 + 2**18 // size**3)
        return Posterior(self.grid, inverse)

    def frame_traces(self, posterior: Posterior) -> np.ndarray:
        """`tr(Q⁻¹ W_k^T W_k)` for each frame (Eq. 17)."""
        _, rank, size = self.phases.shape
        total = np.zeros((rank, size, rank, size), complex)
        weighted = self.transfer * self.grid.aliases.counts[:, None]
        conjugate = self.transfer.conj()
        for a in range(size):
            row = posterior.inverse[:, a * (a + 1) // 2 :][:, : a + 1]
            terms = conjugate[:, :, : a + 1] * (row[:, None, :, 0] + 1j * row[:, None, :, 1])
            sums = weighted[:, :, a] @ terms.reshape(len(row), -1, LANES).transpose(0, 2, 1)
            total[:, a, :, : a + 1] = sums.sum(0).reshape(rank, rank, a + 1)
            total[:, a, :, :a] *= 2  # stands for the upper triangle too
        flat = self.phases.reshape(len(self.phases), -1)
        return ((flat @ total.reshape(rank * size, -1)) * flat.conj()).sum(1).real

    def observe(self, frames: np.ndarray) -> np.ndarray:
        """The frames' spectra without their phase ramps, as `(chunk, frame, lane)`."""
        wy, wx = self.grid.aliases.lowest
        down, across = (
            np.exp(-2j * np.pi * self.centres[:, [i]] * w) for i, w in enumerate((wy, wx))
        )
        spectra = fft.rfft2(frames, norm="ortho") * down[:, :, None] * across[:, None]
        return self.grid.aliases.chunked(spectra)

    def forward(self, spectrum: np.ndarray) -> np.ndarray:
        """`W_k f` for every frame, in the form of `observe`."""
        blurred = self.transfer * self.grid.aliases.gather(spectrum)[:, None]
        return self.phases.reshape(len(self.phases), -1) @ blurred.reshape(len(blurred), -1, LANES)

    def adjoint(self, observed: np.ndarray) -> np.ndarray:
        """`sum_k W_k^T g_k`, as a half spectrum."""
        summed = self.phases.reshape(len(self.phases), -1).conj().T @ observed
        values = (self.transfer.conj() * summed.reshape(self.transfer.shape)).sum(1)
        spectrum = np.empty((len(self.grid.fy), len(self.grid.fx)), complex)
        self.grid.aliases.scatter(values, spectrum)
        return spectrum

    def energies(self, observed: np.ndarray) -> np.ndarray:
        """Each frame's sum of squares."""
        return ((observed.real**2 + observed.imag**2) * self.grid.aliases.counts).sum((0, 2))


class Posterior:
    """Q⁻¹, the covariance of the image."""

    def __init__(self, grid: Grid, inverse: np.ndarray) -> None:
        self.grid = grid
        #: Lower triangles, as `(chunk, entry, real or imaginary, lane)`.
        self.inverse = inverse

    def solve(self, spectra: np.ndarray) -> np.ndarray:
        """Q⁻¹ times one or more half spectra (Eq. 14)."""
        aliases, solved = self.grid.aliases, np.empty(spectra.shape, spectra.dtype)
        size = spectra.shape[-2] * spectra.shape[-1]
        for given, out in zip(spectra.reshape(-1, size), solved.reshape(-1, size), strict=True):
            multiply_blocks(self.inverse, aliases.place, aliases.sign, given, out)
        return solved

    def variances(self) -> np.ndarray:
        """The diagonal of Q⁻¹, on the half spectrum."""
        a = np.arange(self.grid.factor**2)
        diagonal = np.empty((len(self.grid.fy), len(self.grid.fx)))
        self.grid.aliases.scatter(self.inverse[:, a * (a + 3) // 2, 0], diagonal)
        return diagonal
