"""How fine the scene's detail is, from the spectrum of an estimate under the papers' prior."""

import numpy as np

from napari_srhyper.data.filters import binned
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.noise_fit import interior


def is_aliased(sar: Estimate, pattern_power: float) -> bool:
    """Whether the image has more power than noise gives it beyond the frames' sampling.

    A pattern on the sensor may have added `pattern_power` times the noise.
    """
    grid = sar.patch.grid
    beyond = np.maximum(abs(grid.fy)[:, None], grid.fx) > 0.5
    data = sar.parameters.data_spectrum(grid) * beyond
    noise = grid.mean((data / (data + sar.parameters.alpha * grid.roughness + 1e-30)) ** 2)
    return bool(
        _power(sar, np.sqrt(data)) > 1.3 * noise * (1 + pattern_power) + 0.01 / grid.factor**2
    )


def hidden_detail(sar: Estimate) -> float:
    """How many times more unresolved power this scene has than the usual one, from 1 to 5.

    It follows from how slowly the scene's power falls towards the finest resolved frequencies.
    A crowded star field has a nearly flat spectrum, and much that no frame shows.
    """
    grid = sar.patch.grid
    data = sar.parameters.data_spectrum(grid) + 1e-30
    passed = data / (data + sar.parameters.alpha * grid.roughness)
    cutoff = np.sqrt(grid.mean(passed) / np.pi) * grid.factor
    frequency, logs = np.hypot(grid.fy[:, None], grid.fx) / cutoff, []
    for low, high in ((0.25, 0.5), (0.6, 0.9)):
        band = (frequency > low) & (frequency < high) & (passed > 0.2)
        if not (power := _power(sar, band / np.maximum(passed, 0.2))):
            return 1.0
        signal = max(power - grid.mean(band / data), 0.05 * power) / grid.mean(band)
        logs.append((np.log(signal + 1e-300), np.log(grid.laplacian[band]).mean()))
    fall, run = np.subtract(logs[0], logs[1])
    return float(np.exp(np.clip(1.1 * (1.5 + fall / run), 0, np.log(5))))


def _power(sar: Estimate, response: np.ndarray) -> float:
    """The mean square of the image through a filter."""
    patch, cells = sar.patch, interior(sar.patch)
    image = patch.inside(patch.grid.image(sar.grey_spectrum, response))
    return float(np.vdot(binned(image**2, patch.grid.factor), cells) / (cells.sum() + 1e-30))
