"""Files as version 0.1.0 saved them. They are written here from its layout, not by our writers."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.io.read import is_result

SETTINGS = """{
  "format_version": 1, "frame_axis": "T", "window": 6, "factor": 3,
  "psf": [{"kind": "SampledPSF", "image": [[0.0, 0.1, 0.0], [0.1, 0.6, 0.1], [0.0, 0.1, 0.0]],
           "pixel_size": 0.5, "includes_pixel": true},
          null, {"kind": "MoffatPSF", "fwhm": 2, "beta": 2.5}],
  "shifts": {"kind": "Motion", "coefficients": [[[0.5, 0.0, 0.1], [1.0, -0.1, 0.0]]],
             "shape": [40, 48], "certain": false},
  "refine": true, "method": "sar", "reference": 1, "exclude": [2], "extent": "union",
  "fill_factor": 0.9, "saturation": Infinity, "alpha": 0.01, "alpha_scale": 2,
  "noise_variance": [1.0, 2.0], "noise_groups": [0.0, 1.0],
  "output_psf": {"kind": "GaussianPSF", "fwhm": 0.7},
  "outliers": false, "bad_frames": false, "levels": false, "photon_noise": false,
  "frame_blur": false, "rotation": false,
  "uncertainty": true, "resolution": true, "residuals": true, "draws": 4
}
"""
TABLE = """\
window,channel,frame,used,dy,dx,rotation,noise,beta,gain,offset,blur,rejected,remark,alpha,\
source,warp_y_y,warp_y_x,warp_x_y,warp_x_x
0,GFP,0,True,0.0,0.0,0.0,1.0017,0.9965,1.0,0.0,0.0,0,,6.85e-05,0.fits,0.0,0.0,0.0,0.0
0,GFP,1,False,0.5,1.1,-0.001,inf,0.0,1.0,0.0,0.0,0,excluded,6.85e-05,1.fits,-3e-09,0.04,-0.04,0.0
0,µ <b>,0,True,0.0,0.0,0.0,2.0034,0.2491,1.0,0.0,0.0,0,,1.7e-05,0.fits,0.0,0.0,0.0,0.0
0,µ <b>,1,False,0.5,1.1,-0.001,inf,0.0,1.0,0.0,0.0,0,excluded,1.7e-05,1.fits,-3e-09,0.04,-0.04,0.0
"""
MOVIE = np.random.default_rng(0).uniform(1, 9, (3, 2, 8, 10)).astype("f4")
MOVIE[:, :, 0, 0] = np.nan


def test_every_setting_keeps_its_value(tmp_path):
    (tmp_path / "a.json").write_text(SETTINGS)
    settings, frame_axis, window = sr.load_settings(tmp_path / "a.json")
    assert (frame_axis, window) == ("T", 6)
    sampled, none, moffat = settings.psf
    assert (sampled.image[1, 1], sampled.pixel_size, sampled.includes_pixel) == (0.6, 0.5, True)
    assert (none, moffat, settings.output_psf) == (None, sr.MoffatPSF(2), sr.GaussianPSF(0.7))
    assert settings.shifts.coefficients.tolist() == [[[0.5, 0.0, 0.1], [1.0, -0.1, 0.0]]]
    assert settings.shifts.shape == (40, 48)
    expected = {
        **{"factor": 3, "method": "sar", "reference": 1, "exclude": (2,), "extent": "union"},
        **{"fill_factor": 0.9, "saturation": np.inf, "alpha": 0.01, "alpha_scale": 2, "draws": 4},
        **{"noise_variance": (1, 2), "noise_groups": (0, 1)},
        **dict.fromkeys(("refine", "uncertainty", "resolution", "residuals"), True),
        **dict.fromkeys(("outliers", "bad_frames", "levels", "photon_noise"), False),
        **dict.fromkeys(("frame_blur", "rotation"), False),
    }
    assert {name: getattr(settings, name) for name in expected} == expected


def test_a_frame_table_gives_its_motion(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE, "utf-8-sig")
    motion = sr.load_shifts(tmp_path / "a.csv", sr.Stack(np.zeros((2, 40, 48))))
    assert_array_equal(motion.coefficients[1], [(0.5, -3e-9, 0.04), (1.1, -0.04, 0)])
    assert len(motion) == 2 and not motion.coefficients[0].any()


def save_fits(path, image, coordinates):
    own = {"CREATOR": "napari-srhyper", "SRFACTOR": 2, "SRMETHOD": "sar", "NCOMBINE": 5}
    own["SRVALUES"] = "surface brightness, per input pixel"
    tables = {"FRAMES": {"frame": [0, 1], "dy": [0, 0.5]}, "SETTINGS": {"json": ["{}"]}}
    fits.HDUList(
        [
            fits.PrimaryHDU(image, fits.Header(own | coordinates)),
            fits.ImageHDU(image / 8, fits.Header(coordinates), "ERR"),
            fits.ImageHDU(np.ones_like(image), fits.Header(coordinates), "COVERAGE"),
            *(
                fits.BinTableHDU(np.rec.fromarrays(list(t.values()), names=list(t)), name=name)
                for name, t in tables.items()
            ),
        ]
    ).writeto(path)


def save_tiff(path, image, calibration):
    comments = [
        {"Namespace": "napari-srhyper/frames", "Value": TABLE},
        {"Namespace": "napari-srhyper/settings", "Value": SETTINGS},
    ]
    series = {"image": image, "uncertainty": image / 8, "coverage": np.ones_like(image)}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, values in series.items():
            metadata = calibration | {"Name": name, "Creator": "napari-srhyper"}
            metadata |= {"CommentAnnotation": comments} if name == "image" else {}
            tiff.write(values, photometric="minisblack", metadata=metadata)


@pytest.mark.parametrize("name", ["a.fits", "a.ome.tif"])
def test_a_movie_keeps_its_values_axes_and_channels(tmp_path, name):
    if name == "a.fits":
        cards = {"CHAN1": "GFP", "CHAN2": "%C2%B5 <b>"}
        axes = ("X", 0.1, "um"), ("Y", 0.1, "um"), ("CHANNEL", 1.0, ""), ("TIME", 3.0, "s")
        for n, (kind, step, unit) in enumerate(axes, 1):
            cards |= {f"CTYPE{n}": kind, f"CRPIX{n}": 1.0, f"CRVAL{n}": 0.0, f"CDELT{n}": step}
            cards |= {f"CUNIT{n}": unit} if unit else {}
        save_fits(tmp_path / name, MOVIE, cards)
    else:
        stated = {"axes": "TCYX", "Channel": {"Name": ["GFP", "µ <b>"]}}
        stated |= {"TimeIncrement": 3.0, "TimeIncrementUnit": "s"}
        for axis in "YX":
            stated |= {f"PhysicalSize{axis}": 0.1, f"PhysicalSize{axis}Unit": "µm"}
        save_tiff(tmp_path / name, MOVIE, stated)
    stack = sr.read(tmp_path / name)
    assert_array_equal(stack.data, MOVIE)
    assert (stack.axes, stack.channel_names) == ("TCYX", ("GFP", "µ <b>"))
    assert (stack.scale, stack.units) == ((3, 1, 0.1, 0.1), ("s", "pixel", "um", "um"))
    assert is_result(tmp_path / name)


def test_an_image_of_the_sky_keeps_its_coordinates_unit_and_errors(tmp_path):
    image, wcs = MOVIE[0, 0], sky_wcs((8, 10), 20)
    save_fits(tmp_path / "a.fits", image, {"BUNIT": "Jy/pixel", **wcs.to_header()})
    stack = sr.read(tmp_path / "a.fits")
    assert_array_equal(stack.data, image)
    assert_allclose(stack.variance, (image / 8) ** 2)
    assert stack.value_unit == "Jy/pixel"
    assert (
        stack.exposures[0].wcs.pixel_to_world(2, 7).separation(wcs.pixel_to_world(2, 7)).deg < 1e-9
    )

    arcsec = {"ArcsecPerPixelY": "0.5", "ArcsecPerPixelX": "0.5"}
    save_tiff(tmp_path / "a.ome.tif", image, {"axes": "YX", "MapAnnotation": arcsec})
    stack = sr.read(tmp_path / "a.ome.tif")
    assert_array_equal(stack.data, image)
    assert (stack.pixel_size, stack.unit) == ((0.5, 0.5), "arcsec")
