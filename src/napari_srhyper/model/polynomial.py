"""Polynomial maps of many points, and their inverses."""

import numpy as np

from napari_srhyper.model.compiled import kernel, subroutine

#: The inverse is iterated until a run of points misses by less than this in all, in input pixels.
SETTLED, MOST_STEPS = 1e-3, 8
#: Points that are handled side by side, in vector registers.
RUN = 256


@kernel
def map_points(
    points: np.ndarray,
    table: np.ndarray,
    degree: int,
    centre: np.ndarray,
    unit: float,
    undo: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """`out[k] = p + sum_ij table[k, :, i, j] y^i x^j`, with `(y, x) = (p - centre) / unit`.

    `points` is `(frame or 1, n, 2)`. With `undo`, each frame's inverse Jacobian at the centre, they
    are mapped backwards instead.
    """
    given, found, scaled = np.empty((2, RUN)), np.empty((2, RUN)), np.empty((2, RUN))
    mapped, row = np.empty((2, RUN)), np.empty(RUN)
    for k in range(len(out)):
        for first in range(0, out.shape[1], RUN):
            count = min(RUN, out.shape[1] - first)
            for a in range(2):
                for n in range(RUN):
                    given[a, n] = points[min(k, len(points) - 1), first + min(n, count - 1), a]
                    found[a, n] = given[a, n] - (0.0 if undo is None else table[k, a, 0, 0])
            for _ in range(MOST_STEPS):
                for a in range(2):
                    for n in range(RUN):
                        scaled[a, n] = (found[a, n] - centre[a]) / unit
                for a in range(2):
                    _horner(table[k, a], degree, scaled, row, mapped[a])
                    for n in range(RUN):
                        mapped[a, n] += found[a, n]
                if undo is None or _improve(found, given, mapped, undo[k]) < SETTLED**2:
                    break
            for n in range(count):
                for a in range(2):
                    out[k, first + n, a] = mapped[a, n] if undo is None else found[a, n]


@subroutine
def _horner(
    table: np.ndarray, degree: int, scaled: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    out[:] = 0
    for i in range(degree, -1, -1):
        row[:] = table[i, degree - i]
        for j in range(degree - i - 1, -1, -1):
            for n in range(RUN):
                row[n] = row[n] * scaled[1, n] + table[i, j]
        for n in range(RUN):
            out[n] = out[n] * scaled[0, n] + row[n]


@subroutine
def _improve(found: np.ndarray, given: np.ndarray, mapped: np.ndarray, undo: np.ndarray) -> float:
    """One step towards the points that map to those `given`. Returns the sum of squared misses."""
    total = 0.0
    for n in range(RUN):
        down, across = given[0, n] - mapped[0, n], given[1, n] - mapped[1, n]
        found[0, n] += undo[0, 0] * down + undo[0, 1] * across
        found[1, n] += undo[1, 0] * down + undo[1, 1] * across
        total += down * down + across * across
    return total
