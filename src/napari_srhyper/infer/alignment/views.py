"""The frames as the aligner sees them, binned and upright, and the way back to their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import filled, high_pass
from napari_srhyper.data.frames import Frames
from napari_srhyper.infer.alignment.features import WHITE_GAIN, band_pass
from napari_srhyper.model.motion import Motion, lattice

#: Frames are binned down to this size, but so that their shorter side keeps this many pixels.
LONGEST_SIDE, SHORTEST_SIDE = 256, 16
#: Coarser bins would not place a frame to a fraction of its own pixels.
LARGEST_BINNING = 4
#: Second differences over one pixel hold as much of a white pattern as those over two, and about
#: 0.6 times as much of the sharpest stars.
PIXEL_SHARP = 0.85
#: A pattern that can hold frames still makes their second differences correlate at least so much.
SHARED = 0.25
#: Frames are read about this many pixels at a time.
BATCH_PIXELS = 2**16


@dataclass(frozen=True)
class View:
    #: The frame's place in time.
    number: int
    #: Its `band_pass`, with all of its given motion undone but the shift.
    band: np.ndarray
    #: From the grid to the frame, as given, in binned pixels.
    given: np.ndarray


@dataclass(frozen=True)
class Views:
    """`start` holds the given positions of the frames at `indices`."""

    frames: Frames
    indices: np.ndarray
    start: Motion

    @cached_property
    def by(self) -> int:
        longer, shorter = max(self.frames.shape), min(self.frames.shape)
        return min(-(-longer // LONGEST_SIDE), shorter // SHORTEST_SIDE, LARGEST_BINNING) or 1

    @property
    def shape(self) -> np.ndarray:
        return np.array(self.frames.shape) // self.by

    def of(self, numbers: list[int]) -> Iterator[View]:
        """Small frames are read several at a time."""
        batch = max(BATCH_PIXELS // (self.frames.shape[0] * self.frames.shape[1]), 1)
        for first in range(0, len(numbers), batch):
            some = numbers[first : first + batch]
            yield from map(self._view, some, self._pixels(some), strict=True)

    def _view(self, k: int, pixels: np.ndarray) -> View:
        band, motion, by = band_pass(pixels, self.by), self.start[[k]], self.by
        if not motion.is_translation:
            cells = np.indices(band.shape).reshape(2, -1).T * by + (by - 1) / 2
            sources = (motion.to_frames(cells + motion.shifts)[0] - (by - 1) / 2) / by
            band = ndimage.map_coordinates(band, sources.T, order=1).reshape(band.shape)
        return View(k, band, -motion.shifts[0] / by)

    def _pixels(self, numbers: list[int]) -> list[np.ndarray]:
        corners = np.zeros((len(numbers), 2), int)
        crop = self.frames.read(self.indices[numbers], corners, self.frames.shape)
        return list(map(filled, crop.values, crop.valid, strict=True))

    def motion(self, affines: dict[int, np.ndarray], anchor: int) -> Motion:
        """From maps of a template to some views. The `anchor` and the others stay as given."""
        points, centre = lattice(self.frames.shape), (self.by * self.shape - 1) / 2
        some, maps = list(affines), np.array(list(affines.values()))
        centres = centre + self.start.shifts
        centres[some] += self.by * maps[:, :, 2]
        places, undo = self.start.to_grid(points), np.linalg.inv(maps[:, :, :2]).swapaxes(1, 2)
        places[some] = (places[some] - centres[some, None]) @ undo + centres[anchor]
        return Motion.from_points(points, places, self.frames.shape)

    def structure(self, view: View) -> float:
        """The share of its variance that white noise cannot account for."""
        noise = high_pass(self._pixels([view.number])[0]).var() / 1.25 * WHITE_GAIN / self.by**2
        return float(1 - noise / (view.band.var() + 1e-30))

    def share_sharp_pixels(self, first: View, second: View) -> bool:
        """Whether what two frames have at the same pixels is sharper than any optics draw."""
        a, b = self._pixels([first.number, second.number])
        near, far = (float(_bends(a, step) @ _bends(b, step)) for step in (1, 2))
        whole = np.linalg.norm(_bends(a, 1)) * np.linalg.norm(_bends(b, 1))
        return bool(near > max(PIXEL_SHARP * abs(far), SHARED * whole))


def _bends(image: np.ndarray, step: int) -> np.ndarray:
    """The second differences over `step` pixels along both axes, as one vector."""
    bends = (a[2 * step :] - 2 * a[step:-step] + a[: -2 * step] for a in (image, image.T))
    return np.concatenate([bend.ravel() for bend in bends])
