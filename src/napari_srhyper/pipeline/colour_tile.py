"""What one tile of raw colour frames adds to each colour's result."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.raw import RawFrames
from napari_srhyper.infer.colour_views import components, of_colour, pixels_of
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tile import Solution, TileResult, as_asked, final_image, tile_result
from napari_srhyper.pipeline.tiling import Tile
from napari_srhyper.priors.colour_leverage import palette_of


def restore_colours(
    found: Calibration, tile: Tile, settings: Settings, is_movie: bool
) -> list[TileResult]:
    """Red, green and blue, as `RawFrames` reads them."""
    whole = Solution.of(found, tile, settings, is_movie)
    image, parts = final_image(whole), []
    images = _as_asked(image, whole.estimate, found, tile, settings)
    assert isinstance(found.frames, RawFrames)
    for c in range(3):
        patch = pixels_of(whole.patch, c)
        own = (a * patch.valid for a in (whole.weights, whole.rejected, whole.left_out))
        solution = Solution(patch, of_colour(whole.estimate, c), *own)
        planes = {name: values[c] for name, values in images.items()}
        alone = replace(found, frames=replace(found.frames, only=c), may_have_pattern=False)
        parts.append(tile_result(solution, image[c], planes, alone, tile, settings))
    # A pixel of any colour measures its place, since the colours are solved together.
    coverage = parts[0].coverage + parts[1].coverage + parts[2].coverage
    outside = min(part.outside for part in parts)
    has_pattern = found.may_have_pattern and shows_pattern(whole.estimate)
    return [replace(p, coverage=coverage, outside=outside, has_pattern=has_pattern) for p in parts]


def _as_asked(
    image: np.ndarray, estimate: Estimate, found: Calibration, tile: Tile, settings: Settings
) -> dict[str, np.ndarray]:
    """`as_asked`, with a first axis of colours. The components' errors are independent."""
    palette, rng = palette_of(found.parameters), np.random.default_rng(abs(tile.regions.corners[0]))
    views = components(estimate) if settings.uncertainty or settings.draws else [estimate] * 3
    each = [
        as_asked(plane, view, found, settings, rng)
        for plane, view in zip(palette.components(image), views, strict=True)
    ]
    images = {name: np.array([own[name] for own in each]) for name in each[0]}
    return {
        name: np.sqrt(np.tensordot(palette.mixing**2, values**2, 1))
        if name == "uncertainty"
        else palette.colours(values)
        for name, values in images.items()
    }
