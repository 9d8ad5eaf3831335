import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable, Sip
from star_fields import FWHM, SHIFTS, burst, render, sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks.stack import Exposure
from napari_srhyper.stacks.wcs_grids import finer, motion_onto

SHAPE = (96, 104)


def with_sip(wcs):
    a, b = np.zeros((2, 4, 4))
    a[2, 0], a[1, 1], b[0, 2], b[2, 1] = 4e-5, -2e-5, 3e-5, 2e-7
    wcs.wcs.ctype = "RA---TAN-SIP", "DEC--TAN-SIP"
    wcs.sip = Sip(a, b, None, None, wcs.wcs.crpix)
    return wcs


def with_tpv(wcs):
    header = wcs.to_header()
    for axis in (1, 2):
        header[f"CTYPE{axis}"] = header[f"CTYPE{axis}"].replace("TAN", "TPV")
        header.update({f"PV{axis}_1": 1.0, f"PV{axis}_4": 0.3})
        for other in (1, 2):
            header[f"CD{axis}_{other}"] = header.pop(f"PC{axis}_{other}")
        del header[f"CDELT{axis}"]
    return WCS(header)


def with_cdelt_and_crota(wcs):
    header = wcs.to_header()
    del header["PC*"]
    header.update(CDELT1=-1 / 3600, CDELT2=1 / 3600, CROTA2=25.0)
    return WCS(header)


@pytest.mark.parametrize("form", [lambda wcs: wcs, with_sip, with_tpv, with_cdelt_and_crota])
@pytest.mark.parametrize("factor", [2, 3])
def test_the_finer_wcs_points_where_the_frame_does_after_a_trip_through_a_header(form, factor):
    wcs = form(sky_wcs(SHAPE, 20))
    fine = WCS(finer(wcs, factor, (-3, 5)).to_header(relax=True))
    x, y = np.random.default_rng(0).uniform(0, 200, (2, 50))
    seen = wcs.pixel_to_world((x + 0.5) / factor - 0.5 + 5, (y + 0.5) / factor - 0.5 - 3)
    assert fine.pixel_to_world(x, y).separation(seen).arcsec.max() < 1e-5


def test_distortion_tables_and_other_coordinate_systems_enter_the_motion():
    grid, table, galactic = (sky_wcs(SHAPE) for _ in range(3))
    table.cpdis1 = DistortionLookupTable(np.full((2, 2), 0.25, "f4"), (1, 1), (1, 1), (200, 200))
    centre = grid.pixel_to_world(*(grid.wcs.crpix - 1) + (2, -3)).galactic
    galactic.wcs.ctype, galactic.wcs.crval = ("GLON-TAN", "GLAT-TAN"), (centre.l.deg, centre.b.deg)
    motion = motion_onto(grid, [Exposure(wcs=table), Exposure(wcs=galactic)], SHAPE)
    np.testing.assert_allclose(motion.shifts, [(0, 0.25), (-3, 2)], atol=1e-3)


@pytest.mark.parametrize(
    ("factor", "form", "options"),
    [
        (2, lambda wcs: wcs, {}),
        (3, with_sip, {"method": "sar", "extent": "union", "reference": 2}),
    ],
)
def test_stars_in_rotated_exposures_keep_their_sky_position_and_flux(
    tmp_path, factor, form, options
):
    rng = np.random.default_rng(1)
    places = np.mgrid[22:76:17, 22:84:20].reshape(2, -1).T + rng.uniform(-2, 2, (16, 2))
    stars, fluxes = sky_wcs(SHAPE).pixel_to_world(*places.T[::-1]), rng.uniform(2e4, 6e4, 16)
    for k, degrees in enumerate(np.resize([0, 3, -7, 12, 30, 90, 181, -20], 2 * factor**2)):
        dither = rng.uniform(-4, 4, 2)
        truth = form(sky_wcs(SHAPE, degrees, dither))
        image = render(np.transpose(truth.world_to_pixel(stars)[::-1]), fluxes, SHAPE)
        # Only the reference frame's header is exact: the others are a start.
        error = rng.uniform(-0.4, 0.4, 2) * (k != options.get("reference", 0))
        header = form(sky_wcs(SHAPE, degrees, dither + error)).to_header(relax=True)
        fits.writeto(tmp_path / f"{k}.fits", image + rng.normal(50, 2, SHAPE), header)
    result = sr.reconstruct_stack(sr.read(tmp_path), factor, **options)
    sr.write(tmp_path / "out.fits", result, flux=True)

    image, header = fits.getdata(tmp_path / "out.fits", header=True)
    y, x = np.indices(image.shape)
    for column, row, flux in zip(*WCS(header).world_to_pixel(stars), fluxes, strict=True):
        radius = np.hypot(y - row, x - column) / factor
        star = np.where(radius < 4 * FWHM, image - 50 / factor**2, 0)
        assert star.sum() == pytest.approx(flux, rel=0.01)
        offset = np.hypot((star * (y - row)).sum(), (star * (x - column)).sum()) / star.sum()
        assert offset / factor < 0.02


def on_sky(frames, wcs_list):
    return sr.Stack(frames, "IYX", exposures=tuple(Exposure(wcs=wcs) for wcs in wcs_list))


def test_one_header_copied_to_all_frames_is_no_start_but_describes_the_reference():
    stack = on_sky(burst(), [sky_wcs((40, 48)) for _ in SHIFTS])
    result = sr.reconstruct_stack(stack, method="sar")
    assert result.first.settings.shifts is None
    np.testing.assert_allclose(result.wcs.wcs.crpix, (48.5, 40.5))


def test_given_shifts_move_the_wcs_with_the_grid():
    stack = on_sky(burst(), [sky_wcs((40, 48), dither=shift) for shift in SHIFTS])
    result = sr.reconstruct_stack(stack, method="sar", shifts=SHIFTS + np.array([1, -2]))
    np.testing.assert_allclose(result.wcs.wcs.crpix, (48.5 - 4, 40.5 + 2))


def test_a_reference_without_a_wcs_gives_none_and_says_so():
    result = sr.reconstruct_stack(on_sky(burst(), [None, *[sky_wcs((40, 48))] * 5]), method="sar")
    assert result.wcs is None
    assert any("no WCS" in note for note in result.notes)


def test_an_exposure_of_the_opposite_sky_is_named_unless_it_is_excluded():
    wcs_list = [sky_wcs((40, 48), dither=shift) for shift in SHIFTS]
    wcs_list[4].wcs.crval = 330, -40
    with pytest.raises(sr.InputError, match="WCS of frame 4"):
        sr.reconstruct_stack(on_sky(burst(), wcs_list), method="sar")
    result = sr.reconstruct_stack(on_sky(burst(), wcs_list), method="sar", exclude=[4])
    assert result.first.used.sum() == 5
