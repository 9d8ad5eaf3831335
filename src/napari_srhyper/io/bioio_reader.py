"""Microscopes' own files and OME-Zarr, through bioio's readers."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import dask
import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io import vendors
from napari_srhyper.io.facts import Facts, Spacings
from napari_srhyper.io.files import CREATOR, blamed_on, format_of, imported
from napari_srhyper.io.units import tidy_unit
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import NO_UNIT, Exposure, Stack

#: Each format's reader, and what finds its scenes.
READERS = {
    "CZI": ("bioio-czi", vendors.czi_scenes),
    "ND2": ("bioio-nd2", vendors.nd2_scenes),
    "LIF": ("bioio-lif", vendors.lif_scenes),
    "OME-Zarr": ("bioio-ome-zarr", vendors.zarr_scenes),
}
#: Every reader imports ome-types, which fails with later versions of xsdata.
XSDATA = "xsdata<27"
#: These readers can fetch one crop. The others would load the whole scene, so dask reads them.
_READ_WINDOWS = ("CZI", "ND2")
#: bioio's axis letters that we know. The tiles of a scan are stage positions.
_LETTERS = {letter: letter for letter in "TCZYXS"} | {"M": "R"}


def open_with_bioio(path: Path) -> list[Stack]:
    """A stack for each scene, unread. Scenes that cannot be read are named in a note."""
    kind = str(format_of(path))
    package, find_scenes = READERS[kind]
    with blamed_on(path, kind):
        module = imported(package.replace("-", "_"), path, f'{package} "{XSDATA}"')
        scenes = find_scenes(path.absolute(), module.Reader)
        refusals = tuple(
            f"The image {scene.name!r} has {scene.unread_axes}, a kind of axis that is not read."
            for scene in scenes
            if scene.unread_axes
        )
        if len(refusals) == len(scenes):
            cause = refusals[0] if refusals else "It holds no image."
            raise InputError(f"{cause} Export the frames as OME-TIFF.")
        readers = {group: module.Reader(group) for group in {scene.path for scene in scenes}}
        return [
            replace(
                _stack(scene, readers[scene.path], kind, is_alone=len(scenes) == 1),
                exposures=(
                    Exposure(path.name, header={"CREATOR": CREATOR} if scene.is_ours else {}),
                ),
                name=str(path),
                notes=refusals,
            )
            for scene in scenes
            if not scene.unread_axes
        ]


def _stack(scene: vendors.Scene, reader: Any, kind: str, is_alone: bool) -> Stack:
    reader.set_scene(scene.index)
    sizes = dict(zip(reader.dims.order, reader.dims.shape, strict=True))
    sizes = {axis: size for axis, size in sizes.items() if size > 1 or axis in "YX"}
    axes, shape = "".join(_LETTERS.get(axis, "Q") for axis in sizes), tuple(sizes.values())
    if not axes.endswith(("YX", "YXS")):
        raise InputError(f"Its axes are {''.join(sizes)}. Save it with y and x as the last two.")
    y = axes.rindex("Y")
    planes = FilePlanes.of(_Frames(scene, type(reader), kind), shape[:y], shape[y:], reader.dtype)
    steps = _steps(reader, scene.default_unit) | scene.steps
    names = [""] if is_alone else [scene.name]
    if "M" in sizes:
        names = [f"{names[0]} tile {k}".strip() for k in range(sizes["M"])]
    return Facts(steps, scene.channels, tuple(filter(None, names))).stack(planes, axes)


def _steps(reader: Any, default_unit: str) -> Spacings:
    """bioio gives lengths in µm, but those of OME-Zarr in the units that its axes state."""
    stated = None if default_unit != NO_UNIT else reader.dimension_properties

    def unit_of(axis: str) -> str:
        return tidy_unit(getattr(stated, axis).unit) if stated else default_unit

    sizes = reader.physical_pixel_sizes
    steps = {axis: (getattr(sizes, axis, None) or 0, unit_of(axis)) for axis in "ZYX"}
    if isinstance(interval := reader.time_interval, timedelta):
        return steps | {"T": (interval.total_seconds(), "s")}
    return steps | {"T": (interval or 0, unit_of("T"))}


@dataclass
class _Frames:
    """Opens its scene on first use in each process, and so travels as a reference."""

    scene: vendors.Scene
    reader_class: Any
    kind: str

    def __post_init__(self) -> None:
        self._reader: Any = None
        self._lock = threading.Lock()  # a reader is not made for several threads

    def __reduce__(self) -> Any:
        return _Frames, (self.scene, self.reader_class, self.kind)

    def __call__(self, numbers: Sequence[int], rows: slice, columns: slice) -> Iterator[np.ndarray]:
        with self._lock, blamed_on(self.scene.path, self.kind):
            if self._reader is None:
                self._reader = self.reader_class(self.scene.path)
                self._reader.set_scene(self.scene.index)
            axes = self._reader.dims.order
            y = axes.index("Y")
            indices = np.transpose(np.unravel_index(numbers, (1, *self._reader.dims.shape[:y])))
            keys = [(*index[1:], rows, columns) for index in indices.tolist()]
            if self.kind in _READ_WINDOWS:
                choices = (dict(zip(axes, key, strict=False)) for key in keys)
                crops = [self._reader.get_image_data(axes[y:], **choice) for choice in choices]
            else:  # computed together, planes that share a chunk read it once
                parts = [self._reader.dask_data[key] for key in keys]
                crops = list(dask.compute(*parts, scheduler=dask.get))
        return (crop[..., ::-1] if self.scene.is_bgr else crop for crop in crops)
