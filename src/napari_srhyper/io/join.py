"""Files as frames of one stack, if they are alike."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_srhyper.errors import InputError
from napari_srhyper.io.file_names import arrange
from napari_srhyper.stacks.lazy import FilePlanes
from napari_srhyper.stacks.stack import NO_UNIT, Stack
lazy from napari_srhyper.stacks.value_units import parsed

#: FITS keywords that name what is in the light path.
FILTER_CARDS = ("FILTER", "FILTER1", "FILTER2", "FILTER3", "FILTNAM1", "FILTNAM2", "PUPIL")
_SHARED_CARDS = (*FILTER_CARDS, "ROWORDER", "PRODTYPE")


def joined(stacks: dict[Path, Stack]) -> Stack:
    """The unread stacks of one position's files as one, along the axes that their names give."""
    require_alike(list(stacks.values()))
    if len(stacks) == 1:
        return next(iter(stacks.values()))
    paths, labels = arrange(list(stacks))
    parts = [stacks[path] for path in paths]
    exposures = tuple(exposure for part in parts for exposure in part.exposures)
    outer = {axis: len(values) for axis, values in labels.items()} or {"I": len(exposures)}
    # The exposures inside FITS files continue one sequence.
    stack = stacked(parts, outer, skipped=int(parts[0].axes[0] == "I"))
    stack = replace(stack, exposures=exposures[:: len(exposures) // stack.shape[0]])
    if "C" not in labels:
        return stack
    channels = parts[:: outer.get("Z", 1)][: outer["C"]]
    stated = tuple(name for part in channels for name in part.channel_names)
    return replace(
        stack,
        channel_names=stated if len(set(stated)) == len(channels) else tuple(labels["C"]),
        channel_colours=tuple(x for part in channels for x in part.channel_colours or [None]),
        wavelengths=tuple(x for part in channels for x in part.wavelengths or [None]),
    )


def stacked(parts: list[Stack], outer: dict[str, int], skipped: int = 0) -> Stack:
    """Unread stacks along new first axes, which replace the first `skipped` of their own."""
    first, own = parts[0], slice(skipped, None)
    leading = (*outer.values(), *first.shape[: first.y_axis][own])

    def join(name: str, filler: Callable[[Stack], FilePlanes] | None = None) -> FilePlanes | None:
        found = [getattr(part, name) for part in parts]
        if filler and any(found):
            found = [planes or filler(part) for planes, part in zip(found, parts, strict=True)]
        return FilePlanes.joined(found, leading) if all(found) else None

    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    if 0 < (count := sum(part.variance is not None for part in parts)) < len(parts):
        notes += (f"Only {count} of {len(parts)} files state their errors, so none is used.",)
    if 0 < (count := sum(part.has_wcs for part in parts)) < len(parts):
        notes += (f"Only {count} of {len(parts)} files have a WCS, so none gives a position.",)
    return replace(
        first,
        data=join("data"),
        axes="".join(outer) + first.axes[own],
        scale=(1.0,) * len(outer) + first.scale[own],
        units=(NO_UNIT,) * len(outer) + first.units[own],
        mask=join("mask", lambda part: FilePlanes.constant(False, part.data, bool)),
        variance=join("variance"),
        exposures=first.exposures[:1],
        name=f"{first.name} and {len(parts) - 1} more",
        notes=notes,
        position_names=first.position_names if "R" in first.axes else (),
        saturation=min(filter(None, (part.saturation for part in parts)), default=None),
    )


def require_alike(parts: list[Stack]) -> None:
    """Name the file, or the extension, that differs from most of the others."""
    _require_same({part.name: _stack_traits(part) for part in parts})
    _require_same(
        {
            part.name if len(part.exposures) == 1 else exposure.name: _card_traits(exposure.header)
            for part in parts
            for exposure in part.exposures
        }
    )
    seen: dict[Any, Stack] = {}
    for part in parts:
        number = part.exposures[0].header.get("EXPNUM")
        twin = seen.setdefault(number, part)
        if number and twin.data.dtype.kind != part.data.dtype.kind:
            raise InputError(
                f"{twin.name} and {part.name} are parts of exposure {number}, such as its image, "
                "mask and weight. Give only the images."
            )


def _stack_traits(stack: Stack) -> dict[str, str]:
    own = slice(1 if stack.axes[0] == "I" else 0, None)
    return {
        "size": " x ".join(map(str, stack.shape[own])),
        "axes": stack.axes[own],
        # A WCS states any change of scale, and the motion takes it up.
        "pixel size": ""
        if stack.has_wcs or stack.unit == NO_UNIT
        else f"{stack.pixel_size[1]:.3g} {stack.unit}",
        "channels": ", ".join(stack.channel_names) if stack.channel_count > 1 else "",
        "mosaic": stack.mosaic or "none",
    }


def _card_traits(header: Mapping[str, Any]) -> dict[str, str]:
    traits = {key: str(header.get(key, "")).lower() for key in _SHARED_CARDS}
    unit = str(header.get("BUNIT", ""))
    if unit:
        unit = str(parsed(unit))
    return {"unit": unit, "filter": traits.pop("FILTER")} | traits


def _require_same(traits: dict[str, dict[str, str]]) -> None:
    """`traits` holds those of each source, by its name. An empty one is not stated."""
    for trait in next(iter(traits.values())):
        stated = {name: own[trait] for name, own in traits.items() if own[trait]}
        if len(counts := Counter(stated.values())) > 1:
            usual = counts.most_common(1)[0][0]
            odd = next(name for name, value in stated.items() if value != usual)
            other = next(name for name, value in stated.items() if value == usual)
            raise InputError(
                f"{odd} has {trait} {stated[odd]}, but {other} has {trait} {usual}. "
                "Give only files that match."
            )
