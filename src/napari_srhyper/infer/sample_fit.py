"""Fit the parameters on a sample that is just large enough."""

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.fit import Fit, Task, fit_sample
from napari_srhyper.infer.sample import choose_regions
from napari_srhyper.model.parameters import Parameters

#: Input pixels of each frame in the sample, with and without shifts to estimate.
CELLS_TO_REGISTER, CELLS_OTHERWISE = 96**2, 72**2
#: The sample shrinks to as little as a third of that, to stay within these output pixels, and
#: these pixels in all frames together.
SAMPLE_PIXELS, USUAL_SAMPLES = 100_000, 150_000
#: Of the latter, it never holds more than this.
MOST_SAMPLES = 5_000_000
#: A sample that leaves the shifts less certain than this, in input pixels, is enlarged.
SHIFT_ERROR = 0.03


def fit_enough(frames: Frames, start: Parameters, task: Task) -> Fit:
    """The fit on a sample that is large enough for the shifts."""
    pixels, most = frames.shape[0] * frames.shape[1], max(MOST_SAMPLES // len(start), 400)

    def attempt(cells: int) -> Fit:
        return fit_sample(frames, start, choose_regions(frames, start, cells), task)

    usual = CELLS_TO_REGISTER if "shifts" in task.allowed else CELLS_OTHERWISE
    affordable = min(SAMPLE_PIXELS // start.factor**2, USUAL_SAMPLES // len(start))
    cells = int(np.clip(affordable, usual // 3, usual))
    cells = min(pixels if pixels < 2 * cells else cells, most)
    fit = attempt(cells)
    shortfall = np.sqrt(np.median(fit.errors.get("shifts", np.inf))) / SHIFT_ERROR
    wanted = int(min(cells * (2 * shortfall) ** 2, 16 * cells, most))
    is_short = "shifts" in fit.errors and shortfall > 1
    return attempt(wanted) if is_short and min(wanted, pixels) > 2 * cells else fit
