"""The camera operator of a sensor whose pixels each see one colour."""

from typing import Any

import numpy as np

from napari_srhyper.model.camera import Camera


class MosaicCamera(Camera):
    """`frames = sum_c sees[c] * W scene[c]`. Spectra are `(colour, fy, fx)`.

    `colours` is `(frame, y, x)`: each pixel's c.
    """

    def __init__(self, colours: np.ndarray, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sees = [colours == c for c in range(3)]

    def forward(self, spectrum: np.ndarray) -> np.ndarray:
        frames = np.zeros((self.count, *self.shape), np.float32)
        for sees, colour in zip(self.sees, spectrum, strict=True):
            seen = super().forward(colour)
            seen *= sees
            frames += seen
        return frames

    def adjoint(self, frames: np.ndarray) -> np.ndarray:
        return np.array([Camera.adjoint(self, frames * sees) for sees in self.sees])
