"""A run's sensor pattern, with the dark and flat that it was given, as masters for later runs."""

from collections.abc import Iterable

import numpy as np

from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.errors import InputError
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.result import StackResult


def found_masters(result: StackResult) -> list[SensorPattern]:
    """For each channel, one dark and flat that correct as the given ones and the pattern did.

    Focal planes, positions and windows share the sensor, so their patterns are averaged.
    """
    require_shared_masters(result.layout)
    channels: dict[int, list[Index]] = {}
    for index in result.planes:
        channels.setdefault(result.layout.channel(index), []).append(index)
    masters = []
    for indices in channels.values():
        given = _given(result.layout, indices[0])
        found = _mean(sensor_pattern(result, index) for index in indices)
        masters.append(given if found is None else found.after(given))
    is_grey = all(_are_equal(masters[0], other) for other in masters[1:])
    return masters[:1] if is_grey else masters


def sensor_pattern(result: StackResult, index: Index) -> SensorPattern | None:
    """A plane's pattern for frames that were not divided by their pixels' areas.

    A later run divides by those again, so they must stay out of the flat.
    """
    if (pattern := result.planes[index].pattern) is None:
        return None
    areas = np.asarray(1 if result.pixel_areas is None else result.pixel_areas)
    return SensorPattern(np.asarray(pattern.dark) * areas, np.asarray(pattern.flat))


def require_shared_masters(layout: Layout) -> None:
    """Raise if the given dark or flat differs along any axis but that of the channels."""
    stack = layout.stack
    own = {stack.y_axis, stack.y_axis + 1} | ({stack.channel_axis} - {layout.frame_axis})
    for name in ("dark", "flat"):
        if (master := getattr(stack, name)) is None or master.ndim == 2:
            continue
        for axis, size in enumerate(master.shape, len(stack.axes) - master.ndim):
            if size > 1 and axis not in own:
                raise InputError(
                    f"The given {name} differs along {stack.describe_axis(axis)}, so no one dark "
                    f"and flat can stand in for it. To save the pattern, give one {name}, or one "
                    "for each channel."
                )


def _given(layout: Layout, index: Index) -> SensorPattern:
    def master(name: str, neutral: float) -> np.ndarray:
        array, shape = layout.stack.select(name, layout.key(index)), layout.stack.frame_shape
        if array is None:
            return np.full(shape, neutral)
        return np.ma.filled(np.ma.asarray(array, float), np.nan).reshape(shape)

    return SensorPattern(master("dark", 0.0), master("flat", 1.0))


def _mean(patterns: Iterable[SensorPattern | None]) -> SensorPattern | None:
    """The mean of the patterns that are not None. A pixel holds data if it does in most."""
    count, sums = 0, np.zeros((3, 1, 1))
    for pattern in filter(None, patterns):
        terms = np.isfinite(pattern.dark), np.nan_to_num(pattern.dark), pattern.flat
        count, sums = count + 1, sums + np.array(terms)
    if not count:
        return None
    valid, darks, flats = sums
    return SensorPattern(darks / np.where(2 * valid > count, valid, np.nan), flats / count)


def _are_equal(one: SensorPattern, other: SensorPattern) -> bool:
    pairs = (one.dark, other.dark), (one.flat, other.flat)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
