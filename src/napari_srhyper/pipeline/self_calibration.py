"""Estimate a dark and a flat from the frames themselves, in a few passes over all tiles."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.fit import Fit, Task
from napari_srhyper.infer.pattern import Pattern, separable_share
from napari_srhyper.infer.pattern_evidence import SensorSums
from napari_srhyper.infer.restoration import restore
from napari_srhyper.infer.sample_fit import fit_enough
from napari_srhyper.infer.still_detail import StillDetail, still_detail
from napari_srhyper.infer.vignetting import vignetting
from napari_srhyper.model.compiled import on_all_cores
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.tiling import Tile, output_extent, tiles_of

MOST_PASSES = 10
#: Once a pass changes the pattern by less than the first share of the noise, the frames' other
#: terms can be told from it. Below the second, it has settled.
NEARLY, SETTLED = 1.0, 0.15
#: A pattern that stays below this share of the noise is left alone.
FAINTEST = 0.2
#: Frames whose motion shows less than this share of a pattern cannot be freed of it.
SEPARABLE = 0.4
#: The most Gauss-Newton steps for the vignetting.
VIGNETTING_STEPS = 4


@dataclass(frozen=True, eq=False)
class SelfCalibration:
    #: To the frames without their pattern.
    fit: Fit
    pattern: SensorPattern | None = None
    #: The part that is not vignetting, if there is one.
    local: Pattern | None = None
    #: Whether the whole sensor was searched for that part.
    is_complete: bool = False
    #: What frames that barely move showed of a pattern, before any was removed.
    still: StillDetail = StillDetail()  # noqa: RUF009 (it is frozen)


def self_calibrated(
    frames: Frames, start: Parameters, task: Task, is_suspected: bool
) -> SelfCalibration:
    """The whole sensor is searched if the sample shows a pattern, or if one `is_suspected`."""
    if "pattern" not in task.allowed or separable_share(start) < SEPARABLE:
        plain = fit_enough(frames, start, task.without("pattern"))
        still = still_detail(plain.estimate)
        still = still if "pattern" in task.allowed else replace(still, sure=0.0)
        return SelfCalibration(plain, is_complete=True, still=still)
    fit = None if is_suspected else fit_enough(frames, start, task)
    task, found, local = task.without("pattern"), None, None
    still = StillDetail() if fit is None or fit.has_pattern else still_detail(fit.estimate)
    if is_complete := fit is None or fit.has_pattern or bool(still.sure):
        local, start = _local_pattern(frames, start, replace(task, adaptive=False))
        if local is not None:
            found = SensorPattern.masking(local.too_dim).after(local.in_units_of(frames))
    if fit is None or is_complete:
        fit = fit_enough(frames if found is None else found.removed_from(frames), start, task)
    for _ in range(VIGNETTING_STEPS):
        if (broad := vignetting(fit.estimate)) is None:
            break
        found = broad.after(found)
        start = replace(start, motion=fit.estimate.parameters.motion)
        fit = fit_enough(found.removed_from(frames), start, task)
    return SelfCalibration(fit, found, local, is_complete, still)


def _local_pattern(
    frames: Frames, start: Parameters, task: Task
) -> tuple[Pattern | None, Parameters]:
    """The pattern if there is one, and `start` with better positions."""
    pattern, corrected, change = Pattern.none(frames.shape), frames, np.inf
    is_free = False
    held = task.without("shifts", "rotation", "frame_blur")
    for _ in range(MOST_PASSES):
        is_free = is_free or change < NEARLY
        fitted = fit_enough(corrected, start, task if is_free else held).sar.parameters
        start = replace(start, motion=fitted.motion)
        fitted = replace(fitted, noise=replace(fitted.noise, has_outliers=is_free))
        before, pattern = pattern, pattern.refitted(_sums(corrected, fitted), fitted, is_free)
        corrected = pattern.in_units_of(frames).removed_from(frames)
        noise = np.sqrt(np.median(fitted.noise.variances))
        if abs(pattern.offsets).max() < FAINTEST * noise:
            return None, start
        change = np.std(pattern.offsets - before.offsets) / noise
        if is_free and change < SETTLED:
            break
    return pattern, start


def _sums(frames: Frames, parameters: Parameters) -> SensorSums:
    tiles = tiles_of(*output_extent(parameters.motion, "union"), parameters)
    total = SensorSums.empty(frames.shape)

    def of_tile(tile: Tile) -> SensorSums:
        estimate = restore(Patch(frames, parameters, tile.regions), parameters, None)
        return SensorSums.of(estimate, tile.source)

    for part in on_all_cores(of_tile, tiles):
        total.add(part)
    return total
