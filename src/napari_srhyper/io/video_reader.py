"""AVI, MP4 and MOV, through PyAV."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import blamed_on
from napari_srhyper.io.video_index import VideoIndex
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import NO_UNIT, Exposure, Stack

#: How many frames, spread over the video, must be grey for it to count as grey.
PROBED_FRAMES = 5
#: Lossy coding leaves the chroma of a grey video up to this far from neutral, in 8-bit levels.
CHROMA_NOISE = 1
_NEUTRAL_CHROMA = 128
_INTERLACED = (
    "The video is marked as interlaced. If so, its odd and even rows were exposed at different "
    "times, and motion between them blurs the result."
)


class _Frames:
    """Keeps its decoder between calls, so that batches in order are decoded only once."""

    def __init__(self, index: VideoIndex, is_grey: bool) -> None:
        self._index, self._is_grey = index, is_grey
        #: The number of the next frame, and its decoder. A thread takes it out while it reads.
        self._idle: deque[tuple[int, Iterator[Any]]] = deque(maxlen=1)

    def __reduce__(self) -> Any:
        return _Frames, (self._index, self._is_grey)

    def __call__(self, numbers: Sequence[int], rows: slice, columns: slice) -> Iterator[np.ndarray]:
        with blamed_on(self._index.path, "a video"):
            for number in numbers:
                yield _values(self.decoded(number), self._is_grey)[rows, columns]

    def decoded(self, number: int) -> Any:
        position = self._index.start_for(number)
        frames = self._index.frames_from(position)
        with suppress(IndexError):
            reached, idle = self._idle.pop()
            if position <= reached <= number:
                position, frames = reached, idle
        for _ in range(number - position + 1):
            frame = next(frames)
        self._idle.append((number + 1, frames))
        return frame


def open_video(path: Path) -> Stack:
    """The frames of the first video stream, unread: grey, RGB, or a raw mosaic."""
    with blamed_on(path, "a video"):
        index = VideoIndex.of(path)
        count = len(index.packets)
        numbers = np.linspace(0, count - 1, PROBED_FRAMES).astype(int)
        # Key frames are the quickest to decode.
        probed = [next(index.frames_from(k)) for k in sorted(set(map(index.start_for, numbers)))]
        if len(probed) == 1:  # and the only one may be black
            probed.append(_Frames(index, False).decoded(count // 2))
        if len({(frame.height, frame.width) for frame in probed}) > 1:
            raise InputError("Its frames differ in size. Save those of one size on their own.")
        first, is_grey = probed[0], all(map(_is_grey, probed))
        image = _values(first, is_grey)
    rate = index.frames_per_second
    return Stack(
        FilePlanes.of(_Frames(index, is_grey), (count,), image.shape, image.dtype),
        "TYXS"[: 1 + image.ndim],
        (1 / (rate or 1), *[1.0] * image.ndim),
        ("s" if rate else NO_UNIT, *[NO_UNIT] * image.ndim),
        exposures=(Exposure(path.name),),
        name=str(path),
        notes=(_INTERLACED,) * bool(first.interlaced_frame),
        mosaic=first.format.name.removeprefix("bayer_")[:4].upper()
        if first.format.is_bayer
        else None,
    )


def _values(frame: Any, is_grey: bool) -> np.ndarray:
    """(y, x) or (y, x, 3), on the full range of 8 bits, or of 16 if the video has more than 8."""
    kind = frame.format
    if kind.is_bayer:
        return np.asarray(frame.to_ndarray())
    is_deep = max(component.bits for component in kind.components) > 8
    if is_grey and not (kind.is_rgb or kind.has_palette):
        return np.asarray(
            frame.to_ndarray(format="gray16le" if is_deep else "gray", dst_color_range="JPEG")
        )
    colours = frame.to_ndarray(format="rgb48le" if is_deep else "rgb24")
    return np.asarray(colours[..., 1] if is_grey else colours)


def _is_grey(frame: Any) -> bool:
    kind = frame.format
    if kind.is_bayer or kind.name.startswith("gray"):
        return True
    if kind.is_rgb or kind.has_palette:
        return not np.ptp(_values(frame, False), axis=-1).any()
    chroma = frame.to_ndarray(format="yuv444p")[1:].astype(int)
    return bool(abs(chroma - _NEUTRAL_CHROMA).max() <= CHROMA_NOISE)
