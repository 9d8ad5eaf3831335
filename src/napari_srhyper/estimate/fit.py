"""Fit the calibration on a sample, taking in each correction when the residuals call for it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import robust_sigma
from napari_srhyper.data.weights import Follow
from napari_srhyper.estimate.frame_terms import BY_CHANCE, NEGLIGIBLE, STEP_SIZES
from napari_srhyper.estimate.sample_fit import SampleFit
from napari_srhyper.model.motion import Motion

MOST_ROUNDS = 30
#: Residuals whose neighbours correlate more than this are misfit, not noise.
PATTERNED = 0.3
#: From this unevenness on, the frame terms are judged under a prior that is that much weaker.
UNEVEN = 3
#: From this one on, the scene is a few bright points.
SPARSE = 100


@dataclass
class Findings:
    #: The groups of frame terms that were fitted.
    free: set[str]
    #: Whether nothing but shifts was given, so that any rotation is an estimate.
    from_translation: bool
    #: The frames that were left out, with why, and their calibration at that time.
    dropped: dict[int, tuple[str, Calibration]] = field(default_factory=dict)
    #: Whether shifts that were held fixed leave a misfit that others would remove.
    doubts_shifts: bool = False
    #: The frames' mean log variance when their blurs were set free.
    noise_before_blur: float = np.inf


def converge(
    fit: SampleFit, free: Collection[str], allowed: Collection[str], from_translation: bool = False
) -> Findings:
    """`free` groups of frame terms are always fitted; `allowed` corrections may join them."""
    findings, complete = Findings(set(free), from_translation), False
    if fit.calibration.offsets.any() and "levels" in allowed:
        findings.free.add("levels")
    fit.solve(fit.scene, 2)
    fit.update_hyperparameters()
    for number in range(MOST_ROUNDS):
        moved = fit.move(findings.free)
        fit.review()
        changed = fit.update_hyperparameters()
        if not complete and ((moved < 0.05 and changed < 0.3) or number % 6 == 5):
            complete = not _extend(fit, findings, allowed)
        settled = moved < 0.003 and changed < 0.03
        if complete and (settled or number % 8 == 7):
            if "bad_frames" in allowed and _drop_bad_frames(fit, findings):
                complete = False
                continue
            if not (needless := _prune(fit, findings)) and settled:
                break
            allowed = set(allowed) - needless
    if findings.free and fit.unevenness > UNEVEN:
        # Stars and edges decide the shifts, and an image that smooths them would bias those.
        fit.weights.set_follow(Follow.DOWNWARDS, fit.calibration)
        for _ in range(4):
            if fit.move(findings.free, fit.unevenness) < 0.001:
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
    wanted: set[str] = set()
    candidates = {"shifts", *allowed}.intersection(STEP_SIZES) - findings.free
    if candidates:
        scene = fit.loosened(fit.unevenness) if fit.unevenness > UNEVEN else fit.scene
        # The image has not settled along the windows' edges, which would pass for a frame's fault.
        weights = fit.weights.precision * (fit.weights.counted & (fit.interior()[:, None] > 0))
        terms = fit.terms(findings.free | candidates, scene, weights)
        wanted = set(
            terms.called_for(list(findings.free), scene.residuals, fit.unevenness > SPARSE)
        )
    findings.doubts_shifts = "shifts" in wanted
    wanted.discard("shifts")
    if wanted == {"frame_blur"}:
        findings.noise_before_blur = np.log(fit.calibration.variances).mean()
    else:
        wanted.discard("frame_blur")  # it comes last and alone, so that its worth can be told
    findings.free |= wanted
    return bool(wanted) or (lawless and fit.calibration.law is not None)


def _prune(fit: SampleFit, findings: Findings) -> set[str]:
    """Undo the groups that came to nothing, since they cost time and add noise. Returns them."""
    calibration, needless = fit.calibration, set()
    if "frame_blur" in findings.free:
        # Where the model is broken anyway, blurs that do not mend it only turn misfit into detail.
        gain = findings.noise_before_blur - np.log(calibration.variances).mean()
        futile = gain < (0.15 if np.median(fit.patterned()) > PATTERNED else 0.005)
        if futile or abs(calibration.extra_blur).max() < NEGLIGIBLE["frame_blur"]:
            calibration = replace(calibration, extra_blur=0 * calibration.extra_blur)
            needless.add("frame_blur")
    if "levels" in findings.free and "levels" in fit.errors:
        levels = np.column_stack([calibration.gains, calibration.offsets])
        typical = np.median(levels, axis=0)
        scores = (levels - typical) / (typical[0] * fit.errors["levels"])
        if np.mean(scores**2) < BY_CHANCE and abs(scores).max() < 6:
            gains, offsets = np.tile(typical, (len(levels), 1)).T
            calibration = replace(calibration, gains=gains, offsets=offsets)
            needless.add("levels")
    if "rotation" in findings.free and findings.from_translation:
        motion = calibration.motion
        at_edge = (
            abs(motion.linear - np.median(motion.linear, axis=0)).max() * max(motion.shape) / 2
        )
        if at_edge < NEGLIGIBLE["rotation"] + 5 * fit.errors.get("rotation", [0])[0]:
            calibration = replace(
                calibration, motion=Motion.from_shifts(motion.shifts, motion.shape)
            )
            needless.add("rotation")
    if needless:
        findings.free -= needless
        fit.reset(calibration)
    return needless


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
            # With few frames to spare, any of them could be blamed for a misfit.
            (noise > 3) & (fit.patterned() > PATTERNED) & (calibration.leverage < 0.5),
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
    unblurred = replace(calibration, extra_blur=0 * calibration.extra_blur)
    fit.reset(unblurred, np.flatnonzero(reasons == ""))
    return True
