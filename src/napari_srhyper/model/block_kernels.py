"""Algebra on many small Hermitian blocks at once.

Real and imaginary parts are kept apart and the innermost loops run over `LANES` frequencies, so
that they compile to vector instructions. Entry (a, b), b <= a, is at `a * (a + 1) / 2 + b`.
"""

import numpy as np

from napari_srhyper.model.compiled import kernel
from napari_srhyper.model.grid import LANES


@kernel
def invert_blocks(
    transfer: np.ndarray, coupling: np.ndarray, prior: np.ndarray, lift: float, out: np.ndarray
) -> None:
    """Build `diag(prior) + diag(conj h) T diag(h)` and invert it, in double precision."""
    chunks, rank, size, _ = transfer.shape
    entries = out.shape[1]
    q = np.empty((entries, 2, LANES))
    h = np.empty((rank, size, 2, LANES))
    column = np.empty((size, 2, LANES))
    scale = np.empty(LANES)
    for chunk in range(chunks):
        for r in range(rank):
            for a in range(size):
                for i in range(LANES):
                    h[r, a, 0, i] = transfer[chunk, r, a, i].real
                    h[r, a, 1, i] = transfer[chunk, r, a, i].imag
        for a in range(size):
            for b in range(a + 1):
                e = a * (a + 1) // 2 + b
                for i in range(LANES):
                    q[e, 0, i] = q[e, 1, i] = 0.0
                for r in range(rank):
                    for s in range(rank):
                        t_re, t_im = coupling[r, a, s, b].real, coupling[r, a, s, b].imag
                        for i in range(LANES):
                            re = h[r, a, 0, i] * h[s, b, 0, i] + h[r, a, 1, i] * h[s, b, 1, i]
                            im = h[r, a, 0, i] * h[s, b, 1, i] - h[r, a, 1, i] * h[s, b, 0, i]
                            q[e, 0, i] += re * t_re - im * t_im
                            q[e, 1, i] += re * t_im + im * t_re
            e = a * (a + 3) // 2
            for i in range(LANES):
                q[e, 0, i] = q[e, 0, i] * lift + prior[chunk, a, i]
        # Sweeping every pivot (Gauss-Jordan on one triangle) leaves minus the inverse.
        for pivot in range(size):
            for a in range(size):
                e = max(a, pivot) * (max(a, pivot) + 1) // 2 + min(a, pivot)
                sign = 1.0 if a > pivot else -1.0
                for i in range(LANES):
                    column[a, 0, i], column[a, 1, i] = q[e, 0, i], sign * q[e, 1, i]
                    q[e, 0, i] = q[e, 1, i] = 0.0
            for i in range(LANES):
                scale[i] = 1.0 / column[pivot, 0, i]
                column[pivot, 0, i], column[pivot, 1, i] = -1.0, 0.0
            for a in range(size):
                for b in range(a + 1):
                    e = a * (a + 1) // 2 + b
                    for i in range(LANES):
                        re, im = column[a, 0, i] * scale[i], column[a, 1, i] * scale[i]
                        b_re, b_im = column[b, 0, i], column[b, 1, i]
                        q[e, 0, i] -= re * b_re + im * b_im
                        q[e, 1, i] -= im * b_re - re * b_im
        for e in range(entries):
            for i in range(LANES):
                out[chunk, e, 0, i], out[chunk, e, 1, i] = -q[e, 0, i], -q[e, 1, i]


@kernel
def multiply_blocks(
    blocks: np.ndarray, place: np.ndarray, sign: np.ndarray, spectrum: np.ndarray, out: np.ndarray
) -> None:
    """Multiply each group of aliases in a flattened half spectrum by its block."""
    chunks, size, _ = place.shape
    given = np.empty((size, 2, LANES), blocks.dtype)
    total = np.empty((2, LANES), blocks.dtype)
    signs = np.ones(2, blocks.dtype)
    signs[1] = -1
    for chunk in range(chunks):
        for a in range(size):
            for i in range(LANES):
                value = spectrum[place[chunk, a, i]]
                given[a, 0, i], given[a, 1, i] = value.real, value.imag * sign[chunk, a, i]
        for a in range(size):
            for i in range(LANES):
                total[0, i] = total[1, i] = 0
            for b in range(size):
                e = max(a, b) * (max(a, b) + 1) // 2 + min(a, b)
                flip = signs[int(b > a)]
                for i in range(LANES):
                    re, im = blocks[chunk, e, 0, i], blocks[chunk, e, 1, i] * flip
                    b_re, b_im = given[b, 0, i], given[b, 1, i]
                    total[0, i] += re * b_re - im * b_im
                    total[1, i] += re * b_im + im * b_re
            for i in range(LANES):
                out[place[chunk, a, i]] = complex(total[0, i], total[1, i] * sign[chunk, a, i])
