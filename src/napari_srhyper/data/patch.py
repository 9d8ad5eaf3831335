"""Regions of the scene, with the pixels of every frame that fall in them."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from napari_srhyper.data.filters import filled, over_3x3
from napari_srhyper.data.frames import Crop, Frames
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.data.saturation import SHORTER, outshone
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.flow import ROOM, Flow
from napari_srhyper.model.grid import Grid, grid_of
from napari_srhyper.model.mosaic_camera import MosaicCamera
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.model.parameters import Parameters

#: Rounding to even would lose every second pixel of a frame that is shifted by exactly a half.
HALF = 0.5 + 1e-6


def pad_for(factor: int) -> int:
    """The empty input pixels on each side of a region, at the least."""
    return max(4, 7 - factor)


@dataclass(frozen=True, eq=False)
class Regions:
    """Rectangles of one `shape`, at `(region, 2)` `corners` on the grid of input pixels."""

    corners: np.ndarray
    shape: tuple[int, int]
    #: How much of the whole frame each one stands for, relative to the others.
    shares: np.ndarray

    @classmethod
    def single(cls, corner: tuple[int, int] | np.ndarray, shape: tuple[int, int]) -> Regions:
        return cls(np.array([corner]), shape, np.ones(1))

    def reach(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """`(region, frame, 2)` bounds on the frame pixels that each region can hold."""
        outline = lattice(self.shape, 2 if motion.is_translation else 5)
        places = np.array([motion.to_frames(corner + outline) for corner in self.corners])
        return np.floor(places.min(2)).astype(int) - 1, np.ceil(places.max(2)).astype(int) + 2


def grid_around(shape: tuple[int, int], factor: int, pad: int = 0) -> Grid:
    """The periodic grid that holds `shape` cells and their pad."""
    height, width = (fft.next_fast_len(n + 2 * (pad or pad_for(factor)), real=True) for n in shape)
    return grid_of((height, width), factor)


class Patch:
    """For each input-sized cell of the regions, the nearest pixel of each frame: `(frame, y, x)`.

    Nothing is interpolated: the camera knows each pixel's exact place. Frames thus line up to half
    a pixel, and can be compared cell by cell. Several regions lie one below the other, with empty
    rows between them, so that a sample is solved like a tile. A patch is never changed.
    """

    #: What was subtracted from the `values`.
    background: np.ndarray | float = 0.0
    #: The local motion. It moves no pixel to another cell, so none is lost where it compresses.
    flow: Flow | None = None

    def __init__(self, frames: Frames, parameters: Parameters, regions: Regions) -> None:
        self.frames, self.regions = frames, regions
        self.pad = pad_for(parameters.factor) + ROOM * parameters.has_flow
        height, width = regions.shape
        self.pitch = height + 2 * self.pad
        self.shape = (len(regions.corners) * self.pitch - 2 * self.pad, width)
        self.grid = grid_around(self.shape, parameters.factor, self.pad)
        motion, indices = parameters.motion, parameters.indices
        self.warped = not motion.is_translation
        if self.warped:
            nearest = np.floor(motion.to_frames(self.cells.reshape(-1, 2)) + HALF).astype(np.int32)
            self._pixels = nearest.reshape(-1, *self.shape, 2)
            crops = [
                _gather(frames, indices, self._pixels[:, top : top + height])
                for top in range(0, self.shape[0], self.pitch)
            ]
        else:
            self._whole_shifts = motion.shifts.round().astype(int)
            corners = regions.corners[:, None] - self._whole_shifts
            crops = frames.read_many(indices, corners, regions.shape)
        self.values, self.valid, self.variance, saturated = (
            self.joined([vars(crop)[name] for crop in crops]) for name in vars(crops[0])
        )
        if saturated is not None and parameters.gains.min() <= SHORTER * parameters.gains.max():
            self.valid &= ~outshone(saturated, self.valid, parameters.gains)
            self.values *= self.valid
            saturated &= self.valid
        if self.variance is not None:
            self.variance[~self.valid] = 1
        self.saturated = saturated if saturated is not None and saturated.any() else None

    def less(self, background: np.ndarray) -> Patch:
        """With this `(frame, y, x)` background subtracted, in place of the present one."""
        other = copy(self)
        other.values, other.background = self.values + (self.background - background), background
        return other

    def flowing(self, flow: Flow) -> Patch:
        other = copy(self)
        other.flow = flow
        return other

    def joined(self, parts: list[Any]) -> Any:
        """One `(..., y, x)` array for each region, laid out like the cells. None stays None."""
        if len(parts) == 1 or parts[0] is None:
            return parts[0]
        gap = np.zeros((*parts[0].shape[:-2], 2 * self.pad, self.shape[1]), parts[0].dtype)
        return np.concatenate([piece for part in parts for piece in (gap, part)][1:], axis=-2)

    def split(self, joined: np.ndarray) -> np.ndarray:
        """The inverse of `joined`, for cells or for output pixels: `(region, ..., y, x)`."""
        scale = joined.shape[-1] // self.shape[1]
        tops = range(0, joined.shape[-2], self.pitch * scale)
        return np.array([joined[..., y : y + self.regions.shape[0] * scale, :] for y in tops])

    @cached_property
    def cells(self) -> np.ndarray:
        """`(y, x, 2)`: each cell's position on the grid of input pixels."""
        within = np.moveaxis(np.indices((self.pitch, self.shape[1])), 0, -1)
        return np.concatenate(self.regions.corners[:, None, None] + within)[: self.shape[0]]

    def pixels(self, frame: Any, y: Any, x: Any) -> np.ndarray:
        """`(..., 2)`: the sensor pixels that the samples at these indices came from."""
        if self.warped:
            return self._pixels[frame, y, x]
        return self.cells[y, x] - self._whole_shifts[frame]

    @cached_property
    def sensor_axes(self) -> tuple[np.ndarray, ...]:
        """Sensor rows and columns, from 0. They broadcast to `(region, frame, y, x)`."""
        if not self.warped:
            return np.indices(self.regions.shape, sparse=True)
        axes = (self.split(self._pixels[..., axis]) for axis in (0, 1))
        return tuple(a - a.min((2, 3), keepdims=True) for a in axes)

    def on_sensor(self, values: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
        """`(n, y, x)`: sums of `(frame, y, x)` values by sensor pixel, in `(n, frame)` mixtures.

        They lie where a central frame has these pixels. Those that it lacks are left out.
        """
        moves = self._pixels if self.warped else -self._whole_shifts[:, None, None]
        middles = moves[:, moves.shape[1] // 2, moves.shape[2] // 2]
        moves = moves - moves[abs(middles - np.median(middles, axis=0)).sum(1).argmin()]
        sums = np.zeros((len(mixtures), *self.shape), np.float32)
        _add_moved(values, moves.astype(np.int64), mixtures.astype(np.float32), sums)
        return sums

    def summed_by_pixel(
        self, layers: list[np.ndarray], core: tuple[slice, slice]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A corner on the sensor, and from it on the `(layer, y, x)` sums over all frames.

        The `(frame, y, x)` layers cover the `core` cells, and are zero for invalid pixels.
        """
        count, *shape = layers[0].shape
        if self.warped:
            moves = self._pixels[:, core[0], core[1]] - np.moveaxis(np.indices(shape), 0, -1)
        else:
            moves = self.cells[core[0].start, core[1].start] - self._whole_shifts[:, None, None]
        flat, last = moves.reshape(-1, 2).T, self.frames.shape
        low, high = np.clip(flat.min(1), 0, last), np.clip(flat.max(1) + shape, 0, last)
        sums = np.zeros((len(layers), *(high - low)), np.float32)
        moves, ones = (moves - low).astype(np.int64), np.ones((1, count), np.float32)
        for layer, out in zip(layers, sums, strict=True):
            _add_moved(np.ascontiguousarray(layer, np.float32), moves, ones, out[None])
        return low, sums

    def displacements(self, motion: Motion) -> np.ndarray:
        """Each pixel's place relative to its cell, as `Camera` takes them, without the flow."""
        if not self.warped:
            return motion.shifts - self._whole_shifts
        places = motion.to_grid(self._pixels.reshape(len(motion), -1, 2))
        moves = places.reshape(self._pixels.shape) - self.cells
        return np.ascontiguousarray(np.moveaxis(moves, -1, 1), np.float32)

    @cached_property
    def colours(self) -> Any:
        """`(frame, y, x)`: the number of the filter over each pixel. None for grey frames."""
        if not isinstance(self.frames, RawFrames):
            return None
        pixels = (self.pixels(k, slice(None), slice(None)) for k in range(len(self.values)))
        return np.array([self.frames.colours_at(p[..., 0], p[..., 1]) for p in pixels])

    @cached_property
    def near_saturated(self) -> np.ndarray | None:
        """The saturated pixels and their neighbours, which in a mosaic are of their own colour."""
        if self.saturated is None:
            return None
        return over_3x3(np.logical_or, self.saturated, 1 if self.colours is None else 2)

    def valid_by_colour(self) -> list[np.ndarray]:
        """`valid`, once for each colour of the frames."""
        if self.colours is None:
            return [self.valid]
        return [self.valid & (self.colours == c) for c in range(3)]

    def camera(self, parameters: Parameters) -> Camera:
        moves = self.displacements(parameters.motion)
        if self.flow is not None:
            moves = self.flow.field + (
                moves if self.warped else moves[:, :, None, None].astype("f4")
            )
        parts = self.grid, parameters.optics, moves, parameters.gains, self.pad, self.shape
        return Camera(*parts) if self.colours is None else MosaicCamera(self.colours, *parts)

    def padded(self, cells: np.ndarray) -> np.ndarray:
        """`(y, x)` values of the cells, on the whole grid with zeros around them."""
        whole = np.zeros(self.grid.shape, cells.dtype)
        self.inside(whole)[...] = cells
        return whole

    def inside(self, whole: np.ndarray) -> np.ndarray:
        """The inverse of `padded`, for cells or for output pixels."""
        scale = whole.shape[-1] // self.grid.shape[1]
        rows, columns = (slice(self.pad * scale, (self.pad + n) * scale) for n in self.shape)
        return whole[..., rows, columns]

    def mean(self, parameters: Parameters, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frames' weighted mean in the scene's levels, and its precision, on the padded cells.

        The mean is continued smoothly into gaps and the pad, where the precision is zero. Raw
        colour frames have a mean for each colour, and one precision.
        """
        if self.colours is None:
            return self._mean(parameters, weights)
        each = (self._mean(parameters, weights * (self.colours == c)) for c in range(3))
        means, totals = zip(*each, strict=True)
        return np.array(means), np.sum(totals, axis=0)

    def _mean(self, parameters: Parameters, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains, offsets = (a.astype(np.float32) for a in (parameters.gains, parameters.offsets))
        sums = np.tensordot(gains, weights * self.values, 1)
        totals, levels = np.tensordot([gains * gains, gains * offsets], weights, 1)
        mean, totals = self.padded((sums - levels) / (totals + 1e-30)), self.padded(totals)
        return filled(mean, totals > 0), totals


def per_frame(values: np.ndarray) -> np.ndarray:
    """One value for each frame, shaped to multiply a patch's arrays."""
    return values.astype(np.float32)[:, None, None]


@kernel
def _add_moved(
    values: np.ndarray, moves: np.ndarray, mixtures: np.ndarray, out: np.ndarray
) -> None:
    """`moves` is `(frame, y, x, 2)`, or `(frame, 1, 1, 2)` if whole rows move together."""
    count, height, width = values.shape
    run = width if moves.shape[2] == 1 else 1
    for k in range(count):
        for y in range(height):
            for first in range(0, width, run):
                dy, dx = moves[k, min(y, moves.shape[1] - 1), first]
                low, high = max(first, -dx), min(first + run, out.shape[2] - dx)
                if 0 <= y + dy < out.shape[1] and low < high:
                    for n in range(len(out)):
                        row, target = values[k, y, low:high], out[n, y + dy, low + dx :]
                        for x in range(high - low):
                            target[x] += mixtures[n, k] * row[x]


def _gather(frames: Frames, indices: np.ndarray, pixels: np.ndarray) -> Crop:
    """The frames' values at `(frame, y, x, 2)` pixels. A pixel that two cells want counts once."""
    low = np.column_stack([pixels[..., axis].min((1, 2)) for axis in (0, 1)])
    rows, columns = (pixels[..., axis] - low[:, axis, None, None] for axis in (0, 1))
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    crop = frames.read(indices, low, (height, width))
    places = (np.arange(len(indices))[:, None, None] * height + rows) * width + columns
    gathered = Crop(*(None if a is None else a.take(places) for a in vars(crop).values()))  # type: ignore[arg-type]
    order, owner = np.arange(places.size).reshape(places.shape), np.empty(crop.valid.size, int)
    owner[places] = order
    gathered.valid &= owner[places] == order
    if gathered.saturated is not None:
        gathered.saturated &= gathered.valid
    return gathered
