"""Two last corrections to the adaptive image, which both move light within a few pixels."""

import numpy as np

from napari_srhyper.data.filters import binned, repeated
from napari_srhyper.model.stencils import smoothed
from napari_srhyper.restore.stretch import KNEE, Stretch

#: Light is moved within a Gaussian of this sigma, in input pixels.
REACH = 2.0
#: A dip is a ring only if there is this many times more light beside it.
RING_RATIO = 4
#: Light up to this many times the mean dip around it is part of the same ripple.
LOBE_RATIO = 2.5


def settle_flux(image: np.ndarray, missing: np.ndarray, stretch: Stretch, factor: int) -> None:
    """Fill dark rings, and add the light that is `missing` from each input-sized cell.

    A point between two output pixels can be fitted only with negative lobes, and neither the
    stretch nor weights that follow brightness conserve flux exactly. Both debts are settled in
    proportion to brightness above the sky, so sums follow the frames and no halo forms.
    """
    light, dips = np.maximum(image - stretch.sky, 0), np.maximum(stretch.floor - image, 0)
    near_light, near_dips = (smoothed(binned(a, factor), REACH) for a in (light, dips))
    # Where the frames themselves show dips beside the light, so may the image.
    usual_dips = smoothed(binned(stretch.span, factor), REACH) / KNEE
    dips *= repeated(near_light > RING_RATIO * near_dips + usual_dips, factor)
    lobes = np.minimum(light, LOBE_RATIO * smoothed(dips, 1.0))  # the rings' bright halves go too
    light -= lobes
    dips -= lobes
    shares = light + 0.2 * stretch.span
    debts = missing - binned(dips, factor)
    gains = smoothed(debts / smoothed(binned(shares, factor), REACH), REACH)
    image += dips + shares * repeated(gains, factor)
