import numpy as np
import pytest
import tifffile
from astropy.io import fits
from star_fields import render

import napari_srhyper as sr

STAR = render(np.array([(7.0, 7.0)]), 1, (15, 15)).astype(np.float32)
FRAMES = sr.Stack(np.zeros((2, 8, 8)), scale=(1, 0.4, 0.4), units=("pixel", "um", "um"))


def test_the_pixel_size_comes_from_the_caller_or_the_oversampling(tmp_path):
    fits.writeto(tmp_path / "a.fits", STAR, fits.Header({"OVERSAMP": 4}))
    assert sr.read_psf(tmp_path / "a.fits").pixel_size == 0.25
    psf = sr.read_psf(tmp_path / "a.fits", pixel_size=0.5, includes_pixel=True)
    assert (psf.pixel_size, psf.includes_pixel) == (0.5, True)
    np.testing.assert_array_equal(psf.image, STAR)


def test_a_physical_pixel_size_is_compared_with_that_of_the_frames(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 100, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", [STAR / 2, STAR], metadata=metadata)
    assert sr.read_psf(tmp_path / "a.ome.tif", stack=FRAMES).pixel_size == pytest.approx(0.25)
    with pytest.raises(sr.InputError, match="frames do not state their pixel size"):
        sr.read_psf(tmp_path / "a.ome.tif")


def test_a_pixel_size_is_never_assumed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STAR)
    with pytest.raises(sr.InputError, match=r"a.tif: It does not state its pixel size"):
        sr.read_psf(tmp_path / "a.tif", stack=FRAMES)
