"""Series of z-stacks whose focus drifts."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import napari_srhyper as sr
from napari_srhyper.measure.focus import focus_drift
from napari_srhyper.stacks.focus import cubic_weights, in_focus
from napari_srhyper.stacks.layout import Layout

SIZE, DEPTH, SKY = 48, 9, 20.0
BEADS = np.array(
    [(3.2, 10.3, 11.6), (4.0, 12.1, 35.2), (4.7, 24.4, 23.8), (3.6, 36.7, 12.2), (5.1, 35.5, 36.4)]
)
DRIFT = np.array([0, 0.2, 0.45, 0.6, 0.9, 1.1, 1.25, 1.5])


def z_stacks(drift, flux=2e4, axial=1.0, seed=0):
    """`(frame, z, y, x)` of a confocal microscope that bleaches, and the first without noise."""
    rng = np.random.default_rng(seed)
    shifts = rng.uniform(-1.5, 1.5, (len(drift), 2)) * (np.arange(len(drift)) > 0)[:, None]
    z, y, x = np.indices((DEPTH, SIZE, SIZE))
    clean = np.zeros((len(drift), *z.shape))
    for k, (dz, (dy, dx)) in enumerate(zip(drift, shifts, strict=True)):
        for depth, row, column in BEADS:
            squares = ((y + dy - row) ** 2 + (x + dx - column) ** 2) / 0.8**2
            bead = np.exp(-(squares + ((z - dz - depth) / axial) ** 2) / 2)
            clean[k] += 0.97**k * flux * bead / (2 * np.pi * 0.8**2)
    return rng.poisson(clean + SKY).astype(np.uint16), clean[0]


def totals(volume, factor):
    """`(bead, z)`."""
    corners = (BEADS[:, 1:].round().astype(int) - 4) * factor
    boxes = [volume[:, y : y + 9 * factor, x : x + 9 * factor] for y, x in corners]
    return np.sum(boxes, axis=(2, 3)) / factor**2


def test_beads_keep_their_light_and_their_depth():
    frames, truth = z_stacks(DRIFT)
    result = sr.reconstruct_stack(sr.Stack(frames, "TZYX"))
    found, wanted = totals(result.image - SKY, 2), totals(truth, 1)
    assert_allclose(found.sum(1), wanted.sum(1), rtol=0.03)
    assert_allclose(found @ np.arange(DEPTH) / found.sum(1), BEADS[:, 0], atol=0.08)
    assert_allclose(result.table["dz"][: len(DRIFT)], DRIFT, atol=0.05)
    assert any("focus drifts over 1.5 planes" in note for note in result.notes)
    assert result.planes[4,].used.all() and result.planes[DEPTH - 1,].used.sum() == 2


@pytest.mark.parametrize(("flux", "axial"), [(2e4, 1.0), (300, 1.0), (0, 1.0), (2e4, 1e3)])
def test_no_drift_is_found_in_steady_faint_empty_or_flat_stacks(flux, axial):
    frames, _ = z_stacks(0 * DRIFT, flux, axial)
    assert not focus_drift(lambda k: frames[k].astype("f4"), len(frames), 0).any()


def test_drift_is_from_the_reference_despite_hot_pixels():
    frames, _ = z_stacks(-DRIFT, 2e3)
    frames[..., ::7, ::5] += 3000
    found = focus_drift(lambda k: frames[k].astype("f4"), len(frames), 3)
    assert_allclose(found, DRIFT[3] - DRIFT, atol=0.1)


def test_planes_are_mixed_with_their_masks_variances_and_saturation():
    assert_allclose(cubic_weights(2.3, 6) @ np.arange(6) ** 2, 2.3**2)
    data = np.broadcast_to(np.arange(5.0)[:, None, None], (2, 5, 4, 4)).copy()
    mask = np.zeros(data.shape, bool)
    data[1, 3, 0, 0], mask[1, 3, 1, 1] = 9, True
    stack = sr.Stack(da.from_array(data), "TZYX", mask=mask, variance=np.ones_like(data))
    layout = Layout(stack, 0, focus={(): np.array([0, 0.5])})
    read = {name: np.asarray(a) for name, a in in_focus(layout, (2,), 9.0).items()}
    assert_allclose(read["data"][:, 2, 2], (2, 2.5))
    assert read["data"][1, 0, 0] == 9 and np.argwhere(read["mask"]).tolist() == [[1, 1, 1]]
    assert_allclose(read["variance"][:, 0, 0], (1, 0.640625))
