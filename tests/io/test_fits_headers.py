"""What a header says of units, times, filters and pointing, and what the output then says."""

from dataclasses import replace

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.time import Time
from numpy.testing import assert_allclose, assert_array_equal
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.wcs_grids import finer


def frames_with(folder, headers):
    for k, cards in enumerate(headers):
        fits.writeto(folder / f"{k}.fits", np.zeros((40, 48), np.uint8), fits.Header(cards))
    return sr.read([folder / f"{k}.fits" for k in range(len(headers))])


def written(folder, result, headers, flux=False):
    """The primary HDU of `result`, had its six frames had these headers."""
    stack = frames_with(folder, headers)
    wcs = finer(stack.exposures[0].wcs, 2, (0, 0)) if stack.has_wcs else None
    whole = sr.StackResult(result.settings, Layout(stack, 0), {(): result}, wcs)
    sr.write(folder / "out.fits", whole, flux=flux)
    with fits.open(folder / "out.fits") as hdus:
        hdus.verify("exception")
        return hdus[0].copy()


@pytest.mark.parametrize("flux", [False, True])
@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("Jy/pixel", "Jy/pix"),
        ("JY/PIXEL", "Jy/pix"),
        ("nJy", "nJy"),
        ("nanomaggies", "nmgy"),
        ("e-/s/pix", "electron/(s pix)"),
        ("1e-17 erg/s/cm**2/Angstrom", "1e-17 erg/(s cm2 Angstrom)"),
    ],
)
def test_a_flux_times_its_unit_sums_to_that_of_a_frame(tmp_path, result, text, unit, flux):
    hdu = written(tmp_path, result, [{"BUNIT": text}] * 6, flux)
    stated = hdu.header["BUNIT"]
    assert (stated == text) == flux
    total = hdu.data.sum(dtype=float) * u.Unit(unit if flux else stated)
    assert total.to_value(unit) == pytest.approx(result.image.sum(dtype=float) / 4)


@pytest.mark.parametrize(
    "text",
    [
        *("mK", "K km/s", "K.km/s", "K (Tmb)", "K_CMB", "MJy/steradian", "MJY/SR", "JY/BEAM"),
        *("Jy beam-1 km s-1", "mag/arcsec2", "erg/s/cm^2/arcsec^2", "Rayleigh", "km/s", "cm-2"),
        *("Jy per beam", "K [T_A*]"),
    ],
)
def test_an_intensity_keeps_its_unit_and_has_no_flux(tmp_path, result, text):
    assert written(tmp_path, result, [{"BUNIT": text}] * 6).header["BUNIT"] == text
    stack = sr.read([tmp_path / f"{k}.fits" for k in range(6)])
    whole = sr.StackResult(result.settings, Layout(stack, 0), {(): result})
    with pytest.raises(sr.InputError, match="without the flux option"):
        sr.write(tmp_path / "out.tif", whole, flux=True)


@pytest.mark.parametrize("flux", [False, True])
@pytest.mark.parametrize("text", ["ADU", "ELECTRONS/S", "e-/s", "DN/s", "a.u.", "Data Value"])
def test_counts_keep_their_unit(tmp_path, result, text, flux):
    assert written(tmp_path, result, [{"BUNIT": text}] * 6, flux).header["BUNIT"] == text


def test_units_are_compared_by_meaning(tmp_path):
    assert frames_with(tmp_path, [{"BUNIT": "MJy/sr"}, {"BUNIT": "MJy steradian-1"}]).shape[0] == 2
    fits.setval(tmp_path / "1.fits", "BUNIT", value="mJy/sr")
    with pytest.raises(sr.InputError, match="has unit mJy / sr"):
        sr.read(tmp_path)


@pytest.mark.parametrize("key", ["FILTER1", "FILTER2", "PUPIL", "ROWORDER"])
def test_files_and_extensions_that_differ_in_filter_or_row_order_are_refused(tmp_path, key):
    headers = [{"FILTER": "F444W", key: value} for value in "aab"]
    with pytest.raises(sr.InputError, match=f"2.fits has {key} b"):
        frames_with(tmp_path, headers)
    hdus = [fits.ImageHDU(np.ones((4, 4)), fits.Header(cards), name="SCI") for cards in headers]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "all.fits")
    with pytest.raises(sr.InputError, match=rf"all.fits\[3\] has {key} b"):
        sr.read(tmp_path / "all.fits")


@pytest.mark.parametrize(
    "cards",
    [
        {"DATE-OBS": "1994-05-19", "TIME-OBS": "03:41:16.5"},
        {"DATE-OBS": "19/05/94", "TIME-OBS": "3:41:16.5"},
        {"DATE-OBS": "1994-05-19", "UT": "03:41:16.5"},
        {"DATE-OBS": "1994-05-19T03:41:16.500Z", "TIME-OBS": "03:41:16"},
        {"DATE-OBS": "1994-05-18T20:41:16.500-0700", "MJD-OBS": 49491.154},
        {"DATE-OBS": "1994-05-19", "MJD-OBS": 49491.153663194},
        {"EXPSTART": 49491.153663194},
    ],
)
def test_the_start_is_read_however_it_is_stated(tmp_path, cards):
    exposure = frames_with(tmp_path, [dict(sky_wcs((40, 48)).to_header()) | cards]).exposures[0]
    dates = [exposure.header["DATE-OBS"], exposure.wcs.wcs.dateobs]
    days = [*Time(dates).mjd, exposure.header["MJD-OBS"], exposure.wcs.wcs.mjdobs]
    assert_allclose(days, Time("1994-05-19T03:41:16.5").mjd, rtol=0, atol=1e-3 / 86400)


@pytest.mark.parametrize(
    "cards",
    [
        {"EXPOSURE": 120},
        {"EXPOSURE": "1", "EFFEXPTM": 120.0},
        {"XPOSURE": 2, "TIMEUNIT": "min"},
        {"EXPOSURE": 2.0, "PLTRAH": 5},
    ],
)
def test_the_exposure_time_is_in_seconds(tmp_path, cards):
    assert frames_with(tmp_path, [cards]).exposures[0].header["EXPTIME"] == 120


def night():
    """Ten minutes apart, across midnight. The last is exposed longest."""
    starts = Time("2020-01-01T23:40:00") + np.arange(6) * 10 * u.min
    return [
        dict(zip(("DATE-OBS", "TIME-OBS"), start.isot.split("T"), strict=True), EXPTIME=seconds)
        for start, seconds in zip(starts, [60, 60, 60, 60, 60, 240], strict=True)
    ]


@pytest.mark.parametrize("has_wcs", [False, True])
def test_the_output_spans_the_frames_used_and_keeps_the_pointing(tmp_path, result, has_wcs):
    kept = {"RA": "10:00:00", "DEC": "+40:00:00", "ROWORDER": "TOP-DOWN", "PUPIL": "CLEAR"}
    sky = dict(sky_wcs((40, 48)).to_header()) if has_wcs else {}
    headers = [sky | kept | {"XPIXSZ": 3.0, "PIXAR_A2": 1.0} | times for times in night()]
    without_first = replace(result, used=np.arange(6) > 0, reference=2)
    header = written(tmp_path, without_first, headers).header
    assert {key: header[key] for key in kept} == kept
    assert (header["XPIXSZ"], header["PIXAR_A2"]) == (1.5, 0.25)
    assert (header["EXPTIME"], header["TEXPTIME"]) == (60, 480)
    middle = np.average([10.5, 20.5, 30.5, 40.5, 52], weights=[1, 1, 1, 1, 4])
    for suffix, minutes in {"OBS": 10, "AVG": middle, "END": 54}.items():
        expected = (Time("2020-01-01T23:40:00") + minutes * u.min).mjd
        stated = [Time(header[f"DATE-{suffix}"]).mjd, header[f"MJD-{suffix}"]]
        assert_allclose(stated, expected, rtol=0, atol=1e-8)


def test_times_that_are_not_known_are_not_written(tmp_path, result):
    unlevelled = replace(result, settings=replace(result.settings, levels=False))
    sky = dict(sky_wcs((40, 48)).to_header())
    headers = [sky | {"DATE-OBS": "2020-01-01", "EXPTIME": k + 1} for k in range(6)]
    header = written(tmp_path, unlevelled, headers).header
    assert header["DATE-OBS"] == "2020-01-01"
    assert not {"MJD-OBS", "MJD-AVG", "DATE-END", "EXPTIME"} & set(header)


def test_ccddata_with_a_psf_gives_its_image_and_its_psf(tmp_path, counts):
    psf = np.outer(*[np.hanning(7)] * 2)
    CCDData(counts[0], unit="adu", psf=psf).write(tmp_path / "a.fits")
    assert_array_equal(sr.read(tmp_path / "a.fits").data, counts[0])
    found = sr.read_psf(tmp_path / "a.fits")
    assert (found.pixel_size, found.includes_pixel) == (1, True)
    assert_array_equal(found.image, psf)


def test_an_stpsf_file_gives_its_oversampled_psf_with_detector_effects(tmp_path):
    hdus = fits.HDUList()
    for n, name in enumerate(["OVERSAMP", "DET_SAMP", "OVERDIST", "DET_DIST"]):
        samples = 1 if name.startswith("DET") else 4
        cards = {"EXTNAME": name, "DET_SAMP": samples, "OVERSAMP": 2}
        image = np.outer(*[np.hanning(7 * samples)] * 2) * (n + 1)
        hdus.append(fits.ImageHDU(image, fits.Header(cards)))
    hdus.writeto(tmp_path / "a.fits")
    psf = sr.read_psf(tmp_path / "a.fits")
    assert (psf.pixel_size, psf.includes_pixel) == (0.25, False)
    assert_array_equal(psf.image, hdus["OVERDIST"].data)


@pytest.mark.parametrize("cards", [{}, {"CTYPE3": "RGB"}, {"COLORSPC": "RGB"}])
def test_rgb_cubes_are_colour_frames(tmp_path, read, counts, cards):
    for k in range(2):
        fits.writeto(tmp_path / f"{k}.fits", counts[k : k + 3], fits.Header(cards))
    stack = read(tmp_path)
    assert (stack.axes, stack.channel_names) == ("ICYX", ("red", "green", "blue"))
    assert stack.find_frame_axis() == 0
    assert_array_equal(stack.data, [counts[:3], counts[1:4]])
    assert len(stack.notes) == (not cards)
    assert read(tmp_path / "0.fits").axes == ("CYX" if cards else "QYX")
