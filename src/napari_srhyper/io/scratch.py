"""Arrays on disk, for results too large to hold while they are made."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError

#: Results up to this size stay in memory.
MEMORY_BYTES = 2**29


class DiskArray:
    """Maps its file only while a slice is copied, so that touched pages do not pile up."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: Any) -> None:
        self.path, self.shape, self.dtype, self.ndim = path, shape, np.dtype(dtype), len(shape)
        self._mapped("w+")

    def _mapped(self, mode: Any) -> np.ndarray:
        return np.memmap(self.path, self.dtype, mode, shape=self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(self._mapped("r")[key])

    def __setitem__(self, key: Any, values: Any) -> None:
        self._mapped("r+")[key] = values

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


@contextmanager
def scratch(folder: Path, size: int) -> Iterator[Callable[..., DiskArray] | None]:
    """The `allocate` for a result of `size` bytes that will be written in `folder`.

    It is None if the result is small. Its arrays are deleted on leaving.
    """
    if size <= MEMORY_BYTES:
        yield None
        return
    # The scratch arrays and the finished file exist side by side.
    if 2 * size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The result needs {2 * size / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB is "
            "free. Write it to another disk, or lower the factor."
        )
    numbers = count()
    with tempfile.TemporaryDirectory(prefix=".srhyper-", dir=folder) as name:
        yield lambda shape, dtype: DiskArray(Path(name, str(next(numbers))), shape, dtype)
