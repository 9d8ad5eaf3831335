"""Fit the calibration on a sample, taking in each correction when the residuals call for it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from napari_srhyper.estimate.calibration import Calibration
from napari_srhyper.estimate.filters import robust_sigma
from napari_srhyper.estimate.frame_terms import STEP_SIZES
from napari_srhyper.estimate.sample_fit import SampleFit
from napari_srhyper.estimate.weights import Follow

MOST_ROUNDS = 30
#: Residuals whose neighbours correlate more than this are misfit, not noise.
PATTERNED = 0.3
#: From this unevenness on, the frame terms are judged under a prior that is that much weaker.
UNEVEN = 3
DEBUG = False


@dataclass
class Findings:
    #: The groups of frame terms that were fitted.
    free: set[str]
    #: The frames that were left out, with why, and their calibration at that time.
    dropped: dict[int, tuple[str, Calibration]] = field(default_factory=dict)
    #: Whether shifts that were held fixed leave a misfit that others would remove.
    doubts_shifts: bool = False


def converge(fit: SampleFit, free: Collection[str], allowed: Collection[str]) -> Findings:
    """`free` groups of frame terms are always fitted; `allowed` corrections may join them."""
    findings, complete = Findings(set(free)), False
    if fit.calibration.offsets.any() and "levels" in allowed:
        findings.free.add("levels")
    fit.solve(fit.scene, 2)
    fit.update_hyperparameters()
    for number in range(MOST_ROUNDS):
        moved = fit.move(findings.free)
        fit.review()
        changed = fit.update_hyperparameters()
        if DEBUG:
            print(
                number,
                sorted(findings.free),
                f"moved {moved:.3g} changed {changed:.3f}",
                np.round(fit.history[-1], 6),
                fit.weights.rejected.sum(),
                fit.calibration.law,
                round(fit.unevenness, 1),
            )
        if not complete and ((moved < 0.05 and changed < 0.3) or number % 6 == 5):
            complete = not _extend(fit, findings, allowed)
        if complete and moved < 0.003 and changed < 0.03:
            break
    if findings.free and fit.unevenness > UNEVEN:
        # Stars and edges decide the shifts, and an image that smooths them would bias those.
        fit.weights.set_follow(Follow.DOWNWARDS, fit.calibration)
        for _ in range(4):
            if fit.move(findings.free, fit.unevenness) < 0.003:
                break
    return findings


def _extend(fit: SampleFit, findings: Findings, allowed: Collection[str]) -> bool:
    """Returns whether the model changed."""
    if len(fit.calibration) == 1:
        return False
    if "bad_frames" in allowed and _drop_bad_frames(fit, findings):
        return True
    lawless = fit.calibration.law is None
    if "photon_noise" in allowed:
        fit.update_noise_law()
    wanted = set()
    if (
        candidates := {group for group in STEP_SIZES if group in allowed or group == "shifts"}
        - findings.free
    ):
        scene = fit.loosened(fit.unevenness) if fit.unevenness > UNEVEN else fit.scene
        weights = fit.weights.precision * fit.weights.counted
        terms = fit.terms(findings.free | candidates, scene, weights)
        wanted = set(terms.called_for(list(findings.free), scene.residuals)) & candidates
        findings.doubts_shifts = "shifts" in wanted
        findings.free |= (wanted := wanted - {"shifts"})
    return bool(wanted) or (lawless and fit.calibration.law is not None)


def _drop_bad_frames(fit: SampleFit, findings: Findings) -> bool:
    calibration = fit.calibration
    noise = np.sqrt(calibration.variances / np.median(calibration.variances))
    blur = calibration.extra_blur[:, :2].mean(1)
    blur -= np.median(blur)
    reasons = np.select(
        [
            (calibration.gains < 0.2 * np.median(calibration.gains)) & (noise > 10),
            # A blurred frame still helps if the blur explains it and its noise is the camera's.
            (blur > max(0.5, 5 * robust_sigma(blur))) & ((abs(np.log(noise)) > 0.5) | (blur > 2)),
            (noise > 3) & (fit.patterned() > PATTERNED),
        ],
        [
            "shows little or none of the scene",
            "out of focus",
            "blurred, or unlike the other frames",
        ],
        "",
    )
    bad = np.flatnonzero(reasons != "")
    if not len(bad) or 2 * len(bad) >= len(calibration):
        return False
    for k in bad:
        findings.dropped[int(calibration.indices[k])] = str(reasons[k]), calibration[np.array([k])]
    # The blurs may have been fitted only for the sake of these frames.
    findings.free.discard("frame_blur")
    fit.calibration = replace(calibration, extra_blur=0 * calibration.extra_blur)
    fit.keep(np.flatnonzero(reasons == ""))
    return True
