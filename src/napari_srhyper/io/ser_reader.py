"""SER videos, as planetary cameras record them: a header, plain frames, and their times."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import blamed_on
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import NO_UNIT, Exposure, Stack

#: Colour code, byte-order flag, width, height, bits, frames; observer, camera and telescope.
_HEADER = struct.Struct("<18x6i40s40s40s16x")
_MONO, _RGB, _BGR = 0, 100, 101
_MOSAICS = {8: "RGGB", 9: "GRBG", 10: "GBRG", 11: "BGGR"}
_CMY_MOSAICS = range(16, 20)
_TICKS_PER_SECOND = 1e7
#: Between neighbouring pixels, an image's low bytes differ at least this many times as much as its
#: high bytes. In noise that fills all 16 bits they differ equally.
_LOW_BYTE_ROUGHNESS = 2


@dataclass(frozen=True)
class _Frames:
    path: Path
    image: tuple[int, ...]
    stored: np.dtype
    is_bgr: bool

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.image) * self.stored.itemsize

    def __call__(self, numbers: Sequence[int], rows: slice, columns: slice) -> Iterator[np.ndarray]:
        row_bytes = self.frame_bytes // self.image[0]
        with blamed_on(self.path, "SER"), self.path.open("rb") as file:
            for number in numbers:
                file.seek(_HEADER.size + number * self.frame_bytes + rows.start * row_bytes)
                band = np.frombuffer(file.read((rows.stop - rows.start) * row_bytes), self.stored)
                crop = band.reshape(rows.stop - rows.start, *self.image[1:])[:, columns]
                yield crop[..., ::-1] if self.is_bgr else crop


def open_ser(path: Path) -> Stack:
    """The video's frames, unread, with the values that are stored."""
    with blamed_on(path, "SER"), path.open("rb") as file:
        colour, flag, width, height, bits, count, *texts = _HEADER.unpack(file.read(_HEADER.size))
        if colour in _CMY_MOSAICS:
            raise InputError("Its mosaic is cyan, yellow and magenta. Convert it to RGB first.")
        is_known = colour in (_MONO, _RGB, _BGR, *_MOSAICS) and 1 <= bits <= 16
        if not is_known or min(width, height) < 1:
            raise ValueError("its header describes no image")
        image = (height, width, 3) if colour in (_RGB, _BGR) else (height, width)
        frames = _Frames(path, image, np.dtype("u1" if bits <= 8 else "<u2"), colour == _BGR)
        held = (path.stat().st_size - _HEADER.size) // frames.frame_bytes
        if not 0 < count <= held:
            raise InputError(
                f"It is truncated: its header lists {count} frames, and it holds {held}. Copy it "
                "again, or repair it if the capture was cut off."
            )
        if bits > 8 and _is_big_endian(frames, count // 2, flag):
            frames = replace(frames, stored=np.dtype(">u2"))
        file.seek(_HEADER.size + count * frames.frame_bytes)
        step, unit = _time_step(file.read(8 * count), count)
    names = (text.split(b"\0")[0].decode("utf-8", "replace").strip() for text in texts)
    cards = zip(("OBSERVER", "INSTRUME", "TELESCOP"), names, strict=True)
    return Stack(
        FilePlanes.of(frames, (count,), image, frames.stored),
        "TYXS"[: 1 + len(image)],
        (step, *[1.0] * len(image)),
        (unit, *[NO_UNIT] * len(image)),
        exposures=(Exposure(path.name, header={key: name for key, name in cards if name}),),
        name=str(path),
        mosaic=_MOSAICS.get(colour),
    )


def _is_big_endian(frames: _Frames, number: int, flag: int) -> bool:
    """By the format's text the flag is 1 for little-endian, but most programs write 0 for that.

    As both kinds of file exist, the pixels decide where they can, and else the common use does.
    """
    (frame,) = frames([number], slice(0, frames.image[0]), slice(None))
    # Pixels two apart have the same colour in a mosaic.
    first, second = (
        abs(byte[:, 2:].astype(int) - byte[:, :-2]).sum() for byte in (frame & 0xFF, frame >> 8)
    )
    if _LOW_BYTE_ROUGHNESS * second < first:
        return False
    # A constant first byte may be the padding of 8-bit values, so it is no evidence.
    return bool(0 < _LOW_BYTE_ROUGHNESS * first < second or flag)


def _time_step(trailer: bytes, count: int) -> tuple[float, str]:
    """The usual time between frames, if the optional trailer lists their times."""
    if count > 1 and len(trailer) == 8 * count:
        ticks = np.median(np.diff(np.frombuffer(trailer, "<i8")))
        if ticks > 0:
            return float(ticks / _TICKS_PER_SECOND), "s"
    return 1.0, NO_UNIT
