"""How a result's planes lie in OME's model, which has time, channel and plane for each image."""

from dataclasses import dataclass
from itertools import product

from napari_srhyper.errors import InputError
from napari_srhyper.io.facts import Channel, Spacings
from napari_srhyper.io.units import ANGLES, LENGTHS, TIMES, convert, tidy_unit
from napari_srhyper.stacks.channels import colours_of, names_of, wavelengths_of
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.result import StackResult


@dataclass(frozen=True)
class OmeAxes:
    """Each position is an image of its own. Any other axis takes a letter that is free."""

    layout: Layout
    #: For each of OME's letters, in the order that they are stored: its place in an `Index`.
    places: dict[str, int]

    @classmethod
    def of(cls, layout: Layout, order: str = "TZC") -> OmeAxes:
        """Assign the result's axes to OME's letters. ImageJ reads only the default `order`."""
        own = [layout.stack.axes[axis] for axis in layout.plane_axes]
        places = {letter: own.index(letter) for letter in "TCZ" if letter in own}
        for place, letter in enumerate(own):
            if letter != "R" and place not in places.values():
                free = [x for x in ("CTZ" if letter in "SE" else "TZC") if x not in places]
                if not free:
                    raise InputError(
                        "OME holds three axes besides position, y and x. Save as FITS."
                    )
                places[free[0]] = place
        return cls(layout, {letter: places[letter] for letter in order if letter in places})

    @property
    def letters(self) -> str:
        return "".join(self.places) + "YX"

    @property
    def sizes(self) -> dict[str, int]:
        return {letter: self.layout.shape[place] for letter, place in self.places.items()}

    def images(self) -> dict[str, list[Index]]:
        """The planes of each position, in the order that they are stored. A lone one is ""."""
        shape = self.layout.shape
        order = [k for k in range(len(shape)) if k not in self.places.values()]
        depth, names = len(order), self.layout.stack.position_names
        order += self.places.values()
        found: dict[Index, list[Index]] = {}
        for stored in product(*(range(shape[place]) for place in order)):
            index = tuple(stored[order.index(place)] for place in range(len(shape)))
            found.setdefault(stored[:depth], []).append(index)
        if len(found) == 1 or len(set(names)) != len(found):
            names = tuple(map(str, range(len(found)))) if len(found) > 1 else ("",)
        return dict(zip(names, found.values(), strict=True))

    def steps(self, result: StackResult) -> Spacings:
        """In seconds, µm or arcseconds, for the axes whose unit suits their letter."""
        layout, y = self.layout, self.layout.stack.y_axis
        axes = {x: layout.plane_axes[place] for x, place in self.places.items() if x != "C"}
        steps = {}
        for letter, axis in (axes | {"Y": y, "X": y + 1}).items():
            step = result.scale[layout.output_axes.index(axis)]
            unit = tidy_unit(layout.stack.units[axis])
            if unit in (TIMES if letter == "T" else LENGTHS):
                wanted = "s" if letter == "T" else "um"
                steps[letter] = convert(step, unit, wanted), wanted
            elif letter in "YX" and unit in ANGLES:
                steps[letter] = convert(step, unit, "arcsec"), "arcsec"
        return steps

    def channels(self) -> list[Channel]:
        """One for each index of OME's channel axis, or none if that holds something else."""
        stack = self.layout.stack
        axis = self.layout.plane_axes[self.places["C"]] if "C" in self.places else None
        if axis != stack.channel_axis or axis == self.layout.frame_axis:
            return []
        is_named = stack.channel_names or (axis is not None and stack.axes[axis] == "S")
        names = names_of(stack) if is_named else [None] * stack.channel_count
        return list(map(Channel, names, colours_of(stack), wavelengths_of(stack), strict=True))
