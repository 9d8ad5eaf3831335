"""What the image shows where the frames did not measure it."""

import numpy as np
from scipy import ndimage

from napari_srhyper.data.filters import over_3x3, repeated
from napari_srhyper.restore.stretch import enlarged

#: Gaps are bridged up to this many input pixels from the data. Beyond, the image is left flat.
BRIDGED = 2


def beyond_reach(seen: np.ndarray, factor: int) -> np.ndarray:
    """The output pixels that are too far from any `seen` cell to be interpolated."""
    for _ in range(BRIDGED):
        seen = over_3x3(np.logical_or, seen)
    return ~repeated(seen, factor)


def fill_craters(image: np.ndarray, saturated: np.ndarray, factor: int) -> None:
    """Raise each core to its rim, where `saturated`, the share of frames in each cell, is high.

    Sharpening a star whose top is cut off turns it into a ring.
    """
    from skimage.morphology import reconstruction  # slow to import, and seldom needed

    cores = enlarged(np.pad(saturated, 1), factor)[factor:-factor, factor:-factor] > 0.3
    cross = ndimage.generate_binary_structure(2, 1)
    for box in ndimage.find_objects(ndimage.label(cores)[0]):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        if not cores[box].all():
            flooded = np.where(cores[box], image[box].max(), image[box])
            image[box] = reconstruction(flooded, image[box], "erosion", cross)
