"""Exposures of a mosaic camera, matched in position and level through one of its detectors.

Detectors share little or no sky, so a joint fit would not tie them together. But those of one
exposure share its pointing error, its transparency and its sky level.
"""

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.run import steps
from napari_srhyper.pipeline.settings import Area, Settings
from napari_srhyper.pipeline.tasks import finish
from napari_srhyper.stacks.pixel_areas import CHUNK_SIDE
from napari_srhyper.stacks.plane_settings import drafting
from napari_srhyper.stacks.stack import COMPANIONS, Exposure, Stack


def match_exposures(
    stack: Stack, settings: Settings, start: Motion, anchor: int
) -> tuple[Stack, Settings]:
    """`stack` at the levels of the frame `anchor`, and settings that fix the refined positions.

    `start` holds each frame's position by its WCS. The frames of the anchor's detector are fitted
    to one another, and each one's affine correction, gain and offset go to its whole exposure.
    """
    if stack.axes != "IYX":
        raise InputError(
            f"{stack.name}: Its detectors hold cubes, which cannot be joined. Choose one with the "
            "extension option, such as 1 or SCI,2."
        )
    detector, numbers = stack.exposures[anchor].detector, _exposure_numbers(stack.exposures)
    kept = settings.kept_frames(len(numbers))
    guides = {numbers[k]: k for k in kept if stack.exposures[k].detector == detector}
    count = len({stack.exposures[k].detector for k in kept})
    covered = Routine(f"The result covers all {count} detectors, on a grid without distortion.")
    notes: list[str] = [covered] if stack.grid is None else []
    points = lattice(stack.frame_shape)
    places = start.to_grid(points)
    gains, offsets = np.ones(len(numbers), np.float32), np.zeros(len(numbers), np.float32)
    unmatched = {numbers[k] for k in kept} - {numbers[anchor]}
    if len(guides) > 1:
        fit = _fit(stack, replace(settings, shifts=start, reference=anchor), list(guides.values()))
        found = fit.motion.to_grid(points)
        for number, guide in guides.items():
            if fit.used[guide]:
                own = np.equal(numbers, number)
                correction = np.linalg.lstsq(_affine_terms(places[guide]), found[guide], None)[0]
                places[own] = _affine_terms(places[own]) @ correction
                gains[own], offsets[own] = fit.gains[guide], fit.offsets[guide]
                unmatched.discard(number)
        fitted = Routine(
            f"Each exposure's position and levels were fitted on {detector} and applied to all "
            f"its detectors: gains {gains.min():.3g} to {gains.max():.3g}, offsets "
            f"{offsets.min():z.3g} to {offsets.max():z.3g}."
        )
        notes.append(fitted)
    if unmatched:
        frames = ", ".join(str(k) for k in kept if numbers[k] in unmatched)
        notes.append(
            f"Frames {frames} keep their WCS and their own levels, since their exposure has no "
            f"usable frame of {detector}. Exclude them, or choose another reference frame."
        )
    motion = replace(Motion.from_points(points, places, stack.frame_shape), certain=True)
    return (
        replace(_levelled(stack, gains, offsets), notes=(*stack.notes, *notes)),
        # Each detector has a pattern of its own, and a run knows only one.
        replace(settings, shifts=motion, refine=False, levels=False, pattern=False, extent="union"),
    )


def _exposure_numbers(frames: Sequence[Exposure]) -> list[int]:
    """The exposure of each frame. A new one starts with each file, and where a detector recurs."""
    numbers, number, file = [], -1, ""
    seen: set[str] = set()
    for frame in frames:
        before, file = file, frame.name.rpartition("[")[0]
        if not seen or file != before or frame.detector in seen:
            number, seen = number + 1, set()
        seen.add(frame.detector)
        numbers.append(number)
    return numbers


def _fit(stack: Stack, settings: Settings, frames: list[int]) -> Result:
    """The positions and levels of only these `frames`, in a result of one cell."""
    quick = replace(
        drafting(settings),
        exclude=[k for k in range(stack.shape[0]) if k not in frames],
        refine=True,
        method="sar",
        extent=Area((0, 0), (1, 1)),
    )
    return finish(steps(stack.data, quick, **{name: getattr(stack, name) for name in COMPANIONS}))


def _affine_terms(points: np.ndarray) -> np.ndarray:
    """(y, x, 1) for `(..., 2)` points."""
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def _levelled(stack: Stack, gains: np.ndarray, offsets: np.ndarray) -> Stack:
    """`stack` with a dark and flat that also undo `frame = gain * scene + offset`."""
    if (gains == 1).all() and not offsets.any():
        return stack
    ones = da.ones(stack.shape, dtype=np.float32, chunks=(1, CHUNK_SIDE, CHUNK_SIDE))
    flat = ones if stack.flat is None else ones * stack.flat
    dark = flat * offsets[:, None, None] + (0 if stack.dark is None else stack.dark)
    return replace(stack, dark=dark, flat=flat * gains[:, None, None])
