"""The second half of a run: everything that one tile adds to the result."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.filters import filled, over_3x3, repeated
from napari_srhyper.data.patch import Patch, per_frame
from napari_srhyper.infer.colour_views import back_projected_colours
from napari_srhyper.infer.estimate import Estimate, residuals_of
from napari_srhyper.infer.merging import Bins, Merger
from napari_srhyper.infer.pattern_evidence import shows_pattern
from napari_srhyper.infer.restoration import back_projected, restore
from napari_srhyper.measure.coadd import Coadd
from napari_srhyper.measure.uncertainty import Errors
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.deep import streamed
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tally import Tally, frame_pixels, in_scene_levels
from napari_srhyper.pipeline.tiling import Tile, scaled

#: Gaps are bridged up to this many input pixels from the data. Beyond, the image is left flat.
BRIDGED = 2
#: Of the adaptive prior. The linear image needs the scene only to keep bright stars from aliasing.
LINEAR_ROUNDS = 1
#: Nor does a deep stack's draft need more, to judge the frames by.
DRAFT_ROUNDS = 1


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
    parameters = found.parameters
    if found.draft is None:
        estimate = draft = solved(
            Patch(found.frames, parameters, tile.regions), parameters, settings
        )
        tally, rejected = Tally.of(estimate, tile, settings.outliers, is_movie)
    else:
        draft, estimate, tally = _streamed_tile(found, found.draft, tile, settings)
        rejected = estimate.weights.outliers
    patch, weights = estimate.patch, final_weights(estimate, rejected, is_movie)
    rng = np.random.default_rng(abs(tile.regions.corners[0]))
    if found.noise_law is None:
        scene = final_image(estimate, weights, rejected)
        images = as_asked(scene, estimate, found, settings, rng)
    else:
        scene = patch.grid.image(estimate.spectrum)  # the linear image is the scene blurred
        coadd = Coadd(estimate, weights, found.noise_law.variances(estimate), settings.output_psf)
        images = _with_errors(coadd.image(), coadd, settings, rng)
    # Merged frames lie on a grid of their own.
    images = {name: patch.inside(whole) for name, whole in images.items()}
    return tile_result(patch.inside(scene), images, draft, tally, found, tile, settings)


def final_weights(estimate: Estimate, rejected: np.ndarray, is_movie: bool) -> np.ndarray:
    """A movie shows the plain mean of its frames, however noisy some of them are."""
    if is_movie:
        return (estimate.patch.valid & ~rejected) / per_frame(estimate.parameters.gains)
    return estimate.weights.even * ~rejected


def tile_result(
    scene: np.ndarray,
    images: dict[str, np.ndarray],
    draft: Estimate,
    tally: Tally,
    found: Calibration,
    tile: Tile,
    settings: Settings,
) -> TileResult:
    """The `scene`, and the `images` that were asked for, cover the tile's region."""
    parameters, factor = found.parameters, settings.factor
    near = tally.coverage
    if not near[tile.source].all():
        for _ in range(BRIDGED):
            near = over_3x3(np.logical_or, near)
        far = ~repeated(near, factor)
        images["image"][far] = 0
        if settings.has_uncertainty:
            images["uncertainty"][far] = np.maximum(images["uncertainty"][far], 1)
    for name, plain in tally.baselines.items():
        images[name] = np.where(np.isnan(plain), images["image"], plain)
    rows, columns = scaled(tile.source, factor)
    shown = np.maximum(images["image"][rows, columns], 0).sum(dtype=float) / factor**2
    return TileResult(
        {name: image[..., rows, columns] for name, image in images.items()},
        (tally.coverage - tally.saturated)[tile.source],
        int(tally.outside[tile.source].sum()),
        bool(tally.saturated[tile.source].any()),
        _reference_frame(found, tile),
        np.array([shown, tally.lost / parameters.gains.sum()]),
        np.concatenate(tally.rejected),
        _residuals(found, tile, draft, scene) if settings.residuals else None,
        found.may_have_pattern and shows_pattern(draft),
        np.concatenate(tally.flows) if tally.flows else None,
    )


def _streamed_tile(
    found: Calibration, leaders: np.ndarray, tile: Tile, settings: Settings
) -> tuple[Estimate, Estimate, Tally]:
    """For a deep stack: the draft, the estimate from the merged frames, and all frames' tally."""
    few, bins = found.parameters.shared(_for_streaming, tuple(leaders))
    scale = None if settings.method == "sar" else settings.alpha_scale
    draft = restore(Patch(found.frames, few, tile.regions), few, scale, DRAFT_ROUNDS)
    merger, total = Merger(bins, draft), None

    def judged(
        batch: Estimate, positions: np.ndarray
    ) -> tuple[Estimate, np.ndarray, Tally, np.ndarray]:
        return batch, positions, *Tally.of(batch, tile, settings.outliers, is_movie=False)

    for batch, positions, tally, rejected in streamed(draft, found.parameters, judged):
        merger.add(batch, positions, rejected)
        total = tally if total is None else total.add(tally)
    assert total is not None
    merged = Patch(merger.frames(), bins.parameters, tile.regions)
    return draft, solved(merged, bins.parameters, settings), total


def _for_streaming(parameters: Parameters, draft: tuple[int, ...]) -> tuple[Parameters, Bins]:
    return parameters[np.array(draft)], Bins.of(parameters)


def _residuals(
    found: Calibration, tile: Tile, draft: Estimate, scene: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The frames' pixels, and their values less what the final `scene` predicts."""
    patch = draft.patch
    whole = patch.grid.image(draft.spectrum)
    patch.inside(whole)[...] = scene
    spectrum = patch.grid.spectrum(whole)

    def listed(batch: Estimate, _: object = None) -> tuple[np.ndarray, np.ndarray]:
        core, valid = (slice(None), *tile.source), batch.patch.valid
        return frame_pixels(batch, tile, valid), batch.residuals[core][valid[core]]

    if found.draft is None:
        misses = residuals_of(spectrum, patch, found.parameters, draft.camera)
        return listed(replace(draft, residuals=misses))
    parts = streamed(replace(draft, spectrum=spectrum), found.parameters, listed)
    pixels, values = map(np.concatenate, zip(*parts, strict=True))
    return pixels, values


def final_image(estimate: Estimate, weights: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """The scene on the whole grid, with the light that its prior or its weights passed over."""
    image = estimate.patch.grid.image(estimate.spectrum)
    residuals = estimate.likelihood.censored(estimate.residuals)
    if not estimate.prior.adapts:  # the papers' image stands as it is
        if not (kept := estimate.weights.outliers & ~rejected).any():
            return image
        residuals = residuals * kept
    project = back_projected_colours if estimate.parameters.palette else back_projected
    return image + project(estimate, residuals, weights)


def as_asked(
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


def _reference_frame(found: Calibration, tile: Tile) -> np.ndarray:
    """As the sensor gave it, defects and all."""
    untouched, k = replace(found.frames, defects=found.frames.defects[:0]), found.reference
    patch = Patch(untouched, parameters := found.parameters[np.array([k])], tile.regions)
    values = in_scene_levels(patch, parameters)
    return filled(values[0][tile.source], patch.valid[0][tile.source])
