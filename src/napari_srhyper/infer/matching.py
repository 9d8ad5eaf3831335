"""Match one image to a template: correlation peaks, refined by Lucas-Kanade steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from napari_srhyper.data.filters import despiked, over_3x3, robust_sigma

POINTS = 2000
#: Any rotation that is left at this correlation is small enough for the joint fit to find.
CLOSE_ENOUGH = 0.95
SMOOTHING = 0.9
BACKGROUND = 17
SMALLEST_OVERLAP = 0.2
WIDEST_TURN = np.radians(30)


@dataclass(frozen=True)
class Features:
    """An image without its background, with its extremes compressed and its aliasing smoothed."""

    image: np.ndarray
    #: Roughly the share of the variance that is scene and not noise.
    structure: float

    @classmethod
    def of(cls, image: np.ndarray) -> "Features":
        # A bright spot in the background would leave a dark box that counts for more than it.
        detail = image - ndimage.uniform_filter(despiked(image, (2,)), BACKGROUND)
        detail = np.tanh(detail / np.float32(4 * robust_sigma(detail) + 1e-12))
        smooth = ndimage.gaussian_filter(detail, SMOOTHING, truncate=2.5)
        kept = float(smooth.var() / (detail.var() + 1e-30))
        # White noise keeps 0.12 times as much of its variance as it loses.
        return cls(smooth, max(0.0, 1 - 0.12 * (1 - kept) / max(kept, 1e-6)))


@dataclass(frozen=True)
class Match:
    """`affine @ (y, x, 1)` takes a template position to the image's."""

    affine: np.ndarray
    correlation: float
    #: The share of the template's detail that the image overlaps.
    overlap: float = 0.0
    #: Whether one correlation peak stood well above all others.
    distinct: bool = False

    @property
    def cost(self) -> float:
        """A lone star matches any other one perfectly, so what is left out counts too."""
        return float(np.log(1.02 - self.correlation) + 3 * (1 - self.overlap))


class Template:
    def __init__(self, features: Features) -> None:
        image = self.image = features.image
        self.structure, self.shape = features.structure, np.array(image.shape)
        self.centre = (self.shape - 1) / 2
        slopes = np.array(np.gradient(image))
        energy = ndimage.uniform_filter((slopes**2).sum(0), 5).clip(0)  # rounding can dip below
        # The busiest pixels of each of 16 blocks, so that the points span the image.
        blocks = np.array_split(np.arange(image.size).reshape(image.shape), min(4, len(image)))
        cells = [cell.ravel() for row in blocks for cell in np.array_split(row, 4, axis=1)]
        cells = [cell[:: 1 + len(cell) // (8 * POINTS)] for cell in cells if cell.size]
        share = POINTS // len(cells)
        picked = np.concatenate([c[np.argsort(energy.ravel()[c])[-share:]] for c in cells])
        y, x = np.divmod(picked, image.shape[1])
        self.points = np.array([y, x, np.ones_like(y)], float)
        gy, gx = slopes[:, y, x]
        v, u = (self.points[:2] - self.centre[:, None]) / self.centre.max()
        self.design = np.array(
            [image[y, x], np.ones_like(gy), gy, gx, gy * v, gy * u, gx * v, gx * u]
        )
        # Where the template is empty, anything in the image is an intruder and says nothing.
        self.weights = np.sqrt(energy[y, x] / (energy[y, x] + energy[y, x].mean() + 1e-30))
        self.design *= self.weights

    @cached_property
    def _correlator(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The padded size, the template's conjugate spectrum and each offset's normalisation."""
        size = [fft.next_fast_len(int(1.75 * n), real=True) for n in self.shape]
        along = (
            np.clip(1 - abs(fft.fftfreq(m, n / m)), 0, 1)
            for m, n in zip(size, self.shape, strict=True)
        )
        overlap = np.outer(*along)
        norm = ((overlap > SMALLEST_OVERLAP) / np.sqrt(overlap + 1e-9)).astype(np.float32)
        return size, fft.rfft2(self.image, size).conj(), norm

    def peaks(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The leading offsets of `image` and their correlation scores, best first."""
        size, spectrum, norm = self._correlator
        scores = fft.fftshift(fft.irfft2(fft.rfft2(image, size) * spectrum, size) * norm)
        tops = np.flatnonzero(
            (scores == over_3x3(np.maximum, scores)) & (scores >= 0.5 * scores.max())
        )
        tops = tops[np.argsort(-scores.ravel()[tops])[:6]]
        offsets = np.column_stack(np.divmod(tops, size[1])) - np.array(size) // 2
        return offsets.astype(float), scores.ravel()[tops]

    def refine(self, image: np.ndarray, affine: np.ndarray, turning: bool) -> Match:
        affine, correlation = affine.copy(), 0.0
        border = min(2, self.shape.min() // 8)
        for _ in range(25 if turning else 8):
            places = affine @ self.points
            inside = ((places >= border) & (places <= self.shape[:, None] - 1 - border)).all(0)
            if inside.sum() < max(12, 0.05 * len(inside)):
                return Match(affine, 0.0)
            values = ndimage.map_coordinates(image, places[:, inside], order=1, output=float)
            values *= self.weights[inside]
            design = self.design[: 8 if turning else 4, inside]
            normal = design @ design.T
            fit = np.linalg.solve(normal + np.diag(1e-6 * np.diag(normal) + 1e-12), design @ values)
            flat = design[1] / (normal[1, 1] + 1e-30)
            a, b = (v - design[1] * (flat @ v) for v in (values, design[0]))
            correlation = float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-30))
            if correlation <= 0 or fit[0] <= 0:
                break
            step = -fit[2:] / fit[0]
            step /= max(1, abs(step).max())
            linear = step[2:].reshape(2, 2) / self.centre.max() if turning else np.zeros((2, 2))
            affine += affine[:, :2] @ np.column_stack([linear, step[:2] - linear @ self.centre])
            if abs(step).max() < 0.03:
                break
        return Match(
            affine,
            correlation,
            float(design[0] @ design[0] / (self.design[0] @ self.design[0] + 1e-30)),
        )

    def improve(self, image: np.ndarray, match: Match) -> Match:
        """With rotation, scale and shear too, if they fit clearly better."""
        if match.correlation > CLOSE_ENOUGH:
            return match
        turned = self.refine(image, match.affine, True)
        moved = abs(turned.affine[:, :2] - match.affine[:, :2]).max() * self.centre.max()
        gain = (turned.correlation**2 - match.correlation**2) / (1.001 - turned.correlation**2)
        if moved > 0.3 and turned.correlation > 0 and gain > 0.1 + 400 / self.points.shape[1]:
            return replace(turned, distinct=match.distinct)
        return match

    def match(self, image: np.ndarray, expected: np.ndarray) -> Match:
        """The best shift. On a repetitive scene the one nearest to `expected` wins a close call."""
        offsets, scores = self.peaks(image)
        if not len(scores) or scores[0] <= 0:
            return Match(shift_matrix(expected), 0.0)
        rivals = offsets[scores > 0.6 * scores[0]]
        distinct = len(rivals) == 1
        matches = [self.refine(image, shift_matrix(rivals[0]), False)]
        if matches[0].correlation > CLOSE_ENOUGH and np.hypot(*(rivals[0] - expected)) < 2.5:
            return replace(
                matches[0], distinct=True
            )  # no rival could fit much better, or lie nearer
        if not distinct:
            others = [*rivals[1:], expected]
            matches += [self.refine(image, shift_matrix(offset), False) for offset in others]
        least = min(m.cost for m in matches)
        close = [m for m in matches if m.cost <= least + 0.05]
        best = min(close, key=lambda m: float(np.hypot(*(m.affine[:, 2] - expected))))
        return replace(best, distinct=distinct)

    def match_turned(self, image: np.ndarray) -> Match:
        """Search the angles too. This is slow, so it is for images that did not match otherwise."""
        step, best = 3 / self.centre.max(), (0.0, shift_matrix(np.zeros(2)), False)
        for angle in np.arange(-WIDEST_TURN, WIDEST_TURN + step, step):
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            pivot = self.centre - turn @ self.centre
            offsets, scores = self.peaks(ndimage.affine_transform(image, turn, pivot, order=1))
            if len(scores) and scores[0] > best[0]:
                distinct = len(scores) == 1
                best = scores[0], np.column_stack([turn, pivot + turn @ offsets[0]]), distinct
        return replace(self.refine(image, best[1], True), distinct=best[2])


def shift_matrix(offset: np.ndarray) -> np.ndarray:
    return np.column_stack([np.eye(2), offset])
