"""Plain sentences on what the frames can and cannot give."""

from dataclasses import replace

from napari_srhyper.model.parameters import Parameters
from napari_srhyper.notes import Routine

#: A share of the image that a few bad pixels, or its corners, account for.
FEW_UNSEEN = 0.01
#: Evenly random shifts of `factor²` frames reach about 0.5.
POOR_COVERAGE = 0.4
WELL_SAMPLED = Routine(
    "The frames show no detail finer than their pixels, so there is no finer sampling to gain: "
    "the image is less noisy, and sharper only as far as the PSF is undone."
)
NOT_ALIGNED = "The frames show too little detail to be aligned, so they were not moved."
BACKGROUNDS = Routine(
    "Each frame has a background of its own, such as a gradient, row noise or interference. "
    "It was estimated and removed."
)
VIGNETTING = Routine(
    "The light changes from the sensor's centre to its corners, as in vignetting. That was "
    "estimated from the frames and removed."
)


def sampling_notes(
    parameters: Parameters, coverage: float, detail_is_aliased: bool | None
) -> list[str]:
    factor = parameters.factor
    if factor == 1:
        return []
    if parameters.is_undithered:
        cause = (
            "There is only one distinct frame"
            if len(parameters) == 1
            else "The frames differ by whole pixels at most"
        )
        return [f"{cause}, so there is no finer sampling to gain: the image is interpolated."]
    if detail_is_aliased is False:
        return [WELL_SAMPLED]
    if coverage < POOR_COVERAGE:
        supported = max(
            f
            for f in range(1, factor)
            if replace(parameters, factor=f).phase_coverage >= POOR_COVERAGE
        )
        return [
            Routine(
                f"The shifts cover {coverage:.0%} of the sub-pixel positions that factor {factor} "
                f"needs, so its finest detail is interpolated. They support factor {supported}."
            )
        ]
    return []


def coverage_notes(unseen: int, total: int) -> list[str]:
    if not unseen:
        return []
    note = (
        f"No frame measured {100 * unseen / total:.2g}% of the image (masked, saturated, rejected "
        "or outside every frame). The coverage is 0 there, and the values are filled in."
    )
    return [Routine(note) if unseen < FEW_UNSEEN * total else note]


def saturated(level: float) -> str:
    return f"Some pixels are saturated at {level:g}, so the sources there come out too faint."


def local_motion(two_way: float) -> str:
    cause = (
        f"Alternate rows are {abs(2 * two_way):.1f} pixels apart, as in a two-way scan"
        if two_way
        else "Parts of the scene move against each other, as in seeing or living tissue"
    )
    return Routine(f"{cause}. That was corrected, and the image has the frames' mean shape.")


def pattern(size: float) -> str:
    return Routine(
        f"A pattern of rms {size:.2g} stays on the sensor while the scene moves. It was estimated "
        "from the frames and removed."
    )


def inseparable_pattern(size: float) -> str:
    return (
        f"A pattern of rms {size:.2g} stays on the sensor, and the frames move too little to tell "
        "it from fine detail, so neither was sharpened. Move the frames by a pixel or more, or "
        "give a dark and a flat."
    )


def blank_pixels(share: float) -> str:
    return Routine(
        f"{100 * share:.2g}% of the sensor never changes while the scene moves, like a field stop, "
        "padding or burnt-in text. It holds no data, and was left out."
    )


def other_reference(wanted: int, reason: str, chosen: int) -> str:
    return f"Frame {wanted} cannot be the reference ({reason}), so frame {chosen} is."


def small_pixels(fill_factor: float) -> str:
    return Routine(
        "The frames are sharper than whole pixels allow, as from a camera that skips or sharpens "
        f"pixels. So a fill factor of {fill_factor:.2g} was used."
    )


def contradicted_positions(error: float) -> str:
    return (
        f"The scene lies up to {error:.2f} input pixels from the given positions, which were used "
        "as given. Unless you follow a moving object, check their sign, order (dy, dx) and unit, "
        "or have them refined."
    )


def misfit(error: float, is_local_motion: bool) -> str:
    cause = (
        "Parts of the scene move against each other, as in seeing or living tissue"
        if is_local_motion
        else "The frames differ in more than position, level and blur"
    )
    return (
        f"{cause}. That leaves errors of {error:.0%} of the local contrast, and the image is "
        "smoother to allow for them."
    )
