"""A run on the sky: its starting positions from the frames' WCS, and the WCS of its output."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area, proj_plane_pixel_scales

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS
from napari_srhyper.pipeline.inputs import given_motion
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.detectors import match_exposures
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.pixel_areas import with_pixel_areas
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.sky_grid import area_on, cells_of, in_cells, stated_area
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.wcs_grids import finer, motion_onto, undistorted, without_tables


@dataclass(frozen=True)
class SkyStart:
    """The frames and settings for a start from their WCS."""

    layout: Layout
    settings: Settings
    #: The grid of input-sized cells that the starting positions refer to, if they fix one.
    cells: WCS | None = None
    #: On a chosen grid: the 2 x 2 map from the reference frame's pixels to the cells.
    linear: np.ndarray | None = None
    #: See `StackResult.pixel_areas`.
    pixel_areas: Any = None

    def in_cells(self, settings: Settings) -> Settings:
        """One plane's settings, whose lengths were in the reference frame's pixels."""
        return settings if self.linear is None else in_cells(settings, self.linear)


def starting_on_sky(layout: Layout, settings: Settings) -> SkyStart:
    stack, exposures, is_chosen = layout.stack, layout.exposures, layout.stack.grid is not None
    kept = settings.kept_frames(layout.frame_count) or [0]
    anchor = settings.reference_among(kept)
    if is_chosen:
        _require_choosable(layout, settings, anchor)
    has_own = (
        settings.shifts is None
        and all(exposure.wcs is not None for exposure in exposures)
        and len({id(exposure.wcs) for exposure in exposures}) > 1
    )
    if not (has_own or is_chosen):
        return SkyStart(layout, settings)
    detectors, reference = len({exposures[k].detector for k in kept}), exposures[anchor].wcs
    if is_chosen:
        cells = cells_of(stack, reference, settings.factor)
    else:  # one detector's distortion polynomial does not hold beyond its edge
        cells = (undistorted if detectors > 1 else without_tables)(reference)
    # An excluded frame may point anywhere.
    placed = [exposures[k if has_own and k in kept else anchor] for k in range(len(exposures))]
    motion = motion_onto(cells, placed, stack.frame_shape)
    # One header copied to every frame says nothing of motion.
    moves = abs(motion.coefficients - motion.coefficients[anchor]).max() > NEGLIGIBLE_PIXELS
    if has_own and not moves and detectors > 1:
        raise InputError(
            f"{stack.name}: All its detectors have the same WCS, so they cannot be "
            "placed. Choose one with the extension option, such as 1 or SCI,2."
        )
    if not (moves or is_chosen):
        return SkyStart(layout, settings)
    groups = set(map(layout.grid_group, np.ndindex(layout.shape)))
    if is_chosen and len(groups) > 1 and ("R" in stack.axes or not moves):
        raise _not_choosable(
            stack, "a WCS for each position, and for each window of a movie that is not steadied"
        )
    layout, areas = with_pixel_areas(layout, cells, placed, anchor)
    if settings.shifts is not None:
        # These shifts are not yet on the chosen grid, so they need not overlap any extent.
        shape = (layout.frame_count, *stack.frame_shape)
        given = given_motion(replace(settings, extent="union"), shape)
        assert given is not None
        motion = given.anchored(given[[anchor]], motion[[anchor]])
        start = replace(settings, shifts=motion)
    elif detectors > 1:
        levelled, start = match_exposures(layout.stack, settings, motion, anchor)
        layout = replace(layout, stack=levelled)
    else:
        start = replace(settings, shifts=motion, refine=True)
    if not is_chosen:
        return SkyStart(layout, start, cells, pixel_areas=areas)
    start = replace(start, extent=area_on(stack, settings, motion, anchor))
    return SkyStart(layout, start, cells, motion.linear[anchor], areas)


def _require_choosable(layout: Layout, settings: Settings, anchor: int) -> None:
    if not layout.exposures or layout.exposures[anchor].wcs is None:
        problem = "the WCS of the reference frame, which has none or ignores it"
    elif settings.method == "published":
        problem = "a method that can turn the frames, which the published one cannot"
    else:
        return
    raise _not_choosable(layout.stack, problem)


def _not_choosable(stack: Stack, problem: str) -> InputError:
    return InputError(
        f"{stack.name}: A chosen grid needs {problem}. Keep the reference frame's grid."
    )


def on_sky(result: StackResult, start: SkyStart, source: Stack) -> StackResult:
    """`result` with its WCS, and with its `source` as given, so that a rerun starts afresh."""
    wcs = _wcs_of(result, start.cells)
    return replace(
        result,
        wcs=wcs,
        pixel_areas=start.pixel_areas,
        chosen_pixel=None if source.grid is None else _pixel_size(wcs, source),
        layout=replace(result.layout, stack=source),
        run_notes=result.source.notes[len(source.notes) :],
    )


def _pixel_size(wcs: WCS, source: Stack) -> tuple[float, float]:
    """Height and width in the source's unit, which its pixel size relates to the sky."""
    own = next(exposure.wcs for exposure in source.exposures if exposure.wcs is not None)
    per_degree = np.sqrt(np.prod(source.pixel_size) / proj_plane_pixel_area(own))
    width, height = (proj_plane_pixel_scales(wcs) * per_degree).tolist()
    return height, width


def _wcs_of(result: StackResult, cells: WCS | None) -> WCS | None:
    """The output's WCS: the chosen one, that of the `cells`, or the reference frame's."""
    if stated_area(result.source, result.settings) is not None:
        return without_tables(result.source.grid)
    if cells is not None:
        return finer(cells, result.settings.factor, result.origin)
    layout = result.layout
    if not layout.exposures or len(set(map(layout.grid_group, result.planes))) > 1:
        return None
    plane = result.first
    wcs, motion = layout.exposures[plane.reference].wcs, plane.motion[[plane.reference]]
    if wcs is None or abs(motion.coefficients[:, :, 1:]).sum() > NEGLIGIBLE_PIXELS:
        return None
    return finer(wcs, result.settings.factor, result.origin - motion.shifts[0])
