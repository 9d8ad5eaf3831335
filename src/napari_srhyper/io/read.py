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
from napari_srhyper.io.masters import with_masters
from napari_srhyper.io.sources import Paths, kind_of, open_file, open_stack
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
        Picks a FITS HDU by number, name or "name,version".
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
    stack = with_masters(stack, dark, flat, flat_dark)
    is_small = math.prod(stack.shape) * stack.data.dtype.itemsize <= EAGER_BYTES
    arrays: dict[str, Any] = {
        name: planes.read() if is_small else FileArray(planes)
        for name in ("data", "mask", "variance")
        if (planes := getattr(stack, name)) is not None
    }
    return replace(stack, **arrays)


def read_image(path: PathLike) -> np.ndarray:
    """The values of one file, such as a mask."""
    return np.asarray(read(path).data)


def is_result(path: Path) -> bool:
    """Whether `write` made this file."""
    return kind_of(open_file(path)[0].exposures[0]) == "result"
