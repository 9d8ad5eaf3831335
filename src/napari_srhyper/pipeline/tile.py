"""The second half of a run: everything that one tile adds to the result."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.estimate.adaptive import Adaptation
from napari_srhyper.estimate.calibration import Calibration
from napari_srhyper.estimate.filters import filled, over_3x3
from napari_srhyper.estimate.frames import Frames
from napari_srhyper.estimate.g_sum import g_sum
from napari_srhyper.estimate.patch import Patch, per_frame
from napari_srhyper.estimate.restoration import Restoration
from napari_srhyper.estimate.uncertainty import Errors
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tiling import Tile, scaled

#: Gaps are bridged up to this many input pixels from the data. Beyond, the image is left flat.
BRIDGED = 2


@dataclass
class TileResult:
    """In the units of `Frames.read`."""

    #: By the name that they have in `Result`.
    images: dict[str, np.ndarray]
    coverage: np.ndarray
    reference_frame: np.ndarray
    #: `(n, 3)` frame pixels, and for the residuals their values too.
    rejected: np.ndarray
    residuals: tuple[np.ndarray, np.ndarray] | None


def restore_tile(
    frames: Frames, calibration: Calibration, reference: int, tile: Tile, settings: Settings
) -> TileResult:
    patch = Patch(frames, calibration, tile.windows)
    restoration = Restoration(patch, calibration, settings.outliers)
    grid, weights = patch.grid, restoration.weights
    images = _images(restoration, settings, seed=abs(tile.windows.corners[0]))
    usable = patch.valid & ~weights.rejected
    counted = usable if patch.saturated is None else usable & ~patch.saturated
    offsets = restoration.camera.offsets[0 if patch.warped else ...]
    images["g_sum"] = g_sum(patch.values[0], usable[0], offsets, grid.factor)
    images = {name: image[..., *scaled(tile.source, grid.factor)] for name, image in images.items()}
    near = usable[0].any(0)
    if not near[tile.source].all():
        for _ in range(BRIDGED):
            near = over_3x3(np.logical_or, near)
        far = ~near[tile.source].repeat(grid.factor, 0).repeat(grid.factor, 1)
        images["image"][far] = 0
        if settings.uncertainty:
            images["uncertainty"][far] = np.maximum(
                images["uncertainty"][far], 1
            )  # the frames' spread
    if (gaps := np.isnan(images["g_sum"])).any():
        images["g_sum"][gaps] = images["image"][gaps]
    core = np.zeros(tile.windows.shape, bool)
    core[tile.source] = True
    rejected = patch.frame_pixels(weights.rejected & core)
    rejected[:, 0] = calibration.indices[rejected[:, 0]]
    residuals = None
    if settings.residuals:
        places = patch.frame_pixels(patch.valid & core)
        places[:, 0] = calibration.indices[places[:, 0]]
        misses = restoration.scene.residuals * per_frame(calibration.gains)
        residuals = places, misses[patch.valid & core]
    untouched = replace(frames, defects=frames.defects[:0])
    first = Patch(untouched, calibration[np.array([reference])], tile.windows)
    return TileResult(
        images,
        counted[0].sum(0, dtype=np.uint16)[tile.source],
        filled(first.values[0, 0][tile.source], first.valid[0, 0][tile.source]),
        rejected,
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
    response, spectrum = 1.0, restoration.scene.spectra[0]
    if settings.output_psf is not None:
        response = settings.output_psf.otf(grid.fy, grid.fx)
        spectrum = (spectrum * response).astype(np.complex64)
    images = {"image": grid.image(spectrum)}
    if wants_errors:
        adaptation.estimate()
        # One global smoothness also keeps noise where the scene has no detail.
        dof = adaptation.dof if adaptive else np.maximum(adaptation.dof, adaptation.sar_dof)
        errors, rng = Errors(adaptation, dof, response), np.random.default_rng(seed)
        if settings.uncertainty:
            images["uncertainty"] = errors.deviation()
        if settings.draws:
            images["draws"] = images["image"] + [errors.draw(rng) for _ in range(settings.draws)]
    return {name: restoration.patch.inside(image) for name, image in images.items()}
