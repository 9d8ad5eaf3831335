"""The plan for an acquisition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import napari_srhyper as sr
from napari_srhyper.cli import plan


@pytest.mark.parametrize(("pixel", "factor"), [(0.065, 1), (0.14, 1), (0.2, 2), (0.325, 3), (9, 8)])
def test_the_factor_brings_the_pixels_to_the_optics_limit(pixel, factor):
    made = sr.plan_acquisition(wavelength_nm=520, numerical_aperture=0.95, pixel_size_um=pixel)
    assert (made.factor, made.frames) == (factor, factor**2)
    assert ("no finer detail" in made.summary()) == (factor == 1)


def test_the_table_loads_back_as_an_even_grid_of_shifts(tmp_path, capsys):
    path = tmp_path / "steps.csv"
    line = ["--wavelength=520", "--aperture=0.95", "--pixel-size=0.325", f"--output={path}"]
    assert plan(line) == 0
    assert "factor 3, with 9 frames" in capsys.readouterr().out
    stack = sr.Stack(np.zeros((9, 8, 8)), "TYX", (1, 325, 325), ("s", "nm", "nm"))
    assert_allclose(sr.load_shifts(path, stack) * 3, list(np.ndindex(3, 3)), atol=1e-3)
    assert plan(line) == 1
    assert "exists" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [((0.52, 1, 1), "in nm"), ((520, 20, 1), "20x/0.8"), ((520, 1, 0), "zero")],
)
def test_numbers_in_the_wrong_place_or_unit_are_refused(numbers, cause):
    names = "wavelength_nm", "numerical_aperture", "pixel_size_um"
    with pytest.raises(sr.InputError, match=cause):
        sr.plan_acquisition(**dict(zip(names, numbers, strict=True)))
