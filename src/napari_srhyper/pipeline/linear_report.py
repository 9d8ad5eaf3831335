"""What a result of the linear method says of its PSF and its noise."""

from typing import Any

import numpy as np

from napari_srhyper.model.coadd_kernel import picture_kernel
from napari_srhyper.model.motion import phase_coverage
from napari_srhyper.model.psf import PSF
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.calibrate import Calibration

#: A PSF that is off by this share of its peak is not the one that was asked for.
NOTABLE_MISS = 0.03
#: With less of the sub-pixel positions at factor 2, the PSF of undersampled stars varies by more
#: than a tenth of its peak. Two frames reach 0.5 at best, and the three-point dither 0.6.
STEADY_COVERAGE = 0.55
#: Frames are undersampled if they pass this share of a point beyond their own Nyquist frequency.
ALIASING = 0.05
WITHOUT_OPTICS = Routine(
    "Every source has the same PSF. The optics were not given, so the result's PSF image holds "
    "only the blur that is added to theirs. For the whole PSF, give it or measure it on stars."
)
ALIASED = (
    "The frames are undersampled and have too few sub-pixel positions, so the PSF varies with a "
    "source's place within a pixel. Fluxes in wide apertures still hold."
)


def linear_parts(found: Calibration, wanted: PSF | None) -> tuple[dict[str, Any], list[str]]:
    """The attributes of `Result` that only this method has, and its notes."""
    parameters = found.parameters
    kernel = picture_kernel(parameters, wanted)
    notes: list[str] = [WITHOUT_OPTICS] if None in parameters.psfs else []
    if wanted is not None and (miss := kernel.miss()) > NOTABLE_MISS:
        notes.append(
            f"The output PSF is sharper than the frames allow, and was missed by up to {miss:.0%} "
            "of its peak. The result's PSF image is the true one. A wider one is less noisy."
        )
    is_undersampled = found.aliased or (None not in parameters.psfs and kernel.aliased > ALIASING)
    if is_undersampled and phase_coverage(parameters.motion, 2) < STEADY_COVERAGE:
        notes.append(ALIASED)
    pictures = {"psf_image": kernel.psf(), "noise_correlation": kernel.noise_correlation()}
    return {name: picture.astype(np.float32) for name, picture in pictures.items()}, notes
