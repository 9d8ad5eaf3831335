"""Raw colour frames in the dock."""

import numpy as np
from colour_bursts import colour_burst, picture


def test_previews_at_odd_pixels_and_full_runs_get_the_chosen_colours(viewer, quick, press):
    burst = colour_burst(picture(120), factor=1, count=6)
    viewer.add_image(burst.raw(2, "BGGR"), name="raw")
    viewer.add_shapes([[(2.6, 3.6), (40.4, 44.4)]], shape_type="rectangle")
    quick.inputs.settings.factor.value = 1
    wanted = burst.truth[3:41, 4:45].mean((0, 1))
    for mosaic, order in ((None, -1), ("BGGR", 1)):
        quick.inputs.settings.frames.mosaic.value = mosaic
        assert press(quick.preview.rectangle) == ""
        assert ("set the mosaic to BGGR" in quick.results.warnings.text()) == (mosaic is None)
        assert np.allclose(viewer.layers[-1].data.mean((0, 1))[::order], wanted, atol=2)
    assert press() == ""
    assert viewer.layers[-1].rgb and burst.error(viewer.layers[-1].data).max() < 10
    quick.inputs.settings.frames.mosaic.value = "none"
    assert press() == "" and not viewer.layers[-1].rgb
