"""Stage positions, wells and series: apart, or along one axis if they are alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from napari_srhyper.errors import InputError
from napari_srhyper.io.join import stacked
from napari_srhyper.stacks.stack import NO_UNIT, RECORDED, Stack

#: An error lists at most this many positions.
LISTED = 6


def positions_of(series: Sequence[Stack]) -> dict[str, Stack]:
    """Each position of the unread `series`, by name. A lone one without a name is ""."""
    parts = [part for stack in series for part in _split(stack)]
    names = ["".join(part.position_names) for part in parts]
    if len(parts) > 1 and (len(set(names)) < len(names) or "" in names):
        names = [f"{number} {name}".strip() for number, name in enumerate(names)]
    return {
        name: replace(part, position_names=(name,) * bool(name))
        for name, part in zip(names, parts, strict=True)
    }


def alike_sets(series: Sequence[Stack]) -> list[Stack]:
    """As few stacks as hold the unread `series`. Those of one calibration share an axis "R"."""
    if len(series) == 1:
        return list(series)
    groups = defaultdict(list)
    for part in positions_of(series).values():
        groups[_traits(part)].append(part)
    return [_along_one_axis(parts) if parts[1:] else parts[0] for parts in groups.values()]


def together(series: Sequence[Stack]) -> Stack:
    """The unread `series` as one stack."""
    stack, *others = alike_sets(series)
    if others:
        raise InputError(
            f"{stack.name}: Its positions or series differ in size, pixel size or channels. Run "
            f"them as a batch, or choose one with the position option: "
            f"{_listed(positions_of(series))}."
        )
    return stack


def _along_one_axis(parts: list[Stack]) -> Stack:
    names = tuple(name for part in parts for name in part.position_names)
    return replace(stacked(parts, {"R": len(parts)}), name=parts[0].name, position_names=names)


def one_position(series: Sequence[Stack], choice: int | str) -> Stack:
    """By its name, or else by its number from 0."""
    parts = positions_of(series)
    numbered = {str(number): part for number, part in enumerate(parts.values())}
    known = numbered if isinstance(choice, Integral) else numbered | parts
    if str(choice) not in known:
        raise InputError(
            f"{series[0].name} has no position {choice!r}. Choose from: {_listed(parts)}."
        )
    return known[str(choice)]


def _split(stack: Stack) -> list[Stack]:
    if (axis := stack.axes.find("R")) < 0:
        return [stack]
    count = stack.shape[axis]
    names = stack.position_names if len(stack.position_names) == count else ("",) * count

    def part(index: int) -> Stack:
        arrays: dict[str, Any] = {
            name: planes.narrowed((*[slice(None)] * axis, index))
            for name in RECORDED
            if (planes := getattr(stack, name)) is not None
        }
        for name in ("axes", "scale", "units"):
            values = getattr(stack, name)
            arrays[name] = values[:axis] + values[axis + 1 :]
        own = stack.exposures[index : index + 1] or stack.exposures
        exposures = stack.exposures if axis else own
        return replace(stack, exposures=exposures, position_names=(names[index],), **arrays)

    return list(map(part, range(count)))


def _traits(stack: Stack) -> tuple[Any, ...]:
    steps = zip(stack.axes, stack.scale, stack.units, strict=True)
    # Two digits of a time step and six of a length are more than jitter and rounding change.
    calibration = tuple(f"{step:.{2 if axis == 'T' else 6}g} {unit}" for axis, step, unit in steps)
    channels = stack.channel_names, stack.wavelengths, stack.mosaic
    return stack.axes, stack.shape, calibration, channels


def _listed(parts: dict[str, Stack]) -> str:
    def describe(number: int, name: str, stack: Stack) -> str:
        pixels = "" if stack.unit == NO_UNIT else f", {stack.pixel_size[1]:.4g} {stack.unit}"
        return f"{name or number} ({' x '.join(map(str, stack.shape))}{pixels})"

    listed = [describe(number, *item) for number, item in enumerate(parts.items())]
    return "; ".join(listed[:LISTED]) + "; ..." * (len(listed) > LISTED)
