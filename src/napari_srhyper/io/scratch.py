"""Arrays on disk, for results too large to hold while they are made."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

lazy import zarr

from napari_srhyper.errors import InputError
from napari_srhyper.pipeline.assembly import Allocate

#: Results up to this size stay in memory.
MEMORY_BYTES = 2**29
#: Pixels along a side of a chunk: about a tile's, so that writing one rewrites little else.
CHUNK_SIDE = 1024


@contextmanager
def scratch(folder: Path, size: int) -> Iterator[Allocate | None]:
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
        yield lambda shape, dtype: _on_disk(Path(name, str(next(numbers))), shape, dtype)


def _on_disk(path: Path, shape: tuple[int, ...], dtype: Any) -> Any:
    chunks = (1,) * (len(shape) - 2) + tuple(min(size, CHUNK_SIDE) for size in shape[-2:])
    return zarr.create_array(path, shape=shape, dtype=dtype, chunks=chunks, compressors=None)
