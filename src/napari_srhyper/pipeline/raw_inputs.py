"""Decide whether frames are raw colour frames, and say how that was decided."""

from dataclasses import replace

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.errors import InputError
from napari_srhyper.measure.mosaic import FRAMES_ASKED, seen_mosaic
from napari_srhyper.model.bayer import NO_MOSAIC, mosaic_from
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.settings import Settings

#: The methods that can solve for colours.
COLOUR_METHODS = ("adaptive", "sar")


def with_mosaic(inputs: Inputs) -> Inputs:
    """With `RawFrames`, if the settings or the frames show a mosaic."""
    frames, settings = inputs.frames, inputs.settings
    asked = (frames.loaded(k).data[0] for k in spaced(len(frames), FRAMES_ASKED))
    mosaic = settings.mosaic or seen_mosaic(asked) or NO_MOSAIC
    if mosaic == NO_MOSAIC:
        return inputs
    if settings.method not in COLOUR_METHODS:
        raise InputError(
            f"These are raw colour frames, which the {settings.method} method cannot take. Use "
            f'{" or ".join(COLOUR_METHODS)}, or if they are grey, set the mosaic to "{NO_MOSAIC}".'
        )
    if min(frames.shape) < 2:
        raise InputError(f"Frames of shape {frames.shape} are too small to hold a mosaic.")
    return replace(inputs, frames=RawFrames.of(frames, mosaic))


def guess_note(mosaic: str) -> str:
    return (
        f"The frames show a colour mosaic that nothing declares, and were taken as {mosaic}. "
        "Pixels do not tell red from blue: if those are swapped, set the mosaic to "
        f'{mosaic_from(mosaic, 1, 1)}. If the camera has no colour filters, set it to "{NO_MOSAIC}".'
    )


def luminance_note(settings: Settings, mosaic: str) -> tuple[str, ...]:
    """For a caller who expected grey frames."""
    said = f"{guess_note(mosaic)} The image is their luminance, and `colours` holds the colours."
    return () if settings.mosaic else (said,)
