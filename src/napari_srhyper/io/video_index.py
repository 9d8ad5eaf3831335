"""Where each frame of a video lies, and a decoder that can start at any of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """Frames count in the order of display. A packet is known by its byte position in the file."""

    path: Path
    #: The packet of each frame.
    packets: np.ndarray
    #: The frames at which decoding can start, and the time to seek to for each.
    key_frames: np.ndarray
    key_times: np.ndarray
    frames_per_second: float | None

    @classmethod
    def of(cls, path: Path) -> VideoIndex:
        """Reads through the file once."""
        with _opened(path) as container:
            if not container.streams.video:
                raise InputError("It holds no video, or is truncated before that starts.")
            stream, is_avi = container.streams.video[0], container.format.name == "avi"
            listed, rate = len(stream.index_entries), stream.average_rate
            rows = [
                (p.pos, p.dts, p.dts if p.pts is None else p.pts, p.is_keyframe, p.is_discard)
                for p in _whole(container.demux(stream))
            ]
            if not rows or len(rows) < listed or (is_avi and _ends_early(rows, stream.frames)):
                raise _truncated()
        places, decoded, shown, is_key, is_cut = np.array(rows, np.int64).T
        if is_avi and not is_key.all():  # AVI does not store the order of display
            with _opened(path) as container:
                packets = np.array([frame.pts for frame in _decoded(container, places[0])])
        else:  # a trimmed movie keeps the frames that it no longer shows
            packets = places[is_cut == 0][np.argsort(shown[is_cut == 0], kind="stable")]
        keys = zip(places[is_key == 1], np.minimum(decoded, shown)[is_key == 1], strict=True)
        times = dict(keys)
        key_frames = np.flatnonzero(np.isin(packets, list(times)))
        key_times = np.array([times[place] for place in packets[key_frames]], np.int64)
        return cls(path, packets, key_frames, key_times, float(rate) if rate else None)

    def start_for(self, number: int) -> int:
        """The last frame up to `number` at which decoding can start."""
        return int(self.key_frames[self.key_frames <= number].max(initial=0))

    def frames_from(self, start: int) -> Iterator[Any]:
        """Each `av.VideoFrame` in turn, from one that `start_for` gave."""
        with _opened(self.path) as container:
            if start:
                time = self.key_times[np.searchsorted(self.key_frames, start)]
                container.seek(int(time), stream=container.streams.video[0])
            frames = _decoded(container, self.packets[start] if start else 0)
            for number in range(start, len(self.packets)):
                # Frames that are shown before the key frame may be stored after it.
                frame = next((f for f in frames if f.pts == self.packets[number]), None)
                if frame is None or frame.is_corrupt:
                    raise InputError(f"Frame {number} is damaged. Copy or save the video again.")
                yield frame


def _opened(path: Path) -> Any:
    # FFmpeg would take the start of a relative name such as "12:30.avi" for a protocol.
    return av.open(str(path.absolute()))


def _whole(packets: Iterable[Any]) -> Iterator[Any]:
    """The packets that hold a frame."""
    for packet in packets:
        checkpoint()
        if packet.is_corrupt:
            raise _truncated()
        if packet.size:
            yield packet


def _decoded(container: Any, first_packet: int) -> Iterator[Any]:
    """Frames in the order of display. The `pts` of each is the byte position of its packet."""
    stream = container.streams.video[0]
    for packet in _whole(container.demux(stream)):
        if packet.pos >= first_packet:
            packet.pts = packet.pos
            yield from stream.decode(packet)
    yield from stream.decode(None)


def _ends_early(rows: list[Any], ticks: int) -> bool:
    """An AVI's header counts ticks of its clock, some of which may hold no frame."""
    times = [row[1] for row in rows]
    return bool(times[-1] + np.diff(times).max(initial=1) < ticks)


def _truncated() -> InputError:
    return InputError("It is truncated: its last frames are missing. Copy or save it again.")
