"""The user's frames, read piece by piece, corrected for dark and flat, and scaled."""

import itertools
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import numpy as np

from napari_srhyper.cancel import checkpoint

#: Lazy frames are loaded about this many pixels at a time.
PIXELS_PER_LOAD = 2**22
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

    def part(self, low: np.ndarray, high: np.ndarray) -> "Frames":
        """Only the pixels from `low` up to `high`, so that a task carries no more than it needs."""
        low, high = (np.clip(edge - self.corner, 0, self.shape) for edge in (low, high))
        return replace(
            self._indexed(slice(None), *map(slice, low, high)), corner=tuple(low + self.corner)
        )

    def thinned(self, step: int) -> "Frames":
        """Every `step`-th row and column, in memory."""
        every = slice(None, None, step)
        return self._indexed(slice(None), every, every)._loaded()

    def loaded(self, frame: int) -> "Frames":
        """One frame, in memory."""
        checkpoint()
        return self._indexed(slice(frame, frame + 1), slice(None), slice(None))._loaded()

    def _indexed(self, frames: Any, rows: slice, columns: slice) -> "Frames":
        part = copy(self)  # many times quicker than `replace`, and this runs for every window
        for name, array in self._arrays().items():
            vars(part)[name] = array[frames if array.shape[0] > 1 else slice(None), rows, columns]
        return part

    def _arrays(self) -> dict[str, Any]:
        names = ("data", "mask", "variance", "dark", "flat")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _loaded(self) -> "Frames":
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
        lows, highs, starts = lows - low, highs - low, starts - low
        batch = max(1, PIXELS_PER_LOAD // int(np.prod(high - low + 1)))
        boxed = self._indexed(slice(None), *map(slice, low, high))
        is_lazy = not all(isinstance(a, np.ndarray) for a in self._arrays().values())
        for first in range(0, len(frames), batch):
            checkpoint()
            some, loaded = frames[first : first + batch], boxed
            if is_lazy:
                loaded, some = (
                    boxed._indexed(some, slice(None), slice(None))._loaded(),
                    np.arange(len(some)),
                )
            for (i, k), n in itertools.product(enumerate(some, first), range(len(crops))):
                piece = loaded._indexed(slice(k, k + 1), *map(slice, lows[n, i], highs[n, i]))
                if piece.data.size:
                    box = map(slice, lows[n, i] - starts[n, i], highs[n, i] - starts[n, i])
                    piece._write(crops[n], (slice(i, i + 1), *box))
        if len(self.defects):
            for crop, corner in zip(crops, corners, strict=True):
                self._blank_defects(crop, corner)
        return crops

    def _write(self, crop: Crop, where: tuple[slice, ...]) -> None:
        values, valid = self.corrected()
        precise = np.result_type(values.dtype, np.float32).type
        with np.errstate(all="ignore"):
            scaled = np.subtract(values, self.centre, dtype=precise)
            scaled *= precise(1 / self.scale)
            valid &= abs(scaled) < ABSURD
            np.copyto(crop.values[where], scaled, where=valid, casting="same_kind")
            crop.valid[where] = valid
            if crop.variance is not None:
                variance = 1.0 if self.variance is None else self.variance / self.variance_scale
                variance = variance if self.flat is None else variance / self.flat**2
                np.copyto(crop.variance[where], np.clip(variance, 1e-8, 1e20), where=valid)
            if crop.saturated is not None:
                crop.saturated[where] = valid & (np.ma.getdata(self.data) >= self.saturation)

    def _blank_defects(self, crop: Crop, corners: np.ndarray) -> None:
        for i, corner in enumerate(corners):
            places = self.defects - corner
            y, x = places[((places >= 0) & (places < crop.valid.shape[1:])).all(1)].T
            crop.valid[i, y, x], crop.values[i, y, x] = False, 0
            if crop.saturated is not None:
                crop.saturated[i, y, x] = False
