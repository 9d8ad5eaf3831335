"""Fit the calibration on a sample of the frames, together with the sample's image."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from napari_srhyper.estimate.calibration import Calibration, NoiseLaw
from napari_srhyper.estimate.filters import binned, high_pass, over_3x3, robust_sigma
from napari_srhyper.estimate.frame_terms import STEP_SIZES, FrameTerms
from napari_srhyper.estimate.frames import Frames
from napari_srhyper.estimate.hyperparameters import (
    SMALLEST_VARIANCE,
    Constraints,
    Evidence,
    fast_update,
)
from napari_srhyper.estimate.levels import rough_levels
from napari_srhyper.estimate.noise_law import fit_noise_law
from napari_srhyper.estimate.patch import Patch, Windows, per_frame
from napari_srhyper.estimate.solver import Scene, solve
from napari_srhyper.estimate.weights import Weights
from napari_srhyper.model.grid import grid_of

MOST_ROUNDS = 30
#: Traces per pixel hardly depend on the size of the grid, so they are taken on a small one.
TRACE_SHAPE = (24, 24)
#: Residuals whose neighbours correlate more than this are misfit, not noise.
PATTERNED = 0.3
DEBUG = False


class Fit:
    """Alternates a solve for the image and the free frame terms with an update of the rest.

    `free` groups of frame terms are always fitted; `allowed` ones and the other corrections join
    when the residuals call for them.
    """

    def __init__(
        self,
        frames: Frames,
        calibration: Calibration,
        windows: Windows,
        given: Constraints,
        free: Collection[str],
        allowed: Collection[str],
    ) -> None:
        self.frames, self.calibration, self.windows, self.given = (
            frames,
            calibration,
            windows,
            given,
        )
        self.free, self.allowed = set(free), set(allowed)
        #: Each round's alpha and median noise variance.
        self.history: list[tuple[float, float]] = []
        #: The frames that were left out, with why, and their calibration at that time.
        self.dropped: dict[int, tuple[str, Calibration]] = {}
        #: Whether shifts that were given leave a misfit that others would remove.
        self.doubts_shifts = False
        #: The typical standard error of a fitted shift, in input pixels.
        self.shift_error = 0.0
        self.patch = Patch(frames, calibration, windows)
        self._start()

    def _start(self) -> None:
        patch, calibration = self.patch, self.calibration
        whole = over_3x3(np.logical_and, patch.valid[:, :3])
        detail = high_pass(patch.values[:, :3])[whole if whole.any() else patch.valid[:, :3]]
        variance = max(robust_sigma(detail) ** 2 / 2, SMALLEST_VARIANCE)
        if "levels" in self.allowed and len(calibration) > 1:
            gains, offsets = rough_levels(patch, np.sqrt(variance))
            if offsets.any():
                gains = np.maximum(gains, 0.02)
                patch.relevel(gains, offsets)
                calibration = replace(
                    calibration,
                    gains=calibration.gains * gains,
                    offsets=calibration.offsets + calibration.gains * offsets,
                )
                self.free.add("levels")
        energy = float(np.mean(np.minimum(detail**2, 1e4 * variance))) if detail.size else 0.0
        roughness = 4 * max(energy - variance, 0.1 * variance) / calibration.factor**2
        ones = np.ones(len(calibration))
        alpha, variances = self.given.apply(1, roughness, variance * ones, ones)
        self.calibration = replace(
            calibration, alpha=alpha, variances=self._in_scene_units(variances, calibration)
        )
        self.weights = Weights(patch, self.calibration, "outliers" in self.allowed)
        self.weights.screen(self.calibration)
        self._look(patch.first_guess(self.weights.values))

    def _in_scene_units(self, variances: np.ndarray, calibration: Calibration) -> np.ndarray:
        return variances if self.given.variances is None else variances / calibration.gains**2

    def _look(self, spectra: np.ndarray) -> None:
        self.camera = self.patch.camera(self.calibration)
        self.scene = Scene(spectra, self.patch.values - self.camera.forward(spectra))

    def _recut(self) -> None:
        self.patch = Patch(self.frames, self.calibration, self.windows)
        self.weights = Weights(self.patch, self.calibration, "outliers" in self.allowed)
        self._look(self.scene.spectra)
        self.weights.review(self.calibration, self.scene)

    def run(self) -> "Fit":
        self._solve(self.calibration, self.scene, None, 3)
        self._update_hyperparameters()
        checked = False
        for round_number in range(MOST_ROUNDS):
            moved = self._move()
            self.weights.review(self.calibration, self.scene)
            changed = self._update_hyperparameters()
            if DEBUG:
                print(
                    round_number,
                    sorted(self.free),
                    f"moved {moved:.3g} changed {changed:.3f}",
                    self.history[-1],
                    self.weights.rejected.sum(),
                    self.calibration.law,
                    self.steps,
                )
            if not checked and ((moved < 0.05 and changed < 0.3) or round_number % 6 == 5):
                checked = not self._extend_model()
                if not checked:
                    continue
            if checked and moved < 0.003 and changed < 0.03:
                break
        return self

    def _solve(
        self, calibration: Calibration, scene: Scene, terms: FrameTerms | None, steps: int
    ) -> None:
        grid = self.patch.grid
        prior = (calibration.alpha * grid.laplacian**2).astype(np.float32)
        self.steps = solve(
            self.camera,
            self.weights if terms is None else terms.weigh,
            lambda spectra: spectra * prior,
            calibration.preconditioner(grid).solve,
            scene,
            tolerance=0.01 * self.patch.values[:, 0].size,
            most_steps=steps,
        )

    def _terms(self, groups: Collection[str], weights: np.ndarray) -> FrameTerms:
        ordered = [group for group in STEP_SIZES if group in groups]
        return FrameTerms(ordered, self.patch, self.camera, self.scene, weights)

    def _move(self) -> float:
        """Solve for the image and the free terms. Returns their typical step in standard misfits."""
        if not self.free or len(self.calibration) == 1:
            self._solve(self.calibration, self.scene, None, 4)
            return 0.0
        terms = self._terms(self.free, self.weights.values)
        self._solve(self.calibration, self.scene, terms, 8)
        step = terms.best_step(self.weights(self.scene.residuals))
        moved = np.einsum("ka,kab,kb->", step, terms.curvature, step) / self.patch.values.size
        self.calibration = terms.applied(step, self.calibration, self.patch)
        if "shifts" in self.free:
            self.shift_error = float(np.sqrt(np.median(terms.covariance[:, [0, 1], [0, 1]])))
        motion = self.calibration.motion
        if self.patch.warped == motion.is_translation:
            self._recut()
        else:
            self._look(self.scene.spectra)
            if self.camera.farthest(self.patch.valid) > 0.9:
                self._recut()
        return float(moved)

    def interior(self) -> np.ndarray:
        """`(window, y, x)` weights of the cells where the periodic traces hold."""
        counts = self.patch.valid.sum(1, dtype=np.float32)
        inner = over_3x3(np.add, counts) >= 0.7 * 9 * counts.max()
        inner[:, [0, -1]] = inner[:, :, [0, -1]] = False
        inner = over_3x3(np.logical_and, inner)
        if inner.sum() < 0.2 * np.count_nonzero(counts):
            inner = counts > 0
        return inner * self.windows.shares.astype(np.float32)[:, None, None]

    def _update_hyperparameters(self) -> float:
        """Returns the largest relative change."""
        calibration, grid, interior = self.calibration, self.patch.grid, self.interior()
        pixels = np.einsum("wkyx,wyx->k", self.weights.counted, interior).astype(float)
        squares = self.weights(self.scene.residuals) * self.scene.residuals
        misfits = np.einsum("wkyx,wyx->k", squares, interior) * calibration.variances
        small = grid_of(TRACE_SHAPE, grid.factor)
        betas = calibration.betas * np.maximum(pixels / max(interior.sum(), 1e-9), 1e-6)
        blocks = calibration.blocks(small)
        traces = blocks.frame_traces(
            blocks.posterior(calibration.alpha * small.laplacian**2, betas)
        )
        dof = betas * traces * interior.sum() / np.prod(TRACE_SHAPE)
        bends = self.patch.inside(
            grid.image(self.scene.spectra * grid.laplacian.astype(np.float32))
        )
        roughness = float(np.vdot(binned(bends**2, grid.factor), interior)) * grid.factor**2
        alpha, variances = fast_update(
            Evidence(roughness, dof.sum(), misfits, dof, pixels), self.given
        )
        variances = self._in_scene_units(variances, calibration)
        self.calibration = replace(calibration, alpha=alpha, variances=variances)
        self.weights.refresh(self.calibration)
        self.history.append((alpha, float(np.median(variances))))
        # With nothing left for the image to say, alpha grows for ever and changes nothing.
        alpha_change = abs(np.log(alpha / calibration.alpha)) * (dof.sum() > 3)
        return max(alpha_change, float(np.median(abs(np.log(variances / calibration.variances)))))

    def _extend_model(self) -> bool:
        """Take in what the residuals call for. Returns whether the model changed."""
        if len(self.calibration) == 1:
            return False
        if "bad_frames" in self.allowed and self._drop_bad_frames():
            return True
        changed = "photon_noise" in self.allowed and self._fit_noise_law()
        candidates = (self.allowed & set(STEP_SIZES) | {"shifts"}) - self.free
        if candidates:
            weights = self.weights.precision * self.weights.counted
            terms = self._terms(self.free | candidates, weights)
            wanted = set(terms.called_for(list(self.free), self.scene.residuals))
            self.doubts_shifts = "shifts" in wanted
            self.free |= wanted & self.allowed
            changed |= bool(wanted & self.allowed)
        return changed

    def _fit_noise_law(self) -> bool:
        calibration, before = self.calibration, self.calibration.law
        interior = self.interior()[:, None]
        chosen = np.flatnonzero(self.weights.counted & (interior > 0))
        brightness = (self.patch.values - self.scene.residuals).take(chosen)
        shares = np.broadcast_to(interior, self.patch.values.shape).take(chosen)

        def law_of(residuals: np.ndarray) -> NoiseLaw | None:
            squares = residuals**2 * per_frame(calibration.betas)
            return fit_noise_law(brightness, squares.take(chosen), shares)

        if self.patch.variance is not None:
            law = fit_noise_law(brightness, self.patch.variance.take(chosen), shares)
        elif (law := before or law_of(self.scene.residuals)) is not None:
            # Bright detail that the prior smooths away would pass for noise, so it is fitted first.
            loose = Scene(self.scene.spectra.copy(), self.scene.residuals.copy())
            self._solve(replace(calibration, alpha=calibration.alpha / 100), loose, None, 6)
            law = law_of(loose.residuals)
        self.calibration = replace(calibration, law=law)
        self.weights.review(self.calibration, self.scene)
        return before is None and law is not None

    def patterned(self) -> np.ndarray:
        """Each frame's correlation between neighbouring residuals: near zero or below for noise."""
        scaled = np.clip(self.scene.residuals * np.sqrt(self.weights.precision), -5, 5)
        pairs = (scaled[..., 1:], scaled[..., :-1]), (scaled[..., 1:, :], scaled[..., :-1, :])
        together = sum(np.einsum("wkyx,wkyx->k", a, b) for a, b in pairs) / 2
        return together / (np.einsum("wkyx,wkyx->k", scaled, scaled) + 1e-9)

    def aliased(self) -> bool:
        """Whether the image has power above its noise beyond the frames' Nyquist frequency."""
        grid = self.patch.grid
        beyond = np.maximum(abs(grid.fy)[:, None], grid.fx) > 0.5
        signal = abs(self.scene.spectra) ** 2 * self.calibration.data_spectrum(grid) * beyond
        return bool(grid.mean(signal).mean() * grid.factor**2 > 0.1)

    def _drop_bad_frames(self) -> bool:
        calibration = self.calibration
        if len(calibration) < 3:
            return False
        noise = np.sqrt(calibration.variances / np.median(calibration.variances))
        blur = calibration.extra_blur[:, :2].mean(1)
        blur -= np.median(blur)
        reasons = np.select(
            [
                (calibration.gains < 0.2 * np.median(calibration.gains)) & (noise > 10),
                blur > max(0.5, 5 * robust_sigma(blur)),
                (noise > 3) & (self.patterned() > PATTERNED),
            ],
            ["shows little or none of the scene", "out of focus", "does not fit the other frames"],
            "",
        )
        bad = np.flatnonzero(reasons != "")
        if not len(bad) or 2 * len(bad) >= len(calibration):
            return False
        for k in bad:
            self.dropped[int(calibration.indices[k])] = str(reasons[k]), calibration[np.array([k])]
        kept = np.flatnonzero(reasons == "")
        self.calibration, self.given = calibration[kept], self.given[kept]
        self._recut()
        return True
