"""Gather the tiles of raw colour frames into a result for each colour, and their luminance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import dask.array

from napari_srhyper.data.raw import RawFrames
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.model.palette import SHARES
from napari_srhyper.pipeline.assembly import Allocate, Assembly
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.inputs import Inputs
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.tile import TileResult
from napari_srhyper.pipeline.tiling import Tile

IMAGES = ("image", "g_sum", "aligned_mean", "reference_frame", "uncertainty", "draws")


@dataclass(frozen=True, eq=False, repr=False)
class ColourResult(Result):
    """Of raw colour frames. Its images are the luminance, `(red + 2 green + blue) / 4`.

    The luminance's uncertainty takes the colours' errors as alike, and so is an upper bound.
    """

    #: Red, green and blue, each in its own pixels' units. They share the coverage and residuals.
    colours: tuple[Result, ...] = ()

    def with_colours(self, colours: Sequence[Result]) -> ColourResult:
        grey = {
            name: _luminance([getattr(colour, name) for colour in colours])
            for name in IMAGES
            if getattr(self, name) is not None
        }
        return replace(self, colours=tuple(colours), coverage=colours[0].coverage, **grey)


class ColourAssembly:
    def __init__(
        self, inputs: Inputs, found: Calibration, shape: tuple[int, int], allocate: Allocate
    ) -> None:
        frames = found.frames
        assert isinstance(frames, RawFrames)
        self.inputs, self.assemblies = inputs, []
        without = replace(inputs, settings=replace(inputs.settings, residuals=False))
        for colour in range(3):
            defects = frames.defects[frames.colours_at(*frames.defects.T) == colour]
            own = replace(found, frames=replace(frames, defects=defects))
            self.assemblies.append(Assembly(without if colour else inputs, own, shape, allocate))
        if inputs.settings.residuals:
            for assembly in self.assemblies:
                assembly.arrays["residuals"] = self.assemblies[0].arrays["residuals"]
        indices, (gain, offset) = found.parameters.indices, found.levels
        kept = indices if inputs.is_movie else indices[[found.reference]]
        #: `(colour,)`: the gains and offsets that give the scene the reference frame's colours.
        self.gains = frames.balance[kept].mean(0)
        self.offsets = (frames.tints[kept].mean(0) + (self.gains - 1) * offset) / gain

    @property
    def has_pattern(self) -> bool:
        return self.assemblies[0].has_pattern

    def add(self, tile: Tile, parts: list[TileResult]) -> None:
        levels = zip(self.gains.tolist(), self.offsets.tolist(), strict=True)
        for assembly, part, (gain, offset) in zip(self.assemblies, parts, levels, strict=True):
            part.images = {
                name: image * gain + offset * (name != "uncertainty")
                for name, image in part.images.items()
            }
            part.reference_frame = part.reference_frame * gain + offset
            if part.residuals is not None:
                part.residuals = part.residuals[0], part.residuals[1] * gain
            assembly.add(tile, part)

    def result(self, origin: tuple[int, int], resolution: Resolution | None) -> ColourResult:
        saturated = any(assembly.saturated for assembly in self.assemblies)
        light = sum(assembly.light for assembly in self.assemblies)
        for assembly in self.assemblies:
            assembly.saturated, assembly.light = saturated, np.asarray(light)
        colours = tuple(
            replace(assembly.result(origin, resolution), settings=self.inputs.settings)
            for assembly in self.assemblies
        )
        rejected = np.unique(np.concatenate([colour.rejected for colour in colours]), axis=0)
        whole = replace(ColourResult(**vars(colours[0])), rejected=rejected)
        return whole.with_colours(colours)


def _luminance(planes: list[Any]) -> Any:
    """Of planes that are on disk, it is worked out when it is read."""
    if not isinstance(planes[0], np.ndarray):
        planes = [dask.array.from_array(plane, name=False) for plane in planes]
    return sum(share * plane for share, plane in zip(SHARES.tolist(), planes, strict=True))
