"""The raw frames inside RGB frames that were interpolated from a mosaic."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_srhyper.model.bayer import PHASES, colour_numbers, mosaic_from
from napari_srhyper.stacks.lazy import FileArray, FilePlanes, in_memory


def measured_values(rgb: Any, axis: int, mosaic: str) -> Any:
    """`rgb` without its `axis` of colours: each pixel in the colour that its filter has.

    Frames that are on disk stay there.
    """
    if isinstance(rgb, np.ndarray):
        return _picked(np.moveaxis(rgb, axis, 0), mosaic)
    shape = rgb.shape[:axis] + rgb.shape[axis + 1 :]
    reader = partial(_read, rgb, axis, mosaic, shape[:-2])
    return FileArray(FilePlanes.of(reader, shape[:-2], shape[-2:], np.result_type(rgb.dtype, "f4")))


def _read(
    rgb: Any,
    axis: int,
    mosaic: str,
    leading: tuple[int, ...],
    numbers: Sequence[int],
    rows: slice,
    columns: slice,
) -> Iterator[np.ndarray]:
    for number in numbers:
        key = [*map(int, np.unravel_index(number, leading)), rows, columns]
        crop = in_memory(rgb[*key[:axis], :, *key[axis:]])
        planes = np.moveaxis(crop, -1 if axis == len(key) else 0, 0)
        yield _picked(planes, mosaic_from(mosaic, rows.start, columns.start))


def _picked(planes: np.ndarray, mosaic: str) -> np.ndarray:
    raw: np.ndarray = planes[0].copy()
    for (y, x), colour in zip(PHASES, colour_numbers(mosaic), strict=True):
        raw[..., y::2, x::2] = planes[colour, ..., y::2, x::2]
    return raw
