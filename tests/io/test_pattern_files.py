"""The sensor's pattern, saved as a dark and a flat and read again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from faulty_bursts import patterned
from numpy.testing import assert_allclose
from star_fields import burst, sky_wcs

import napari_srhyper as sr
from napari_srhyper.cli import main
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.io import scratch
from napari_srhyper.io.pattern_files import pattern_paths, save_pattern
from napari_srhyper.io.read import Reading
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.masters import with_dark, with_flat
from napari_srhyper.stacks.pixel_areas import with_pixel_areas
from napari_srhyper.stacks.sky_grid import cells_of
from napari_srhyper.stacks.stack import Exposure

SHAPE = (40, 48)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def plane():
    return sr.reconstruct(burst(), method="sar")


def some_pattern(seed):
    rng = np.random.default_rng(seed)
    dark = rng.normal(20, 5, SHAPE)
    dark[:3, :5] = np.nan
    return SensorPattern(dark, rng.uniform(1.5, 2, SHAPE))


def with_saved(stack, name):
    dark, flat = map(sr.read, pattern_paths(name))
    return with_flat(with_dark(stack, dark), flat)


def corrected(layout, index):
    data, dark, flat = (layout.stack.select(n, layout.key(index)) for n in ("data", "dark", "flat"))
    return np.asarray((data - dark) / flat)


@pytest.mark.parametrize("name", ["cam.fits", "cam.ome.tif"])
@pytest.mark.parametrize("axes", ["TYX", "TCYX", "CTYX", "TCZYX", "TYXS"])
def test_the_pair_stands_in_for_the_given_masters_and_the_pattern(plane, axes, name):
    sizes = {"T": 6, "C": 2, "Z": 2, "S": 3, "Y": SHAPE[0], "X": SHAPE[1]}
    data = np.random.default_rng(0).uniform(500, 900, [sizes[axis] for axis in axes])
    given = some_pattern(9)
    layout = Layout(sr.Stack(data, axes, dark=given.dark, flat=given.flat), axes.index("T"))
    found = {i: some_pattern(layout.channel(i)) for i in np.ndindex(layout.shape)}
    planes = {i: replace(plane, pattern=pattern) for i, pattern in found.items()}
    save_pattern(name, sr.StackResult(plane.settings, layout, planes))
    later = replace(layout, stack=with_saved(sr.Stack(data, axes), name))
    for index, pattern in found.items():
        wanted = (corrected(layout, index) - pattern.dark) / pattern.flat
        assert_allclose(corrected(later, index), wanted, rtol=1e-5)


def test_the_pixels_areas_are_applied_once():
    frames, shifts, _ = patterned()
    shape = frames.shape[1:]
    exposures = tuple(Exposure(wcs=sky_wcs(shape, dither=shift)) for shift in shifts)
    grid = sky_wcs(shape)
    grid.wcs.cd *= 0.45
    stack = sr.Stack(frames, "IYX", exposures=exposures, value_unit="Jy", grid=grid)
    result = sr.reconstruct_stack(stack, method="sar")
    assert_allclose(result.pixel_areas, 1 / 0.9**2, rtol=1e-3)
    save_pattern("cam.fits", result)
    cells, found = cells_of(stack, exposures[0].wcs, 2), result.first.pattern
    later, _ = with_pixel_areas(Layout(with_saved(stack, "cam.fits"), 0), cells, exposures, 0)
    assert_allclose(corrected(later, ()), (frames * 0.9**2 - found.dark) / found.flat, atol=0.01)


def test_a_movie_gives_the_mean_of_the_patterns_that_its_windows_found(plane):
    layout = Layout(sr.Stack(burst(), "TYX"), 0, 2)
    found = some_pattern(0), None, some_pattern(1)
    planes = {(k,): replace(plane, pattern=pattern) for k, pattern in enumerate(found)}
    save_pattern("cam.tif", sr.StackResult(plane.settings, layout, planes))
    assert_allclose(sr.read("cam_dark.tif").data, (found[0].dark + found[2].dark) / 2, rtol=1e-6)


def test_a_movie_that_goes_through_the_disk_saves_its_pattern(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    frames, _, offsets = patterned()
    tifffile.imwrite("in.tif", frames)
    line = "in.tif --method sar --window 8 --no-steady -o a.fits --save-pattern cam.tif"
    assert main(line.split()) == 0
    dark, flat = (sr.read(path).data for path in pattern_paths("cam.tif"))
    assert np.std(dark + flat * np.median(frames) - offsets) < 0.2 * offsets.std()


def test_a_dark_for_each_frame_is_refused(plane):
    layout = Layout(sr.Stack(burst(), "TYX", dark=burst()), 0)
    with pytest.raises(sr.InputError, match="dark differs along axis 0"):
        save_pattern("cam.tif", sr.StackResult(plane.settings, layout, {(): plane}))


@pytest.mark.parametrize("ending", [".fits", ".tif"])
def test_the_command_saves_a_pair_that_repeats_its_image(capsys, ending):
    frames, _, _ = patterned()
    frames[:, :6, :12] = 255  # burnt-in text
    Path("in").mkdir()
    for k, frame in enumerate(2 * frames + 100):
        tifffile.imwrite(f"in/{k}.tif", frame)
    tifffile.imwrite("d.tif", np.full(frames.shape[1:], 100, "f4"))
    tifffile.imwrite("f.tif", np.full(frames.shape[1:], 2, "f4"))
    run, save = "in --method sar --overwrite -o", f"--save-pattern in/cam{ending}"
    pair = f"--dark in/cam_dark{ending} --flat in/cam_flat{ending}"
    assert main(f"{run} a.fits --dark d.tif --flat f.tif --table t.csv {save}".split()) == 0
    assert main(f"{run} b.fits {pair} --no-pattern --shifts t.csv".split()) == 0
    # The runs fit the noise from different starts, and may reject a few other pixels.
    assert np.nanmedian(abs(sr.read("b.fits").data - sr.read("a.fits").data)) < 0.02
    later = Reading(dark=f"in/cam_dark{ending}").read("in")
    assert later.shape == frames.shape and np.isnan(later.dark[:6, :12]).all()
    assert main(f"{run} b.fits {pair} {save}".split()) == 1
    assert "is also an input" in capsys.readouterr().err


def test_the_command_says_when_there_is_no_pattern_to_save(capsys):
    tifffile.imwrite("in.tif", burst())
    assert main(["in.tif", "--method", "sar", "-o", "a.fits", "--save-pattern", "cam.png"]) == 1
    assert main(["in.tif", "--method", "sar", "-o", "a.fits", "--save-pattern", "cam.fits"]) == 0
    assert "No sensor pattern was found" in capsys.readouterr().out
    assert not list(Path().glob("cam*"))
