"""What one tile of raw colour frames adds to each colour's result."""

from dataclasses import replace

import numpy as np

from napari_srhyper.data.patch import Patch
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.infer.colour_views import components, of_colour
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tally import Tally, baselines_of, frame_pixels
from napari_srhyper.pipeline.tile import (
    TileResult,
    as_asked,
    final_image,
    final_weights,
    solved,
    tile_result,
)
from napari_srhyper.pipeline.tiling import Tile
from napari_srhyper.priors.colour_leverage import palette_of


def restore_colours(
    found: Calibration, tile: Tile, settings: Settings, is_movie: bool
) -> list[TileResult]:
    """Red, green and blue, as `RawFrames` reads them."""
    parameters, frames = found.parameters, found.frames
    assert isinstance(frames, RawFrames)
    estimate = solved(Patch(frames, parameters, tile.regions), parameters, settings)
    # The coverage is shared: a pixel of any colour measures its place.
    tally, rejected = Tally.of(estimate, tile, settings.outliers, is_movie)
    scene = final_image(estimate, final_weights(estimate, rejected, is_movie), rejected)
    images, parts = _as_asked(scene, estimate, found, tile, settings), []
    for c in range(3):
        view = of_colour(estimate, c)
        baselines = baselines_of(view.patch, parameters, view.patch.valid & ~rejected)
        pixels = frame_pixels(view, tile, rejected & view.patch.valid)
        own = replace(tally, baselines=baselines, rejected=[pixels])
        planes = {name: values[c] for name, values in images.items()}
        alone = replace(found, frames=replace(frames, only=c), may_have_pattern=False)
        parts.append(tile_result(scene[c], planes, view, own, alone, tile, settings))
    parts[0].has_pattern = found.may_have_pattern and shows_pattern(estimate)
    return parts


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
