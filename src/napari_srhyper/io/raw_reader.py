"""Camera raw files, through rawpy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import blamed_on, imported
from napari_srhyper.model.bayer import MOSAICS
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import Exposure, Stack
lazy from napari_srhyper.io.tiff_damage import require_whole_pages


def open_raw(path: Path) -> Stack:
    """The sensor's visible area less its black level, with no white balance and not turned."""
    with _opened(path) as raw:
        if path.suffix.lower() == ".dng":  # LibRaw fills in what a cut JPEG tile has lost
            require_whole_pages(path)
        shape = raw.raw_image_visible.shape
        is_rgb = len(shape) == 3  # a linear DNG, which was demosaiced
        shape = (*shape[:2], 3) if is_rgb else shape
        mosaic = None if is_rgb or raw.num_colors == 1 else _mosaic(raw)
        # Some cameras clip below the largest value that their format can hold, and say so.
        white = min(filter(None, [raw.white_level, *(raw.camera_white_level_per_channel or ())]))
        saturation = float(white - max(raw.black_level_per_channel))
        seconds = raw.other.shutter_speed
    return Stack(
        FilePlanes.of(partial(_read_plane, path), (), shape, np.float32),
        "YXS"[: len(shape)],
        exposures=(Exposure(path.name, header={"EXPTIME": seconds} if seconds else {}),),
        name=str(path),
        mosaic=mosaic,
        saturation=saturation,
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with (
        blamed_on(path, "a camera raw file that LibRaw knows"),
        path.open("rb") as file,
        imported("rawpy", path, "rawpy").imread(file) as raw,
    ):
        yield raw


def _mosaic(raw: Any) -> str:
    colours = "".join(chr(raw.color_desc[k]) for k in raw.raw_colors_visible[:2, :2].flat)
    if raw.raw_pattern.shape != (2, 2) or colours not in MOSAICS:
        raise InputError(
            "Its colour filters are not a 2 x 2 Bayer pattern of red, green and blue. Convert it "
            "to a linear RGB TIFF first."
        )
    return colours


def _read_plane(
    path: Path, numbers: Sequence[int], rows: slice, columns: slice
) -> Iterator[np.ndarray]:
    with _opened(path) as raw:
        black = np.array(raw.black_level_per_channel, np.float32)
        stored = raw.raw_image_visible[rows, columns]
        # In floating point, noise below the black level stays negative and means stay true.
        if stored.ndim == 3:
            crop = stored[..., :3] - black[:3]
        elif raw.num_colors == 1:
            crop = stored - black[0]
        else:
            crop = stored - black[raw.raw_colors_visible[rows, columns]]
    return (crop for _ in numbers)
