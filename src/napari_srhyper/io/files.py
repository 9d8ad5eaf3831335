"""What all readers and writers share: formats by suffix, errors that name a file, safe writes."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_srhyper.errors import InputError

PathLike = str | os.PathLike[str]

#: How the files that we write name their maker.
CREATOR = "napari-srhyper"
_FITS = (".fits", ".fit", ".fts")
#: Lower-case endings of the names that `read` takes. Any letter case matches.
READ_SUFFIXES = {
    "FITS": (*_FITS, *(suffix + ".gz" for suffix in _FITS), ".fz"),
    "TIFF": (".tif", ".tiff", ".btf"),
    "PNG": (".png",),
}
WRITE_SUFFIXES = {"FITS": _FITS, "TIFF": (".tif", ".tiff")}


class FileError(InputError):
    """An `InputError` whose message already names the file."""


def format_of(path: PathLike, suffixes: dict[str, tuple[str, ...]] = READ_SUFFIXES) -> str | None:
    """The format that the end of the name stands for, if any."""
    name = Path(path).name.lower()
    return next((kind for kind, endings in suffixes.items() if name.endswith(endings)), None)


def legible(text: str) -> str:
    """Text with a file name in it, with any bytes that are not UTF-8 written as escapes."""
    return text.encode("utf-8", sys.getfilesystemencodeerrors()).decode("utf-8", "backslashreplace")


@contextmanager
def blamed_on(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read as `kind` into an error that names it."""
    try:
        if Path(path).stat().st_size == 0:
            raise InputError("The file is empty. Copy or save it again.")
        yield
    except (FileError, MemoryError):
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FileError(f"{path}: {error.strerror}.") from error
    except Exception as error:  # decoders raise many types on damaged files
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise FileError(
            f"{path}: It is truncated, damaged or not {kind} ({cause}). Copy or save it again."
        ) from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write, which becomes `path` in one step if nothing goes wrong."""
    target = Path(path).resolve()
    with _draft_of(path) as draft:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():  # a private file stays private
            shutil.copymode(target, draft)
        draft.replace(target)


def require_writable(path: PathLike) -> None:
    """Raise now for what would stop `replacing` later. The file itself is left alone."""
    with _draft_of(path) as draft:
        draft.touch()


@contextmanager
def _draft_of(path: PathLike) -> Iterator[Path]:
    """The file's name in a temporary folder beside it."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():
            kind = "folder" if target.is_dir() else "device or a pipe"
            raise FileError(f"{path} is a {kind}. Give the name of a file.")
        with tempfile.TemporaryDirectory(prefix=".srhyper-", dir=target.parent) as folder:
            yield Path(folder, target.name)
    except OSError as error:
        raise FileError(f"{path} cannot be written: {error.strerror or error}.") from error
