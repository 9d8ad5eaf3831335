"""Any mix of files and folders as one `Stack`."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike
from napari_srhyper.io.lazy import FileArray
from napari_srhyper.io.sources import Paths, as_list, kind_of, open_file, open_stack
from napari_srhyper.stacks.masters import with_dark, with_flat
from napari_srhyper.stacks.stack import Stack

if TYPE_CHECKING:
    from napari_srhyper.io.fits_masks import MaskBits

#: Stacks up to this size are read at once. Larger ones stay in their files.
EAGER_BYTES = 2**27


def read(
    paths: Paths,
    *,
    extension: int | str | None = None,
    mask_bits: MaskBits | None = None,
    dark: Paths | None = None,
    flat: Paths | None = None,
    flat_dark: Paths | None = None,
) -> Stack:
    """Open FITS, TIFF or PNG files, or folders of them, with their axes and calibration.

    Files keep the order that they are given in, and a folder's come in natural order. Several
    files add a first axis, "I". The data is a numpy array, or a dask array when it is large.

    Parameters
    ----------
    extension
        Picks a FITS HDU by number, name or "name,version". None takes every detector.
    mask_bits
        The bits of the FITS mask that mark a bad pixel: a sum such as 513, values or names such
        as "1,512" or "BAD,SAT", or "~16,64" for all but those. None is the mission's own rule.
    dark, flat
        A master image, or a cube, folder or list of exposures to combine.
    flat_dark
        Likewise, the dark or bias to subtract from the flats.
    """
    stack = open_stack(paths, extension, mask_bits)
    if mask_bits is not None and stack.mask is None:
        raise InputError(f"{stack.name} has no mask to choose bits of. Leave out the mask bits.")
    stack.require_placed_detectors()
    if dark is not None:
        stack = with_dark(stack, _calibration(dark, "dark", extension))
    if flat is not None or flat_dark is not None:
        flats = None if flat is None else _calibration(flat, "flat", extension)
        darks = None if flat_dark is None else _calibration(flat_dark, "dark", extension)
        stack = with_flat(stack, flats, darks)
    is_small = math.prod(stack.shape) * stack.data.dtype.itemsize <= EAGER_BYTES
    arrays: dict[str, Any] = {
        name: planes.read() if is_small else FileArray(planes)
        for name in ("data", "mask", "variance")
        if (planes := getattr(stack, name)) is not None
    }
    return replace(stack, **arrays)


def _calibration(paths: Paths, kind: str, extension: int | str | None) -> Stack:
    """The darks or flats in `paths`, unread."""
    paths = as_list(paths)
    source = open_stack(paths, kind=kind)
    # A master is often one plain image. Only files with several take the frames' extension.
    if extension is not None and source.exposures[0].name.endswith("]") and not source.detectors:
        source = open_stack(paths, extension, kind=kind)
    if len(kinds := sorted(set(map(kind_of, source.exposures)))) > 1:
        raise InputError(
            f"{source.name} holds {' and '.join(kinds)} frames. Give only the {kind}s."
        )
    return source


def read_image(path: PathLike) -> np.ndarray:
    """The values of one file, such as a mask."""
    return np.asarray(read(path).data)


def is_result(path: Path) -> bool:
    """Whether `write` made this file."""
    return kind_of(open_file(path)[0].exposures[0]) == "result"
