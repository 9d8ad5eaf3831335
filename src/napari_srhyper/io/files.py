"""What all readers and writers share: formats by suffix, and errors that name a file."""

import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from napari_srhyper.errors import InputError

PathLike = str | os.PathLike[str]

#: How the files that we write name their maker.
CREATOR = "napari-srhyper"
_FITS = (".fits", ".fit", ".fts")
#: Lower-case endings of the names that `read` takes. Any letter case matches. Of formats that are
#: equally common in a folder the first is taken, since a PNG or JPEG beside a frame is a preview.
READ_SUFFIXES = {
    "FITS": (*_FITS, *(suffix + ".gz" for suffix in _FITS), ".fz"),
    "TIFF": (".tif", ".tiff", ".btf", ".companion.ome"),
    "CZI": (".czi",),
    "ND2": (".nd2",),
    "LIF": (".lif",),
    "camera raw": (
        *(".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw"),
        *(".orf", ".rw2", ".pef", ".raf", ".srw"),
    ),
    "SER": (".ser",),
    "PNG": (".png",),
    "OME-Zarr": (".zarr",),
    "video": (".avi", ".mp4", ".m4v", ".mov"),
    "JPEG": (".jpg", ".jpeg"),
}
WRITE_SUFFIXES = {"FITS": _FITS, "TIFF": (".tif", ".tiff"), "OME-Zarr": (".zarr",)}
#: Some decoders quote kilobytes of a damaged file.
_CAUSE_LETTERS = 200


class FileError(InputError):
    """An `InputError` whose message already names the file."""


def format_of(path: PathLike, suffixes: dict[str, tuple[str, ...]] = READ_SUFFIXES) -> str | None:
    """The format that the end of the name stands for, if any."""
    name = Path(path).name.lower()
    return next((kind for kind, endings in suffixes.items() if name.endswith(endings)), None)


def is_folder(path: Path) -> bool:
    """Whether it is a folder of files. An OME-Zarr folder counts as one file."""
    return path.is_dir() and format_of(path) != "OME-Zarr"


def imported(module: str, path: PathLike, requirements: str) -> ModuleType:
    """The optional library that reads `path`. `requirements` are pip's arguments for it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise FileError(
            f"{path}: Reading {format_of(path)} files needs a library that cannot be loaded "
            f"({error}). Install it with: pip install {requirements}"
        ) from error


def legible(text: str) -> str:
    """Text with a file name in it, with any bytes that are not UTF-8 written as escapes."""
    return text.encode("utf-8", sys.getfilesystemencodeerrors()).decode("utf-8", "backslashreplace")


@contextmanager
def blamed_on(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read as `kind` into an error that names it."""
    try:
        if Path(path).stat().st_size == 0 and not Path(path).is_dir():
            raise InputError("The file is empty. Copy or save it again.")
        yield
    except FileError, MemoryError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FileError(f"{path}: {error.strerror or error}.") from error
    except Exception as error:  # decoders raise many types on damaged files
        cause = (
            textwrap.shorten(str(error), _CAUSE_LETTERS, placeholder="").rstrip(".")
            or type(error).__name__
        )
        raise FileError(
            f"{path}: It is truncated, damaged or not {kind} ({cause}). Copy or save it again."
        ) from error
