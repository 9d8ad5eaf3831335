"""Where each frame's pixels lie on the output's grid of input-sized pixels."""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.model.polynomial import map_points

Shape = tuple[int, int]
MAX_DEGREE = 5
#: Powers of (y, x), lowest degree first: 1, y, x, y², yx, x², ...
POWERS = np.array([(n - j, j) for n in range(MAX_DEGREE + 1) for j in range(n + 1)])
NEGLIGIBLE_PIXELS = 1e-3
#: Frames with fewer effective sub-pixel phases than this all sample the same places.
DISTINCT_PHASES = 1.15


@dataclass(frozen=True, eq=False)
class Motion:
    """Frame k's pixel p sees what an unshifted frame sees at `p + displacement_k(p)`.

    The displacement is a polynomial in p, measured from the frame's centre in units of half its
    longer side. `coefficients` is `(frame, 2, term)`, in input pixels: one term is a shift, three
    are an affine map, and more describe distortion.
    """

    coefficients: np.ndarray
    shape: Shape
    #: Do not check it against the frames, since it was measured on a clearer channel.
    certain: bool = False

    @classmethod
    def from_shifts(cls, shifts: np.ndarray, shape: Shape) -> Motion:
        """From `(frame, 2)` shifts (dy, dx)."""
        return cls(np.array(shifts, float)[:, :, None], shape)

    @classmethod
    def from_matrices(cls, matrices: np.ndarray, shape: Shape) -> Motion:
        """From `(frame, 2 or 3, 3)` affine matrices that take a frame's (y, x, 1) to the grid."""
        corners = np.array([(0, 0), (0, shape[1]), (shape[0], 0), shape], float)
        mapped = corners @ matrices[:, :2, :2].transpose(0, 2, 1) + matrices[:, None, :2, 2]
        return cls.from_points(corners, mapped, shape)

    @classmethod
    def from_points(cls, points: np.ndarray, mapped: np.ndarray, shape: Shape) -> Motion:
        """The simplest motion that takes `(n, 2)` frame `points` to `(frame, n, 2)` `mapped`."""
        moves = mapped - points
        for degree in range(MAX_DEGREE + 1):
            basis = terms(points, shape, (degree + 1) * (degree + 2) // 2)
            fitted = np.linalg.pinv(basis) @ moves
            if abs(basis @ fitted - moves).max() < NEGLIGIBLE_PIXELS:
                break
        fitted[abs(fitted) < 1e-10] = 0  # rounding
        return cls(fitted.transpose(0, 2, 1), shape)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __getitem__(self, frames: slice | np.ndarray | list[int]) -> Motion:
        return Motion(self.coefficients[frames], self.shape)

    @property
    def shifts(self) -> np.ndarray:
        """`(frame, 2)`: the displacement of each frame's centre."""
        return self.coefficients[:, :, 0]

    @property
    def is_translation(self) -> bool:
        return not self.coefficients[:, :, 1:].any()

    @property
    def linear(self) -> np.ndarray:
        """`(frame, 2, 2)`: the rotation, scale and shear at each frame's centre."""
        return np.eye(2) + self.with_terms(3).coefficients[:, :, 1:3] / (max(self.shape) / 2)

    @property
    def degrees(self) -> np.ndarray:
        """Each frame's rotation, from the y axis towards the x axis."""
        m = self.linear
        return np.degrees(np.arctan2(m[:, 1, 0] - m[:, 0, 1], m[:, 0, 0] + m[:, 1, 1]))

    def with_terms(self, count: int) -> Motion:
        """The same motion with at least `count` terms."""
        missing = max(count - self.coefficients.shape[2], 0)
        return Motion(np.pad(self.coefficients, ((0, 0), (0, 0), (0, missing))), self.shape)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """Where `(n, 2)` or `(frame, n, 2)` frame points land: `(frame, n, 2)`."""
        if self.coefficients.shape[2] <= 3:
            linear, centre = self.linear, (np.array(self.shape) - 1) / 2
            return (
                points @ linear.swapaxes(1, 2) + (self.shifts + centre - linear @ centre)[:, None]
            )
        return self._mapped(points, None)

    def _mapped(self, points: np.ndarray, undo: np.ndarray | None) -> np.ndarray:
        table = np.zeros((len(self), 2, MAX_DEGREE + 1, MAX_DEGREE + 1))
        powers = POWERS[: self.coefficients.shape[2]]
        table[:, :, powers[:, 0], powers[:, 1]] = self.coefficients
        points = np.array(points, float, order="C", ndmin=3, copy=None)
        out, centre = np.empty((len(self), *points.shape[1:])), (np.array(self.shape) - 1) / 2
        map_points(points, table, int(powers.max()), centre, max(self.shape) / 2, undo, out)
        return out

    def to_frames(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `to_grid`."""
        if self.is_translation:
            return points - self.shifts[:, None]
        return self._mapped(points, np.linalg.inv(self.linear))

    def anchored(self, anchor: Motion, target: Motion) -> Motion:
        """On the grid where a frame that now lies at `anchor` lies at `target`."""
        if self.is_translation and anchor.is_translation and target.is_translation:
            return Motion.from_shifts(self.shifts - anchor.shifts + target.shifts, self.shape)
        points = lattice(self.shape)
        mapped = self.to_grid(points)
        inside = anchor.to_frames(mapped.reshape(-1, 2))
        return Motion.from_points(points, target.to_grid(inside).reshape(mapped.shape), self.shape)


def terms(points: np.ndarray, shape: Shape, count: int) -> np.ndarray:
    """The first `count` monomials at `(..., 2)` frame points: `(..., count)`."""
    scaled = (points - (np.array(shape) - 1) / 2) / (max(shape) / 2)
    columns = np.ones((count, *scaled.shape[:-1]))
    for column, powers in zip(columns, POWERS.tolist(), strict=False):
        for axis in (0, 1):
            for _ in range(powers[axis]):
                column *= scaled[..., axis]
    return np.moveaxis(columns, 0, -1)


def lattice(shape: Shape, count: int = 9) -> np.ndarray:
    """`(count², 2)` points spread evenly over a frame, corners included."""
    axes = [np.linspace(0, n - 1, count) for n in shape]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def phase_coverage(motion: Motion, factor: int) -> float:
    """The effective number of distinct sub-pixel phases, over the `factor²` that are needed."""
    points = lattice(motion.shape, 1 if motion.is_translation else 3).round()
    shifts = (motion.to_grid(points) - points).swapaxes(0, 1)
    phases = np.exp(2j * np.pi * shifts @ np.indices((factor, factor)).reshape(2, -1))
    coupling = phases.conj().swapaxes(1, 2) @ phases / len(motion)
    return float(np.mean(factor**2 / (abs(coupling) ** 2).sum((1, 2))))


def is_undithered(motion: Motion) -> bool:
    """Whether the frames differ by whole pixels at most."""
    return 4 * phase_coverage(motion, 2) < DISTINCT_PHASES
