"""Which files a run reads, so that none of them is written over."""

from collections.abc import Iterable
from pathlib import Path

from napari_srhyper.io.files import PathLike, format_of, is_folder
from napari_srhyper.io.folders import frames_in
from napari_srhyper.io.read import is_result
from napari_srhyper.io.sidecars import sidecars_of
lazy from napari_srhyper.io.tiff_reader import open_tiff


def is_input(path: Path, sources: Iterable[PathLike]) -> bool:
    """Whether reading `sources` reads this file: by name, in a folder, or through another file."""
    for source in filter(Path.exists, map(Path, sources)):
        frames, others = frames_in(source) if is_folder(source) else ([source], [])
        others += [sidecar for file in frames for sidecar in sidecars_of(file).values()]
        for file in [file for file in frames if format_of(file) == "TIFF"]:
            others += open_tiff(file)[1]
        # In a folder, an earlier result is not taken as a frame.
        if any(_overlap(path, file) for file in frames + others) and not (
            is_folder(source) and format_of(path) and is_result(path)
        ):
            return True
    return False


def _overlap(path: Path, other: Path) -> bool:
    """Whether they are one file, or one lies inside the other, as in an OME-Zarr folder."""
    own, its = path.resolve(), other.resolve()
    return path.samefile(other) or own.is_relative_to(its) or its.is_relative_to(own)
