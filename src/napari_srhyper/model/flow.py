"""Local motion: what a frame's pixels are displaced by beyond its `Motion`, in input pixels.

    flow_k(y, x) = sum_ij c_kij cos_i(y) cos_j(x) + row_k(y) +- two_way

The first part is smooth, as in seeing, living tissue or a lens's distortion under dithering. The
others move a scanner's rows along x: each by itself, and alternate ones against each other.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

#: Half the shortest period of the smooth part, in input pixels.
FINEST = 6
#: The empty input pixels that a patch needs around it for local motion, beyond its usual pad.
ROOM = 4
#: A result gives the flow at every so many input pixels.
REPORT_STEP = 8


@dataclass(frozen=True, eq=False)
class Flow:
    """On the regions of one patch."""

    #: `(frame, 2, y, x)`: the sum of all parts, laid out like the patch's cells.
    field: np.ndarray
    #: `(region, frame, 2, i, j)`, and their prior variance as `(2, i, j)`.
    coefficients: np.ndarray
    power: np.ndarray
    #: `(region, frame, y, x)`, or 0.
    rows: np.ndarray | float
    two_way: float
    #: How far the field may still be from the truth.
    doubt: float


@lru_cache(maxsize=16)
def cosines(length: int) -> np.ndarray:
    """`(length, i)`, orthonormal."""
    orders = np.arange(length // FINEST + 1)
    table = np.cos(np.pi * np.outer(np.arange(length) + 0.5, orders) / length)
    return (table / np.linalg.norm(table, axis=0)).astype(np.float32)
