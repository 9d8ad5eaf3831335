"""The user's frames, read piece by piece, corrected for dark and flat, and scaled."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import numpy as np

from napari_srhyper.cancel import checkpoint

#: Lazy frames are loaded about this many pixels at a time.
PIXELS_PER_LOAD = 2**22
#: Those in memory are scaled about this many at a time, which the processor's cache holds.
PIXELS_AT_ONCE = 2**17
#: Beyond this many times the frames' spread a value is a no-data marker, not a measurement.
ABSURD = 1e12


@dataclass
class Crop:
    """Pixels as `(..., frame, y, x)`. Values are zero where they are not valid."""

    values: np.ndarray
    valid: np.ndarray
    #: Each pixel's known variance, or 1.
    variance: np.ndarray | None
    saturated: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Frames:
    """Numpy or dask `data`, with what is known of its pixels. Nothing here is ever written to.

    `mask`, `variance`, `dark` and `flat` are `(frame or 1, y, x)`. Values are read as
    `((data - dark) / flat - centre) / scale`.
    """

    data: Any
    mask: Any = None
    variance: Any = None
    dark: Any = None
    flat: Any = None
    saturation: float | None = None
    centre: float = 0.0
    scale: float = 1.0
    #: 1 if the values are whole numbers, and else 0.
    digit: float = 0.0
    #: The variance that is read as 1.
    variance_scale: float = 1.0
    #: `(n, 2)` hot and cold pixels of the sensor.
    defects: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    #: Where these arrays start within the whole frames.
    corner: tuple[int, int] = (0, 0)

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[1], self.data.shape[2]

    def part(self, low: np.ndarray, high: np.ndarray) -> Frames:
        """Only the pixels from `low` up to `high`, so that a task carries no more than it needs."""
        low, high = (np.clip(edge - self.corner, 0, self.shape) for edge in (low, high))
        return replace(
            self._indexed(slice(None), *map(slice, low, high, strict=True)),
            corner=tuple(low + self.corner),
        )

    def thinned(self, step: int) -> Frames:
        """Every `step`-th row and column, in memory."""
        every = slice(None, None, step)
        return self._indexed(slice(None), every, every)._loaded()

    def loaded(self, frame: int) -> Frames:
        """One frame, in memory."""
        checkpoint()
        return self._indexed(slice(frame, frame + 1), slice(None), slice(None))._loaded()

    def _indexed(self, frames: Any, rows: slice, columns: slice) -> Frames:
        part = copy(self)  # much quicker than `replace`
        for name, array in self._arrays().items():
            vars(part)[name] = array[frames if array.shape[0] > 1 else slice(None), rows, columns]
        return part

    def _arrays(self) -> dict[str, Any]:
        names = ("data", "mask", "variance", "dark", "flat")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _loaded(self) -> Frames:
        lazy = {name: a for name, a in self._arrays().items() if not isinstance(a, np.ndarray)}
        # This runs inside a task already, so it must not start more of them.
        return replace(self, **{n: a.compute(scheduler=dask.get) for n, a in lazy.items()})

    def corrected(self) -> tuple[np.ndarray, np.ndarray]:
        """Frames that are in memory, in the user's units, and where they are valid."""
        values = np.ma.getdata(self.data)
        with np.errstate(all="ignore"):
            if self.dark is not None:
                values = values - self.dark
            if self.flat is not None:
                values = values / self.flat
        valid = np.isfinite(values)
        if np.ma.is_masked(self.data):
            valid &= ~self.data.mask
        if self.mask is not None:
            valid &= self.mask == 0
        if self.variance is not None:
            valid &= np.isfinite(self.variance) & (self.variance > 0)
        if self.flat is not None:
            valid &= self.flat > 0
        return values, valid

    def whole(self, frame: int) -> Crop:
        """One frame, as `(y, x)` arrays."""
        crop = self.read(np.array([frame]), np.zeros((1, 2), int), self.shape)
        return Crop(*(None if a is None else a[0] for a in vars(crop).values()))  # type: ignore[arg-type]

    def read(self, frames: np.ndarray, corners: np.ndarray, shape: tuple[int, int]) -> Crop:
        """A window of `shape` from each of `frames`, at its own corner. It may overhang."""
        return self.read_many(frames, corners[None], shape)[0]

    def read_many(
        self, frames: np.ndarray, corners: np.ndarray, shape: tuple[int, int]
    ) -> list[Crop]:
        """The same for `(window, frame, 2)` corners. A lazy frame is loaded only once."""
        size = (len(frames), *shape)
        crops = [
            Crop(
                np.zeros(size, np.float32),
                np.zeros(size, bool),
                None if self.variance is None and self.flat is None else np.ones(size, np.float32),
                None if self.saturation is None else np.zeros(size, bool),
            )
            for _ in corners
        ]
        starts = corners - self.corner
        lows, highs = (np.clip(edge, 0, self.shape) for edge in (starts, starts + shape))
        low, high = lows.min((0, 1)), highs.max((0, 1))
        boxes = np.concatenate([lows - low, highs - low, starts - low], axis=2)
        boxed = self._indexed(slice(None), *map(slice, low, high, strict=True))
        is_lazy = not all(isinstance(a, np.ndarray) for a in self._arrays().values())
        batch = PIXELS_AT_ONCE // (shape[0] * shape[1] + 1)
        batch = max(1, PIXELS_PER_LOAD // int(np.prod(high - low + 1)) if is_lazy else batch)
        for first in range(0, len(frames), batch):
            checkpoint()
            part = slice(first, first + batch)
            some, loaded = frames[part], boxed
            if is_lazy:
                loaded = boxed._indexed(some, slice(None), slice(None))._loaded()
                some = np.arange(len(some))
            for n, crop in enumerate(crops):
                windows, inside = loaded._windows(some, boxes[n, part], shape)
                windows._write(crop, part, inside)
        if len(self.defects):
            for crop, corner in zip(crops, corners, strict=True):
                self._blank_defects(crop, corner)
        return crops

    def _windows(
        self, frames: np.ndarray, boxes: np.ndarray, shape: tuple[int, int]
    ) -> tuple[Frames, np.ndarray]:
        """Windows as frames of their own, and the pixels that they hold.

        `boxes` is `(frame, 6)`: the corners of the part within the frame, and the window's own.
        """
        parts = [
            (i, k, np.s_[top:bottom, left:right], np.s_[top - y : bottom - y, left - x : right - x])
            for i, (k, (top, left, bottom, right, y, x)) in enumerate(
                zip(frames.tolist(), boxes.tolist(), strict=True)
            )
            if top < bottom and left < right
        ]
        windows, inside = copy(self), np.zeros((len(frames), *shape), bool)
        for name, array in self._arrays().items():
            vars(windows)[name] = stack = np.zeros(inside.shape, array.dtype)
            for i, k, source, target in parts:
                stack[i][target] = array[k % len(array)][source]
        mask = np.ma.getmask(self.data)
        for i, k, source, target in parts:
            inside[i][target] = True if mask is np.ma.nomask else ~mask[k][source]
        return windows, inside

    def _write(self, crop: Crop, part: slice, inside: np.ndarray) -> None:
        values, valid = self.corrected()
        precise = np.result_type(values.dtype, np.float32).type
        with np.errstate(all="ignore"):
            out = crop.values[part]
            scaled = np.subtract(values, self.centre, dtype=precise)
            np.multiply(scaled, precise(1 / self.scale), out=out, casting="same_kind")
            valid &= np.abs(out, out=scaled) < ABSURD
            valid = np.logical_and(valid, inside, out=crop.valid[part])
            out.reshape(-1)[np.flatnonzero(~valid)] = 0
            if crop.variance is not None:
                variance = 1.0 if self.variance is None else self.variance / self.variance_scale
                variance = variance if self.flat is None else variance / self.flat**2
                np.copyto(crop.variance[part], np.clip(variance, 1e-8, 1e20), where=valid)
            if crop.saturated is not None:
                crop.saturated[part] = valid & (self.data >= self.saturation)

    def _blank_defects(self, crop: Crop, corners: np.ndarray) -> None:
        for i, corner in enumerate(corners):
            places = self.defects - corner
            y, x = places[((places >= 0) & (places < crop.valid.shape[1:])).all(1)].T
            crop.valid[i, y, x], crop.values[i, y, x] = False, 0
            if crop.saturated is not None:
                crop.saturated[i, y, x] = False
