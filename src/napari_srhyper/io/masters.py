"""Master darks and flats, from one image or from many exposures."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.sources import Paths, kind_of, open_stack
from napari_srhyper.stacks.stack import Stack

#: Exposures are combined about this many values at a time.
BAND_VALUES = 2**24
#: A value this many standard deviations from its pixel's median is a cosmic ray or a star.
CLIP_SIGMAS = 4.0
#: Exposure times that differ by less than this share count as equal.
TIME_TOLERANCE = 0.02


def with_masters(
    stack: Stack, dark: Paths | None, flat: Paths | None, flat_dark: Paths | None
) -> Stack:
    """`stack` with the dark and flat from these files. A single flat is used as it is."""
    if flat is None and flat_dark is not None:
        raise InputError("A dark for the flats was given, but no flat. Give both, or neither.")
    if dark is not None:
        darks = _open(dark, "dark", stack)
        notes = _count_note(darks, "darks") + _time_note(darks, stack, "darks", "frames")
        stack = replace(stack, dark=_master(darks), notes=stack.notes + notes)
    if flat is not None:
        flats = _open(flat, "flat", stack)
        notes = _count_note(flats, "flats")
        if flat_dark is not None:
            darks = _open(flat_dark, "dark", stack)
            notes += _time_note(darks, flats, "flats' darks", "flats")
            master = _master(flats, _master(darks), normalise=True)
        else:
            master = _master(flats, normalise=flats.shape[0] > 1)
            notes += ("No dark or bias was subtracted from the flats.",) * (flats.shape[0] > 1)
        stack = replace(stack, flat=master, notes=stack.notes + notes)
    return stack


def _open(paths: Paths, kind: str, frames: Stack) -> Stack:
    """The exposures, unread, along one first axis. The other axes are those of the `frames`."""
    source = open_stack(paths, kind=kind)
    if len(kinds := sorted(set(map(kind_of, source.exposures)))) > 1:
        raise InputError(
            f"{source.name} holds {' and '.join(kinds)} frames. Give only the {kind}s."
        )
    if kind == "dark" and not _are_equal(times := _times(source)):
        raise InputError(
            f"The darks in {source.name} are exposed for {min(times):g} to {max(times):g} s. "
            "Give only those of one exposure time."
        )
    # A colour master is one image, though its file does not name the axis of its three planes.
    is_colour = (source.axes, frames.axes[1:], source.shape) == ("QYX", "CYX", frames.shape[1:])
    count = 0 if is_colour else len(source.axes) - len(source.axes.lstrip("TIQ"))
    shape = source.shape[count:]
    stand_in: Any = np.broadcast_to(0, shape)
    try:
        replace(frames, **{kind: stand_in})
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    planes = source.data
    leading = (math.prod(source.shape[:count]), *planes.numbers.shape[count:])
    data = replace(
        planes, readers=planes.readers.reshape(leading), numbers=planes.numbers.reshape(leading)
    )
    exposures = source.exposures if len(source.exposures) == leading[0] else source.exposures[:1]
    return Stack(data, "I" + source.axes[count:], exposures=exposures, name=source.name)


def _master(source: Stack, dark: Any = 0, normalise: bool = False) -> np.ndarray:
    """The sigma-clipped mean of the exposures less `dark`. `normalise` gives each a median of 1."""
    count, shape = source.shape[0], source.shape[1:]
    if count == 1 and not normalise:
        return source.data.read()[0]
    from astropy.stats import sigma_clipped_stats  # slow to import

    y = source.y_axis - 1
    is_grey = np.ndim(dark) == 2 and source.axes.endswith("S")
    dark = np.broadcast_to(np.asarray(dark[..., None] if is_grey else dark, np.float32), shape)
    levels = np.ones((count, *[1] * len(shape)), np.float32)
    if normalise:
        medians = [
            np.nanmedian(source.data[k] - dark, (y, y + 1), keepdims=True) for k in range(count)
        ]
        if not np.all((levels := np.array(medians)) > 0):
            raise InputError(f"{source.name}: A flat holds no light. Remove it, or check its dark.")
    master = np.empty(shape, np.float32)
    step = max(BAND_VALUES * shape[y] // math.prod(source.shape), 1)
    for top in range(0, shape[y], step):
        rows = (*[slice(None)] * y, slice(top, top + step))
        band = (source.data[:, *rows] - dark[rows]) / levels
        master[rows] = sigma_clipped_stats(
            np.ma.masked_invalid(band), sigma=CLIP_SIGMAS, maxiters=1, stdfunc="mad_std", axis=0
        )[0]
    return master


def _times(stack: Stack) -> list[float]:
    return [e.header["EXPTIME"] for e in stack.exposures if "EXPTIME" in e.header]


def _are_equal(times: list[float]) -> bool:
    return not times or math.isclose(min(times), max(times), rel_tol=TIME_TOLERANCE)


def _count_note(source: Stack, name: str) -> tuple[str, ...]:
    return (f"Combined {source.shape[0]} {name}.",) * (source.shape[0] > 1)


def _time_note(darks: Stack, frames: Stack, name: str, frames_name: str) -> tuple[str, ...]:
    for own in _times(darks):
        for other in _times(frames):
            if not _are_equal([own, other]):
                return (
                    f"The {name} are exposed for {own:g} s and the {frames_name} for {other:g} s. "
                    "A dark is not scaled, so dark current may remain.",
                )
    return ()
