"""The state of a fit on a sample of the frames, and the steps that improve it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.filters import binned, high_pass, over_3x3, robust_sigma
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.noise_law import NoiseLaw, fit_noise_law
from napari_srhyper.data.patch import Patch, Windows, per_frame
from napari_srhyper.data.weights import Follow, Weights
from napari_srhyper.estimate.frame_terms import STEP_SIZES, FrameTerms
from napari_srhyper.estimate.levels import rough_levels
from napari_srhyper.model.grid import Grid, grid_of
from napari_srhyper.restore.hyperparameters import (
    SMALLEST_VARIANCE,
    Constraints,
    Evidence,
    fast_update,
)
from napari_srhyper.restore.solver import Scene, solve_sar

#: Traces per pixel hardly depend on the size of the grid, so they are taken on a small one.
TRACE_SHAPE = (24, 24)
#: When the image follows this much of every pixel, the noise cannot be shown to be any lower.
FULL_LEVERAGE = 0.95
#: As a share of the scene's standard deviation.
NEGLIGIBLE_MISFIT = 0.015


class SampleFit:
    def __init__(
        self,
        frames: Frames,
        calibration: Calibration,
        windows: Windows,
        given: Constraints,
        corrections: Collection[str],
    ) -> None:
        self.frames, self.windows = frames, windows
        self.calibration, self.given = calibration, given
        self.find_outliers = "outliers" in corrections
        #: Each update's alpha and median noise variance.
        self.history: list[tuple[float, float]] = []
        #: The typical standard errors of each group's terms, if it was fitted.
        self.errors: dict[str, np.ndarray] = {}
        #: How many times rougher than on average the scene is where it has detail.
        self.unevenness = 1.0
        self._inverted = calibration[np.arange(0)]
        self._last_step, self._damping = np.empty(0), 1.0
        patch = self.patch = Patch(frames, calibration, windows)
        whole = over_3x3(np.logical_and, patch.valid[:, :3])
        detail = high_pass(patch.values[:, :3])[whole if whole.any() else patch.valid[:, :3]]
        variance = max(robust_sigma(detail) ** 2 / 2, SMALLEST_VARIANCE)
        if "levels" in corrections and len(calibration) > 1:
            gains, offsets = rough_levels(patch, np.sqrt(variance))
            patch.relevel(gains := np.maximum(gains, 0.02), offsets)
            self.calibration = calibration.relevelled(gains, offsets)
        energy = float(np.mean(np.minimum(detail**2, 1e4 * variance))) if detail.size else 0.0
        roughness = 4 * max(energy - variance, 0.1 * variance) / calibration.factor**2
        ones = np.ones(len(calibration))
        self._set(*given.apply(1, roughness, variance * ones, ones))
        self.weights = Weights(patch, self.calibration, self.find_outliers)
        self.weights.screen(self.calibration)
        self._look(patch.first_guess(self.weights.values))

    def _set(self, alpha: float, variances: np.ndarray) -> None:
        if self.given.variances is not None:  # they are in each frame's own units
            variances = variances / self.calibration.gains**2
        self.calibration = replace(self.calibration, alpha=alpha, variances=variances)

    def _look(self, spectra: np.ndarray) -> None:
        self.camera = self.patch.camera(self.calibration)
        self.scene = Scene(spectra, self.patch.values - self.camera.forward(spectra))

    def recut(self) -> None:
        """Read the patch again, after frames have moved far or were left out."""
        self.patch = Patch(self.frames, self.calibration, self.windows)
        self.weights = Weights(self.patch, self.calibration, self.find_outliers)
        self._look(self.scene.spectra)
        self.review()

    def reset(self, calibration: Calibration, kept: np.ndarray | None = None) -> None:
        """Go on from `calibration`, with only the frames `kept` if that is given."""
        kept = np.arange(len(calibration)) if kept is None else kept
        self.calibration, self.given = calibration[kept], self.given[kept]
        self.recut()

    def review(self) -> None:
        self.weights.review(self.calibration, self.scene.residuals)

    def solve(
        self, scene: Scene, steps: int, looser: float = 1, terms: FrameTerms | None = None
    ) -> Scene:
        """A few steps towards the image under a prior that is `looser` times weaker."""
        calibration = self.calibration
        if looser != 1:
            calibration = replace(calibration, alpha=calibration.alpha / looser)
        if not calibration.resembles(self._inverted):
            self._inverted = calibration
        weigh = self.weights if terms is None else terms.weigh
        tolerance = (0.01 if looser == 1 else 0.003) * self.patch.values[:, 0].size
        solve_sar(self.camera, weigh, calibration, scene, tolerance, steps, self._inverted)
        return scene

    def loosened(self, looser: float) -> Scene:
        """A copy of the scene that also has the strong detail which one alpha smooths away."""
        self.weights.set_follow(Follow.DOWNWARDS, self.calibration)
        scene = self.solve(
            Scene(self.scene.spectra.copy(), self.scene.residuals.copy()), 10, looser
        )
        self.weights.set_follow(Follow.NOT, self.calibration)
        return scene

    def terms(self, groups: Collection[str], scene: Scene, weights: np.ndarray) -> FrameTerms:
        ordered = [group for group in STEP_SIZES if group in groups]
        return FrameTerms(ordered, self.patch, self.camera, scene, weights)

    def move(self, groups: Collection[str], looser: float = 1) -> float:
        """Solve for the image and the frame terms. Returns their step's chi-square per pixel."""
        if not groups or len(self.calibration) == 1:
            self.solve(self.scene, 3)
            return 0.0
        terms = self.terms(groups, self.scene, self.weights.values)
        self.solve(self.scene, 8 if looser == 1 else 15, looser, terms)
        step = terms.best_step(self.weights(self.scene.residuals))
        if self._last_step.shape == step.shape:
            # On faint scenes the curvature is underestimated, and full steps would swing for ever.
            back, length = (
                np.einsum("ka,kab,kb->", s, terms.curvature, self._last_step)
                for s in (step, self._last_step)
            )
            self._damping = np.clip(self._damping / max(1 - back / (length + 1e-30), 0.7), 0.3, 1)
        self._last_step, step = step, step * self._damping
        self.calibration = terms.applied(step, self.calibration, self.patch)
        variances = np.einsum("kaa->ka", terms.covariance)
        self.errors = {g: np.sqrt(np.median(terms.part(variances, g), axis=0)) for g in groups}
        if self.patch.warped == self.calibration.motion.is_translation:
            self.recut()
        else:
            self._look(self.scene.spectra)
            if self.camera.farthest(self.patch.valid) > 0.9:
                self.recut()
        return float(np.einsum("ka,kab,kb->", step, terms.curvature, step) / self.patch.values.size)

    def interior(self) -> np.ndarray:
        """`(window, y, x)` weights of the cells where the periodic traces hold."""
        counts = self.patch.valid.sum(1, dtype=np.float32)
        inner = over_3x3(np.add, counts) >= 0.7 * 9 * counts.max()
        inner[:, [0, -1]] = inner[:, :, [0, -1]] = False
        inner = over_3x3(np.logical_and, inner)
        if inner.sum() < 0.2 * np.count_nonzero(counts):
            inner = counts > 0
        return inner * self.windows.shares.astype(np.float32)[:, None, None]

    def update_hyperparameters(self) -> float:
        """Returns their relative change."""
        before, grid, interior = self.calibration, self.patch.grid, self.interior()
        counted = self.weights.counted * interior[:, None]
        pixels = counted.sum((0, 2, 3), float)
        counted *= np.square(self.scene.residuals)
        misfits = np.einsum("wkyx,wkyx->k", counted, self.weights.values)
        if before.law is not None:
            # A few bright pixels hold most of the misfit, so frames are compared under the law.
            evenly = np.einsum("wkyx,wkyx->k", counted, self.weights.precision)
            misfits = evenly * misfits.sum() / (evenly.sum() + 1e-30)
        misfits = misfits * before.variances
        small = grid_of(TRACE_SHAPE, grid.factor)
        betas = before.betas * np.maximum(pixels / max(interior.sum(), 1e-9), 1e-6)
        blocks = before.blocks(small)
        traces = blocks.frame_traces(blocks.posterior(before.alpha * small.laplacian**2, betas))
        dof = betas * traces * interior.sum() / np.prod(TRACE_SHAPE)
        bends = self.patch.inside(
            grid.image(self.scene.spectra * grid.laplacian.astype(np.float32))
        )
        local = binned(bends**2, grid.factor).astype(float)
        roughness = float(np.vdot(local, interior))
        self.unevenness = float(
            np.vdot(local**2, interior) * interior.sum() / (roughness**2 + 1e-100) / 2
        )
        evidence = Evidence(roughness * grid.factor**2, dof.sum(), misfits, dof, pixels)
        alpha, variances = fast_update(evidence, self.given)
        leverage = float(dof.sum() / max(pixels.sum(), 1e-9))
        if leverage > FULL_LEVERAGE and self.given.variances is None:
            variances = np.maximum(variances, before.variances)
        self._set(alpha, variances)
        self.calibration = replace(self.calibration, leverage=leverage)
        self.weights.refresh(self.calibration)
        self.history.append((alpha, float(np.median(self.calibration.variances))))
        # With nothing left for the image to say, alpha grows for ever and changes nothing.
        alpha_change = abs(np.log(alpha / before.alpha)) * (dof.sum() > 3)
        return max(
            alpha_change, np.median(abs(np.log(self.calibration.variances / before.variances)))
        )

    def update_noise_law(self) -> None:
        calibration, shares = self.calibration, self.weights.counted * self.interior()[:, None]
        brightness = self.patch.values - self.scene.residuals

        def law_of(residuals: np.ndarray) -> NoiseLaw | None:
            return fit_noise_law(brightness, residuals**2 * per_frame(calibration.betas), shares)

        if self.patch.variance is not None:
            law = fit_noise_law(brightness, self.patch.variance, shares)
        elif (law := calibration.law or law_of(self.scene.residuals)) is not None:
            law = law_of(
                self.loosened(max(100, 3 * self.unevenness)).residuals
            )  # or smoothed detail would pass for noise
        if law is not None or calibration.law is not None:
            self.calibration = replace(calibration, law=law)
            self.review()
            self.weights.refresh(self.calibration)

    def patterned(self) -> np.ndarray:
        """How much more each frame's neighbouring residuals correlate than those of noise would.

        Zero where the misfit is too small beside the scene to matter.
        """
        scaled = np.clip(self.scene.residuals * np.sqrt(self.weights.values), -5, 5)
        pairs = (scaled[..., 1:], scaled[..., :-1]), (scaled[..., 1:, :], scaled[..., :-1, :])
        together = sum(np.einsum("wkyx,wkyx->k", a, b) for a, b in pairs) / 2
        found = together / (np.einsum("wkyx,wkyx->k", scaled, scaled) + 1e-9)
        # Few frames leave residuals only at low frequencies, where they overdetermine the image.
        grid, resolved = self.resolved()
        cosines = (np.cos(2 * np.pi * grid.fy)[:, None] + np.cos(2 * np.pi * grid.fx)) / 2
        spare = len(self.calibration) / grid.factor**2 - grid.mean(resolved)
        expected = max(-grid.mean(resolved * cosines) / max(spare, 1e-9), 0)
        spread = (
            self.patch.values[:, 0][self.patch.valid[:, 0]].var()
            if self.patch.valid[:, 0].any()
            else 0
        )
        return (found - expected) * (self.calibration.variances > NEGLIGIBLE_MISFIT**2 * spread)

    def resolved(self) -> tuple[Grid, np.ndarray]:
        """A small grid, and the share of each of its frequencies that the frames determine."""
        calibration = self.calibration
        grid = grid_of(TRACE_SHAPE, calibration.factor)
        prior = calibration.alpha * grid.laplacian**2
        return grid, 1 - prior * calibration.blocks(grid).posterior(
            prior, calibration.betas
        ).variances()

    def aliased(self) -> bool:
        """Whether the image has more power than noise gives it beyond the frames' sampling."""
        grid, interior = self.patch.grid, self.interior()
        beyond = np.maximum(abs(grid.fy)[:, None], grid.fx) > 0.5
        data = self.calibration.data_spectrum(grid) * beyond
        noise = grid.mean((data / (data + self.calibration.alpha * grid.roughness + 1e-30)) ** 2)
        image = self.patch.inside(grid.image(self.scene.spectra * np.sqrt(data)))
        power = np.vdot(binned(image**2, grid.factor), interior)
        return bool(power > (1.3 * noise + 0.01 / grid.factor**2) * interior.sum())
