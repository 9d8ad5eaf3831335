"""A run on the sky: its starting positions from the frames' WCS, and the WCS of its output."""

from dataclasses import replace

from astropy.wcs import WCS

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.mosaic import matched
from napari_srhyper.stacks.pixel_areas import with_pixel_areas
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.wcs_grids import finer, motion_onto, undistorted, without_tables


def starting_on_sky(layout: Layout, settings: Settings) -> tuple[Layout, Settings, WCS | None]:
    """The frames and settings for a start from their WCS, and the grid that they then fix."""
    exposures = layout.exposures
    if settings.shifts is not None or not exposures or any(e.wcs is None for e in exposures):
        return layout, settings, None
    kept = [k for k in range(len(exposures)) if k not in settings.exclude] or [0]
    anchor = kept[0] if settings.reference not in kept else settings.reference
    if len({id(exposure.wcs) for exposure in exposures}) == 1:
        return layout, settings, None
    detectors = len({exposures[k].detector for k in kept})
    # One detector's distortion polynomial does not hold beyond its edge.
    grid = (undistorted if detectors > 1 else without_tables)(exposures[anchor].wcs)
    # An excluded frame may point anywhere.
    placed = [exposures[k if k in kept else anchor] for k in range(len(exposures))]
    motion = motion_onto(grid, placed, layout.stack.frame_shape)
    if abs(motion.coefficients - motion.coefficients[anchor]).max() < NEGLIGIBLE_PIXELS:
        if detectors > 1:
            raise InputError(
                f"{layout.stack.name}: All its detectors have the same WCS, so they cannot be "
                "placed. Choose one with the extension option, such as 1 or SCI,2."
            )
        return layout, settings, None  # one header copied to every frame says nothing of motion
    layout = with_pixel_areas(layout, grid, tuple(settings.exclude))
    if detectors == 1:
        return layout, replace(settings, shifts=motion, refine=True), grid
    stack, settings = matched(layout.stack, settings, motion, anchor)
    return replace(layout, stack=stack), settings, grid


def on_sky(result: StackResult, grid: WCS | None, source: Stack) -> StackResult:
    """`result` with its WCS, and with its `source` as given, so that a rerun starts afresh."""
    return replace(
        result,
        wcs=_wcs_of(result, grid),
        layout=replace(result.layout, stack=source),
        run_notes=result.source.notes[len(source.notes) :],
    )


def _wcs_of(result: StackResult, grid: WCS | None) -> WCS | None:
    """The output's WCS: from the `grid` of the starting positions, or the reference frame's."""
    if grid is not None:
        return finer(grid, result.settings.factor, result.origin)
    layout = result.layout
    if not layout.exposures or len(set(map(layout.grid_group, result.planes))) > 1:
        return None
    plane = result.first
    wcs, motion = layout.exposures[plane.reference].wcs, plane.motion[[plane.reference]]
    if wcs is None or abs(motion.coefficients[:, :, 1:]).sum() > NEGLIGIBLE_PIXELS:
        return None
    return finer(wcs, result.settings.factor, result.origin - motion.shifts[0])
