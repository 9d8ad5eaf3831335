"""Put fitted positions on the reference frame's grid. The fit itself leaves the grid free."""

from dataclasses import replace

import numpy as np

from napari_srhyper.infer.terms import LINEAR_MAPS
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.parameters import Parameters


def anchored(parts: list[Parameters], reference: int, given: Motion) -> list[Parameters]:
    """On the grid where the `reference`-th frame of the first part lies as it was `given`.

    A camera turns and zooms, but only the air or a living specimen shears. As far as the frames
    shear, the reference frame's own turn and scale are such jitter too, and are not passed on.
    """
    fitted = parts[0]
    anchor, target = fitted.motion[[reference]], given[fitted.indices[[reference]]]
    found, known = (m.with_terms(3).coefficients for m in (fitted.motion, given[fitted.indices]))
    maps = np.einsum("kab,jab->kj", (found - known)[:, :, 1:3], LINEAR_MAPS) / 2
    if (spreads := maps.var(0)).max() > 0:
        shares = np.r_[np.minimum(spreads[2:].mean() / (spreads[:2] + 1e-30), 1), 1, 1]
        jitter = shares * (maps[reference] - maps.mean(0))
        anchor = anchor.with_terms(3)
        anchor.coefficients[0, :, 1:3] -= np.tensordot(jitter, LINEAR_MAPS, 1)
    return [replace(part, motion=part.motion.anchored(anchor, target)) for part in parts]
