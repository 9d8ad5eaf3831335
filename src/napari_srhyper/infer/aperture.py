"""How much of each pixel is sensitive, where the frames are sharper than whole pixels allow.

A whole pixel is blind to a period of its own width. Frames that do show that period, from a sensor
with gaps or one that skips pixels, would have the periods around it amplified into beads.
"""

from dataclasses import replace

import numpy as np

from napari_srhyper.infer.fit import Fit, Task, fit_sample
from napari_srhyper.infer.noise_fit import least_model_error
from napari_srhyper.priors.sar import log_evidence, sar_leverage

#: The shares of the stated fill factor that are tried, while the evidence rises.
SHARES = (1.0, 0.4, 0.1)
#: They are tried only if the model's error is this many times what the output grid explains.
UNEXPLAINED = 2.5


def likeliest_fill_factor(fit: Fit, task: Task) -> float:
    """By maximum likelihood under the papers' prior. A PSF that was given is trusted."""
    patch, fitted = fit.sar.patch, fit.estimate.parameters
    if any(fitted.psfs) or fitted.noise.model_error < UNEXPLAINED * least_model_error(
        fitted.factor
    ):
        return fitted.fill_factor
    # With frames to spare, the residuals can decide.
    trust = min(2 * float(sar_leverage(fit.sar.parameters).mean()), 1)
    best, evidence = 1.0, -np.inf
    for share in SHARES:
        trial = replace(fitted, fill_factor=share * fitted.fill_factor)
        plain = Task(trial, task.fixed, (), adaptive=False)
        found = log_evidence(
            fit_sample(patch.frames, trial, patch.regions, plain).sar.parameters, trust
        )
        if found <= evidence:
            break
        best, evidence = share, found
    return best * fitted.fill_factor
