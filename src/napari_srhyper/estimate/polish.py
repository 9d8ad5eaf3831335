"""A last step for the frame terms under the adaptive prior, for scenes of a few bright points.

There one smoothness lets a frame's gain trade against its shift. The errors are a thousandth, which
on a bright star is well above the noise.
"""

import numpy as np

from napari_srhyper.data.patch import Patch, Windows
from napari_srhyper.estimate.fit import SPARSE
from napari_srhyper.estimate.sample_fit import SampleFit
from napari_srhyper.restore.adaptive import Adaptation
from napari_srhyper.restore.restoration import Restoration
from napari_srhyper.restore.solver import Scene


def polish(fit: SampleFit, free: set[str]) -> None:
    if "levels" not in free or fit.unevenness < SPARSE:
        return
    fit.recut()
    calibration, parts = fit.calibration, []
    for corner in fit.windows.corners:
        patch = Patch(fit.frames, calibration, Windows.single(corner, fit.windows.shape))
        done = Restoration(patch, calibration, fit.find_outliers, rough=True)
        Adaptation(done, 1.0).run()
        parts.append((done.scene.spectra, done.scene.residuals, done.weights.values))
    spectra, residuals, weights = map(np.concatenate, zip(*parts, strict=True))
    terms = fit.terms(free, Scene(spectra, residuals), weights)
    absorbed = min(calibration.leverage, 0.5)  # the image has taken up this much of each error
    step = terms.best_step(residuals * weights) / (1 - absorbed)
    fit.reset(terms.applied(step, calibration, fit.patch))
