"""Writes that replace a file in one step, and leave nothing behind if they fail."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_srhyper.io.files import FileError, PathLike, format_of

#: One of these files marks a Zarr group, in versions 2 and 3 of that format.
_ZARR_MARKS = (".zgroup", "zarr.json")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write, which becomes `path` in one step if nothing goes wrong."""
    target = Path(path).resolve()
    with _temporary_for(path) as temporary:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():  # a private file stays private
            shutil.copymode(target, temporary)
        old = temporary.with_name(f"old {temporary.name}")
        try:
            if temporary.is_dir() and target.exists():  # a folder cannot be renamed over another
                target.rename(old)
            temporary.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def require_writable(path: PathLike) -> None:
    """Raise now for what would stop `replacing` later. The file itself is left alone."""
    with _temporary_for(path) as temporary:
        temporary.touch()


@contextmanager
def _temporary_for(path: PathLike) -> Iterator[Path]:
    """The file's name in a temporary folder beside it."""
    target = Path(path).resolve()
    try:
        is_store = format_of(path) == "OME-Zarr" and any((target / x).exists() for x in _ZARR_MARKS)
        if target.exists() and not (target.is_file() or is_store):
            kind = "folder" if target.is_dir() else "device or a pipe"
            raise FileError(f"{path} is a {kind}. Give the name of a file.")
        with tempfile.TemporaryDirectory(prefix=".srhyper-", dir=target.parent) as folder:
            yield Path(folder, target.name)
    except OSError as error:
        raise FileError(f"{path} cannot be written: {error.strerror or error}.") from error
