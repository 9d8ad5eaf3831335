"""Small videos, written as capture programs and FFmpeg write them."""

import struct

import av
import numpy as np


def save_ser(path, frames, colour=0, flag=0, order="<", bits=None, seconds=None):
    count, height, width = frames.shape[:3]
    numbers = colour, flag, width, height, bits or 8 * frames.itemsize, count
    header = struct.pack("<14s4x6i40s40s40s16x", b"LUCAM-RECORDER", *numbers, b"", b"ASI", b"")
    times = (6e17 + np.zeros(count)).astype("<i8") + round(1e7 * (seconds or 0)) * np.arange(count)
    pixels = frames.astype(frames.dtype.newbyteorder(order))
    path.write_bytes(header + pixels.tobytes() + (times.tobytes() if seconds else b""))
    return path


def save_video(path, frames, codec, pixels, first=0, options=None, container=None):
    """Frames before time 0, as `first` makes them, are trimmed off by the MP4's edit list."""
    source = {(3, 1): "gray", (3, 2): "gray16le", (4, 1): "rgb24"}[frames.ndim, frames.itemsize]
    with av.open(str(path), "w", container_options=container or {}) as video:
        height, width = frames.shape[1:3]
        stream = video.add_stream(codec, 25, options, height=height, width=width, pix_fmt=pixels)
        for number, values in enumerate(frames, first):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), format=source)
            frame.pts = number
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def decoded(path, pixels):
    """Every frame, by plain decoding from the start."""
    with av.open(str(path)) as video:
        return np.array([frame.to_ndarray(format=pixels) for frame in video.decode(video=0)])
