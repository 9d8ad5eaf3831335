"""What a microscope's file states beyond its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from napari_srhyper.io.units import convert
from napari_srhyper.stacks.stack import NO_UNIT, Stack

#: The distance from one sample to the next, and its unit, by axis letter.
Spacings = dict[str, tuple[float, str]]


@dataclass(frozen=True)
class Channel:
    name: str | None = None
    #: As "#rrggbb".
    colour: str | None = None
    #: Of the emission, in nm.
    wavelength: float | None = None


@dataclass(frozen=True)
class Facts:
    """The metadata of one series. A spacing of zero, or without a unit, counts as unknown."""

    steps: Spacings = field(default_factory=dict)
    channels: Sequence[Channel] = ()
    position_names: tuple[str, ...] = ()

    def stack(self, data: Any, axes: str, **rest: Any) -> Stack:
        """`data` with those facts that fit its axes."""
        steps = {
            axis: (abs(float(step)), unit)
            for axis, (step, unit) in self.steps.items()
            if step and unit != NO_UNIT
        }
        if "X" in steps:
            unit = steps["X"][1]
            steps["Y"] = convert(*steps.get("Y", steps["X"]), unit), unit
        else:
            steps.pop("Y", None)
        scale, units = zip(*(steps.get(axis, (1.0, NO_UNIT)) for axis in axes), strict=True)
        count = data.shape[axes.index("C")] if "C" in axes else int("S" not in axes)
        channels = self.channels if len(self.channels) == count else ()
        positions = self.position_names
        names = [channel.name for channel in channels]
        colours = tuple(channel.colour for channel in channels)
        wavelengths = tuple(channel.wavelength or None for channel in channels)
        return Stack(
            data,
            axes,
            scale,
            units,
            tuple(name or str(i) for i, name in enumerate(names)) if any(names) else (),
            channel_colours=colours if any(colours) else (),
            wavelengths=wavelengths if any(wavelengths) else (),
            position_names=positions if len(set(positions)) == len(positions) else (),
            **rest,
        )


def hex_colour(red: int, green: int, blue: int) -> str:
    return f"#{red:02x}{green:02x}{blue:02x}"
