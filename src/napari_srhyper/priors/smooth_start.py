"""Where the adaptive prior starts from.

Its strengths have several fixed points. From a rough image they follow the noise, and turn it into
spots and pits. One global smoothness, which bright stars set, leaves just such an image on the sky.
So that image is faded to a smooth sky wherever the frames' mean has unusually little detail.
"""

import numpy as np

from napari_srhyper.data.filters import despiked, enlarged
from napari_srhyper.model.grid import grid_of
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.model.stencils import smoothed

#: Gaussian windows, in input pixels: for the sky, and for the power of the detail above it.
SKY_WINDOW, DETAIL_WINDOW = 1.5, 0.8
#: Noise alone seldom exceeds this many times its variance in the second window.
CHANCE_POWER = 2.0
#: Down to this share of the typical power, a place suits the global smoothness well enough.
FAINT_POWER = 1 / 30


def faded(
    image: np.ndarray, mean: np.ndarray, precision: np.ndarray, parameters: Parameters
) -> tuple[np.ndarray, np.ndarray]:
    """The `image` under the papers' prior, faded; and the share of it that each cell kept.

    `mean` and `precision` are the frames', on input-sized cells.
    """
    sky = smoothed(despiked(mean, (1, 2)), SKY_WINDOW)
    noise = 1 / np.where(precision > 0, precision, np.inf)
    power = smoothed((mean - sky) ** 2 - CHANCE_POWER * noise, DETAIL_WINDOW)
    power /= FAINT_POWER * parameters.shared(_typical_power)
    kept = np.sqrt(power.clip(0, 1))
    fading, sky = (enlarged(cells, parameters.factor) for cells in (1 - kept, sky))
    return image + fading * (sky - image), kept


def _typical_power(parameters: Parameters) -> float:
    """The mean square of the frames' mean less its sky, for a scene under the papers' prior."""
    grid = grid_of((16, 16), parameters.factor)
    data, squares = parameters.data_spectrum(grid), grid.fy[:, None] ** 2 + grid.fx**2
    seen = data / data[0, 0] * np.expm1(-2 * (np.pi * SKY_WINDOW) ** 2 * squares) ** 2
    return float(grid.mean(seen / (parameters.alpha * grid.roughness + 1e-30)))
