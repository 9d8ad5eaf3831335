"""Any mix of files and folders as one `Stack`."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on
from napari_srhyper.io.positions import one_position, together
from napari_srhyper.io.sources import Paths, as_list, kind_of, open_file, open_series
from napari_srhyper.stacks.lazy import FileArray
from napari_srhyper.stacks.masters import with_dark, with_flat
from napari_srhyper.stacks.stack import NORTH, RECORDED, Stack
lazy from napari_srhyper.io.grid_file import read_grid

if TYPE_CHECKING:  # not lazy, since a dataclass looks its fields' types up
    from astropy.wcs import WCS

    from napari_srhyper.io.fits_masks import MaskBits

#: Stacks up to this size are read at once. Larger ones stay in their files.
EAGER_BYTES = 2**27
_FILE_FIELDS = ("dark", "flat", "flat_dark", "mask")


@dataclass(frozen=True)
class Reading:
    """How frames are read and calibrated. `read` describes the first six fields."""

    extension: int | str | None = None
    mask_bits: MaskBits | None = None
    dark: Paths | None = None
    flat: Paths | None = None
    flat_dark: Paths | None = None
    grid: PathLike | WCS | None = None
    #: An image that is not zero at bad pixels. It adds to the frames' own mask.
    mask: PathLike | None = None
    ignore_wcs: bool = False

    @property
    def files(self) -> list[Path]:
        """The files and folders of the calibration, and that of the grid."""
        given = (*(getattr(self, name) for name in _FILE_FIELDS), self._grid_file)
        return [path for paths in given for path in as_list(paths or ())]

    @property
    def _grid_file(self) -> Path | None:
        grid = self.grid
        return Path(grid) if isinstance(grid, str | os.PathLike) and grid != NORTH else None

    @property
    def choices(self) -> tuple[Any, ...]:
        """What a batch compares to tell if a result is up to date: all but the files' paths."""
        given = tuple(getattr(self, name) is not None for name in _FILE_FIELDS)
        return self.extension, self.mask_bits, self.ignore_wcs, given, _described(self._grid())

    def absolute(self) -> Reading:
        paths: dict[str, Any] = {
            name: [path.absolute() for path in as_list(given)]
            for name in _FILE_FIELDS
            if (given := getattr(self, name)) is not None
        }
        paths["mask"] = self.mask and Path(self.mask).absolute()
        paths["grid"] = self._grid_file.absolute() if self._grid_file else self.grid
        return replace(self, **paths)

    def _grid(self) -> WCS | str | None:
        if self._grid_file is None:
            return self.grid
        return read_grid(self._grid_file)

    def with_grid(self, stack: Stack) -> Stack:
        return replace(stack, grid=self._grid())

    def read(self, paths: Paths, position: int | str | None = None) -> Stack:
        series = open_series(paths, self.extension, self.mask_bits)
        return self.load(together(series) if position is None else one_position(series, position))

    def load(self, stack: Stack) -> Stack:
        """An unread stack with its calibration, in memory if it is small."""
        if self.mask_bits is not None and stack.mask is None:
            raise InputError(
                f"{stack.name} has no mask to choose bits of. Leave out the mask bits."
            )
        stack.require_placed_detectors()
        if (darks := self._calibration(self.dark, "dark")) is not None:
            stack = with_dark(stack, darks)
        if self.flat is not None or self.flat_dark is not None:
            flats = self._calibration(self.flat, "flat")
            stack = with_flat(stack, flats, self._calibration(self.flat_dark, "dark"))
        is_small = math.prod(stack.shape) * stack.data.dtype.itemsize <= EAGER_BYTES
        arrays: dict[str, Any] = {
            name: planes.read() if is_small else FileArray(planes)
            for name in RECORDED
            if (planes := getattr(stack, name)) is not None
        }
        stack = self.with_grid(replace(stack, **arrays))
        stack = stack.without_wcs() if self.ignore_wcs else stack
        return stack if self.mask is None else _with_mask(stack, self.mask)

    def _calibration(self, paths: Paths | None, kind: str) -> Stack | None:
        """The darks or flats in `paths`, unread."""
        if paths is None:
            return None
        paths = as_list(paths)
        source = together(open_series(paths, kind=kind))
        # A master is often one plain image. Only files with several take the frames' extension.
        has_several = source.exposures[0].name.endswith("]") and not source.detectors
        if self.extension is not None and has_several:
            source = together(open_series(paths, self.extension, kind=kind))
        if len(kinds := sorted(set(map(kind_of, source.exposures)))) > 1:
            raise InputError(
                f"{source.name} holds {' and '.join(kinds)} frames. Give only the {kind}s."
            )
        return source


def read(
    paths: Paths,
    *,
    position: int | str | None = None,
    extension: int | str | None = None,
    mask_bits: MaskBits | None = None,
    dark: Paths | None = None,
    flat: Paths | None = None,
    flat_dark: Paths | None = None,
    grid: PathLike | WCS | None = None,
) -> Stack:
    """Open images or videos, or folders of them, with their axes and calibration.

    Files keep the order that they are given in, and a folder's come in natural order. Several
    files add a first axis, "I". The data is a numpy array, or a dask array when it is large.

    Parameters
    ----------
    position
        Picks a stage position, well or series, by its name or its number from 0. None takes all
        of them, along an axis "R".
    extension
        Picks a FITS HDU by number, name or "name,version". None takes every detector.
    mask_bits
        The bits of the FITS mask that mark a bad pixel: a sum such as 513, values or names such
        as "1,512" or "BAD,SAT", or "~16,64" for all but those. None is the mission's own rule.
    dark, flat
        A master image, or a cube, folder or list of exposures to combine.
    flat_dark
        Likewise, the dark or bias to subtract from the flats.
    grid
        The result's grid on the sky: "north", a FITS image to match pixel for pixel, or a WCS.
        None is the reference frame's.
    """
    return Reading(extension, mask_bits, dark, flat, flat_dark, grid).read(paths, position)


def _described(grid: WCS | str | None) -> str:
    """Text that differs between any two grids."""
    if grid is None or isinstance(grid, str):
        return str(grid)
    return f"{grid.array_shape} {grid.to_header_string(True)}"


def _with_mask(stack: Stack, path: PathLike) -> Stack:
    with blamed_on(path, "an image"):
        masked = replace(stack, mask=np.asarray(read(path).data) != 0)
    if stack.mask is None:
        return masked
    colours = stack.axes.endswith("S") and masked.mask.ndim == 2
    return replace(stack, mask=stack.mask | (masked.mask[..., None] if colours else masked.mask))


def is_result(path: Path) -> bool:
    """Whether `write` made this file."""
    series, _ = open_file(path)
    return kind_of(series[0].exposures[0]) == "result"
