"""One Gauss-Newton step for the local motion, against the scene in hand.

The cosines' power is estimated as alpha is, by MacKay's update. Its degrees of freedom come from
solving for flows that were drawn from the prior, so they are right for a few stars too.
"""

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import binned, spaced
from napari_srhyper.data.patch import Patch
from napari_srhyper.infer.backgrounds import Lines
from napari_srhyper.infer.estimate import Estimate
from napari_srhyper.infer.terms import Derivatives
from napari_srhyper.model.flow import Flow, cosines

#: The first guess: the flow's rms in input pixels, and the period beyond which its power falls.
FIRST_RMS, FIRST_PERIOD = 0.5, 80
#: A flow is never known better than this, in input pixels. It keeps bright stars from ruling.
LEAST_DOUBT = 0.02
#: Frames are compared through a Gaussian of this many doubts, which widens the reach of a step.
BLUR_PER_DOUBT, LEAST_BLUR = 3.0, 0.35
#: A residual of this many sigmas counts half. Outliers are not left out: they may just have moved.
ROBUST_SIGMAS = 3.0
#: The curvature is summed in blocks of this many pixels a side.
BLOCK = 4
#: The noise's correlation is measured within blocks of this many pixels a side.
NOISE_BLOCK = 12
#: Conjugate-gradient steps; and the frames on which the power is estimated, and how often.
STEPS, POWER_FRAMES, POWER_ROUNDS = 16, 8, 2


def first_flow(patch: Patch, two_way: float, power: np.ndarray | None = None) -> Flow:
    """No local motion but the scanner's `two_way` offset."""
    (height, width), count = patch.regions.shape, len(patch.values)
    if power is None:
        fy, fx = (np.arange(cosines(n).shape[1]) / (2 * n) for n in (height, width))
        shape = (1 + FIRST_PERIOD**2 * np.add.outer(fy**2, fx**2)) ** -3
        power = np.array([shape * FIRST_RMS**2 * height * width / shape.sum()] * 2, np.float32)
    coefficients = np.zeros((len(patch.regions.corners), count, *power.shape), np.float32)
    field = np.zeros((count, 2, *patch.shape), np.float32)
    field[:, 1] = two_way * _directions(patch)
    return Flow(field, coefficients, power, 0.0, two_way, FIRST_RMS)


def _directions(patch: Patch) -> np.ndarray:
    """`(frame, y, x or 1)`: 1 for the sensor's odd rows, and -1 for its even ones."""
    frame, y, x = np.indices(patch.values.shape, sparse=True)
    return (patch.pixels(frame, y, x if patch.warped else 0)[..., 0] % 2 * 2 - 1).astype("f4")


def with_refitted_flow(
    estimate: Estimate, scene_is_known: bool = False, keeps_power: bool = False
) -> Estimate:
    """Unless the `scene_is_known`, it has the frames' mean shape, and the power may be refitted."""
    patch, flow = estimate.patch, estimate.patch.flow
    assert flow is not None
    slopes = np.stack(Derivatives(estimate).slopes, 1)
    residuals = estimate.likelihood.censored(estimate.residuals)
    weights = estimate.weights.precision
    if (blur := BLUR_PER_DOUBT * flow.doubt) > LEAST_BLUR:
        residuals = ndimage.gaussian_filter(
            residuals * patch.valid, blur, axes=(-2, -1), truncate=2.5
        )
        slopes = ndimage.gaussian_filter(
            slopes * patch.valid[:, None], blur, axes=(-2, -1), truncate=2.5
        )
    weights = weights / (1 + weights * flow.doubt**2 / 4 * np.square(slopes).sum(1))
    weights /= 1 + weights * np.square(residuals) / ROBUST_SIGMAS**2
    weights /= _correlation(estimate, weights, slopes)
    slopes, residuals, weights = (patch.split(a) for a in (slopes, residuals, weights))

    equations = _Equations(slopes, weights)
    pull = equations.down.T @ (slopes * (weights * residuals)[:, :, None]) @ equations.across
    pull += equations.curvature(flow.coefficients)
    power = (
        flow.power if scene_is_known or keeps_power else equations.likeliest_power(pull, flow.power)
    )
    coefficients = equations.solve(pull, power, flow.coefficients)
    if not scene_is_known:
        coefficients -= coefficients.mean(1, keepdims=True)
    change = equations.down @ (coefficients - flow.coefficients) @ equations.across.T
    residuals -= (change * slopes).sum(2)

    along, directions = (
        slopes[:, :, 1],
        patch.split(np.broadcast_to(_directions(patch), patch.values.shape)),
    )
    information, pulls = weights * along**2, weights * along * residuals
    two_way = 0.0
    if flow.two_way and not scene_is_known:
        two_way = float(np.vdot(pulls, directions) / (information.sum() + 1e-30))
    moves = pulls / (information + 1e-30) - two_way * directions + flow.rows
    lines = Lines(moves, information, np.zeros_like(moves), patch.sensor_axes)
    rows = lines.explained(moves) if lines.is_needed else 0.0
    change[:, :, 1] += two_way * directions + rows - flow.rows

    moved = np.sqrt(np.vdot(weights, np.square(change * slopes).sum(2)) / (equations.total + 1e-30))
    doubt = max(float(moved), flow.doubt / 2, LEAST_DOUBT)
    field = flow.field + patch.joined(list(change))
    return estimate.flowing(Flow(field, coefficients, power, rows, flow.two_way + two_way, doubt))


def _correlation(estimate: Estimate, weights: np.ndarray, slopes: np.ndarray) -> float:
    """At least 1: how many times more the residuals pull than independent ones of their size.

    It is measured on the slopes of another place. Without it, the flow would line up the blocks and
    steps of a compressed video, and the image would show them.
    """
    some = spaced(len(weights), POWER_FRAMES)
    if min(weights.shape[1:]) < NOISE_BLOCK:
        return 1.0
    pulls = (weights * estimate.likelihood.censored(estimate.residuals))[some, None]
    pulls = pulls * np.roll(slopes[some], (NOISE_BLOCK, NOISE_BLOCK), (2, 3))
    together = np.square(binned(pulls, NOISE_BLOCK)).sum() * NOISE_BLOCK**2
    return max(float(together / (binned(pulls**2, NOISE_BLOCK).sum() + 1e-30)), 1.0)


class _Equations:
    """The normal equations for `(region, frame, 2, i, j)` coefficients."""

    def __init__(self, slopes: np.ndarray, weights: np.ndarray) -> None:
        self.down, self.across = (cosines(n) for n in weights.shape[-2:])
        dy, dx = slopes[:, :, 0], slopes[:, :, 1]
        rows, columns = (
            np.eye(-(-n // BLOCK), dtype="f4").repeat(BLOCK, 0)[:n] for n in dy.shape[-2:]
        )
        #: The structure tensor's yy, yx and xx, as `(region, frame, 3, y, x)` sums over blocks.
        self.tensor = np.stack(
            [rows.T @ (weights * a * b) @ columns for a, b in ((dy, dy), (dy, dx), (dx, dx))], 2
        )
        self._down, self._across = (
            (blocks / blocks.sum(0)).T @ table
            for blocks, table in ((rows, self.down), (columns, self.across))
        )
        self.total = float(self.tensor[:, :, ::2].sum())

    def curvature(
        self, coefficients: np.ndarray, frames: slice | np.ndarray = slice(None)
    ) -> np.ndarray:
        field, tensor = self._down @ coefficients @ self._across.T, self.tensor[:, frames]
        pulls = tensor[:, :, ::2] * field + tensor[:, :, 1:2] * field[:, :, ::-1]
        return self._down.T @ pulls @ self._across

    def solve(
        self,
        pull: np.ndarray,
        power: np.ndarray,
        start: np.ndarray,
        frames: slice | np.ndarray = slice(None),
    ) -> np.ndarray:
        """`(curvature + 1 / power)⁻¹ pull`, by conjugate gradients for each region and frame."""

        def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.einsum("rkaij,rkaij->rk", a, b)[..., None, None, None] + np.float32(1e-30)

        typical = self.tensor[:, frames, ::2].mean((3, 4), keepdims=True) / BLOCK**2
        preconditioner, found = 1 / (typical + 1 / power), start.copy()
        downhill = pull - self.curvature(found, frames) - found / power
        direction = preconditioner * downhill
        slope = dot(downhill, direction)
        for _ in range(STEPS):
            bend = self.curvature(direction, frames) + direction / power
            length = slope / dot(direction, bend)
            found += length * direction
            downhill -= length * bend
            preferred = preconditioner * downhill
            previous, slope = slope, dot(downhill, preferred)
            direction = preferred + slope / previous * direction
        return found

    def likeliest_power(self, pull: np.ndarray, power: np.ndarray) -> np.ndarray:
        frames, rng = spaced(pull.shape[1], POWER_FRAMES), np.random.default_rng(0)
        pull, (yy, yx, xx) = pull[:, frames], np.moveaxis(self.tensor[:, frames], 2, 0)
        first, second = rng.standard_normal((2, *yy.shape), np.float32)
        shared = yx / np.sqrt(yy + 1e-20)
        noise = [np.sqrt(yy) * first, shared * first + np.sqrt((xx - shared**2).clip(0)) * second]
        noise = self._down.T @ np.stack(noise, 2) @ self._across
        unit, zeros = rng.standard_normal(pull.shape, np.float32), np.zeros_like(pull)
        for _ in range(POWER_ROUNDS):
            drawn = self.curvature(unit * np.sqrt(power), frames) + noise
            found, expected = (
                ndimage.gaussian_filter(
                    np.square(self.solve(a, power, zeros, frames)).mean((0, 1)) / power, (0, 1, 1)
                )
                for a in (pull, drawn)
            )
            # The bounds keep a power that no pixel speaks for where it is.
            power = (power * np.clip((found + 1e-4) / (expected + 1e-4), 0.1, 10)).clip(1e-8)
        return power
