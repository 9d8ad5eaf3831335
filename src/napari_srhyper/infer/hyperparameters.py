"""Maximum-likelihood alpha and beta (Eqs. 16 and 17). Variances are 1 / beta.

Frames are scaled to a spread near 1 before they get here.
"""

from dataclasses import dataclass

import numpy as np

#: Noise-free or flat frames would send the estimates to infinity.
SMALLEST_VARIANCE = 1e-8
LARGEST_ALPHA = 1e12


@dataclass(frozen=True)
class Evidence:
    """What a solve says about the hyperparameters.

    The traces enter as degrees of freedom. Frame k's are `beta_k tr(Q⁻¹ W_k^T W_k)`, and since
    `tr(Q⁻¹ Q) = M`, their sum is `M - alpha tr(Q⁻¹ C^T C)`.
    """

    #: `|C f|²`, and the degrees of freedom of the same area
    roughness: float
    image_dof: float
    #: For each frame: `|g_k - W_k f|²`, degrees of freedom and number of pixels
    misfits: np.ndarray
    dof: np.ndarray
    pixels: np.ndarray


@dataclass(frozen=True)
class Constraints:
    """What the user fixed. Frames with equal `groups` share a beta."""

    groups: np.ndarray
    alpha: float | None = None
    variances: np.ndarray | None = None

    def __getitem__(self, frames: np.ndarray) -> Constraints:
        variances = None if self.variances is None else self.variances[frames]
        return Constraints(self.groups[frames], self.alpha, variances)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, values)[self.groups]

    def apply(
        self, count: float, roughness: float, misfits: np.ndarray, pixels: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """`count / roughness` and `misfits / pixels`, except where they are fixed or shared."""
        alpha = self.alpha or count / max(roughness, count / LARGEST_ALPHA)
        if self.variances is not None:
            return alpha, self.variances
        return alpha, np.maximum(self.pooled(misfits) / self.pooled(pixels), SMALLEST_VARIANCE)


def em_update(
    found: Evidence, alpha: float, variances: np.ndarray, size: int, given: Constraints
) -> tuple[float, np.ndarray]:
    """The papers' step for an image of `size` pixels: the old values on each left-hand side."""
    roughness = found.roughness + (size - found.image_dof) / alpha  # Eq. 16
    misfits = found.misfits + found.dof * variances  # Eq. 17
    return given.apply(size, roughness, misfits, found.pixels)
