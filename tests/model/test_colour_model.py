"""The mosaic camera, the palette and the colour priors, against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from colour_bursts import filters
from numpy.testing import assert_allclose, assert_array_equal

from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.infer.estimate import Estimate, step
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.palette import SHARES, Palette
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.colour import ColourSarPrior

COVARIANCE = np.array([[2.0, 1.1, 0.5], [1.1, 1.0, 0.6], [0.5, 0.6, 0.7]])


def raw_patch(size, count, covariance=COVARIANCE, corners=((1, 2),), turn=0.0):
    rng, shape = np.random.default_rng(0), (size + 8, size + 8)
    coefficients = np.zeros((count, 2, 3))
    coefficients[:, :, 0] = rng.uniform(-1, 1, (count, 2))
    coefficients[:, 0, 2] = turn * rng.normal(size=count)
    plain = Parameters.plain(np.arange(count), 1, 1.0, (None,) * count, Motion(coefficients, shape))
    palette, alpha = Palette.of(covariance)
    parameters = replace(plain, palette=palette, alpha=alpha)
    parameters = replace(parameters, noise=replace(parameters.noise, has_outliers=False))
    frames = RawFrames.of(Frames(rng.normal(size=(count, *shape))), "GBRG")
    regions = Regions(np.array(corners), (size, size), np.ones(len(corners)))
    return Patch(frames, parameters, regions), parameters


def test_the_palette_whitens_both_the_covariance_and_the_sensor():
    palette, alpha = Palette.of(COVARIANCE)
    assert_allclose(palette.mixing / (alpha * palette.stiffness) @ palette.mixing.T, COVARIANCE)
    assert_allclose(palette.mixing.T * SHARES @ palette.mixing, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("turn", [0, 0.3])
@pytest.mark.parametrize("corners", [[(1, 2)], [(2, 2), (3, 1)]])
@pytest.mark.parametrize("size", [10, 11])
def test_the_camera_sees_each_pixel_s_colour_and_has_its_adjoint(size, corners, turn):
    patch, parameters = raw_patch(size, 4, corners=corners, turn=turn)
    camera, grid, rng = patch.camera(parameters), patch.grid, np.random.default_rng(1)
    flat = np.arange(3, dtype="f4")[:, None, None] * np.ones(grid.fine_shape, "f4")
    pixels = patch.pixels(*np.nonzero(patch.valid))
    seen = camera.forward(grid.spectrum(flat))[patch.valid]
    assert_array_equal(seen.round(3), filters("GBRG", patch.frames.shape)[*pixels.T])
    scene = grid.spectrum(rng.normal(size=flat.shape).astype("f4"))
    frames = rng.normal(size=patch.values.shape).astype("f4")
    wanted = np.vdot(camera.forward(scene), frames)
    assert grid.dot(scene, camera.adjoint(frames)) == pytest.approx(wanted, rel=1e-3)


def dense(patch, parameters, covariance):
    """W for the valid pixels, and Q."""
    grid, camera = patch.grid, patch.camera(parameters)
    count = np.prod(grid.fine_shape)
    units = np.eye(3 * count, dtype="f4").reshape(-1, 3, *grid.fine_shape)
    w = np.array([camera.forward(grid.spectrum(unit))[patch.valid] for unit in units], float).T
    bends = grid.image(grid.spectrum(units[:count, 0]), grid.laplacian).reshape(count, count)
    return w, w.T @ w + np.kron(np.linalg.inv(covariance), bends @ bends)


def test_the_solve_is_the_dense_one():
    patch, parameters = raw_patch(6, 5)
    w, q = dense(patch, parameters, COVARIANCE)
    solved = step(Estimate.start(patch, parameters), most_steps=300, tolerance=1e-10)
    wanted = np.linalg.solve(q, w.T @ patch.values[patch.valid]).reshape(3, *patch.grid.fine_shape)
    image = patch.grid.image(solved.spectrum)
    assert_allclose(patch.inside(image), patch.inside(wanted), atol=5e-3)


@pytest.mark.parametrize("covariance", [20 * COVARIANCE, np.diag([100, 0.01, 0.01])])
def test_each_colour_s_leverage_is_the_hat_matrix_s(covariance):
    patch, parameters = raw_patch(12, 8, covariance)
    w, q = dense(patch, parameters, covariance)
    exact, inner = np.zeros(patch.valid.shape), np.s_[:, 3:-3, 3:-3]
    exact[patch.valid] = np.einsum("pi,ip->p", w, np.linalg.solve(q, w.T))
    ours = ColourSarPrior.of(patch, parameters).leverage()
    for colour in range(3):
        own = patch.colours[inner] == colour
        assert ours[inner][own].mean() == pytest.approx(
            exact[inner][own].mean(), rel=0.15, abs=0.01
        )
