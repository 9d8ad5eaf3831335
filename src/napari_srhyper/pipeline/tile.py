"""The second half of a run: everything that one tile adds to the result."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.filters import filled, over_3x3, repeated
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.estimate import Estimate, residuals_of
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.infer.restoration import back_projected, restore, varying
from napari_srhyper.measure.aligned_mean import aligned_mean
from napari_srhyper.measure.coadd import Coadd
from napari_srhyper.measure.g_sum import g_sum
from napari_srhyper.measure.uncertainty import Errors
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tiling import Tile, scaled

#: Gaps are bridged up to this many input pixels from the data. Beyond, the image is left flat.
BRIDGED = 2
#: Of the adaptive prior. The linear image needs the scene only to keep bright stars from aliasing.
LINEAR_ROUNDS = 1


@dataclass
class TileResult:
    """In the scene's levels, where 0 is about the frames' median and 1 their spread."""

    #: By the name that they have in `Result`.
    images: dict[str, np.ndarray]
    coverage: np.ndarray
    #: How many cells lie outside every frame.
    outside: int
    saturated: bool
    reference_frame: np.ndarray
    #: The light of an average frame above the median: in the image, and left out as varying.
    light: np.ndarray
    #: `(n, 3)` frame pixels, and for the residuals their values too, in each frame's levels.
    rejected: np.ndarray
    residuals: tuple[np.ndarray, np.ndarray] | None
    #: Whether it shows a pattern on the sensor that the sample missed.
    has_pattern: bool = False
    #: `(frame, 2, y, x)`, at the output's cells that are multiples of `REPORT_STEP`.
    flow: np.ndarray | None = None


def solved(patch: Patch, parameters: Parameters, settings: Settings) -> Estimate:
    if settings.method == "linear" and not parameters.has_flow:  # the rounds refit the flow too
        return restore(patch, parameters, settings.alpha_scale, LINEAR_ROUNDS)
    return restore(patch, parameters, None if settings.method == "sar" else settings.alpha_scale)


def restore_tile(found: Calibration, tile: Tile, settings: Settings, is_movie: bool) -> TileResult:
    parameters, factor = found.parameters, settings.factor
    patch = Patch(found.frames, parameters, tile.regions)
    estimate = solved(patch, parameters, settings)
    rejected = estimate.weights.outliers & settings.outliers
    left_out = varying(estimate) if settings.outliers else rejected
    if is_movie:
        rejected, left_out = rejected & ~left_out, np.zeros_like(left_out)
    # A movie shows the plain mean of its frames, however noisy some of them are.
    weights = patch.valid / per_frame(parameters.gains) if is_movie else estimate.weights.even
    weights, rng = weights * ~rejected, np.random.default_rng(abs(tile.regions.corners[0]))
    if found.noise_law is None:
        image = _image(estimate, weights, rejected)
        images = _as_asked(image, estimate, found, settings, rng)
    else:
        coadd = Coadd(estimate, weights, found.noise_law.variances(estimate), settings.output_psf)
        images = _with_errors(coadd.image(), coadd, settings, rng)
    images = {name: patch.inside(whole) for name, whole in images.items()}

    usable = patch.valid & ~rejected
    coverage = near = usable.sum(0, dtype=np.uint16)
    if not coverage[tile.source].all():
        for _ in range(BRIDGED):
            near = over_3x3(np.logical_or, near)
        far = ~repeated(near, factor)
        images["image"][far] = 0
        if settings.has_uncertainty:
            images["uncertainty"][far] = np.maximum(images["uncertainty"][far], 1)
    saturated = np.zeros_like(coverage)
    if patch.saturated is not None:
        saturated = (patch.saturated & usable).sum(0, dtype=np.uint16)
    moves, values = patch.displacements(parameters.motion), _in_scene_levels(patch, found)
    for name, plain in (
        ("g_sum", g_sum(values, usable, moves, factor)),
        ("aligned_mean", aligned_mean(patch, parameters, moves)),
    ):
        images[name] = np.where(np.isnan(plain), images["image"], plain)

    core, (rows, columns) = np.zeros(patch.shape, bool), scaled(tile.source, factor)
    core[tile.source] = True

    def frame_pixels(chosen: np.ndarray) -> np.ndarray:
        frame, y, x = np.unravel_index(np.flatnonzero(chosen & core), chosen.shape)
        return np.column_stack([parameters.indices[frame], patch.pixels(frame, y, x)])

    residuals = None
    if settings.residuals:
        misses = estimate.residuals
        if found.noise_law is None:  # the linear image is not the scene, but the scene blurred
            misses = residuals_of(patch.grid.spectrum(image), patch, parameters, estimate.camera)
        residuals = frame_pixels(patch.valid), misses[patch.valid & core]
    shown = np.maximum(images["image"][rows, columns], 0).sum(dtype=float) / factor**2
    lost = abs(estimate.residuals[left_out & core]).sum(dtype=float) / parameters.gains.sum()
    return TileResult(
        {name: image[..., rows, columns] for name, image in images.items()},
        (coverage - saturated)[tile.source],
        _count_outside(patch, parameters, core & (coverage == 0)),
        bool(saturated[tile.source].any()),
        _reference_frame(found, tile),
        np.array([shown, lost]),
        frame_pixels(rejected),
        residuals,
        found.may_have_pattern and shows_pattern(estimate),
        None
        if estimate.patch.flow is None
        else estimate.patch.flow.field[..., *tile.sparse].copy(),
    )


def _image(estimate: Estimate, weights: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """The scene on the whole grid, with the light that its prior or its weights passed over."""
    image = estimate.patch.grid.image(estimate.spectrum)
    residuals = estimate.likelihood.censored(estimate.residuals)
    if not estimate.prior.adapts:  # the papers' image stands as it is
        if not (kept := estimate.weights.outliers & ~rejected).any():
            return image
        residuals = residuals * kept
    return image + back_projected(estimate, residuals, weights)


def _as_asked(
    image: np.ndarray,
    estimate: Estimate,
    found: Calibration,
    settings: Settings,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The image through the output PSF, with its errors if they are wanted."""
    grid = estimate.patch.grid
    response: np.ndarray | float = 1.0
    if settings.output_psf is not None:
        response = settings.output_psf.otf(grid.fy, grid.fx)
        image = grid.image((grid.spectrum(image) * response).astype(np.complex64))
    if not (settings.uncertainty or settings.draws):
        return {"image": image}
    return _with_errors(image, Errors(estimate, found.hidden_detail, response), settings, rng)


def _with_errors(
    image: np.ndarray, errors: Errors | Coadd, settings: Settings, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    images = {"image": image}
    if settings.has_uncertainty:
        images["uncertainty"] = errors.deviation()
    if settings.draws:
        images["draws"] = image + [errors.draw(rng) for _ in range(settings.draws)]
    return images


def _count_outside(patch: Patch, parameters: Parameters, cells: np.ndarray) -> int:
    """How many of the `(y, x)` cells no frame reaches."""
    where, outside = np.nonzero(cells), np.ones(np.count_nonzero(cells), bool)
    for frame in range(len(parameters) * cells.any()):
        pixels = patch.pixels(frame, *where)
        outside &= ((pixels < 0) | (pixels >= parameters.motion.shape)).any(1)
    return int(outside.sum())


def _in_scene_levels(patch: Patch, found: Calibration, frames: slice = slice(None)) -> np.ndarray:
    gains, offsets = found.parameters.gains[frames], found.parameters.offsets[frames]
    is_level = (gains == 1).all() and not offsets.any()
    return patch.values if is_level else (patch.values - per_frame(offsets)) / per_frame(gains)


def _reference_frame(found: Calibration, tile: Tile) -> np.ndarray:
    """As the sensor gave it, defects and all."""
    untouched, k = replace(found.frames, defects=found.frames.defects[:0]), found.reference
    patch = Patch(untouched, found.parameters[np.array([k])], tile.regions)
    values = _in_scene_levels(patch, found, slice(k, k + 1))
    return filled(values[0][tile.source], patch.valid[0][tile.source])
