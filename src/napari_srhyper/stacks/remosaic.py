"""The raw frames inside RGB frames that were interpolated from a mosaic."""

from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_srhyper.model.bayer import PHASES, colour_numbers


def measured_values(rgb: Any, axis: int, mosaic: str) -> Any:
    """`rgb` without its `axis` of colours: each pixel in the colour that its filter has.

    Frames that are on disk stay there.
    """
    if isinstance(rgb, np.ndarray):
        return _picked(rgb, axis, mosaic, (0, 0))
    source = _Measured(rgb, axis, mosaic)
    chunks = (1,) * (source.ndim - 2) + source.shape[-2:]
    meta = np.empty((0,) * source.ndim, rgb.dtype)
    return da.from_array(source, chunks, name=False, meta=meta, fancy=False, asarray=False)


def _picked(rgb: np.ndarray, axis: int, mosaic: str, corner: tuple[int, int]) -> np.ndarray:
    planes = np.moveaxis(rgb, axis, 0)
    raw = planes[0].copy()
    for (y, x), colour in zip(PHASES, colour_numbers(mosaic), strict=True):
        sites = np.s_[..., (y - corner[0]) % 2 :: 2, (x - corner[1]) % 2 :: 2]
        raw[sites] = planes[colour][sites]
    return raw


@dataclass(frozen=True, eq=False)
class _Measured:
    """Reads only the crop that a slice asks for."""

    rgb: Any
    axis: int
    mosaic: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(n for axis, n in enumerate(self.rgb.shape) if axis != self.axis)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.rgb.dtype

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        key = key + (slice(None),) * (self.ndim - len(key))
        spans = [
            range(k, k + 1) if not isinstance(k, slice) else range(size)[k]
            for k, size in zip(key, self.shape, strict=True)
        ]
        box = [slice(min(span, default=0), max(span, default=-1) + 1) for span in spans]
        rgb = self.rgb[*box[: self.axis], :, *box[self.axis :]].compute(scheduler=dask.get)
        raw = _picked(rgb, self.axis, self.mosaic, (box[-2].start, box[-1].start))
        return raw[*(slice(None, None, k.step) if isinstance(k, slice) else 0 for k in key)]
