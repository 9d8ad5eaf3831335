"""Master darks and flats, from one image or from many exposures, for each detector."""

import math
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
lazy from astropy.stats import sigma_clip

from napari_srhyper.cancel import checkpoint
from napari_srhyper.errors import InputError
from napari_srhyper.notes import Routine
from napari_srhyper.stacks.lazy import in_memory
from napari_srhyper.stacks.stack import Stack

#: Exposures are combined about this many values at a time, which bounds the memory.
BAND_VALUES = 2**24
#: A value this many standard deviations from its pixel's median is a cosmic ray or a star.
CLIP_SIGMAS = 4.0
#: Exposure times that differ by less than this share count as equal, since shutters jitter.
TIME_TOLERANCE = 0.02


@dataclass(frozen=True)
class _Series:
    """The calibration exposures of one detector, unread."""

    source: Stack
    #: How many leading axes of `source` count exposures.
    depth: int
    #: The detector's indices along the first of them, or None for all.
    picks: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one exposure."""
        return self.source.shape[self.depth :]

    @property
    def y_axis(self) -> int:
        return self.source.y_axis - self.depth

    @property
    def indices(self) -> list[tuple[int, ...]]:
        """Where each exposure lies in `source`."""
        every = np.ndindex(self.source.shape[: self.depth])
        return [index for index in every if self.picks is None or index[0] in self.picks]

    def exposure(self, index: tuple[int, ...]) -> np.ndarray:
        checkpoint()
        return in_memory(self.source.data[*index, :])

    def band(self, rows: tuple[slice, ...]) -> np.ndarray:
        """`(exposure, ...)`: the part `rows` of each."""
        checkpoint()
        leading: list[Any] = [slice(None)] * self.depth
        if self.picks is not None:
            leading[0] = self.picks
        values = in_memory(self.source.data[*leading, *rows])
        return values.reshape(-1, *values.shape[self.depth :])

    def broadcast(self, dark: np.ndarray | None) -> np.ndarray:
        """`dark`, or zero, in the shape of one exposure."""
        if dark is not None and dark.ndim == 2 and self.source.axes.endswith("S"):
            dark = dark[..., None]
        try:
            return np.broadcast_to(np.float32(0) if dark is None else dark, self.shape)
        except ValueError as error:
            raise InputError(
                f"{self.source.name}: The flats' dark has other channels than the flats. "
                "Give a dark of the flats' shape."
            ) from error


def with_dark(stack: Stack, darks: Stack) -> Stack:
    """`stack` with the master of `darks`. No array is read but theirs."""
    series, masters = _master_darks(darks, stack)
    notes = _count_note(series[0], "darks") + _time_note(darks, stack, "darks", "frames")
    return replace(stack, dark=_for_frames(masters, darks, stack), notes=stack.notes + notes)


def with_flat(stack: Stack, flats: Stack | None, darks: Stack | None = None) -> Stack:
    """`stack` with the master of `flats` less `darks`. One flat without a dark is used as it is."""
    if flats is None:
        raise InputError("A dark for the flats was given, but no flat. Give both, or neither.")
    series = _by_detector(flats, stack, "flat")
    notes = _count_note(series[0], "flats")
    offsets = [part.broadcast(None) for part in series]
    if darks is not None:
        offsets = list(map(_Series.broadcast, series, _master_darks(darks, stack)[1], strict=True))
        notes += _time_note(darks, flats, "flats' darks", "flats")
    elif notes:
        notes += ("No dark or bias was subtracted from the flats.",)
    is_raw = darks is not None or len(series[0].indices) > 1
    levels = _levels(series, offsets) if is_raw else 1
    masters = [_combined(part, dark, levels) for part, dark in zip(series, offsets, strict=True)]
    return replace(stack, flat=_for_frames(masters, flats, stack), notes=stack.notes + notes)


def _master_darks(darks: Stack, frames: Stack) -> tuple[list[_Series], list[np.ndarray]]:
    if not _are_equal(times := _times(darks)):
        raise InputError(
            f"The darks in {darks.name} are exposed for {min(times):g} to {max(times):g} s. "
            "Give only those of one exposure time."
        )
    series = _by_detector(darks, frames, "dark")
    return series, [_combined(part, part.broadcast(None)) for part in series]


def _by_detector(source: Stack, frames: Stack, kind: str) -> list[_Series]:
    """One series for each detector of the `frames`, all equally long."""
    depth = len(source.axes) - len(source.axes.lstrip("TIQ"))
    # Colours or planes that the file does not name are still one image.
    if set(source.leading) == {"Q"} and source.shape == frames.shape[1:]:
        depth = 0
    try:
        nothing = np.broadcast_to(0, source.shape[depth:])
        stand_in: dict[str, Any] = {kind: _lined_up(nothing, source, frames)}
        replace(frames, **stand_in)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    if len(source.detectors) < 2 and len(frames.detectors) < 2:
        return [_Series(source, depth)]
    labels = np.array([exposure.detector for exposure in source.exposures], str)
    picks = [np.flatnonzero(labels == detector) for detector in frames.detectors]
    if len(counts := set(map(len, picks))) != 1 or 0 in counts:
        raise InputError(
            f"{source.name} does not hold equally many {kind}s for each detector of the frames "
            f"({', '.join(frames.detectors) or 'which name none'}). Give {kind}s in files with "
            "the frames' extensions."
        )
    return [_Series(source, depth, own) for own in picks]


def _levels(series: list[_Series], darks: list[np.ndarray]) -> np.ndarray:
    """Each flat's median, per channel. Detectors share it, so that their sensitivities remain."""
    axes = series[0].y_axis, series[0].y_axis + 1
    medians = [
        [np.nanmedian(part.exposure(index) - dark, axes, keepdims=True) for index in part.indices]
        for part, dark in zip(series, darks, strict=True)
    ]
    if not np.all(np.array(medians) > 0):
        raise InputError(
            f"{series[0].source.name}: A flat holds no light. Remove it, or check its dark."
        )
    return np.asarray(np.mean(medians, axis=0))


def _combined(series: _Series, dark: np.ndarray, levels: Any = 1) -> np.ndarray:
    """The sigma-clipped mean of `(exposure - dark) / levels`."""
    indices, shape, y = series.indices, series.shape, series.y_axis
    if len(indices) == 1:
        return np.asarray(((series.exposure(indices[0]) - dark)[None] / levels)[0])
    master = np.empty(shape, np.float32)
    step = max(BAND_VALUES * shape[y] // (len(indices) * math.prod(shape)), 1)
    for top in range(0, shape[y], step):
        rows = (*[slice(None)] * y, slice(top, top + step))
        band = np.ma.masked_invalid((series.band(rows) - dark[rows]) / levels)
        kept = sigma_clip(band, CLIP_SIGMAS, maxiters=1, stdfunc="mad_std", axis=0)
        master[rows] = kept.mean(axis=0).filled(np.nan)
    return master


def _lined_up(master: np.ndarray, source: Stack, frames: Stack) -> np.ndarray:
    """A master with one image for each channel, along the frames' axis of channels."""
    if master.ndim != 3 or not source.axes.endswith("CYX") or frames.channel_axis is None:
        return master
    axes = frames.channel_axis, frames.y_axis, frames.y_axis + 1
    spread = np.expand_dims(master, tuple(range(3, len(frames.axes))))
    return np.moveaxis(spread, (0, 1, 2), axes).squeeze(tuple(range(min(axes))))


def _for_frames(masters: list[np.ndarray], source: Stack, frames: Stack) -> Any:
    """The one master, or each frame's detector's, without a copy for each frame."""
    masters = [_lined_up(master, source, frames) for master in masters]
    if len(masters) == 1:
        return masters[0]
    missing = len(frames.shape) - 1 - masters[0].ndim
    lazy = (da.from_array(master[(None,) * missing], name=False) for master in masters)
    of_detector = dict(zip(frames.detectors, lazy, strict=True))
    return da.stack([of_detector[exposure.detector] for exposure in frames.exposures])


def _times(stack: Stack) -> list[float]:
    return sorted({e.header["EXPTIME"] for e in stack.exposures if "EXPTIME" in e.header})


def _are_equal(times: list[float]) -> bool:
    return not times or math.isclose(min(times), max(times), rel_tol=TIME_TOLERANCE)


def _count_note(series: _Series, name: str) -> tuple[str, ...]:
    count = len(series.indices)
    return (Routine(f"Combined {count} {name}."),) * (count > 1)


def _time_note(darks: Stack, frames: Stack, name: str, frames_name: str) -> tuple[str, ...]:
    for own in _times(darks):
        for other in _times(frames):
            if not _are_equal([own, other]):
                return (
                    f"The {name} are exposed for {own:g} s and the {frames_name} for {other:g} s. "
                    "A dark is not scaled, so dark current may remain.",
                )
    return ()
