"""JPEG frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_srhyper.io.files import blamed_on
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import Exposure, Stack


def open_jpeg(path: Path) -> Stack:
    """One grey or RGB frame, as the sensor saw it: a tilt that EXIF records is not applied."""
    # Unlike imagecodecs, Pillow refuses a truncated file.
    with blamed_on(path, "JPEG"), Image.open(path) as image:
        mode = "L" if image.mode == "L" else "RGB"
        shape = (image.height, image.width) + (3,) * (mode == "RGB")
    planes = FilePlanes.of(partial(_read_plane, path, mode), (), shape, np.uint8)
    return Stack(planes, "YXS"[: len(shape)], exposures=(Exposure(path.name),), name=str(path))


def _read_plane(
    path: Path, mode: str, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    with blamed_on(path, "JPEG"), Image.open(path) as image:
        crop = np.asarray(image.convert(mode))[rows, columns]
    return (crop for _ in numbers)
