"""What most raw colour frames show around each cell: one range for each colour.

In one range for all, a plain red wall would be a chequerboard with every pixel at an extreme.
"""

from collections.abc import Callable
from copy import copy

import numpy as np

from napari_srhyper.data.filters import over_3x3
from napari_srhyper.data.patch import Patch

Consensus = tuple[np.ndarray, np.ndarray]


def colour_consensus(
    patch: Patch, witnesses: np.ndarray, of_grey: Callable[[Patch], Consensus]
) -> Consensus:
    """The `(frame, y, x)` middle of each pixel's own colour, and the largest `(y, x)` contrast.

    `of_grey` gives the consensus of a patch that holds only the `witnesses`.
    """
    found = []
    for colour in range(3):
        plane = copy(patch)
        plane.colours, plane.values = None, patch.values[witnesses]
        plane.valid = patch.valid[witnesses] & (patch.colours[witnesses] == colour)
        # Repeating pixels keeps their peaks. The two directions together keep their place.
        for frames, step in ((np.s_[::2], 1), (np.s_[1::2], -1)):
            _repeat_into_gaps(plane.values[frames], plane.valid[frames], step)
        found.append(of_grey(plane))
    middles, contrasts = zip(*found, strict=True)
    # Most frames miss a thin line in red, whose pixels lie two apart. They see it one cell on.
    return np.choose(patch.colours, middles), over_3x3(np.maximum, np.max(contrasts, axis=0))


def _repeat_into_gaps(values: np.ndarray, valid: np.ndarray, step: int) -> None:
    """In place: from the pixel before in the row, and then from that in the column."""
    for axes in ((0, 1, 2), (0, 2, 1)):
        lines, known = (a.transpose(axes)[..., ::step] for a in (values, valid))
        np.copyto(lines[..., 1:], lines[..., :-1], where=~known[..., 1:])
        known[..., 1:] |= known[..., :-1]
