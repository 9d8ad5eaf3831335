"""Windows of the scene, with the pixels of every frame that fall in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import filled
from napari_srhyper.data.frames import Crop, Frames
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.grid import Grid, grid_of
from napari_srhyper.model.motion import Motion, lattice


def pad_for(factor: int) -> int:
    """The empty input pixels on each side of a window, at the least."""
    return max(4, 7 - factor)


@dataclass(frozen=True, eq=False)
class Windows:
    """Rectangles of one `shape`, at `(window, 2)` `corners` on the grid of input pixels."""

    corners: np.ndarray
    shape: tuple[int, int]
    #: How much of the whole frame each one stands for, relative to the others.
    shares: np.ndarray

    @classmethod
    def single(cls, corner: tuple[int, int] | np.ndarray, shape: tuple[int, int]) -> "Windows":
        return cls(np.array([corner]), shape, np.ones(1))

    def cells(self) -> np.ndarray:
        """`(window, y * x, 2)`: the position of each input-sized cell."""
        return self.corners[:, None] + np.indices(self.shape).reshape(2, -1).T

    def reach(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """`(window, frame, 2)` bounds on the frame pixels that each window can hold."""
        outline = lattice(self.shape, 2 if motion.is_translation else 5)
        places = np.array([motion.to_frames(corner + outline) for corner in self.corners])
        return np.floor(places.min(2)).astype(int) - 1, np.ceil(places.max(2)).astype(int) + 2

    def grid(self, factor: int) -> Grid:
        height, width = (fft.next_fast_len(n + 2 * pad_for(factor), real=True) for n in self.shape)
        return grid_of((height, width), factor)


class Patch:
    """For each cell of the windows, the nearest pixel of each frame: `(window, frame, y, x)`.

    Nothing is interpolated: the camera knows each pixel's exact place. Frames thus line up to half
    a pixel, and can be compared cell by cell. Values are in the scene's levels.
    """

    def __init__(self, frames: Frames, calibration: Calibration, windows: Windows) -> None:
        self.windows, self.grid = windows, windows.grid(calibration.factor)
        self.pad = pad_for(calibration.factor)
        motion, indices = calibration.motion, calibration.indices
        self.warped = not motion.is_translation
        if self.warped:
            nearest = [motion.to_frames(cells).round() for cells in windows.cells()]
            #: `(window, frame, cell, 2)` frame pixels; without a warp, only the first cell's
            self.pixels = np.array(nearest, np.int32)
            crops = [_gather(frames, indices, pixels, windows.shape) for pixels in self.pixels]
        else:
            self.pixels = windows.corners[:, None, None] - motion.shifts[:, None].round().astype(
                int
            )
            crops = [frames.read(indices, pixels[:, 0], windows.shape) for pixels in self.pixels]
        self.values, self.valid, self.variance, self.saturated = (
            _stacked([vars(crop)[name] for crop in crops]) for name in vars(crops[0])
        )
        self.relevel(calibration.gains, calibration.offsets)

    def relevel(self, gains: np.ndarray, offsets: np.ndarray) -> None:
        if offsets.any() or (gains != 1).any():
            self.values -= per_frame(offsets)
            self.values *= per_frame(1 / gains)
            self.values *= self.valid

    def offsets(self, motion: Motion) -> np.ndarray:
        """Each pixel's place relative to its cell, as `Camera` takes them."""
        if not self.warped:
            return motion.shifts + self.pixels[0, :, 0] - self.windows.corners[0]
        places = np.array([motion.to_grid(pixels) for pixels in self.pixels])
        offsets = (places - self.windows.cells()[:, None]).astype(np.float32).swapaxes(-1, -2)
        return np.ascontiguousarray(offsets).reshape(*offsets.shape[:3], *self.windows.shape)

    def frame_pixels(self, chosen: np.ndarray) -> np.ndarray:
        """`(n, 3)`: the (frame, y, x) that the True samples came from, in C order."""
        window, frame, y, x = np.unravel_index(np.flatnonzero(chosen), chosen.shape)
        if self.warped:
            return np.column_stack([frame, self.pixels[window, frame, y * chosen.shape[3] + x]])
        return np.column_stack([frame, self.pixels[window, frame, 0] + np.column_stack([y, x])])

    def camera(self, calibration: Calibration) -> Camera:
        offsets = self.offsets(calibration.motion)
        return Camera(self.grid, calibration.optics, offsets, self.pad, self.windows.shape)

    def padded(self, cells: np.ndarray) -> np.ndarray:
        """`(window, y, x)` values of the cells, on the whole grid with zeros around them."""
        whole = np.zeros((len(cells), *self.grid.shape), cells.dtype)
        whole[:, self.pad : self.pad + cells.shape[1], self.pad : self.pad + cells.shape[2]] = cells
        return whole

    def cells_of(self, whole: np.ndarray) -> np.ndarray:
        """The inverse of `padded`."""
        return whole[
            ...,
            self.pad : self.pad + self.windows.shape[0],
            self.pad : self.pad + self.windows.shape[1],
        ]

    def inside(self, images: np.ndarray) -> np.ndarray:
        """The part of images on the grid that lies in the windows."""
        factor, (height, width) = self.grid.factor, self.windows.shape
        return images[..., self.pad * factor :, self.pad * factor :][
            ..., : height * factor, : width * factor
        ]

    def mean(self, weights: np.ndarray) -> np.ndarray:
        """The frames' mean in each cell of the grid, continued smoothly into gaps and the pad."""
        total = self.padded(weights.sum(1))
        sums = self.padded(np.einsum("wkyx,wkyx->wyx", weights, self.values))
        return filled(sums / np.maximum(total, 1e-30), total > 0)

    def first_guess(self, weights: np.ndarray) -> np.ndarray:
        """The spectra of `mean` on the output grid."""
        coarse = fft.rfft2(self.mean(weights), norm="ortho")
        (height, width), factor = self.grid.shape, self.grid.factor
        rows, columns = np.arange(-((height - 1) // 2), (height + 1) // 2), (width + 1) // 2
        fy, fx = self.grid.fy[rows, None], self.grid.fx[:columns]
        centring = factor * np.exp(-1j * np.pi * (fy + fx) * (factor - 1) / factor)
        spectra = np.zeros((len(coarse), len(self.grid.fy), len(self.grid.fx)), np.complex64)
        spectra[:, rows, :columns] = coarse[:, rows, :columns] * centring
        return spectra


def per_frame(values: np.ndarray) -> np.ndarray:
    """One value for each frame, shaped to multiply a patch's arrays."""
    return values.astype(np.float32)[:, None, None]


def _stacked(arrays: list) -> Any:
    if arrays[0] is None:
        return arrays[0]
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


def _gather(
    frames: Frames, indices: np.ndarray, pixels: np.ndarray, shape: tuple[int, int]
) -> Crop:
    """The frames' values at `(frame, cell, 2)` pixels. A pixel that two cells want counts once."""
    rows, columns = pixels[..., 0], pixels[..., 1]
    low = np.column_stack([rows.min(1), columns.min(1)])
    rows, columns = rows - low[:, :1], columns - low[:, 1:]
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    crop = frames.read(indices, low, (height, width))
    places = ((np.arange(len(indices))[:, None] * height + rows) * width + columns).reshape(
        -1, *shape
    )
    gathered = Crop(*(None if a is None else a.take(places) for a in vars(crop).values()))  # type: ignore[arg-type]
    order, owner = np.arange(places.size).reshape(places.shape), np.empty(crop.valid.size, int)
    owner[places] = order
    gathered.valid &= owner[places] == order
    if gathered.saturated is not None:
        gathered.saturated &= gathered.valid
    return gathered
