"""The names and display colours of a stack's channels."""

import re

from napari_srhyper.stacks.stack import COLOURS, Stack

WHITE = "#ffffff"
#: In the order that channels of unknown colour take them. Green and magenta stay apart for
#: people who confuse red and green.
NAMED_COLOURS = {
    "green": "#00ff00",
    "magenta": "#ff00ff",
    "cyan": "#00ffff",
    "yellow": "#ffff00",
    "red": "#ff0000",
    "blue": "#0000ff",
    "gray": WHITE,
}
#: The customary colour of emission below each wavelength, in nm. Far red is shown as magenta.
_BANDS = {470: "blue", 500: "cyan", 560: "green", 650: "red", float("inf"): "magenta"}
#: The customary colours of the commonest dyes, and of transmitted light.
_DYES = {
    "dapi|hoechst": "blue",
    "cfp": "cyan",
    "gfp|fitc": "green",
    "yfp": "yellow",
    "rfp|cherry|tritc|cy3": "red",
    "cy5": "magenta",
    r"bright ?field|phase|\b(bf|dic)\b": "gray",
} | {rf"\b{name}\b": name for name in NAMED_COLOURS}


def names_of(stack: Stack) -> tuple[str, ...]:
    """One for each channel. RGB colours count as channels if there are no others."""
    count = stack.channel_count
    if len(stack.channel_names) == count:
        return stack.channel_names
    is_rgb = "C" not in stack.axes and count == len(COLOURS)
    return COLOURS if is_rgb else tuple(f"C{k}" for k in range(count))


def wavelengths_of(stack: Stack) -> tuple[float | None, ...]:
    count = stack.channel_count
    return stack.wavelengths if len(stack.wavelengths) == count else (None,) * count


def colours_of(stack: Stack) -> tuple[str, ...]:
    """Each channel's own colour, or the custom for its dye or wavelength, or else a free one.

    A lone channel without a colour of its own is white.
    """
    count = stack.channel_count
    stated = stack.channel_colours if len(stack.channel_colours) == count else (None,) * count
    if count == 1:
        return (stated[0] or WHITE,)
    if len(set(stated)) == 1:  # a writer's default, which would not tell the channels apart
        stated = (None,) * count
    colours = list(stated)
    for k, guess in enumerate(map(_customary, names_of(stack), wavelengths_of(stack), strict=True)):
        colours[k] = colours[k] or (None if guess in colours else guess)
    free = (colour for colour in NAMED_COLOURS.values() if colour not in colours)
    return tuple(colour or next(free, WHITE) for colour in colours)


def _customary(name: str, wavelength: float | None) -> str | None:
    found = [colour for dye, colour in _DYES.items() if re.search(dye, name, re.I)]
    found += [colour for end, colour in _BANDS.items() if wavelength and wavelength < end]
    return NAMED_COLOURS[found[0]] if found else None
