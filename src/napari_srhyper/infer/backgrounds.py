"""What each frame adds to the scene by itself: a sky gradient, row noise and interference.

    background_k = polynomial_k(y, x) + row_k(y) + column_k(x) + waves_k(y, x)

Each part is Gaussian, with a variance that is estimated from the residuals of the patch in hand,
region by region. A part that they do not show has variance zero.

A grid or a bar chart that is finer than the output leaves stripes and waves in the residuals too.
So a part counts only beyond `MISFIT` times what the scene itself has of it.
"""

from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy import fft, ndimage

from napari_srhyper.data.patch import Patch

#: A part exists if it stands this many standard errors above chance.
SIGMAS = 6.0
#: The polynomial has one degree for this many pixels of a region or tile, within these limits.
PIXELS_PER_DEGREE, DEGREES = 12, (2, 12)
#: Below this share of the noise variance, a smooth background is not worth a solve.
NEGLIGIBLE = 0.05
MISFIT = 0.3
#: In standard deviations.
CLIP = 3.0
#: A wave has this many times the power of the frequencies around it. Noise does once in 10¹³.
PEAK = 30.0
#: A wave has at least this many periods across a region. Slower ones are the polynomial's.
SLOWEST = 4
#: The frequencies around a peak that count with it, from this many times the noise's power.
PEAK_REACH, PEAK_SKIRT = 7, 4.0


class Backgrounds:
    """Fitted to `(frame, y, x)` `residuals` that hold them, under the precision `weights`."""

    def __init__(
        self, patch: Patch, residuals: np.ndarray, weights: np.ndarray, predicted: np.ndarray
    ) -> None:
        self.patch, self.weights = patch, patch.split(weights)
        self._predicted = patch.split(predicted)
        left = patch.split(residuals)
        self.stripes: np.ndarray | float = 0.0
        self.parts: list[Polynomials | Lines] = []
        for axis in (None, 0, 1):
            part = (
                Polynomials(left, self.weights)
                if axis is None
                else Lines(left, self.weights, self._predicted, patch.sensor_axes[:: 1 - 2 * axis])
            )
            if part.is_needed:
                self.parts.append(part)
                left = left - (explained := part.explained(left))
                self.stripes += 0.0 if axis is None else patch.joined(list(explained))
        self._left = left

    @cached_property
    def waves(self) -> np.ndarray | None:
        """`(region, frame, fy, fx)`: the Wiener gain at each peak of the residuals' spectrum."""
        powers = abs(fft.rfft2(self._left * np.sqrt(self.weights))) ** 2
        if min(powers.shape[-2:]) < PEAK_REACH:
            return None
        floor = ndimage.median_filter(powers.mean((0, 1)), PEAK_REACH, mode="mirror") + 1e-30
        peaks = powers > PEAK * floor
        peaks[..., 0, :] = peaks[..., 0] = False  # those are rows and columns
        peaks[..., :SLOWEST, :SLOWEST] = peaks[..., 1 - SLOWEST :, :SLOWEST] = False
        if not peaks.any():
            return None
        # One frame's misfit may have any broad spectrum. The geometric mean ignores a peak.
        logs = ndimage.uniform_filter(np.log(powers + 1e-30), PEAK_REACH, axes=(2, 3))
        powers -= MISFIT**2 * abs(fft.rfft2(self._predicted * np.sqrt(self.weights))) ** 2
        powers = powers.clip(0) / np.maximum(floor, np.exp(logs + np.euler_gamma))
        if not (peaks := peaks & (powers > PEAK)).any():
            return None
        near = ndimage.maximum_filter(peaks, (1, 1, PEAK_REACH, PEAK_REACH), mode="wrap")
        return near * np.maximum(1 - PEAK_SKIRT / (powers + 1e-30), 0)

    @property
    def is_needed(self) -> bool:
        return bool(self.parts) or self.waves is not None

    def explained(self, residuals: np.ndarray) -> np.ndarray:
        """The posterior mean of the backgrounds. It is linear in the residuals."""
        whole = left = self.patch.split(residuals)
        for part in self.parts:
            left = left - part.explained(left)
        if self.waves is not None:
            shares = self.weights / (self.weights.mean((2, 3), keepdims=True) + 1e-30)
            waves = fft.rfft2(left * np.minimum(shares, 1)) * self.waves
            left = left - fft.irfft2(waves, left.shape[-2:])
        return self.patch.joined(list(whole - left))


class Polynomials:
    """A smooth surface for each region of each frame, with a variance for each degree.

    Their mean is zero: what all frames share is the scene's. Arrays are `(region, frame, y, x)`.
    """

    def __init__(self, residuals: np.ndarray, weights: np.ndarray) -> None:
        self.weights, shape = weights, weights.shape[-2:]
        self.down, self.across = (
            legendre.legvander(
                np.linspace(-1, 1, n), np.clip(n // PIXELS_PER_DEGREE, *DEGREES)
            ).astype(np.float32)
            for n in shape
        )
        orders = np.add.outer(*(np.arange(a.shape[1]) for a in (self.down, self.across)))
        seen = np.count_nonzero(weights, (2, 3), keepdims=True)
        seen = np.minimum(2 * seen, seen.max(1, keepdims=True))  # frames that see half count alike
        self.shares = (seen / np.maximum(seen.sum(1, keepdims=True), 1)).astype(np.float32)
        self.used = orders <= max(orders.shape) - 1
        self.orders = orders[self.used]
        self.information = (self.down.T**2 @ weights @ self.across**2)[..., self.used]
        self.scores = self._slopes(residuals) ** 2 / (self.information + 1e-30)
        # Gradients and clouds show in the lowest orders. A mover or a defocused star, cut off at
        # the noise, adds little to those.
        limits = CLIP / np.sqrt(weights + 1e-30)
        robust = self._slopes(np.clip(residuals, -limits, limits)) ** 2 / (self.information + 1e-30)
        lowest = robust[..., self.orders <= DEGREES[0]].sum(2).mean()
        self.is_needed = bool(lowest > SIGMAS**2 + NEGLIGIBLE * shape[0] * shape[1])

    @cached_property
    def covariance(self) -> np.ndarray:
        excess, information = (
            np.bincount(self.orders, a.sum((0, 1))) for a in (self.scores - 1, self.information)
        )
        precisions = (information + 1e-30) / np.maximum(excess, 1e-3)
        down, across = (
            (a[:, :, None] * a[:, None]).reshape(len(a), -1) for a in (self.down, self.across)
        )
        i, j = np.nonzero(self.used)
        rows, columns = (n * a[:, None] + a for n, a in zip(self.used.shape, (i, j), strict=True))
        curvature = (down.T @ self.weights @ across)[..., rows, columns].astype(float)
        # The second part is more than single precision's rounding.
        diagonal = precisions[self.orders] + 1e-5 * self.information
        return np.linalg.inv(curvature + diagonal[..., None] * np.eye(len(i)))

    def _slopes(self, residuals: np.ndarray) -> np.ndarray:
        return (self.down.T @ (residuals * self.weights) @ self.across)[..., self.used]

    def explained(self, residuals: np.ndarray) -> np.ndarray:
        table = np.zeros((*residuals.shape[:2], *self.used.shape), np.float32)
        table[..., self.used] = (self.covariance @ self._slopes(residuals)[..., None])[..., 0]
        table -= (table * self.shares).sum(1, keepdims=True)
        return self.down @ table @ self.across.T


class Lines:
    """An offset for each of the sensor's rows, or columns, in each region and frame.

    Their variance is the covariance of a line's two halves, which nothing local contributes to.
    `axes` holds each sample's line, and its place along the line.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        weights: np.ndarray,
        predicted: np.ndarray,
        axes: tuple[np.ndarray, ...],
    ) -> None:
        (lines, along), frames = axes, weights.shape[:2]
        count = int(lines.max()) + 1
        self.lines = lines + count * np.arange(np.prod(frames)).reshape(*frames, 1, 1)
        self.weights, self._count = weights, count * int(np.prod(frames))
        second_half = 2 * along > along.max()

        def summed(values: np.ndarray) -> np.ndarray:
            return np.column_stack([self._sums(values * a) for a in (~second_half, second_half)])

        sums, totals = summed(residuals * weights), summed(weights)
        products, whole = sums.prod(1), totals.sum(1)
        chance = SIGMAS * np.sqrt(np.count_nonzero(products))
        self.is_needed = bool(np.sign(products).sum() > chance)
        if not self.is_needed:
            return
        profile = self._sums(predicted * weights) / (whole + 1e-30)
        misfit = (MISFIT * ndimage.morphological_gradient(profile, 5)) ** 2
        pairs = totals.prod(1)
        quiet = misfit < products.sum() / (pairs.sum() + 1e-30)
        variance = max(products @ quiet / (pairs @ quiet + 1e-30), 0)
        self.is_needed = bool(np.sign(products) @ (misfit < variance) > chance)
        self.covariance = variance / (whole * variance + 1)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each line. Those of shifted frames run along an axis, which is summed first."""
        straight = tuple(axis for axis in (2, 3) if self.lines.shape[axis] == 1)
        return np.bincount(self.lines.ravel(), values.sum(straight).ravel(), self._count)

    def explained(self, residuals: np.ndarray) -> np.ndarray:
        offsets = (self._sums(residuals * self.weights) * self.covariance).astype(np.float32)
        return np.broadcast_to(offsets[self.lines], self.weights.shape)
