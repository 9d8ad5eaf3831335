import numpy as np
import pytest
from scipy import ndimage

import napari_srhyper as sr
from napari_srhyper.model.camera import Camera
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.low_pass import LowPass
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.model.optics import Optics
from napari_srhyper.model.stencils import bending_force, bends, bends_response, smoothed

PAD, SHAPE = 6, (8, 13)
GAINS = np.linspace(0.7, 1.1, 9)


def camera_and_offsets(factor, warped, widths):
    rng = np.random.default_rng(factor)
    offsets = rng.uniform(-0.9, 0.9, (len(widths), 2, *SHAPE) if warped else (len(widths), 2))
    grid = Grid((SHAPE[0] + 2 * PAD, SHAPE[1] + 2 * PAD), factor)
    optics = Optics([sr.GaussianPSF(w) for w in widths], factor)
    return Camera(grid, optics, offsets, GAINS[: len(widths)], PAD, SHAPE), offsets


@pytest.mark.parametrize("warped", [False, True])
@pytest.mark.parametrize("factor", [1, 2, 3, 8])
def test_adjoint(factor, warped):
    camera, _ = camera_and_offsets(factor, warped, [0.5, 0.9, 1.4])
    rng, grid = np.random.default_rng(0), camera.grid
    spectra = grid.spectrum(rng.normal(size=grid.fine_shape).astype("f4"))
    frames = rng.normal(size=(3, *SHAPE)).astype("f4")
    forward = np.vdot(camera.forward(spectra), frames)
    assert grid.dot(spectra, camera.adjoint(frames)) == pytest.approx(forward, rel=1e-3)


@pytest.mark.parametrize("warped", [False, True])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_wave_is_blurred_integrated_and_sampled_as_the_formula_says(factor, warped):
    widths = np.linspace(0.5, 1.2, 9)
    camera, offsets = camera_and_offsets(factor, warped, widths)
    f = np.array([7, 12]) / camera.grid.shape
    centres = (np.indices(camera.grid.fine_shape) + 0.5) / factor - 0.5
    scene = np.cos(2 * np.pi * np.tensordot(f, centres, 1)) * np.sinc(f / factor).prod()
    places = np.indices(SHAPE) + PAD + (offsets if warped else offsets[:, :, None, None])
    gains = GAINS * np.sinc(f).prod() * np.exp(-2 * (np.pi * widths / 2.3548) ** 2 * (f @ f))
    expected = gains[:, None, None] * np.cos(2 * np.pi * np.einsum("a,kayx->kyx", f, places))
    found = camera.forward(camera.grid.spectrum(scene.astype("f4")))
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_priors_stencils_have_their_adjoint_and_response():
    rng, grid = np.random.default_rng(0), Grid((9, 14), 1)
    image = rng.normal(size=grid.shape).astype("f4")
    response = bends_response(grid.fy[:, None], grid.fx, 0.2)
    expected = grid.image(grid.spectrum(image) * response)
    np.testing.assert_allclose(
        bending_force(image, 0.2, np.ones((4, 9, 14), "f4")), expected, atol=1e-3
    )
    strengths = rng.random((4, 9, 14), "f4")
    work = np.vdot(image, bending_force(image, 0.2, strengths))
    assert np.vdot(strengths, bends(image, 0.2)) == pytest.approx(work, 1e-4)
    assert smoothed(image, 5).mean() == pytest.approx(image.mean(), abs=1e-6)


def test_motion_holds_matrices_and_inverts_distortion():
    shape, points = (40, 70), lattice((40, 70))
    matrix = np.array([[[0.9, -0.3, 4], [0.3, 0.9, -2]]])
    motion = Motion.from_matrices(matrix, shape)
    np.testing.assert_allclose(
        motion.to_grid(points)[0], points @ matrix[0, :, :2].T + matrix[0, :, 2], atol=1e-9
    )
    assert motion.degrees[0] == pytest.approx(np.degrees(np.arctan2(0.3, 0.9)))
    bent = motion.to_grid(points) + 1e-5 * points[:, ::-1] ** 3
    np.testing.assert_allclose(
        Motion.from_points(points, bent, shape).to_frames(bent)[0], points, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (40, 50)])
def test_smoothing_is_a_periodic_gaussian(shape):
    image = np.random.default_rng(0).random(shape)
    expected = ndimage.gaussian_filter(image, 3.2, mode="wrap", radius=8)
    np.testing.assert_allclose(smoothed(image, 3.2), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(20, 27), (15, 24)])
def test_a_coarse_grid_carries_slow_waves_and_filters_symmetrically(shape):
    grid, rng = Grid(shape, 3), np.random.default_rng(0)
    low = LowPass(grid, 0.3)
    assert np.prod(low.grid.shape) < np.prod(grid.fine_shape) / 3

    def wave(size):
        return np.cos(2 * np.pi * np.tensordot(np.divide((-2, 3), size), np.indices(size), 1))

    coarse = low.grid.image(low.cut(grid.spectrum(wave(grid.fine_shape))))
    np.testing.assert_allclose(coarse / coarse[0, 0], wave(low.grid.shape), atol=1e-9)
    scale = rng.random(low.grid.shape)

    def scaled(spectrum):
        image, whole = low.grid.image(low.cut(spectrum), low.taper), np.zeros_like(spectrum)
        low.add(low.grid.spectrum(image * scale) * low.taper, whole)
        return whole

    a, b = grid.spectrum(rng.normal(size=(2, *grid.fine_shape)))
    assert grid.dot(a, scaled(b)) == pytest.approx(grid.dot(scaled(a), b))
