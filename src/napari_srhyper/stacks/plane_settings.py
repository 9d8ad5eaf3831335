"""The settings of each part of a stack: a window, a channel, a draft, or a leader's follower."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS, Motion
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.optics import MicroscopePSF
from napari_srhyper.stacks.stack import Stack

#: The settings that may have an entry for each frame.
PER_FRAME = ("psf", "shifts", "noise_variance", "noise_groups")


def for_window(settings: Settings, frames: range, total: int) -> Settings:
    """The settings for some of a stack's `total` frames.

    What is given per frame may cover the stack, or one window, and then repeats in each.
    """
    if len(frames) == total:
        return settings
    if outside := [frame for frame in settings.exclude if not 0 <= frame < total]:
        raise InputError(f"Frame {outside[0]} cannot be excluded: the frames are 0 to {total - 1}.")
    changes: dict[str, Any] = {
        name: value[frames.start : frames.stop]
        for name in PER_FRAME
        if _length(value := getattr(settings, name)) == total
    }
    exclude = [frame - frames.start for frame in settings.exclude if frame in frames]
    return replace(settings, exclude=exclude, **changes)


def for_channel(settings: Settings, stack: Stack, channel: int) -> Settings:
    """The settings for one channel, with what they leave to the stack filled in."""
    changes: dict[str, Any] = {
        name: psf.for_channel(stack, channel)
        for name in ("psf", "output_psf")
        if isinstance(psf := getattr(settings, name), MicroscopePSF)
    }
    if settings.saturation is None and settings.method != "published":  # that corrects nothing
        changes["saturation"] = stack.saturation
    return replace(settings, **changes)


def following(settings: Settings, leader: Result) -> Settings:
    """The settings for a plane that was exposed together with `leader`."""
    if not finds_motion(settings):
        return settings
    # Where the leader left a frame out, it did not find that frame's position.
    unplaced = np.flatnonzero(~leader.used).tolist()
    motion = replace(leader.motion, certain=True)
    return replace(
        settings, shifts=motion, refine=False, exclude=unplaced, extent=leader.settings.extent
    )


def drafting(settings: Settings) -> Settings:
    """The settings for the quickest image that has the same motion and levels."""
    return replace(
        settings,
        method="published" if settings.method == "published" else "sar",
        # Drafts that are compared must cover the same area.
        extent="reference" if settings.extent == "union" else settings.extent,
        output_psf=None,
        uncertainty=False,
        resolution=False,
        residuals=False,
        draws=0,
    )


def follows_drift(settings: Settings) -> bool:
    """Whether the starting positions say how the frames move. One WCS for all of them does not."""
    if isinstance(settings.shifts, Motion):
        return bool(np.ptp(settings.shifts.coefficients, axis=0).max() > NEGLIGIBLE_PIXELS)
    return settings.shifts is not None


def finds_motion(settings: Settings) -> bool:
    """Whether the run estimates the frames' positions, from nothing or from a start."""
    return settings.shifts is None or settings.refine


def _length(value: Any) -> int | None:
    try:
        return None if isinstance(value, str) else len(value)
    except TypeError:
        return None
