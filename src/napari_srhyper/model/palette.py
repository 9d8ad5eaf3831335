"""How red, green and blue vary together in a scene."""

from dataclasses import dataclass

import numpy as np

#: The share of a Bayer sensor's pixels that see each colour.
SHARES = np.array([0.25, 0.5, 0.25])
#: A grey scene, or an empty colour, would send a component's stiffness to infinity. This is far
#: enough to leave it nothing but its widest gradients, and within single precision.
STIFFEST = 1e5


@dataclass(frozen=True, eq=False)
class Palette:
    """The colours as mixtures of three independent components: `colours = mixing @ components`.

    The first component has most of the detail. It is the luminance of a daylight scene, and red in
    the light of hydrogen. With `S = diag(SHARES)`, `mixing.T @ S @ mixing` is the identity: on
    average over the mosaic, the sensor sees each component as a grey sensor sees its scene.
    """

    #: `(colour, component)`
    mixing: np.ndarray
    #: `(component,)`: each one's alpha over the first one's.
    stiffness: np.ndarray

    @classmethod
    def of(cls, covariance: np.ndarray) -> tuple[Palette, float]:
        """From the `(3, 3)` covariance of the colours' Laplacians. Also the first one's alpha."""
        root = np.sqrt(SHARES)
        variances, axes = np.linalg.eigh(covariance * np.outer(root, root))
        variances, axes = variances[::-1], axes[:, ::-1]
        axes = axes * np.where(root @ axes < 0, -1, 1)  # so that a star is bright, not dark
        stiffness = variances[0] / np.maximum(variances, variances[0] / STIFFEST)
        return cls(axes / root[:, None], stiffness), float(1 / variances[0])

    @classmethod
    def usual(cls) -> Palette:
        """Where a fit starts: colours whose details correlate by 0.9."""
        return cls.of(0.9 + 0.1 * np.eye(3))[0]

    def colours(self, components: np.ndarray) -> np.ndarray:
        """`(3, y, x)` images or spectra, from the components'."""
        return _mixed(self.mixing, components)

    def components(self, colours: np.ndarray) -> np.ndarray:
        """The inverse of `colours`."""
        return _mixed(self.mixing.T * SHARES, colours)

    def mean_squares(self, colours: np.ndarray) -> np.ndarray:
        """`(component, y, x)`: the squares of `colours`, averaged as each component has them."""
        return _mixed(self.mixing.T**2 * SHARES, np.square(colours))

    def on_components(self, forces: np.ndarray) -> np.ndarray:
        """The adjoint of `colours`, which takes gradients."""
        return _mixed(self.mixing.T, forces)

    def on_colours(self, forces: np.ndarray) -> np.ndarray:
        """The adjoint of `components`."""
        return _mixed(SHARES[:, None] * self.mixing, forces)


def _mixed(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    real = np.ascontiguousarray(planes).view(planes.real.dtype)
    mixed = matrix.astype(real.dtype) @ real.reshape(len(real), -1)
    return mixed.reshape(real.shape).view(planes.dtype)
