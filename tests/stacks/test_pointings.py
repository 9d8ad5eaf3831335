"""Pointings that hardly overlap, and exposures that differ many times."""

import numpy as np
import pytest
from dithers import FOUR_POINT, SKY, exposed, fluxes_in, spaced_stars, star_frames, with_cosmic_rays
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks.stack import Exposure

SIZE, STEP = 100, 80
POINTINGS = np.array([(0, 0), (0.3, STEP), (STEP, 0.2), (STEP + 0.4, STEP - 0.3)])


def mosaic(step, dithers, gains=(1, 1, 1, 1), skies=(0, 0, 0, 0), errors=0.0, hits=0.0):
    """A 2 x 2 mosaic with 20% overlap. `errors` are those of each pointing's WCS."""
    rng = np.random.default_rng(0)
    places, fluxes = spaced_stars(SIZE + STEP, step, (1e5,), rng)
    shifts = (POINTINGS[:, None] + FOUR_POINT[:dithers]).reshape(-1, 2)
    gains, skies = (np.repeat(a, dithers)[:, None, None] for a in (gains, skies))
    frames = exposed(gains * star_frames(places, fluxes, shifts, SIZE, 1.4) + skies, rng)
    stated = shifts + np.repeat(np.broadcast_to(errors, (4, 2)), dithers, 0)
    exposures = tuple(Exposure(wcs=sky_wcs((SIZE, SIZE), dither=shift)) for shift in stated)
    stack = sr.Stack(with_cosmic_rays(frames, hits, rng), "IYX", exposures=exposures)
    result = sr.reconstruct_stack(stack, method="linear", extent="union").first
    assert result.used.all()
    return result, shifts, places - result.origin


def test_pointings_are_tied_in_flux_sky_and_position():
    errors = np.array([(0, 0), (0.4, -0.3), (-1.5, 0.8), (0.2, 0.6)])
    result, shifts, places = mosaic(11, 4, (1, 0.9, 1.1, 0.95), (0, 30, -20, 60), errors, 0.003)
    assert abs(result.shifts - shifts).max() < 0.05
    ratios = fluxes_in(result.image - SKY, places, 3) / 1e5
    for corner in POINTINGS:
        own = (abs(places - corner - SIZE / 2) < 0.45 * SIZE).all(1)
        assert np.median(ratios[own]) == pytest.approx(1, abs=0.01)
        y, x = (2 * corner).astype(int)
        sky = result.image[y + 20 : y + 180, x + 20 : x + 180]
        assert np.median(sky[abs(sky - SKY) < 60]) == pytest.approx(SKY, abs=2)
    # Each pointing has its own witnesses against cosmic rays.
    assert np.bincount(result.rejected[:, 0]).min() > 0.0015 * SIZE**2


@pytest.mark.parametrize(("step", "hits"), [(60, 0.005), (7.3, 0.0)])
def test_an_exact_wcs_and_equal_levels_are_left_alone(step, hits):
    """With a star or none in each overlap, and with stars on every border."""
    result, shifts, _ = mosaic(step, 1, hits=hits)
    assert abs(result.shifts - shifts).max() < 1e-3
    assert np.allclose(result.gains, 1)
    assert hits or not len(result.rejected)
    assert not any("No frame measured" in warning for warning in result.warnings)


@pytest.mark.parametrize("order", [1, -1])
def test_short_exposures_fill_what_long_ones_saturate(order):
    rng, size = np.random.default_rng(1), 128
    shifts = np.vstack([FOUR_POINT, FOUR_POINT + np.array([0.25, 1.25])])[::order]
    times = np.repeat([1, 0.05], 4)[::order]
    places, fluxes = spaced_stars(size, 15, (2e4, 1e5, 1e5, 2e6), rng)
    light = (star_frames(places, fluxes, shifts, size, 1.3) + SKY) * times[:, None, None]
    frames = exposed(light, rng, sky=0).round().clip(None, 65535)
    result = sr.reconstruct(frames, method="linear")
    assert not result.warnings
    ratios = fluxes_in(result.image / times[0] - SKY, places - shifts[0], 4) / fluxes
    for flux in np.unique(fluxes):
        assert np.median(ratios[fluxes == flux]) == pytest.approx(1, abs=0.01)
