"""Distortion conventions, coordinate systems and pixel areas, from file to file."""

import numpy as np
import pytest
from astropy.coordinates import BarycentricMeanEcliptic, SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from star_fields import SHIFTS, burst

import napari_srhyper as sr
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.pixel_areas import with_pixel_areas
from napari_srhyper.stacks.stack import Exposure
from napari_srhyper.stacks.wcs_grids import finer, motion_onto

SHAPE = (40, 48)
LINEAR = {"CRPIX1": 20.0, "CRPIX2": 25.0, "CRVAL1": 86.0, "CRVAL2": -4.0}
CD = {"CD1_1": -2.8e-4, "CD1_2": 3e-5, "CD2_1": 3e-5, "CD2_2": 2.8e-4}
PC = {key.replace("CD", "PC"): value for key, value in CD.items()}
CDELT = {"CDELT1": -2.8e-4, "CDELT2": 2.8e-4}
PV = {"PV1_0": 1e-3, "PV1_1": 1.0, "PV1_4": 0.8, "PV2_1": 1.01, "PV2_5": -0.6, "PV2_7": 9.0}
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 4e-4, "B_0_2": -3e-4}
PLATE = {
    **{"PLTRAH": 5, "PLTRAM": 42, "PLTRAS": 4.0, "PLTDECSN": "-", "PLTDECD": 4, "PLTDECM": 58},
    **{"PLTDECS": 8.0, "XPIXELSZ": 15.0, "YPIXELSZ": 15.0, "CNPIX1": 4000, "CNPIX2": 9000},
    **{f"PPO{n}": value for n, value in enumerate([0, 0, 176e3, 0, 0, 177e3], 1)},
    **{
        f"AMD{axis}{n}": float(value)
        for axis, sign in (("X", 1), ("Y", -1))
        for n, value in enumerate([67.2, 0.1 * sign, -130 * sign, 2e-5, -1e-5, 3e-6, 0, 2e-6], 1)
    },
    "EQUINOX": 2000.0,
}


def axes(projection, longitude="RA--", latitude="DEC-"):
    return LINEAR | {"CTYPE1": f"{longitude}-{projection}", "CTYPE2": f"{latitude}-{projection}"}


def stack_of(folder, headers, frames):
    for k, (cards, frame) in enumerate(zip(headers, frames, strict=True)):
        fits.writeto(folder / f"{k}.fits", frame, fits.Header(cards))
    return sr.read(folder)


@pytest.fixture(scope="module")
def plane():
    return sr.reconstruct(burst(), 3, shifts=SHIFTS, method="sar")


@pytest.mark.parametrize(
    ("cards", "meant"),
    [
        (axes("TPV") | PC | PV, None),
        (axes("TPV") | CD | PV, None),
        (axes("TPV") | CDELT | {"CROTA2": 25.0, "PV1_1": 1.0, "PV2_1": 1.0, "PV1_4": 1e-3}, None),
        (PLATE, {"PLATEID": "A0"} | PLATE),
        (PLATE | axes("TAN") | CD | {"PLATEID": "A0"}, {"PLATEID": "A0"} | PLATE),
        (axes("TAN-SIP") | CD | SIP | PV, axes("TAN-SIP") | CD | SIP),
        (axes("TPV") | CD | SIP | PV, axes("TPV") | CD | PV),
        (axes("TAN") | CD | SIP | PV, axes("TPV") | CD | PV),
        (axes("TAN") | CD | {"PV1_1": 1.0, "PV2_1": 1.0}, axes("TAN") | CD),
        (axes("TAN") | CD | {"PV2_1": 0.0, "PV2_2": 0.0}, axes("TAN") | CD),
        (axes("ZPN") | CDELT | {"PV2_1": 1.0, "PV2_3": 44.0}, None),
    ],
)
def test_the_written_wcs_points_where_the_header_of_the_frames_does(tmp_path, plane, cards, meant):
    stack = stack_of(tmp_path, [cards] * 6, burst())
    wcs = finer(stack.exposures[0].wcs, 3, (-3, 5))
    sr.write(
        tmp_path / "out.fits", sr.StackResult(plane.settings, Layout(stack, 0), {(): plane}, wcs)
    )
    pixels = np.random.default_rng(0).uniform(0, 120, (50, 2))
    expected = WCS(fits.Header(meant or cards)).all_pix2world((pixels + 0.5) / 3 - 0.5 + (5, -3), 0)
    for name in ("PRIMARY", "COVERAGE"):
        found = WCS(fits.getheader(tmp_path / "out.fits", name)).all_pix2world(pixels, 0)
        assert_allclose(found, expected, rtol=0, atol=1e-5 / 3600)


def test_without_distortion_cdelt_stays_the_pixel_size():
    header = finer(WCS(fits.Header(axes("SIN") | CDELT)), 2, (0, 0)).to_header()
    assert header["CDELT2"] == pytest.approx(1.4e-4)


@pytest.mark.parametrize(
    "system",
    [
        axes("TAN", "HPLN", "HPLT")
        | {"CUNIT1": "arcsec", "CUNIT2": "arcsec", "CDELT1": 1, "CDELT2": 1},
        axes("TAN", "SLON", "SLAT") | CDELT,
        axes("TAN") | CDELT | {"RADESYS": "GAPPT"},
        axes("TAN", "DEC-", "RA--") | CDELT,
    ],
)
def test_any_coordinate_system_gives_the_starting_positions(tmp_path, system):
    headers = [system | {"CRPIX1": 20 - dx, "CRPIX2": 25 - dy} for dy, dx in SHIFTS]
    stack = stack_of(tmp_path, headers, burst())
    result = sr.reconstruct_stack(stack, method="sar")
    assert_allclose(result.first.settings.shifts.shifts, SHIFTS, atol=1e-6)
    sr.write(tmp_path / "out.fits", result)
    again = sr.read(tmp_path / "out.fits").exposures[0].wcs
    first = stack.exposures[0].wcs
    assert (list(again.wcs.ctype), again.wcs.radesys) == (list(first.wcs.ctype), first.wcs.radesys)
    assert_allclose(
        again.all_pix2world([[0.5, 0.5]], 0), first.all_pix2world([[0, 0]], 0), rtol=1e-11
    )


@pytest.mark.parametrize(
    ("letter", "frame"), [("S", "supergalactic"), ("E", BarycentricMeanEcliptic)]
)
def test_systems_that_differ_are_converted(letter, frame):
    centred = CDELT | {"CRPIX1": 24.5, "CRPIX2": 20.5}
    grid = WCS(fits.Header(axes("TAN") | centred))
    sky = SkyCoord(*grid.all_pix2world(25.5, 16.5, 0), unit="deg").transform_to(frame).spherical
    cards = axes("TAN", f"{letter}LON", f"{letter}LAT") | centred
    other = WCS(fits.Header(cards | {"CRVAL1": sky.lon.deg, "CRVAL2": sky.lat.deg}))
    assert_allclose(motion_onto(grid, [Exposure(wcs=other)], SHAPE).shifts, [(-3, 2)], atol=1e-3)


def test_systems_that_cannot_be_converted_are_refused():
    grid, apparent = (
        WCS(fits.Header(axes("TAN") | CD | {"RADESYS": x})) for x in ("ICRS", "GAPPT")
    )
    with pytest.raises(sr.InputError, match="RA/DEC GAPPT and RA/DEC ICRS coordinates"):
        motion_onto(grid, [Exposure(wcs=apparent)], SHAPE)


@pytest.mark.parametrize("unit", ["Jy/pixel", "ELECTRONS/S", "MJy/sr"])
def test_only_a_flux_per_pixel_is_divided_by_the_pixel_area(tmp_path, monkeypatch, unit):
    monkeypatch.setattr("napari_srhyper.stacks.pixel_areas.CHUNK_SIDE", 16)
    headers = [axes("TAN") | CD | {"BUNIT": unit}, axes("TAN-SIP") | CD | SIP | {"BUNIT": unit}]
    stack = stack_of(tmp_path, headers, burst()[:2])
    layout, _ = with_pixel_areas(Layout(stack, 0), stack.exposures[0].wcs, stack.exposures, 0)
    flat = layout.stack.flat
    if unit != "Jy/pixel":
        assert flat is None
        return
    y, x = np.indices(SHAPE) + 1
    area = (1 + 2 * SIP["A_2_0"] * (x - 20)) * (1 + 2 * SIP["B_0_2"] * (y - 25))
    assert_allclose(flat, [np.ones(SHAPE), area], rtol=1e-5)
