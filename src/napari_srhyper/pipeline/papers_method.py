"""A whole run of `method="published"`, which has no tiles and no corrections."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.data.screening import screen
from napari_srhyper.errors import InputError
from napari_srhyper.infer.published import run_em
from napari_srhyper.measure.aligned_mean import aligned_mean
from napari_srhyper.measure.g_sum import g_sum
from napari_srhyper.model.blocks import Blocks
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.motion import Motion, phase_coverage
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.calibrate import calibrate
from napari_srhyper.pipeline.inputs import Inputs, require_memory
from napari_srhyper.pipeline.placing import in_scaled_units
from napari_srhyper.pipeline.result import Result


def run_published(inputs: Inputs) -> Result:
    settings, factor = inputs.settings, inputs.settings.factor
    _refuse_what_the_papers_lack(inputs)
    count, grid = len(inputs.frames), Grid(inputs.frames.shape, factor)
    per_pixel = 16 * factor**2 + 150 + 48 * count / factor**2
    require_memory(per_pixel * np.prod(grid.fine_shape, dtype=float), grid.fine_shape)
    frames = screen(inputs.frames, set(settings.exclude), judge=False)[0]
    used = ~np.isin(np.arange(count), settings.exclude)
    values, valid = frames.thinned(1).corrected()
    if not valid[used].all():
        raise InputError('The published method cannot leave out masked or NaN pixels. Use "sar".')
    motion = _motion(inputs)
    # The stopping rule depends on the zero level, so the frames are scaled but not centred.
    values = values[used].astype(float) / frames.scale
    shifts = motion.shifts[used]
    level = frames.centre / frames.scale
    start = g_sum((values - level).astype(np.float32), valid[used], shifts, factor)
    start = np.nan_to_num(start).astype(float) + level
    psfs = [inputs.psfs[k] for k in np.flatnonzero(used)]
    blocks = Blocks(grid, Optics(psfs, factor, settings.fill_factor), shifts)
    given = in_scaled_units(inputs.given, frames)[used]
    found = run_em(values, start, blocks, given, settings.alpha_scale)
    variances = np.full(count, np.inf)
    variances[used] = found.variances * frames.scale**2
    reference = int(np.argmax(np.flatnonzero(used) == settings.reference))
    return Result(
        settings=settings,
        image=(found.image * frames.scale).astype(inputs.dtype),
        g_sum=(start * frames.scale).astype(inputs.dtype),
        aligned_mean=(
            _aligned_mean(frames, used, motion, inputs) * frames.scale + frames.centre
        ).astype(inputs.dtype),
        coverage=np.full(grid.fine_shape, used.sum(), np.uint16),
        reference_frame=(values[reference] * frames.scale).astype(inputs.dtype),
        origin=(0, 0),
        reference=int(np.flatnonzero(used)[reference]),
        alpha=found.alpha / frames.scale**2,
        noise_variance=variances,
        motion=motion,
        gains=np.ones(count),
        offsets=np.zeros(count),
        extra_blur=np.zeros(count),
        used=used,
        remarks=tuple("" if is_used else "excluded" for is_used in used),
        rejected=np.empty((0, 3), int),
        psf=psfs[reference],
        phase_coverage=phase_coverage(motion[used], factor),
        notes=(),
        history=np.array(found.history) * (frames.scale**-2, frames.scale**2),
    )


def _aligned_mean(frames: Frames, used: np.ndarray, motion: Motion, inputs: Inputs) -> np.ndarray:
    indices, factor = np.flatnonzero(used), inputs.settings.factor
    plain = Parameters.plain(indices, factor, 1.0, (None,) * len(indices), motion[used])
    patch = Patch(frames, plain, Regions.single((0, 0), frames.shape))
    mean = aligned_mean(patch, plain, patch.displacements(plain.motion))
    return np.nan_to_num(mean).astype(inputs.dtype)


def _motion(inputs: Inputs) -> Motion:
    """The papers take the shifts as known, so unknown ones are estimated beforehand."""
    if inputs.motion is not None and not inputs.settings.refine:
        return inputs.motion
    settings = replace(inputs.settings, method="sar", rotation=False)
    found = calibrate(replace(inputs, settings=settings)).parameters
    shifts = np.zeros((len(inputs.frames), 2))
    shifts[found.indices] = found.motion.shifts
    if lost := sorted(set(range(len(shifts))) - set(found.indices) - set(settings.exclude)):
        raise InputError(
            f"Frames {lost} are blank, repeated or unlike the rest, and the published method uses "
            'every frame. Exclude them, give the shifts, or use "sar".'
        )
    return Motion.from_shifts(shifts, inputs.frames.shape)


def _refuse_what_the_papers_lack(inputs: Inputs) -> None:
    settings = inputs.settings
    lacking = {
        "rotation": inputs.motion is not None and not inputs.motion.is_translation,
        "a variance for each pixel": inputs.frames.variance is not None,
        "a saturation level": settings.saturation is not None,
        "a measured PSF": isinstance(settings.psf, str),
        "an output PSF": settings.output_psf is not None,
        "a wider extent": settings.extent != "reference",
        "uncertainty": settings.uncertainty or settings.draws,
        "resolution": settings.resolution,
        "residuals": settings.residuals,
    }
    if asked := [name for name, wanted in lacking.items() if wanted]:
        raise InputError(f'The published method does not offer {" or ".join(asked)}. Use "sar".')
