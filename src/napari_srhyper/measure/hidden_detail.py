"""How much detail a scene has beyond what the frames resolve, for the image's errors."""

import numpy as np

from napari_srhyper.data.filters import binned
from napari_srhyper.estimate.sample_fit import SampleFit


def hidden_detail(fit: SampleFit) -> float:
    """How many times more unresolved power this scene has than the usual one, from 1 to 5.

    It follows from how slowly the scene's power falls towards the finest resolved frequencies.
    A crowded star field has a nearly flat spectrum, and much that no frame shows.
    """
    grid, calibration, interior = fit.patch.grid, fit.calibration, fit.interior()
    data = calibration.data_spectrum(grid) + 1e-30
    passed = data / (data + calibration.alpha * grid.roughness)
    cutoff = np.sqrt(grid.mean(passed) / np.pi) * grid.factor
    frequency, logs = np.hypot(grid.fy[:, None], grid.fx) / cutoff, []
    for low, high in ((0.25, 0.5), (0.6, 0.9)):
        band = (frequency > low) & (frequency < high) & (passed > 0.2)
        image = fit.patch.inside(grid.image(fit.scene.spectra * band / np.maximum(passed, 0.2)))
        if not (image.any() and interior.any()):
            return 1.0
        power = np.average(binned(image**2, grid.factor), weights=interior)
        signal = max(power - grid.mean(band / data), 0.05 * power) / grid.mean(band)
        logs.append((np.log(signal + 1e-300), np.log(grid.laplacian[band]).mean()))
    fall, run = np.subtract(logs[0], logs[1])
    return float(np.exp(np.clip(1.1 * (1.5 + fall / run), 0, np.log(5))))
