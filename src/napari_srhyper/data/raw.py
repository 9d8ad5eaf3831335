"""Raw colour frames: each pixel lies under one filter of a 2 x 2 pattern."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from napari_srhyper.data.filters import binned
from napari_srhyper.data.frames import Crop, Frames
from napari_srhyper.model.bayer import PHASES, colour_numbers


@dataclass(frozen=True, eq=False)
class RawFrames(Frames):
    """Colour c of frame k is read as `(value - tints[k, c]) / balance[k, c]`.

    That gives all colours the same noise, and follows light that changes its colour.
    """

    #: The pattern at the corner of the whole frames.
    mosaic: str = "RGGB"
    #: `(frame, colour)`, in the units of `Frames.read`.
    tints: np.ndarray = field(default_factory=lambda: np.zeros((1, 3)))
    balance: np.ndarray = field(default_factory=lambda: np.ones((1, 3)))
    #: Whether a fit must leave those two as they are.
    keeps_balance: bool = False
    #: Read only the pixels of this colour.
    only: int | None = None

    @classmethod
    def of(cls, frames: Frames, mosaic: str) -> RawFrames:
        zeros = np.zeros((len(frames), 3))
        return cls(**_fields(frames), mosaic=mosaic, tints=zeros, balance=zeros + 1)

    def colours_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The colour numbers of these pixels of the whole frames."""
        return np.array(colour_numbers(self.mosaic), np.uint8)[2 * (rows & 1) + (columns & 1)]

    def read_many(
        self, frames: np.ndarray, corners: np.ndarray, shape: tuple[int, int]
    ) -> list[Crop]:
        crops = super().read_many(frames, corners, shape)
        return [self._balanced(crop, frames, own) for crop, own in zip(crops, corners, strict=True)]

    def _balanced(self, crop: Crop, frames: np.ndarray, corners: np.ndarray) -> Crop:
        for y, x in PHASES:
            colours, sites = self.colours_at(*np.add(corners, (y, x)).T), np.s_[:, y::2, x::2]
            tints, balance = (
                a[frames, colours].astype(np.float32)[:, None, None]
                for a in (self.tints, self.balance)
            )
            if self.only is not None:
                crop.valid[sites] &= (colours == self.only)[:, None, None]
            crop.values[sites] -= tints
            crop.values[sites] *= crop.valid[sites] / balance
            if crop.variance is not None and self.variance is not None:
                crop.variance[sites] /= balance**2
        return crop

    def phase(self, y: int, x: int) -> Frames:
        """The pixels at one place in the pattern: grey frames of half the size."""
        part = self._indexed(slice(None), slice(y, None, 2), slice(x, None, 2))
        return Frames(**_fields(part))


@dataclass(frozen=True, eq=False)
class Superpixels(Frames):
    """The mean of each 2 x 2 block of `raw`: grey frames of half the size, with no pattern."""

    raw: Any = None

    @classmethod
    def of(cls, raw: Frames) -> Superpixels:
        data = np.broadcast_to(0, (len(raw), *np.floor_divide(raw.shape, 2)))
        return cls(data, centre=raw.centre, scale=raw.scale, digit=raw.digit, raw=raw)

    def read_many(
        self, frames: np.ndarray, corners: np.ndarray, shape: tuple[int, int]
    ) -> list[Crop]:
        crops = self.raw.read_many(frames, 2 * corners, (2 * shape[0], 2 * shape[1]))
        return list(map(_in_blocks, crops))


def _in_blocks(crop: Crop) -> Crop:
    valid = binned(crop.valid.astype(np.float32), 2) == 1
    return Crop(binned(crop.values, 2) * valid, valid, None, None)


def _fields(frames: Frames) -> dict[str, Any]:
    return {entry.name: getattr(frames, entry.name) for entry in fields(Frames)}
