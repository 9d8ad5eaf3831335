"""Fit the parameters on a sample that is just large enough."""

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.fit import Fit, Task, fit_sample
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.model.parameters import Parameters

#: Input pixels of each frame in the sample, with and without shifts to estimate.
CELLS_TO_REGISTER, CELLS_OTHERWISE = 96**2, 72**2
#: Limits on the sample's output pixels, and on its pixels in all frames together.
SAMPLE_PIXELS, MOST_SAMPLES = 200_000, 5_000_000
#: What is enough for most stacks, of those pixels in all frames together.
USUAL_SAMPLES = 150_000
#: A sample that leaves the shifts less certain than this, in input pixels, is enlarged.
SHIFT_ERROR = 0.03


def fit_enough(frames: Frames, start: Parameters, task: Task) -> Fit:
    """The fit on a sample that is large enough for the shifts."""
    shifts = start.motion.shifts
    central = int(np.argmin(np.hypot(*(shifts - np.median(shifts, axis=0)).T)))
    crop, most = frames.whole(start.indices[central]), max(MOST_SAMPLES // len(start), 400)

    def attempt(cells: int) -> Fit:
        return fit_sample(frames, start, choose_regions(crop, central, start.motion, cells), task)

    cells = CELLS_TO_REGISTER if "shifts" in task.allowed else CELLS_OTHERWISE
    cells = min(
        cells, SAMPLE_PIXELS // start.factor**2, max(USUAL_SAMPLES // len(start), cells // 3)
    )
    cells = min(crop.values.size if crop.values.size < 2 * cells else cells, most)
    fit = attempt(cells)
    shortfall = np.sqrt(np.median(fit.errors.get("shifts", np.inf))) / SHIFT_ERROR
    wanted = int(min(cells * (2 * shortfall) ** 2, 16 * cells, most))
    is_short = "shifts" in fit.errors and shortfall > 1
    return attempt(wanted) if is_short and min(wanted, crop.values.size) > 2 * cells else fit
