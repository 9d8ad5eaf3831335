import numpy as np
import pytest

from napari_srhyper.model.motion import Motion, terms


@pytest.mark.parametrize("count", [3, 6, 21])
def test_a_distortion_is_its_polynomial_and_is_undone(count):
    rng, shape = np.random.default_rng(0), (400, 500)
    motion = Motion(rng.normal(0, 1, (3, 2, count)), shape)
    points = rng.uniform(0, shape, (700, 2))
    expected = points + terms(points, shape, count) @ motion.coefficients.mT
    np.testing.assert_allclose(motion.to_grid(points), expected, atol=1e-9)
    np.testing.assert_allclose(motion.to_frames(expected), [points] * 3, atol=1e-4)
