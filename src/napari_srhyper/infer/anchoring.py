"""Put fitted positions on the reference frame's grid. The fit itself leaves the grid free."""

from dataclasses import replace

import numpy as np

from napari_srhyper.infer.terms import LINEAR_MAPS
from napari_srhyper.model.flow import ROOM
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.parameters import Parameters

#: A turn or a zoom is the camera's if it scatters this many times as much as the shears.
JITTER = 3.0


def without_jitter(found: Motion, given: Motion) -> Motion:
    """Without the turns, zooms and shears that are only the trace of local motion.

    Those scatter no more than the shears do, which no camera makes, and a flow can take them over.
    """
    maps = _linear_maps(found, given)
    spreads = maps.var(0)
    is_jitter = (spreads <= JITTER**2 * spreads[2:].mean()) & (np.ptp(maps, axis=0) < ROOM)
    if is_jitter.all():
        coefficients = given.coefficients.copy()
        coefficients[:, :, 0] = found.shifts
        return Motion(coefficients, found.shape)
    steady = found.with_terms(3)
    steady.coefficients[:, :, 1:3] -= np.tensordot(maps * is_jitter, LINEAR_MAPS, 1)
    return steady


def _linear_maps(found: Motion, given: Motion) -> np.ndarray:
    """`(frame, 4)`: how much of each of the `LINEAR_MAPS` was found beyond what was given."""
    more, known = (m.with_terms(3).coefficients[:, :, 1:3] for m in (found, given))
    return np.einsum("kab,jab->kj", more - known, LINEAR_MAPS) / 2


def anchored(parts: list[Parameters], reference: int, given: Motion) -> list[Parameters]:
    """On the grid where the `reference`-th frame of the first part lies as it was `given`.

    A camera turns and zooms, but only the air or a living specimen shears. As far as the frames
    shear, the reference frame's own turn and scale are such jitter too, and are not passed on.
    """
    fitted = parts[0]
    anchor, target = fitted.motion[[reference]], given[fitted.indices[[reference]]]
    maps = _linear_maps(fitted.motion, given[fitted.indices])
    if (spreads := maps.var(0)).max() > 0:
        shares = np.r_[np.minimum(spreads[2:].mean() / (spreads[:2] + 1e-30), 1), 1, 1]
        jitter = shares * (maps[reference] - maps.mean(0))
        anchor = anchor.with_terms(3)
        anchor.coefficients[0, :, 1:3] -= np.tensordot(jitter, LINEAR_MAPS, 1)
    return [replace(part, motion=part.motion.anchored(anchor, target)) for part in parts]
