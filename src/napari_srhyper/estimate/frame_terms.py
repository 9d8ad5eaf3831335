"""Each frame's motion, levels and blur, by Gauss-Newton together with the image.

The terms are eliminated from the image's equations (variable projection). Solving for image and
terms in turn would crawl when the frames are few, since the image absorbs most of each error.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_srhyper.data.calibration import Calibration
from napari_srhyper.data.patch import Patch
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.motion import Motion, lattice, terms
from napari_srhyper.restore.solver import Scene

#: For each group of terms, the size of a step that is still plausible. Motion is in input pixels
#: (at the frame's edge for turn, scale and two shears), and blur in input pixels squared.
STEP_SIZES = {
    "shifts": (0.5, 0.5),
    "levels": (0.3, 10.0),
    "rotation": (0.5, 0.2, 0.03, 0.03),
    "frame_blur": (0.1, 0.1, 0.1),
}
#: A group whose terms are smaller than this is not worth its cost, however certain they are.
NEGLIGIBLE = {"shifts": 0.05, "levels": 0.002, "rotation": 0.02, "frame_blur": 0.008}
#: Groups that slow every solve must also explain this share of a frame's misfit.
COSTLY, WORTHWHILE = ("rotation", "frame_blur"), 0.03
#: The chi-square that a term may gain by chance. It is above 1 since misfits come in clumps.
BY_CHANCE = 4
#: Turn, scale and shears as displacement (dy, dx) per position (y, x).
LINEAR_MAPS = np.array([[[0, -1], [1, 0]], [[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]])


class FrameTerms:
    """The frames' predictions, linearised in `groups` of terms around `scene`."""

    def __init__(
        self, groups: Sequence[str], patch: Patch, camera: Camera, scene: Scene, weights: np.ndarray
    ) -> None:
        self.groups, self.weights = groups, weights
        self.names = np.array([group for group in groups for _ in STEP_SIZES[group]])
        columns = _derivatives(groups, patch, camera, scene)
        #: `(window, frame, term, cell)`
        self.jacobian = np.stack(columns, axis=2).reshape(*weights.shape[:2], len(columns), -1)
        weighted = self.jacobian * weights.reshape(*weights.shape[:2], 1, -1)
        sizes = np.concatenate([STEP_SIZES[group] for group in groups])
        self.curvature = (weighted @ self.jacobian.swapaxes(2, 3)).sum(0, float)
        self.curvature *= 1 + 1e-5 * np.eye(len(sizes))  # more than single precision's rounding
        self.curvature += np.diag(sizes**-2.0)
        self.covariance = np.linalg.inv(self.curvature)
        self.common = np.linalg.inv(self.curvature.sum(0))

    def _slopes(self, weighted: np.ndarray) -> np.ndarray:
        return (self.jacobian @ weighted.reshape(*weighted.shape[:2], -1, 1)).sum(0, float)

    def best_step(self, weighted: np.ndarray) -> np.ndarray:
        """`(frame, term)`, less the part common to all frames, which belongs to the image."""
        slopes = self._slopes(weighted)
        return (self.covariance @ slopes - self.common @ slopes.sum(0))[..., 0]

    def effect(self, step: np.ndarray) -> np.ndarray:
        return (step.astype(np.float32)[:, None] @ self.jacobian).reshape(self.weights.shape)

    def weigh(self, residuals: np.ndarray) -> np.ndarray:
        """The weights, applied to what the terms cannot explain."""
        left = residuals - self.effect(self.best_step(residuals * self.weights))
        left *= self.weights
        return left

    def called_for(self, free: Sequence[str], residuals: np.ndarray, sparse: bool) -> list[str]:
        """The groups that the data ask for, on top of those that are `free` already.

        A `sparse` scene is mostly empty sky, so a group may matter though it gains little.
        """
        weighted = residuals * self.weights
        slopes = self._slopes(weighted)
        slopes -= self.curvature @ (self.common @ slopes.sum(0))
        # Misfit that no term explains gathers on sharp features, just where the terms act. So each
        # gain is measured against what is left there, not against the noise.
        left = residuals - self.effect((self.covariance @ slopes)[..., 0])
        spreads = np.square(self.jacobian) @ np.square(left * self.weights).reshape(
            *left.shape[:2], -1, 1
        )
        dispersions = spreads.sum(0, float)[..., 0] / np.einsum("kaa->ka", self.curvature)

        def fitted(groups: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
            """Each frame's steps, and the chi-square that they gain."""
            use, steps = np.isin(self.names, groups), np.zeros_like(slopes)
            steps[:, use] = np.linalg.solve(self.curvature[:, use][:, :, use], slopes[:, use])
            return steps[..., 0], (steps * slopes).sum((1, 2))

        wanted: list[str] = []
        for group in (group for group in self.groups if group not in free):
            before, (steps, gains) = fitted([*free, *wanted])[1], fitted([*free, *wanted, group])
            dispersion = np.maximum(self.part(dispersions, group).max(1), 0.7)
            excess = (gains - before) / dispersion - BY_CHANCE * len(STEP_SIZES[group])
            small = abs(self.part(steps, group)).max(1) < NEGLIGIBLE[group]
            if group in COSTLY and not sparse:
                small |= gains - before < WORTHWHILE * np.einsum(
                    "wkyx,wkyx->k", weighted, residuals
                )
            excess[small] = np.minimum(excess[small], 0)
            if excess.sum() > 30 or excess.max() > 40:
                wanted.append(group)
        return wanted

    def part(self, step: np.ndarray, group: str) -> np.ndarray:
        return step[:, self.names == group]

    def applied(self, step: np.ndarray, calibration: Calibration, patch: Patch) -> Calibration:
        """The calibration after `step`. The patch's levels follow it."""
        motion, blur = calibration.motion, calibration.extra_blur
        if "rotation" in self.groups:
            points = lattice(motion.shape)
            places = motion.to_grid(points)
            maps = np.tensordot(self.part(step, "rotation"), LINEAR_MAPS, 1)
            moves = _levers(places, patch) @ maps.swapaxes(1, 2)
            motion = Motion.from_points(points, places + moves, motion.shape)
        if "shifts" in self.groups:
            motion = motion.nudged(np.clip(self.part(step, "shifts"), -1, 1)[:, :, None])
        if "levels" in self.groups:
            gains, offsets = self.part(step, "levels").T
            patch.relevel(gains := np.clip(1 + gains, 0.2, 5), offsets)
            calibration = calibration.relevelled(gains, offsets)
        if "frame_blur" in self.groups:
            blur = blur + self.part(step, "frame_blur").clip(-0.3, 0.6)
            blur -= np.median(blur, axis=0)  # the PSF is that of the typical frame
        return replace(calibration, motion=motion, extra_blur=blur)


def _levers(places: np.ndarray, patch: Patch) -> np.ndarray:
    """Grid positions from the middle of the sample, about 1 at its edge."""
    low, high = patch.windows.corners.min(0), patch.windows.corners.max(0) + patch.windows.shape
    return terms(places - low, tuple(high - low), 3)[..., 1:]


def _derivatives(
    groups: Sequence[str], patch: Patch, camera: Camera, scene: Scene
) -> list[np.ndarray]:
    grid = patch.grid
    dy, dx = ((2j * np.pi * f).astype(np.complex64) for f in (grid.fy[:, None], grid.fx))
    if "shifts" in groups or "rotation" in groups:
        slopes = [camera.forward(scene.spectra * d) for d in (dy, dx)]
    columns = []
    for group in groups:
        if group == "shifts":
            columns += slopes
        elif group == "levels":
            columns += [patch.values - scene.residuals, np.ones_like(scene.residuals)]
        elif group == "rotation":
            moves = _levers(patch.windows.cells(), patch) @ LINEAR_MAPS.swapaxes(1, 2)[:, None]
            moves = moves.astype(np.float32).reshape(4, -1, 1, *patch.windows.shape, 2)
            columns += [slopes[0] * move[..., 0] + slopes[1] * move[..., 1] for move in moves]
        else:
            filters = (dy * dy / 2, dx * dx / 2, dy * dx)
            columns += [camera.forward(scene.spectra * f) for f in filters]
    return columns
