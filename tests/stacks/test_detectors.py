"""The detectors of a mosaic camera, from their files to one image."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from mosaic_camera import FLUX, SHAPE, STARS, exposure_files, sky_of, star_measures
from numpy.testing import assert_allclose
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.cli import main


@pytest.mark.parametrize("unit", ["ELECTRONS", "Jy/pixel"])
def test_all_detectors_make_one_image_with_true_positions_and_fluxes(tmp_path, unit):
    stack = sr.read(exposure_files(tmp_path, unit))
    assert (stack.shape, stack.detectors) == ((8, *SHAPE), ("CCDCHIP 1", "CCDCHIP 2"))
    result = sr.reconstruct_stack(stack, method="sar")
    sr.write(tmp_path / "out.fits", result, flux=True)
    image, header = fits.getdata(tmp_path / "out.fits", header=True)
    assert result.first.used.all()
    assert (header["CTYPE1"], "A_ORDER" in header) == ("RA---TAN", False)
    assert (header["EXPTIME"], header["TEXPTIME"]) == (10, 40)
    errors, fluxes = star_measures(image, WCS(header))
    assert abs(errors).max() < 0.05
    assert_allclose(fluxes, FLUX, rtol=0.02)
    assert any("all 2 detectors" in note for note in result.notes)
    assert any("pixels' areas" in note for note in result.notes) == (unit == "Jy/pixel")
    assert result.source is stack  # so that a second run does not divide by the areas twice


def test_an_exposure_s_pointing_error_gain_and_sky_are_undone_on_every_detector(tmp_path):
    paths = exposure_files(tmp_path)
    for path, gain, sky, error in zip(
        paths[1:], (0.8, 1.1, 2), (30, 60, -10), (0.4, -0.7, 1.3), strict=True
    ):
        with fits.open(path, "update") as hdus:
            for hdu in hdus[1:]:
                hdu.data = hdu.data * gain + sky
                hdu.header["CRVAL2"] += error / 3600
    result = sr.reconstruct_stack(sr.read(paths), method="sar")
    errors, fluxes = star_measures(result.image / 4, result.wcs)
    assert abs(errors).max() < 0.05
    assert_allclose(fluxes, FLUX, rtol=0.02)
    assert any("fitted on CCDCHIP 1" in note for note in result.notes)


def test_an_exposure_that_cannot_be_matched_is_named(tmp_path):
    result = sr.reconstruct_stack(sr.read(exposure_files(tmp_path)), method="sar", exclude=[4])
    assert any(note.startswith("Frames 5 keep their WCS") for note in result.notes)


def test_one_detector_keeps_its_own_grid(tmp_path):
    paths = exposure_files(tmp_path)
    alone = sr.reconstruct_stack(sr.read(paths, extension="SCI,2"), method="sar")
    rest = sr.reconstruct_stack(sr.read(paths), method="sar", exclude=[0, 2, 4, 6])
    star = sky_of(STARS[-1:])
    place = WCS(fits.getheader(paths[0], "SCI", 2)).all_world2pix(star, 0)
    for result in (alone, rest):
        assert result.image.shape == (2 * SHAPE[0], 2 * SHAPE[1])
        assert_allclose(result.wcs.all_world2pix(star, 0), 2 * place + 0.5, atol=1e-3)


def test_detectors_that_cannot_be_joined_are_refused(tmp_path, capsys):
    paths = exposure_files(tmp_path)
    assert main([str(paths[0]), "--ignore-wcs", "-o", str(tmp_path / "out.fits")]) == 1
    assert "different detectors" in capsys.readouterr().err
    with fits.open(paths[0], "update") as hdus:
        hdus[2].header.update(WCS(hdus[1].header).to_header(relax=True))
    with pytest.raises(sr.InputError, match="have the same WCS"):
        sr.reconstruct_stack(sr.read(paths[0]))
    with fits.open(paths[1], "update") as hdus:
        for hdu in hdus[1:]:
            hdu.data = np.stack([hdu.data] * 2)
    with pytest.raises(sr.InputError, match="detectors hold cubes"):
        sr.reconstruct_stack(sr.read(paths[1]), frame_axis=0)


def calibration_files(folder, exposures):
    """Files whose detectors, each of one value, are stored in the opposite order to the frames'."""
    folder.mkdir()
    for k, values in enumerate(exposures):
        hdus = [
            fits.ImageHDU(np.full(SHAPE, float(value)), fits.Header({"CCDCHIP": n}), f"CCD{n}")
            for n, value in enumerate(values, 1)
        ]
        fits.HDUList([fits.PrimaryHDU(), *hdus[::-1]]).writeto(folder / f"{k}.fits")
    return folder


def test_each_detector_has_its_own_dark_and_flat(tmp_path):
    paths = exposure_files(tmp_path)
    darks = calibration_files(tmp_path / "darks", [(9, 19), (11, 21)])
    flats = calibration_files(tmp_path / "flats", [(910, 1120), (1810, 2220)])
    stack = sr.read(paths, dark=darks, flat=flats, flat_dark=darks)
    assert_allclose(stack.dark[:, 3, 4], [10, 20] * 4)
    assert_allclose(stack.flat[:, 3, 4], [0.9, 1.1] * 4)
    assert_allclose(sr.read(paths, extension="SCI,2", dark=darks).dark, np.full(SHAPE, 20))
    fits.writeto(tmp_path / "plain.fits", np.ones(SHAPE))
    with pytest.raises(sr.InputError, match=r"plain.fits does not hold .*CCDCHIP 1, CCDCHIP 2"):
        sr.read(paths, dark=tmp_path / "plain.fits")
    assert_allclose(sr.read(paths, extension=2, dark=tmp_path / "plain.fits").dark, 1)


def test_darks_whose_extensions_name_no_detector_take_the_frames_extension(tmp_path):
    hdus = [fits.ImageHDU(np.full(SHAPE, 10.0 * n), name="SCI", ver=n) for n in (1, 2)]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "dark.fits")
    stack = sr.read(exposure_files(tmp_path), extension="SCI,2", dark=tmp_path / "dark.fits")
    assert_allclose(stack.dark, 20)


def test_all_detectors_go_onto_a_chosen_grid(tmp_path):
    like = sky_wcs((200, 170), 35)
    like.wcs.cd, like.array_shape = like.wcs.cd / 2, (260, 230)
    result = sr.reconstruct_stack(sr.read(exposure_files(tmp_path), grid=like), method="sar")
    errors, fluxes = star_measures(result.image / 4, like)
    assert result.image.shape == (260, 230) and abs(errors).max() < 0.05
    assert_allclose(fluxes, FLUX, rtol=0.02)
