"""Read a blurred scene at the frames' pixel centres (the papers' D), and the adjoint.

The scene is a quintic O-MOMS spline (Blu, Thevenaz and Unser, 2001) on the output grid. Sample
`(k, y, x)` lies at output position `factor * (y, x) + start`. `start` is `(frame, 2)` for shifted
frames, where the spline's weights are shared and separable, and `(frame, 2, y, x)` for warped ones.
"""

from math import comb

import numpy as np
from numba import uint64
from numpy.polynomial import Polynomial

from napari_srhyper.model.compiled import kernel, subroutine
from napari_srhyper.model.octets import load, multiply_add, store

TAPS = 6
#: How many output pixels before and after a position the spline reads.
REACH = 3


def _tap_polynomials() -> np.ndarray:
    """`(power, tap)`: the weight of pixel `floor(p) - 2 + tap` in powers of `p - floor(p)`."""
    table = np.zeros((TAPS, TAPS))
    for tap in range(TAPS):
        pieces = [
            (-1) ** j * comb(6, j) * Polynomial([5 - tap - j, 1]) ** 5 for j in range(6 - tap)
        ]
        spline = sum(pieces, Polynomial([0])) / 120
        table[:, tap] = (spline + spline.deriv(2) / 33 + spline.deriv(4) / 7920).coef
    return table


TAP_POLYNOMIALS = _tap_polynomials().astype(np.float32)
OCTET_POLYNOMIALS = np.pad(TAP_POLYNOMIALS, ((0, 0), (0, 8 - TAPS)))
ZEROS = (np.float32(0),) * 8
#: The adjoint adds this many frames to a row of the scene at once, if they start in the same row.
GROUP = 4


def spline_response(cycles_per_output_pixel: np.ndarray) -> np.ndarray:
    """The blur of the spline itself, which the camera divides out."""
    squared = (2 * np.pi * cycles_per_output_pixel) ** 2
    return np.sinc(cycles_per_output_pixel) ** 6 * (1 - squared / 33 + squared**2 / 7920)


class ShiftedSampler:
    """Frames that are shifted as a whole."""

    def __init__(self, start: np.ndarray, factor: int, width: int) -> None:
        """`width` is the grid's, in input pixels."""
        whole = np.floor(start)
        self.first = (whole - 2).astype(np.int64)
        steps, phases = np.divmod(self.first[:, 1:] + np.arange(TAPS), factor)
        #: Where each tap's run starts, in a row that is sorted by phase.
        self.begin = (phases * width + steps).astype(np.uint64)
        self.taps = ((start - whole)[..., None] ** np.arange(TAPS) @ TAP_POLYNOMIALS).astype("f4")
        self.factor, self.order = factor, np.argsort(self.first[:, 0])

    def sample(self, scenes: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
        """Add to `out[k]` the `(rank, Y, X)` scenes, mixed by `shares[:, k]`."""
        for scene, share in zip(scenes, shares, strict=True):
            _sample_shifted(scene, self.first, self.begin, self.taps, share, self.factor, out)

    def spread(self, values: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
        """The adjoint of `sample`, into zeroed scenes."""
        for scene, share in zip(out, shares, strict=True):
            _spread_shifted(
                values, self.order, self.first, self.begin, self.taps, share, self.factor, scene
            )


class WarpedSampler:
    """Frames in which every pixel has its own position.

    That is slow, so where frames differ in blur the scenes are mixed first, and read only once.
    """

    def __init__(self, start: np.ndarray, factor: int) -> None:
        self.start, self.factor = start.astype(np.float32), factor

    def sample(self, scenes: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
        scenes = np.ascontiguousarray(scenes, np.float32)
        for start, share, frame in zip(self.start, shares.T, out, strict=True):
            if len(scenes) == 1:
                _visit_warped(scenes[0], start, self.factor, frame, False)
                frame *= share
            else:
                mixed = np.einsum("r,ryx->yx", share, scenes)
                _visit_warped(mixed, start, self.factor, frame, False)

    def spread(self, values: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
        for start, share, frame in zip(self.start, shares.T, values, strict=True):
            if len(out) == 1:
                _visit_warped(out[0], start, self.factor, frame * share, True)
            else:
                _visit_warped(scene := np.zeros_like(out[0]), start, self.factor, frame, True)
                out += share[:, None, None] * scene


# In the shifted kernels each row is sorted by phase, so that every tap is a contiguous run.
# Unsigned indices spare numba its test for negative ones, which would stop vectorisation.


@subroutine
def _six(taps: np.ndarray) -> tuple[float, ...]:
    """A copy that stays in registers."""
    return taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]


@kernel
def _sample_shifted(
    scene: np.ndarray,
    first: np.ndarray,
    begin: np.ndarray,
    taps: np.ndarray,
    shares: np.ndarray,
    factor: int,
    out: np.ndarray,
) -> None:
    rows, length = scene.shape
    run = length // factor
    by_phase = np.empty((rows, length), np.float32)
    for row in range(rows):
        for phase in range(factor):
            for x in range(run):
                by_phase[row, uint64(phase * run + x)] = scene[row, uint64(x * factor + phase)]
    count, height, width = out.shape
    line = np.empty(length, np.float32)
    for y in range(height):
        for k in range(count):
            top = first[k, 0] + y * factor
            down, across = _six(taps[k, 0]), _six(taps[k, 1])
            at, share = _six(begin[k]), shares[k]
            for x in range(length):
                value = np.float32(0)
                for t in range(TAPS):
                    value += down[t] * by_phase[uint64(top + t), x]
                line[x] = value
            for x in range(width):
                value = np.float32(0)
                for t in range(TAPS):
                    value += across[t] * line[at[t] + uint64(x)]
                out[k, y, x] += share * value


@kernel
def _spread_shifted(
    values: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
    begin: np.ndarray,
    taps: np.ndarray,
    shares: np.ndarray,
    factor: int,
    scene: np.ndarray,
) -> None:
    rows, length = scene.shape
    run = length // factor
    count, height, width = values.shape
    lines, weights = np.zeros((GROUP, length), np.float32), np.zeros((TAPS, GROUP), np.float32)
    for y in range(height):
        waiting = 0
        for i in range(count):
            k = order[i]
            for x in range(length):
                lines[waiting, x] = 0
            for t in range(TAPS):
                weight, at = taps[k, 1, t] * shares[k], begin[k, t]
                for x in range(width):
                    lines[waiting, at + uint64(x)] += weight * values[k, y, x]
                weights[t, waiting] = taps[k, 0, t]
            waiting += 1
            if waiting < GROUP and i + 1 < count and first[order[i + 1], 0] == first[k, 0]:
                continue
            for t in range(TAPS):
                row = uint64(first[k, 0] + y * factor + t)
                down = weights[t, 0], weights[t, 1], weights[t, 2], weights[t, 3]
                for x in range(length):
                    value = scene[row, x]
                    for j in range(GROUP):
                        value += down[j] * lines[j, x]
                    scene[row, x] = value
                weights[t, 1] = weights[t, 2] = weights[t, 3] = 0
            waiting = 0
    for y in range(rows):
        for x in range(length):
            lines[0, x] = scene[y, x]
        for phase in range(factor):
            for x in range(run):
                scene[y, uint64(x * factor + phase)] = lines[0, uint64(phase * run + x)]


@kernel
def _visit_warped(
    scene: np.ndarray, start: np.ndarray, factor: int, frame: np.ndarray, adjoint: bool
) -> None:
    """Each loop over a row is kept short, so that the processor can overlap its turns.

    An octet's last two taps are zero. They may reach into the next row, and the camera leaves one.
    """
    (height, width), length = frame.shape, scene.shape[1]
    taps, corners = np.empty((2, width, 8), np.float32), np.empty(width, np.int64)
    fractions = np.empty((2, width), np.float32)
    for y in range(height):
        for x in range(width):
            row, column = np.int32(start[0, y, x]), np.int32(start[1, y, x])
            corners[x] = (row + y * factor - 2) * length + column + x * factor - 2
            fractions[0, x] = start[0, y, x] - np.float32(row)
            fractions[1, x] = start[1, y, x] - np.float32(column)
        for axis in range(2):
            for x in range(width):
                octet = load(OCTET_POLYNOMIALS, 8 * (TAPS - 1))
                for power in range(TAPS - 2, -1, -1):
                    octet = multiply_add(
                        fractions[axis, x], octet, load(OCTET_POLYNOMIALS, 8 * power)
                    )
                store(taps, 8 * (axis * width + x), octet)
        if adjoint:
            # Neighbouring pixels write to the same places, and would wait for each other.
            for first in range(4):
                for turn in range((width - first + 3) // 4):
                    x = first + 4 * turn
                    across = multiply_add(frame[y, x], load(taps, 8 * (width + x)), ZEROS)
                    corner = corners[x]
                    for t in range(TAPS):
                        at = corner + t * length
                        store(scene, at, multiply_add(taps[0, x, t], across, load(scene, at)))
        else:
            for x in range(width):
                line = ZEROS
                for t in range(TAPS):
                    line = multiply_add(taps[0, x, t], load(scene, corners[x] + t * length), line)
                store(taps, 8 * x, line)
            for x in range(width):
                value = np.float32(0)
                for t in range(TAPS):
                    value += taps[0, x, t] * taps[1, x, t]
                frame[y, x] = value
