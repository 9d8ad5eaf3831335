import re
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, Sip
from star_fields import FWHM, SHIFTS, render, sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks.sky_grid import in_cells
from napari_srhyper.stacks.stack import Exposure

SHAPE = (64, 72)
PLACES = np.mgrid[18:48:14, 20:56:16].reshape(2, -1).T + np.random.default_rng(0).uniform(
    -1, 1, (9, 2)
)
STARS = sky_wcs(SHAPE).pixel_to_world(*PLACES.T[::-1])
FLUXES = np.random.default_rng(1).uniform(2e4, 6e4, len(PLACES))
DITHERS = np.concatenate([SHIFTS, [(0.75, 0.3), (-1.35, 0.65), (0.1, -0.6)]])


def camera(degrees, dither=(0, 0), mirrored=False, arcsec=1.0, distorted=False):
    wcs = sky_wcs(SHAPE, degrees, dither)
    wcs.wcs.cd = wcs.wcs.cd * arcsec * (-1 if mirrored else 1, 1)
    if distorted:
        a, b = np.zeros((2, 3, 3))
        a[2, 0], b[1, 1] = 1e-4, -1e-4
        wcs.wcs.ctype = "RA---TAN-SIP", "DEC--TAN-SIP"
        wcs.sip = Sip(a, b, None, None, wcs.wcs.crpix)
    return wcs


def exposures(unit="", dithers=DITHERS, **optics):
    """No sky, so that a star's sum is its flux in any unit. Only the first header is exact."""
    rng, frames, stated = np.random.default_rng(2), [], []
    for k, dither in enumerate(dithers):
        places = np.transpose(camera(dither=dither, **optics).world_to_pixel(STARS)[::-1])
        frames.append(render(places, FLUXES, SHAPE) + rng.normal(0, 2, SHAPE))
        wcs = camera(dither=dither + rng.uniform(-0.3, 0.3, 2) * bool(k), **optics)
        stated.append(Exposure(wcs=wcs, header={"PIXAR_A2": 1.0, "ROWORDER": "TOP-DOWN"}))
    calibration = {"scale": (1, 1, 1), "units": ("pixel", "arcsec", "arcsec"), "value_unit": unit}
    return sr.Stack(np.array(frames, "f4"), "IYX", exposures=tuple(stated), **calibration)


def check_stars(path, rel=0.01):
    """Each star lies where the file's WCS says, to 0.03 arcsec, and has its flux."""
    images, header = fits.getdata(path, header=True)
    wcs = WCS(header).celestial
    arcsec = np.sqrt(wcs.proj_plane_pixel_area().to_value("arcsec2"))
    y, x = np.indices(images.shape[-2:])
    for image in images.reshape(-1, *y.shape):
        for column, row, flux in zip(*wcs.world_to_pixel(STARS), FLUXES, strict=True):
            star = np.where(np.hypot(y - row, x - column) * arcsec < 4 * FWHM, image, 0)
            assert star.sum() == pytest.approx(flux, rel=rel)
            offset = np.hypot((star * (y - row)).sum(), (star * (x - column)).sum()) / star.sum()
            assert offset * arcsec < 0.03
    return header


def saved(path, stack, grid, factor=2, **options):
    result = sr.reconstruct_stack(replace(stack, grid=grid), factor, **{"method": "sar"} | options)
    sr.write(path, result, flux=True)
    return result


@pytest.mark.parametrize(
    ("optics", "options"),
    [
        ({"degrees": 40, "distorted": True}, {"method": "adaptive"}),
        ({"degrees": 115, "mirrored": True}, {"extent": "union"}),
    ],
)
def test_north_is_up_and_east_is_left_without_distortion(tmp_path, optics, options):
    result = saved(tmp_path / "a.fits", exposures(**optics), "north", **options)
    header = check_stars(tmp_path / "a.fits")
    assert header["CTYPE1"] == "RA---TAN" and "A_ORDER" not in header and "ROWORDER" not in header
    matrix = WCS(header).pixel_scale_matrix * 3600
    np.testing.assert_allclose(matrix, np.diag([-0.5, 0.5]), atol=1e-3)
    assert (result.array("coverage") > 0).sum() > 4 * np.prod(SHAPE)


@pytest.mark.parametrize(
    ("arcsec", "factor", "unit"), [(0.5, 2, ""), (0.42, 2, "ADU"), (0.4, 3, "Jy/pixel")]
)
def test_another_file_gives_its_pixels_and_its_shape(tmp_path, arcsec, factor, unit):
    target, shape = camera(-25, (-30, -28), arcsec=arcsec), (131, 127)
    fits.writeto(tmp_path / "like.fits", np.zeros(shape, "u1"), target.to_header())
    grid = sr.read(tmp_path / "like.fits", grid=tmp_path / "like.fits").grid
    result = saved(tmp_path / "a.fits", exposures(unit, degrees=10), grid, factor)
    header = check_stars(tmp_path / "a.fits")
    assert result.image.shape == result.array("zero_order_hold").shape == shape
    assert result.scale == pytest.approx((arcsec, arcsec))
    assert header["PIXAR_A2"] == pytest.approx(arcsec**2)
    np.testing.assert_allclose(
        WCS(header).world_to_pixel(STARS), target.world_to_pixel(STARS), atol=1e-6
    )


def test_two_filters_match_pixel_for_pixel(tmp_path):
    first = saved(tmp_path / "v.fits", exposures(degrees=0, distorted=True), None)
    grid = sr.read(tmp_path / "v.fits", grid=tmp_path / "v.fits").grid
    second = saved(tmp_path / "i.fits", exposures(dithers=DITHERS + 3.3, degrees=90), grid)
    check_stars(tmp_path / "i.fits")
    middle = np.s_[24:104, 28:116]
    assert abs(first.image - second.image)[middle].max() < 0.05 * first.image.max()


def test_a_surface_brightness_is_kept_on_pixels_of_another_size():
    stack = exposures("MJy/sr", degrees=0)
    stack = replace(stack, data=stack.data + 500, grid=camera(30, arcsec=0.42))
    result = sr.reconstruct_stack(stack, method="sar")
    assert np.median(result.image[result.array("coverage") > 0]) == pytest.approx(500, abs=1)


@pytest.mark.parametrize(
    "options", [{}, {"shifts": DITHERS + 5}, {"window": sr.Window(6, step=3), "factor": 2}]
)
def test_one_solved_frame_places_them_all(tmp_path, options):
    stack = exposures(degrees=200)
    saved(tmp_path / "a.fits", replace(stack, exposures=stack.exposures[:1]), "north", **options)
    check_stars(tmp_path / "a.fits", rel=0.02)


def test_psfs_turn_and_scale_with_the_grid():
    lopsided = render(np.array([(8, 8), (8, 9.5), (9, 10)]), np.array([3, 2, 1]), (17, 17))
    settings = sr.Settings(psf=sr.SampledPSF(lopsided, 0.5), output_psf=sr.GaussianPSF(1))
    linear = 0.9 * np.array([(0.6, 0.8), (0.8, -0.6)])
    carried = in_cells(settings, linear)
    assert (carried.output_psf.fwhm, carried.fill_factor) == pytest.approx((0.9, 0.81))
    for frequency in np.array([(0.3, 0.1), (-0.2, 0.45), (0.5, 0.5)]):
        expected = settings.psf.otf(*(linear.T @ frequency)[:, None])
        assert abs(carried.psf.otf(*frequency[:, None]) - expected) < 0.03


def far_away():
    wcs = camera(0, (4000, 0), arcsec=0.5)
    wcs.array_shape = SHAPE
    return wcs


def opposite():
    wcs = camera(0, arcsec=0.5)
    wcs.wcs.crval = 330, -40
    return wcs


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        (camera(0, arcsec=0.33), {}, "does not suit factor 2. Set the factor to 3"),
        (camera(0, arcsec=0.7), {}, "within a fifth of a factor"),
        (far_away(), {}, "No frame overlaps the chosen grid"),
        (opposite(), {}, "No frame overlaps the chosen grid"),
        ("north", {"method": "published"}, "the published one cannot"),
        ("south", {}, 'must be "north" or a celestial WCS'),
    ],
)
def test_a_grid_that_cannot_be_had_is_refused(grid, options, cause):
    with pytest.raises(sr.InputError, match=cause):
        sr.reconstruct_stack(replace(exposures(degrees=0), grid=grid), **options)


def test_a_grid_needs_a_wcs_on_both_sides(tmp_path):
    stack = exposures(degrees=0)
    with pytest.raises(sr.InputError, match="needs the WCS of the reference frame"):
        sr.reconstruct_stack(replace(stack.without_wcs(), grid="north"))
    copies = tuple(Exposure(wcs=camera(0)) for _ in DITHERS)
    drifting = replace(stack, exposures=copies, grid="north")
    with pytest.raises(sr.InputError, match="movie that is not steadied"):
        sr.reconstruct_stack(drifting, window=sr.Window(4, steady=False))
    fits.writeto(tmp_path / "plain.fits", stack.data)
    with pytest.raises(sr.InputError, match=r"plain\.fits: It has no celestial WCS"):
        sr.read(tmp_path / "plain.fits", grid=tmp_path / "plain.fits")


@pytest.mark.parametrize("grid", ["north", camera(0, arcsec=0.6)])
def test_stars_give_the_same_psf_on_any_grid(grid):
    stack = replace(exposures(dithers=SHIFTS[:4], degrees=45), grid=grid)
    result = sr.reconstruct_stack(stack, method="sar", psf="stars")
    (stated,) = re.findall(r"FWHM ([0-9.]+) input pixels", " ".join(result.notes))
    assert float(stated) == pytest.approx(FWHM, abs=0.05)
    assert result.first.psf.fwhm * 2 * result.scale[0] == pytest.approx(float(stated), abs=0.01)
