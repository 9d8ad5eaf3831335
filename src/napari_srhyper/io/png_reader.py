"""PNG frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

from napari_srhyper.io.files import blamed_on
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import Exposure, Stack


def open_png(path: Path) -> Stack:
    """One grey or RGB frame. Fully transparent pixels are masked."""
    image, hidden = _decode(path)
    planes = FilePlanes.of(partial(_read_plane, path, 0), (), image.shape, image.dtype)
    mask = FilePlanes.of(partial(_read_plane, path, 1), (), image.shape, bool)
    return Stack(
        planes,
        "YXS"[: image.ndim],
        mask=mask if hidden.any() else None,
        exposures=(Exposure(path.name),),
        name=str(path),
    )


def _decode(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The grey or RGB values, and in the same shape whether each is fully transparent."""
    with blamed_on(path, "PNG"):
        # Pillow would cut 16-bit colour to 8 bits.
        samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    colours = samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]
    if samples.shape[2] % 2:
        return colours, np.broadcast_to(False, colours.shape)
    transparent = samples[..., -1:] == 0
    return colours, np.broadcast_to(transparent, np.atleast_3d(colours).shape).reshape(
        colours.shape
    )


def _read_plane(
    path: Path, part: int, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    return (_decode(path)[part][rows, columns] for _ in numbers)
