"""Decide whether frames are raw colour frames, and say how that was decided."""

from dataclasses import replace

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.errors import InputError
from napari_srhyper.measure.mosaic import FRAMES_ASKED, Seen, seen_mosaic
from napari_srhyper.model.bayer import NO_MOSAIC, mosaic_from
from napari_srhyper.pipeline.inputs import Inputs

#: The methods that can solve for colours.
COLOUR_METHODS = ("adaptive", "sar")
IN_GREY = "The image is their luminance. For colour, use reconstruct_stack."


def with_mosaic(inputs: Inputs) -> tuple[Inputs, tuple[str, ...]]:
    """With `RawFrames`, if the settings or the frames show a mosaic; and a note on a guess."""
    frames, settings = inputs.frames, inputs.settings
    asked = (frames.loaded(k).data[0] for k in spaced(len(frames), FRAMES_ASKED))
    seen = None if settings.mosaic else seen_mosaic(asked)
    mosaic = settings.mosaic or (seen.mosaic if seen else NO_MOSAIC)
    if mosaic == NO_MOSAIC:
        return inputs, ()
    if settings.method not in COLOUR_METHODS:
        raise InputError(
            f"These are raw colour frames, which the {settings.method} method cannot take. Use "
            f'{" or ".join(COLOUR_METHODS)}, or if they are grey, set the mosaic to "{NO_MOSAIC}".'
        )
    if min(frames.shape) < 2:
        raise InputError(f"Frames of shape {frames.shape} are too small to hold a mosaic.")
    notes = (f"{guess_note(seen)} {IN_GREY}",) if seen else ()
    return replace(inputs, frames=RawFrames.of(frames, mosaic)), notes


def guess_note(seen: Seen) -> str:
    other = mosaic_from(seen.mosaic, 1, 1)
    doubt = (
        f"Pixels do not tell red from blue: if those are swapped, set the mosaic to {other}."
        if seen.knows_green
        else "They hardly show which filter is which: if the colours are wrong, set the mosaic."
    )
    return (
        f"The frames show a colour mosaic that nothing declares, and were taken as {seen.mosaic}. "
        f'{doubt} If the camera is monochrome, set it to "{NO_MOSAIC}".'
    )
