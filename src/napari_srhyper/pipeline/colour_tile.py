"""What one tile of raw colour frames adds to each colour's result."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.raw import RawFrames
from napari_srhyper.infer.colour_views import components, of_colour
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tile import TileResult, as_asked, final_image, solve_tile, tile_result
from napari_srhyper.pipeline.tiling import Tile
from napari_srhyper.priors.colour_leverage import palette_of


def restore_colours(
    found: Calibration, tile: Tile, settings: Settings, is_movie: bool
) -> list[TileResult]:
    """Red, green and blue, as `RawFrames` reads them."""
    estimate, rejected, left_out = solve_tile(found, tile, settings, is_movie)
    image = final_image(estimate, rejected, is_movie)
    images, parts = _as_asked(image, estimate, found, tile, settings), []
    assert isinstance(found.frames, RawFrames)
    for c in range(3):
        view = of_colour(estimate, c)
        own = replace(found, frames=replace(found.frames, only=c), may_have_pattern=False)
        chosen = (pixels & view.patch.valid for pixels in (rejected, left_out))
        planes = {name: values[c] for name, values in images.items()}
        parts.append(tile_result(image[c], planes, view, *chosen, own, tile, settings))  # type: ignore[call-arg]
    # A pixel of any colour measures its place, since the colours are solved together.
    coverage = parts[0].coverage + parts[1].coverage + parts[2].coverage
    has_pattern = found.may_have_pattern and shows_pattern(estimate)
    return [replace(part, coverage=coverage, has_pattern=has_pattern) for part in parts]


def _as_asked(
    image: np.ndarray, estimate: Estimate, found: Calibration, tile: Tile, settings: Settings
) -> dict[str, np.ndarray]:
    """`as_asked`, with a first axis of colours. The components' errors are independent."""
    palette, seed = palette_of(found.parameters), abs(tile.regions.corners[0])
    has_errors = settings.uncertainty or settings.draws
    views = components(estimate) if has_errors else [estimate] * 3
    each = [
        as_asked(plane, view, found, settings, np.append(seed, j))
        for j, (plane, view) in enumerate(zip(palette.components(image), views, strict=True))
    ]
    images = {name: np.array([own[name] for own in each]) for name in each[0]}
    return {
        name: np.sqrt(np.tensordot(palette.mixing**2, values**2, 1))
        if name == "uncertainty"
        else palette.colours(values)
        for name, values in images.items()
    }
