"""The low frequencies of a grid, on a coarser grid of their own, whose transforms are cheaper."""

import numpy as np
from scipy import fft

from napari_srhyper.model.grid import Grid

#: The outer share of the frequencies over which `taper` falls. A sharp edge would ring.
TAPER = 0.4
#: Pixels of the coarse grid beyond its share, so that it never shrinks to nothing.
SPARE = 8


class LowPass:
    """At least `share` of the `fine` grid's frequencies along each axis."""

    def __init__(self, fine: Grid, share: float) -> None:
        height, width = (
            min(fft.next_fast_len(int(share * n) + SPARE, real=True), n) for n in fine.fine_shape
        )
        self.fine, self.grid = fine, Grid((height, width), 1)
        self.is_whole = fine.fine_shape == (height, width)
        self._up, self._down, self._columns = (height + 1) // 2, height // 2, width // 2 + 1

    def cut(self, spectrum: np.ndarray) -> np.ndarray:
        """The coarse grid's part of a half spectrum."""
        if self.is_whole:
            return spectrum
        low = spectrum[:, : self._columns]
        return np.concatenate([low[: self._up], low[-self._down :]])

    def add(self, part: np.ndarray, spectrum: np.ndarray) -> None:
        """The adjoint of `cut`, added to `spectrum`."""
        spectrum[: self._up, : self._columns] += part[: self._up]
        spectrum[-self._down :, : self._columns] += part[self._up :]

    def sampled(self, image: np.ndarray) -> np.ndarray:
        """A smooth map on the fine grid, at the coarse grid's pixels."""
        if self.is_whole:
            return image
        sizes = zip(self.grid.fine_shape, self.fine.fine_shape, strict=True)
        y, x = ((np.arange(n) * m + n // 2) // n for n, m in sizes)
        return image[y].take(x, 1)

    @property
    def taper(self) -> np.ndarray | float:
        """On the coarse half spectrum: 1, falling to 0 at its edge."""
        if self.is_whole:
            return 1.0
        rooms = (np.clip((1 - 2 * abs(f)) / TAPER, 0, 1) for f in (self.grid.fy, self.grid.fx))
        return np.outer(*(np.sin(np.pi / 2 * room, dtype=np.float32) ** 2 for room in rooms))
