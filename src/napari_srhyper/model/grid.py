"""The periodic output grid, and how its frequencies alias onto a frame's."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

#: Frequencies that the block kernels handle side by side, in vector registers.
LANES = 64


@dataclass(frozen=True)
class Grid:
    """`shape` input pixels, each tiled by `factor` x `factor` output pixels.

    Spectra are orthonormal half spectra over the last two axes. Frequencies are in cycles per
    input pixel.
    """

    shape: tuple[int, int]
    factor: int

    @property
    def fine_shape(self) -> tuple[int, int]:
        return self.shape[0] * self.factor, self.shape[1] * self.factor

    @cached_property
    def fy(self) -> np.ndarray:
        return fft.fftfreq(self.fine_shape[0]) * self.factor

    @cached_property
    def fx(self) -> np.ndarray:
        return fft.rfftfreq(self.fine_shape[1]) * self.factor

    @cached_property
    def laplacian(self) -> np.ndarray:
        """The eigenvalues of C, the papers' lambda_ij with phi = 1/4."""
        return laplacian_response(self.fy[:, None] / self.factor, self.fx / self.factor)

    @cached_property
    def roughness(self) -> np.ndarray:
        """The eigenvalues of C^T C, in single precision."""
        return (self.laplacian**2).astype(np.float32)

    @cached_property
    def column_counts(self) -> np.ndarray:
        """How often each column of a half spectrum occurs in the whole one."""
        return mirror_counts(self.fine_shape[1])

    def spectrum(self, image: np.ndarray) -> np.ndarray:
        return fft.rfft2(image, norm="ortho")

    def image(self, spectrum: np.ndarray, response: np.ndarray | None = None) -> np.ndarray:
        """The inverse of `spectrum`, through a filter if one is given."""
        filtered = spectrum if response is None else spectrum * response
        rows = fft.ifft(filtered, axis=-2, norm="ortho", overwrite_x=response is not None)
        return fft.irfft(rows, self.fine_shape[1], norm="ortho")

    def dot(self, a: np.ndarray, b: np.ndarray) -> float:
        """The inner product of the images that two spectra stand for."""
        once = slice(None, None, len(self.fx) - 1 if self.column_counts[-1] == 1 else len(self.fx))
        return float(2 * np.vdot(a, b).real - np.vdot(a[..., once], b[..., once]).real)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over the whole spectrum of a symmetric function of frequency."""
        return values.sum(-2) @ self.column_counts / np.prod(self.fine_shape)

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(self)


@lru_cache(maxsize=16)
def grid_of(shape: tuple[int, int], factor: int) -> Grid:
    """A shared grid, so that tiles of one size build its tables once."""
    return Grid(shape, factor)


def laplacian_response(cycles_y: np.ndarray, cycles_x: np.ndarray) -> np.ndarray:
    """The transfer function of the papers' C, at cycles per pixel."""
    return 1 - (np.cos(2 * np.pi * cycles_y) + np.cos(2 * np.pi * cycles_x)) / 2


def mirror_counts(length: int) -> np.ndarray:
    return np.where(2 * np.arange(length // 2 + 1) % length == 0, 1.0, 2.0)


class Aliases:
    """For each frequency of a frame's half spectrum, the `factor²` output frequencies on it.

    Alias `a = ay * factor + ax` lies at `lowest + (ay, ax)`, which spans `[-factor/2, factor/2)`.
    Tables are `(chunk, alias, lane)`; the last chunk is filled up with repeats that count zero.
    """

    def __init__(self, grid: Grid) -> None:
        (height, width), factor = grid.shape, grid.factor
        fine_height, fine_width = grid.fine_shape
        rows = (np.arange(height) + fine_height // 2) % height - fine_height // 2
        columns = (np.arange(width // 2 + 1) + fine_width // 2) % width - fine_width // 2
        self.lowest = rows / height, columns / width
        self.size = len(rows) * len(columns)
        self.steps = np.indices((factor, factor)).reshape(2, -1)
        sy = (rows + height * self.steps[0, :, None])[:, :, None].astype(np.int32)
        sx = (columns + width * self.steps[1, :, None])[:, None, :].astype(np.int32)
        stride = fine_width // 2 + 1
        place = np.where(sx < 0, -sy % fine_height * stride, sy % fine_height * stride) + abs(sx)
        #: Where each alias, or its mirror, is in the flattened half spectrum.
        self.place = self.chunked(place).astype(np.uint32)
        #: -1 where it is the mirror, whose value is the complex conjugate.
        self.sign = self.chunked(np.broadcast_to(np.where(sx < 0, -1, 1).astype("i1"), place.shape))
        self.counts = self.chunked(np.tile(mirror_counts(width), (1, height, 1)))
        self.counts.reshape(-1)[self.size :] = 0

    def chunked(self, planes: np.ndarray) -> np.ndarray:
        """`(n, y, x)` values on a frame's half spectrum as `(chunk, n, lane)`."""
        flat = planes.reshape(len(planes), -1)
        flat = np.concatenate([flat, flat[:, [-1] * (-self.size % LANES)]], axis=1)
        return np.ascontiguousarray(flat.reshape(len(planes), -1, LANES).transpose(1, 0, 2))

    def gather(self, spectrum: np.ndarray) -> np.ndarray:
        values = spectrum.reshape(-1)[self.place]
        if np.iscomplexobj(values):
            values.imag *= self.sign
        return values

    def scatter(self, values: np.ndarray, spectrum: np.ndarray) -> None:
        spectrum.reshape(-1)[self.place] = np.where(self.sign < 0, values.conj(), values)
