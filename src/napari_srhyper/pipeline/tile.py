"""The second half of a run: everything that one tile adds to the result."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import filled
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tiling import Tile, scaled
from napari_srhyper.restore.adaptive import Adaptation
from napari_srhyper.restore.g_sum import g_sum
from napari_srhyper.restore.gaps import beyond_reach, fill_craters
from napari_srhyper.restore.restoration import Restoration
from napari_srhyper.restore.uncertainty import Errors


@dataclass
class TileResult:
    """In the units of `Frames.read`, where 0 is the frames' median and 1 their spread."""

    #: By the name that they have in `Result`.
    images: dict[str, np.ndarray]
    coverage: np.ndarray
    saturated: bool
    reference_frame: np.ndarray
    #: `(n, 3)` frame pixels, and for the residuals their values too.
    rejected: np.ndarray
    residuals: tuple[np.ndarray, np.ndarray] | None


def restore_tile(
    frames: Frames, calibration: Calibration, reference: int, tile: Tile, settings: Settings
) -> TileResult:
    patch, factor = Patch(frames, calibration, tile.windows), calibration.factor
    restoration = Restoration(patch, calibration, settings.outliers, settings.method == "adaptive")
    images = _images(restoration, settings, seed=abs(tile.windows.corners[0]))
    rejected = restoration.weights.rejected
    usable = (patch.valid & ~rejected)[0]
    coverage = usable.sum(0, dtype=np.uint16)
    if not coverage[tile.source].all():
        far = beyond_reach(coverage > 0, factor)
        images["image"][far] = 0
        if settings.uncertainty:
            images["uncertainty"][far] = np.maximum(images["uncertainty"][far], 1)
    saturated = np.zeros_like(coverage)
    if patch.saturated is not None and patch.saturated.any():
        saturated = (patch.saturated[0] & usable).sum(0, dtype=np.uint16)
        fill_craters(images["image"], saturated / np.maximum(coverage, 1), factor)
        coverage -= saturated
    offsets = restoration.camera.offsets[0 if patch.warped else ...]
    placed = g_sum(patch.values[0], usable, offsets, factor)
    images["g_sum"] = np.where(np.isnan(placed), images["image"], placed)

    core = np.zeros(tile.windows.shape, bool)
    core[tile.source] = True

    def frame_pixels(chosen: np.ndarray) -> np.ndarray:
        pixels = patch.frame_pixels(chosen & core)
        pixels[:, 0] = calibration.indices[pixels[:, 0]]
        return pixels

    residuals = None
    if settings.residuals:
        misses = restoration.scene.residuals * per_frame(calibration.gains)
        residuals = frame_pixels(patch.valid), misses[patch.valid & core]
    rows, columns = scaled(tile.source, factor)
    untouched = replace(frames, defects=frames.defects[:0])
    first = Patch(untouched, calibration[np.array([reference])], tile.windows)
    return TileResult(
        {name: image[..., rows, columns] for name, image in images.items()},
        coverage[tile.source],
        bool(saturated[tile.source].any()),
        filled(first.values[0, 0][tile.source], first.valid[0, 0][tile.source]),
        frame_pixels(rejected),
        residuals,
    )


def _images(
    restoration: Restoration, settings: Settings, seed: np.ndarray
) -> dict[str, np.ndarray]:
    """The image of the chosen method, with its errors if they are wanted."""
    grid, adaptive = restoration.grid, settings.method == "adaptive"
    wants_errors = settings.uncertainty or settings.draws
    if adaptive or wants_errors:
        adaptation = Adaptation(restoration, settings.alpha_scale)
    if adaptive:
        adaptation.run()
    response: np.ndarray | float = 1.0
    spectrum = restoration.scene.spectra[0]
    if settings.output_psf is not None:
        response = settings.output_psf.otf(grid.fy, grid.fx)
        spectrum = (spectrum * response).astype(np.complex64)
    images = {"image": grid.image(spectrum)}
    if wants_errors:
        errors, rng = Errors(adaptation, adaptive, response), np.random.default_rng(seed)
        if settings.uncertainty:
            images["uncertainty"] = errors.deviation()
        if settings.draws:
            images["draws"] = images["image"] + [errors.draw(rng) for _ in range(settings.draws)]
    return {name: restoration.patch.inside(image) for name, image in images.items()}
