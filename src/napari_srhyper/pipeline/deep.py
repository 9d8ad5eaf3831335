"""Deep stacks: a few frames give a draft, and all others stream past it in batches."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.following import against, batches
from napari_srhyper.infer.merging import SPARE_PHASES
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.infer.sharpness import relative_blurs
from napari_srhyper.model.compiled import on_all_cores
from napari_srhyper.model.parameters import Parameters

#: A stack is deep from this many frames on, if that is also this many for each merged frame.
FEWEST_FRAMES, FRAMES_PER_BIN = 128, 3
#: The draft has this many frames, or two for each phase of the output if that is more.
DRAFT_FRAMES = 32
#: Where the blur varies widely, one frame in this many leads, and at least this many frames do.
LUCKY_RUN, FEWEST_LEADERS = 4, 6
#: More PSFs than this would need too many merged frames.
MOST_PSFS = 3
#: The input pixels on which the frames' sharpness is compared.
SHARPNESS_CELLS = 128**2


def is_deep(start: Parameters) -> bool:
    if start.palette:  # merged frames have no mosaic
        return False
    enough = max(FEWEST_FRAMES, FRAMES_PER_BIN * (start.factor + SPARE_PHASES) ** 2)
    # A draft must cover what the other frames see.
    stays = (np.ptp(start.motion.shifts, axis=0) < start.motion.shape).all()
    return len(start) >= enough and len(set(start.psfs)) <= MOST_PSFS and bool(stays)


def leading_frames(
    frames: Frames, start: Parameters, is_streamed: bool, may_blur: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    """The positions in `start` of those that the scene is fitted on, or None for all.

    Also each frame's `(frame, 3)` blur, from the median one of all. Each leader is the sharpest of
    a run of frames that lie close together, so that they span the field.
    """
    count, shifts = max(DRAFT_FRAMES, 2 * start.factor**2), start.motion.shifts
    blurs = None
    if may_blur and len(start) >= 2 * FEWEST_LEADERS:
        regions = choose_regions(frames, start, SHARPNESS_CELLS, side=64)
        blurs = relative_blurs(frames, start, regions)
    by_position = np.lexsort(shifts.T[np.argsort(np.ptp(shifts, axis=0))])
    if blurs is None:
        evenly = np.sort(by_position[spaced(len(start), count)])
        return evenly if is_streamed else None, start.extra_blur
    count = min(count, max(len(start) // LUCKY_RUN, FEWEST_LEADERS, start.factor**2), len(start))
    chosen = np.sort([run[blurs[run].argmin()] for run in np.array_split(by_position, count)])
    return chosen, np.outer(blurs - np.median(blurs), (1, 1, 0))


def streamed[T](
    draft: Estimate, parameters: Parameters, work: Callable[[Estimate, np.ndarray], T]
) -> Iterator[T]:
    """`work(batch, positions)` for each batch of the frames against the draft, in order."""
    chunks = batches(len(parameters), draft.patch.values[0].size)
    return on_all_cores(lambda chunk: work(against(draft, parameters[chunk]), chunk), chunks)
