"""The Fourier blocks against the papers' equations, written out as dense matrices."""

import numpy as np
import pytest

import napari_srhyper as sr
from napari_srhyper.model.blocks import Blocks
from napari_srhyper.model.grid import Grid
from napari_srhyper.model.optics import Optics

CASES = [(1, (5, 4)), (2, (4, 6)), (2, (5, 3)), (3, (3, 5)), (3, (4, 4)), (4, (3, 4)), (5, (2, 3))]


def dense_camera(shape, factor, shift, fwhm):
    """W = D H B (Eq. 8), with the displacement as a band-limited shift."""
    axes = []
    for n, d in zip(shape, shift, strict=True):
        size = n * factor
        f = np.fft.fftfreq(size) * factor
        response = np.exp(2j * np.pi * f * d - 2 * (np.pi * fwhm * f) ** 2 / (8 * np.log(2)))
        response[2 * np.arange(size) == size] = 0
        blur = np.fft.ifft(response[:, None] * np.fft.fft(np.eye(size), axis=0), axis=0).real
        box = sum(np.roll(np.eye(size), u, axis=1) for u in range(factor)) / factor  # Eq. 4
        axes.append((box @ blur)[::factor])  # Eq. 5
    return np.kron(*axes)


def dense_laplacian(shape):
    identity = np.eye(shape[0] * shape[1]).reshape(-1, *shape)
    around = sum(np.roll(identity, step, axis) for step in (1, -1) for axis in (1, 2))
    return (identity - around / 4).reshape(len(identity), -1)


@pytest.mark.parametrize("own_blur", [False, True])
@pytest.mark.parametrize(("factor", "shape"), CASES)
def test_solve_and_traces_match_dense_algebra(factor, shape, own_blur):
    rng, count, alpha = np.random.default_rng(factor), 5, 0.3
    shifts, betas = rng.uniform(-2, 2, (count, 2)), rng.uniform(0.5, 3, count)
    widths = rng.uniform(0.3, 1.2, count) if own_blur else np.full(count, 0.6)
    frames, grid = rng.normal(size=(count, *shape)), Grid(shape, factor)
    cameras = [dense_camera(shape, factor, s, w) for s, w in zip(shifts, widths, strict=True)]
    laplacian = dense_laplacian(grid.fine_shape)
    q = alpha * laplacian.T @ laplacian + sum(
        b * w.T @ w for b, w in zip(betas, cameras, strict=True)
    )
    image = np.linalg.solve(q, np.einsum("k,kij,ki->j", betas, cameras, frames.reshape(count, -1)))

    optics = Optics([sr.GaussianPSF(w) for w in widths], factor, tolerance=1e-12)
    blocks = Blocks(grid, optics, shifts)
    posterior, observed = blocks.posterior(alpha * grid.laplacian**2, betas), blocks.observe(frames)
    spectrum = posterior.solve(blocks.adjoint(observed * betas[:, None]))

    np.testing.assert_allclose(grid.image(spectrum).ravel(), image, atol=1e-8)
    traces = [np.trace(np.linalg.solve(q, w.T @ w)) for w in cameras]
    np.testing.assert_allclose(blocks.frame_traces(posterior), traces, rtol=1e-7)
    assert grid.mean(posterior.variances()) == pytest.approx(np.diag(np.linalg.inv(q)).mean())
    misfits = ((frames.reshape(count, -1) - cameras @ image) ** 2).sum(1)
    np.testing.assert_allclose(blocks.energies(observed - blocks.forward(spectrum)), misfits)


@pytest.mark.parametrize(("factor", "shape"), [(2, (5, 6)), (3, (3, 5))])
def test_published_follows_the_papers_algorithm(factor, shape):
    rng, count = np.random.default_rng(0), factor**2
    fine = (shape[0] * factor, shape[1] * factor)
    phases = np.array(list(np.ndindex(factor, factor)))
    shifts = (phases + rng.uniform(-0.3, 0.3, phases.shape)) / factor  # Eq. 1
    cameras = np.array([dense_camera(shape, factor, s, 0.5) for s in shifts])
    c = dense_laplacian(fine)
    g = cameras @ rng.normal(size=fine).cumsum(0).cumsum(1).ravel() + rng.normal(
        5, 0.3, (count, len(cameras[0]))
    )
    f = g.reshape(factor, factor, *shape).transpose(2, 0, 3, 1).ravel()  # Eq. 10
    alpha, betas = f.size / np.sum((c @ f) ** 2), 1 / ((g - cameras @ f) ** 2).mean(1)
    iterations = -1
    while True:
        inverse = np.linalg.inv(
            alpha * c.T @ c + np.einsum("k,kij,kil->jl", betas, cameras, cameras)
        )
        before, f = f, inverse @ np.einsum("k,kij,ki->j", betas, cameras, g)  # Eq. 14
        iterations += 1
        if iterations and np.sum((f - before) ** 2) < 1e-6 * np.sum(before**2):
            break
        alpha = f.size / (np.sum((c @ f) ** 2) + np.trace(inverse @ c.T @ c))  # Eq. 16
        traces = np.einsum("kij,jl,kil->k", cameras, inverse, cameras)
        betas = g.shape[1] / (((g - cameras @ f) ** 2).sum(1) + traces)  # Eq. 17

    result = sr.reconstruct(
        g.reshape(count, *shape), factor, psf=sr.GaussianPSF(0.5), shifts=shifts, method="published"
    )
    assert result.iterations == iterations
    assert result.alpha == pytest.approx(alpha, rel=1e-4)
    np.testing.assert_allclose(result.noise_variance, 1 / betas, rtol=1e-4)
    np.testing.assert_allclose(result.image.ravel(), f, atol=1e-4)
