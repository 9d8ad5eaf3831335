"""Plain sentences on what the frames can and cannot give."""

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.model.motion import is_undithered, phase_coverage

#: Evenly random shifts of `factor²` frames reach about 0.5.
POOR_COVERAGE = 0.4
NOT_ALIGNED = "The frames show too little detail to be aligned, so they were not moved."
MISFIT = (
    "The frames do not follow the motion model, or are too sharp for this factor: they differ in "
    "ways that one image cannot explain. Check the residuals before you trust fine detail."
)


def sampling_notes(calibration: Calibration, coverage: float, detail_is_aliased: bool) -> list[str]:
    factor = calibration.factor
    if factor == 1:
        return []
    if is_undithered(calibration.motion):
        cause = (
            "There is only one distinct frame"
            if len(calibration) == 1
            else "The frames differ by whole pixels at most"
        )
        return [f"{cause}, so there is no finer sampling to gain: the image is interpolated."]
    if not detail_is_aliased:
        return [
            "The frames show no detail finer than their pixels, so there is no finer sampling "
            "to gain: the image is less noisy, and sharper only as far as the PSF is undone."
        ]
    if coverage < POOR_COVERAGE:
        supported = max(
            f for f in range(1, factor) if phase_coverage(calibration.motion, f) >= POOR_COVERAGE
        )
        return [
            f"The shifts cover {coverage:.0%} of the sub-pixel positions that factor {factor} "
            f"needs, so its finest detail is interpolated. These frames support factor {supported}."
        ]
    return []


def coverage_notes(unseen: int, total: int) -> list[str]:
    if not unseen:
        return []
    return [
        f"No frame measured {100 * unseen / total:.2g}% of the image (masked, saturated or "
        "outside every frame). The coverage is 0 there, and the values are filled in."
    ]


def saturated(level: float) -> str:
    return f"Some pixels are saturated at {level:g}, so the sources there come out too faint."


def other_reference(wanted: int, reason: str, chosen: int) -> str:
    return f"Frame {wanted} cannot be the reference ({reason}), so frame {chosen} is."


def corrected_positions(error: float) -> str:
    return (
        f"The given positions were off by up to {error:.2f} input pixels, so they were corrected "
        "from the frames. Check their sign, order (dy, dx) and unit."
    )
