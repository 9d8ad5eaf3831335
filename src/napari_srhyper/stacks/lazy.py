"""A dask array over files, of which a slice reads only its own crop."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.slicing import normalize_index

#: Opens a file, and yields the given rows and columns of each of the planes with these numbers.
PlaneReader = Callable[[Sequence[int], slice, slice], Iterator[np.ndarray]]
CHUNK_VALUES = 2**22


def in_memory(array: Any) -> np.ndarray:
    """In floating point, with NaN where masked. It starts no tasks, so that a task may call it."""
    array = array.compute(scheduler=dask.get) if isinstance(array, da.Array) else array
    return np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)


@dataclass(frozen=True, eq=False)
class FilePlanes:
    """An array of images that stay in their files. Slicing it reads them.

    `readers` and `numbers` have the shape of the leading axes. `inner` holds what is left of the
    y, x and colour axes: a range, or the one index that was taken.
    """

    readers: np.ndarray
    numbers: np.ndarray
    inner: tuple[Any, ...]
    dtype: np.dtype

    @classmethod
    def of(
        cls, reader: PlaneReader, leading: Sequence[int], image: Sequence[int], dtype: Any
    ) -> FilePlanes:
        """All the planes of one file, in order."""
        numbers = np.arange(math.prod(leading)).reshape(leading)
        native = np.dtype(dtype).newbyteorder("=")
        return cls(np.full(leading, reader), numbers, tuple(map(range, image)), native)

    @classmethod
    def joined(cls, parts: Sequence[FilePlanes], shape: Sequence[int]) -> FilePlanes:
        """The planes of `parts` one after another, with leading axes of `shape`."""
        readers = np.concatenate([part.readers.ravel() for part in parts]).reshape(shape)
        numbers = np.concatenate([part.numbers.ravel() for part in parts]).reshape(shape)
        return cls(readers, numbers, parts[0].inner, np.result_type(*{p.dtype for p in parts}))

    @classmethod
    def constant(cls, value: float, like: FilePlanes, dtype: Any) -> FilePlanes:
        image = [len(axis) for axis in like.inner]
        return cls.of(_Constant(value, tuple(image)), like.numbers.shape, image, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape + tuple(len(x) for x in self.inner if isinstance(x, range))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def narrowed(self, key: Any) -> FilePlanes | None:
        """A part, unread. None for a `key` that is more than a choice of planes and a crop."""
        key = normalize_index(key, self.shape)
        outer, crop = key[: self.numbers.ndim], iter(key[self.numbers.ndim :])
        picks = [k for k in key if not isinstance(k, slice)]
        is_list = len(picks) == 1 and isinstance(key[0], np.ndarray) and outer
        if not (is_list or all(isinstance(k, int | np.integer) for k in picks)):
            return None
        inner = tuple(x[next(crop)] if isinstance(x, range) else x for x in self.inner)
        if any(isinstance(x, range) and (x.step < 0 or not x) for x in inner):
            return None
        outer = (*outer, ...)
        return replace(self, readers=self.readers[outer], numbers=self.numbers[outer], inner=inner)

    def __getitem__(self, key: Any) -> np.ndarray:
        part = self.narrowed(key)
        return self.read()[key] if part is None else part.read()

    def read(self) -> np.ndarray:
        rows, columns = (
            slice(x[0], x[-1] + 1) if isinstance(x, range) else slice(x, x + 1)
            for x in self.inner[:2]
        )
        thinning = tuple(
            slice(x.start - first, x.stop - first, x.step) if isinstance(x, range) else x - first
            for x, first in zip(self.inner, (rows.start, columns.start, 0), strict=False)
        )
        values = np.empty((self.numbers.size, *self.shape[self.numbers.ndim :]), self.dtype)
        for reader, run in groupby(range(len(values)), self.readers.ravel().__getitem__):
            slots = list(run)
            crops = reader(self.numbers.flat[slots].tolist(), rows, columns)
            for slot, crop in zip(slots, crops, strict=True):
                values[slot] = crop[thinning]
        return values.reshape(self.shape)


@dataclass(frozen=True)
class _Constant:
    value: float
    image: tuple[int, ...]

    def __call__(self, numbers: Sequence[int], rows: slice, columns: slice) -> Iterator[np.ndarray]:
        return (np.broadcast_to(self.value, self.image)[rows, columns] for _ in numbers)


class FileArray(da.Array):
    """A dask array that hands its slices to the files.

    A plain one reads whole chunks for the slice of a slice that each tile takes: 100 times as long
    for 100 x 100 pixels of frames of 2048 x 2048.
    """

    _planes: FilePlanes
    _unchanged_name: str

    def __new__(cls, planes: FilePlanes) -> FileArray:
        leading = planes.numbers.ndim
        together = max(CHUNK_VALUES // max(math.prod(planes.shape[leading:]), 1), 1)
        chunks = ((together,) + (1,) * leading)[:leading] + planes.shape[leading:]
        meta = np.empty((0,) * planes.ndim, planes.dtype)
        plain = da.from_array(planes, chunks, name=False, meta=meta, fancy=False)
        array: FileArray = super().__new__(cls, plain.dask, plain.name, plain.chunks, meta=meta)  # type: ignore[no-untyped-call]
        array._planes, array._unchanged_name = planes, plain.name
        return array

    @property
    def _is_unchanged(self) -> bool:
        """Assigning to a dask array replaces its graph and its name."""
        return bool(self.name == self._unchanged_name)

    def __getitem__(self, key: Any) -> Any:
        part = self._planes.narrowed(key) if self._is_unchanged else None
        is_image = part is not None and part.ndim and math.prod(part.shape)
        return FileArray(part) if part is not None and is_image else super().__getitem__(key)  # type: ignore[no-untyped-call]

    def compute(self, **options: Any) -> np.ndarray:
        """Reading needs no scheduler, which would cost more than a small crop does."""
        if self._is_unchanged:
            return self._planes.read()
        values: np.ndarray = super().compute(**options)  # type: ignore[no-untyped-call]
        return values

    def __reduce__(self) -> Any:
        return (FileArray, (self._planes,)) if self._is_unchanged else super().__reduce__()  # type: ignore[no-untyped-call]
