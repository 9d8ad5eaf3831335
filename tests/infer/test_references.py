"""The parts of the inference, each against an independent reference."""

from dataclasses import replace

import numpy as np
import pytest
from simulated import photo, simulate, stars

import napari_srhyper as sr
from napari_srhyper.data.consensus import quantile_of_frames
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.infer.estimate import Estimate, step
from napari_srhyper.infer.solver import solve
from napari_srhyper.infer.term_fit import prior_variances
from napari_srhyper.infer.terms import TERMS, Derivatives
from napari_srhyper.model.grid import grid_of
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.priors.sar import sar_leverage


def solved(side, turned=False):
    burst = simulate(photo(200) / 100, count=5)
    motion = Motion.from_shifts(burst.shifts, burst.frames.shape[1:]).with_terms(3 if turned else 1)
    if turned:
        motion.coefficients[:, 0, 2] = np.linspace(0.05, 0.2, 5)
    parameters = Parameters.plain(np.arange(5), 2, 1.0, (sr.GaussianPSF(0.8),) * 5, motion)
    noise = replace(parameters.noise, variances=np.linspace(1, 3, 5) * 1e-3)
    parameters = replace(parameters, noise=noise, alpha=300.0)
    mask = np.random.default_rng(0).random(burst.frames.shape) < 0.1
    patch = Patch(Frames(burst.frames, mask), parameters, Regions.single((4, 5), (side, side)))
    return step(Estimate.start(patch, parameters))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("adaptive", [False, True])
def test_conjugate_gradients_agree_with_a_dense_solve(adaptive, turned):
    estimate = solved(6, turned)
    if adaptive:
        estimate = step(estimate.adapting())
    camera, prior, weights = estimate.camera, estimate.prior, estimate.diagonal
    grid = camera.grid
    pixels = np.eye(np.prod(grid.fine_shape), dtype="f4").reshape(-1, *grid.fine_shape)
    seen = np.array([camera.forward(grid.spectrum(p)).ravel() for p in pixels], float).T
    bends = np.array([grid.image(prior.precision(grid.spectrum(p))).ravel() for p in pixels])
    data = np.random.default_rng(1).normal(size=weights.shape).astype("f4")
    weighted = seen.T * weights.ravel()
    dense = np.linalg.solve(weighted @ seen + bends, weighted @ data.ravel())

    spectrum, predicted = solve(
        camera, weights.__mul__, prior, camera.adjoint(weights * data), 0, 600
    )
    inside, counts = estimate.patch.inside, weights > 0
    expected = inside(dense.reshape(grid.fine_shape))
    np.testing.assert_allclose(inside(grid.image(spectrum)), expected, atol=0.01 * expected.std())
    np.testing.assert_allclose(
        predicted[counts], (seen @ dense)[counts.ravel()], atol=0.01 * expected.std()
    )


@pytest.mark.parametrize("term", TERMS, ids=lambda term: term.name)
def test_each_jacobian_agrees_with_differences(term):
    estimate = solved(24, turned=term.name == "rotation")
    # So weak a prior makes the optics keep even a small difference in blur.
    estimate = estimate.at(replace(estimate.parameters, alpha=1e-6))
    values, valid = term.read(estimate.parameters), estimate.patch.valid[2]
    for value, column in enumerate(term.jacobian(Derivatives(estimate))):
        nudge = np.zeros(values.shape)
        nudge[2, value] = 2e-3
        less, more = (
            estimate.at(term.written(estimate.parameters, values + sign * nudge)).residuals[2]
            for sign in (-1, 1)
        )
        expected = ((less - more) / 4e-3)[valid]
        np.testing.assert_allclose(column[2][valid], expected, atol=0.02 * abs(expected).max())


@pytest.mark.parametrize("alpha", [1, 300, 3e4])
def test_the_leverage_table_agrees_with_the_exact_traces(alpha):
    parameters, grid = replace(solved(6).parameters, alpha=alpha), grid_of((48, 48), 2)
    prior = alpha * grid.laplacian**2
    variances = parameters.blocks(grid).posterior(prior, parameters.betas).variances()
    exact = grid.mean(1 - prior * variances) * 4
    assert sar_leverage(parameters).sum() == pytest.approx(exact, rel=0.05)


def test_a_term_that_only_scatters_by_its_errors_has_no_variance():
    rng, errors = np.random.default_rng(0), np.full((200, 2), 0.01)
    estimates = rng.normal(0, np.sqrt(np.add(errors, (0, 1))))
    variances = prior_variances(estimates, errors)
    assert not variances[:, 0].any()
    assert np.median(variances[:, 1]) == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize("count", [1, 3, 4, 7])
@pytest.mark.parametrize("share", [1 / 3, 0.5])
def test_quantiles_over_frames_agree_with_sorting(count, share):
    rng = np.random.default_rng(count)
    values, valid = rng.normal(size=(count, 5, 9)).astype("f4"), rng.random((count, 5, 9)) < 0.7
    found = quantile_of_frames(values, valid, share)
    for y, x in np.ndindex(5, 9):
        ordered = np.sort(values[:, y, x][valid[:, y, x]]).tolist() or [0]
        place = int(share * (len(ordered) - 1) + 1e-6)
        assert found[:, y, x].tolist() == [ordered[place], ordered[max(place - 1, 0)]]


@pytest.mark.parametrize("method", ["sar", "adaptive"])
@pytest.mark.parametrize("scene", [photo, stars])
def test_the_order_of_the_frames_does_not_matter(scene, method):
    burst, order = simulate(scene()), np.random.default_rng(0).permutation(10)
    burst.frames[3, 20:22, 30] += np.ptp(burst.frames)
    plain = burst.run(method=method)
    shuffled = burst.run(burst.frames[order], method=method, reference=int(order.argmin()))
    np.testing.assert_allclose(shuffled.shifts, plain.shifts[order], atol=1e-3)
    assert (shuffled.image - plain.image).std() < 0.15 * (plain.image - burst.truth).std()
