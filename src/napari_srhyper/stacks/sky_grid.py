"""An output grid that the user chose: north up, or another image's.

A run works on cells of about one input pixel, each `factor` output pixels a side. Here the chosen
grid becomes those cells, and what the settings give in input pixels is carried over to them.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from astropy.wcs import WCS
from scipy import linalg, ndimage

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS, Motion, Shape, lattice
from napari_srhyper.model.psf import PSF
from napari_srhyper.model.sampled_psf import SampledPSF
from napari_srhyper.pipeline.inputs import SCALE_RANGE
from napari_srhyper.pipeline.settings import MAX_FACTOR, Area, Settings
from napari_srhyper.stacks.stack import NORTH, Stack
from napari_srhyper.stacks.wcs_grids import finer, grid_pixels, north_up, pixel_sides

#: A PSF image is turned on samples this many times finer, so that no detail is lost between them.
TURNED_SAMPLING = 2


def cells_of(stack: Stack, reference: WCS, factor: int) -> WCS:
    """The grid of input-sized cells under the stack's chosen grid."""
    if isinstance(stack.grid, str):
        return north_up(reference, stack.frame_shape)
    middle = (np.array([stack.frame_shape]) - 1) / 2
    if not np.isfinite(grid_pixels(reference, middle, stack.grid)).all():
        raise _elsewhere()
    sides = linalg.svdvals(pixel_sides(reference, middle, stack.grid)[0])
    least, most = SCALE_RANGE
    suited = [n for n in range(1, MAX_FACTOR + 1) if least * n <= sides[1] <= sides[0] <= most * n]
    if factor not in suited:
        advice = (
            f"Set the factor to {min(suited, key=lambda n: abs(n - sides.mean()))}."
            if suited
            else f"Choose a grid for which that is within a fifth of a factor, 1 to {MAX_FACTOR}."
        )
        raise InputError(
            f"An input pixel is {sides.mean():.3g} of the chosen grid's pixels wide, which does "
            f"not suit factor {factor}. {advice}"
        )
    return finer(stack.grid, 1 / factor, (0, 0))


def stated_area(stack: Stack, settings: Settings) -> Area | None:
    """The cells that the chosen grid's own image covers, if the result is to have its shape."""
    if stack.grid in (None, NORTH) or settings.extent == "union":
        return None
    assert isinstance(stack.grid, WCS)
    if (shape := stack.grid.array_shape) is None:
        return None
    height, width = (-(-size // settings.factor) for size in shape)
    return Area((0, 0), (height, width))


def area_on(stack: Stack, settings: Settings, motion: Motion, anchor: int) -> Area | str:
    """The extent: the chosen grid's own, or else the cells around the frames that it names."""
    if settings.extent == "union":
        return "union"
    places = motion.to_grid(lattice(motion.shape)).round().astype(int)
    if (area := stated_area(stack, settings)) is not None:
        if not ((places.max(1) >= 0) & (places.min(1) < area.shape)).all(1).any():
            raise _elsewhere()
        return area
    if len(stack.detectors) > 1:
        return "union"
    top, left = places[anchor].min(0).tolist()
    height, width = (np.ptp(places[anchor], axis=0) + 1).tolist()
    return Area((top, left), (height, width))


def _elsewhere() -> InputError:
    return InputError(
        "No frame overlaps the chosen grid. Choose an image of the same field, or north up."
    )


def in_cells(settings: Settings, linear: np.ndarray) -> Settings:
    """The PSFs and the pixel, on cells that the `linear` map takes the reference frame's to."""
    turn, _ = linalg.polar(linear)
    size = float(np.sqrt(abs(linalg.det(linear))))

    def on_cells(psf: Any) -> Any:
        if isinstance(psf, list | tuple):
            each = {one: on_cells(one) for one in set(psf)}  # equal PSFs must stay equal
            return [each[one] for one in psf]
        return _scaled_and_turned(psf, turn, size) if isinstance(psf, PSF) else psf

    # The fill factor cannot exceed 1, so the blur of a pixel larger than a cell is partly left in.
    fill_factor = min(settings.fill_factor * size**2, 1.0)
    psfs = {"psf": on_cells(settings.psf), "output_psf": on_cells(settings.output_psf)}
    return replace(settings, fill_factor=fill_factor, **psfs)


def _scaled_and_turned(psf: Any, turn: np.ndarray, size: float) -> Any:
    """A PSF rotated by the 2 x 2 `turn`, and `size` times as wide."""
    if not isinstance(psf, SampledPSF):  # the formulas are round, and their first field is a width
        width = fields(psf)[0].name
        return replace(psf, **{width: getattr(psf, width) * size})
    if abs(turn - np.eye(2)).max() * max(psf.kernel.shape) < NEGLIGIBLE_PIXELS:
        return replace(psf, pixel_size=psf.pixel_size * size)
    # The square holds the kernel at any angle, and its empty rim shows that no background is left.
    reach = int(np.hypot(*psf.kernel.shape) * TURNED_SAMPLING)
    back = turn.T / TURNED_SAMPLING
    offset = psf.centre - back @ (reach, reach)
    shape: Shape = (2 * reach + 1, 2 * reach + 1)
    image = ndimage.affine_transform(psf.kernel, back, offset, shape, mode="grid-constant")
    return SampledPSF(image, psf.pixel_size * size / TURNED_SAMPLING, psf.includes_pixel)
