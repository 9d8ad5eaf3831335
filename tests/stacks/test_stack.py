import os
import subprocess
import sys
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from star_fields import SHIFTS, burst

import napari_srhyper as sr
from napari_srhyper.io import scratch
from napari_srhyper.pipeline.tasks import finish
from napari_srhyper.stacks import planes
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.leaders import leaders_of
from napari_srhyper.stacks.room import output_bytes


def blank(axes, *leading):
    return sr.Stack(np.zeros((*leading, 8, 9) + (3,) * axes.endswith("S")), axes)


@pytest.mark.parametrize(
    ("stack", "choice", "expected"),
    [
        (blank("QYX", 5), None, 0),
        (blank("CTZYX", 2, 5, 3), None, 1),
        (blank("QTYX", 2, 5), None, 1),
        (blank("IYXS", 5), None, 0),
        (blank("ZYX", 5), "z", 0),
        (blank("TZYX", 5, 2), -3, 1),
    ],
)
def test_the_frame_axis_comes_from_the_choice_or_the_meanings(stack, choice, expected):
    assert stack.find_frame_axis(choice) == expected


@pytest.mark.parametrize(
    ("stack", "choice", "message"),
    [
        (blank("QQYX", 4, 5), None, r"does not say.*axis 0 \(Q, unnamed, 4 long\); axis 1"),
        (blank("ZYX", 5), None, "does not say"),
        (blank("CYX", 5), None, "does not say"),
        (blank("ITYX", 2, 5), None, "does not say"),
        (blank("TZYX", 1, 5), None, "does not say"),
        (blank("YX"), None, "single image"),
        (blank("YXS"), None, "single image"),
        (blank("TYX", 5), "Z", "no one frame axis"),
        (blank("TYX", 5), 1, "no one frame axis"),
    ],
)
def test_the_frame_axis_is_never_guessed(stack, choice, message):
    with pytest.raises(sr.InputError, match=message):
        stack.find_frame_axis(choice)


@pytest.mark.parametrize(
    "wrong", [{"axes": "YXT"}, {"axes": "YX"}, {"scale": (1, 1)}, {"mask": np.zeros((9, 8))}]
)
def test_a_stack_refuses_metadata_that_does_not_fit(wrong):
    with pytest.raises(sr.InputError):
        sr.Stack(np.zeros((4, 8, 9)), **wrong)


def test_a_zarr_stack_is_not_read_when_a_plane_is_chosen():
    stack = sr.Stack(zarr.zeros((4, 2, 8, 9)), "TCYX")
    assert isinstance(stack.select("data", (slice(None), 1, slice(None), slice(None))), da.Array)


@pytest.mark.parametrize("factor", [2, 3])
def test_channels_share_the_motion_of_the_clearest_and_one_grid(factor):
    noise = np.random.default_rng(0).normal(100, 5, burst().shape)
    data = np.stack([noise, burst(noise=40), 3 * burst()], axis=1)
    stack = sr.Stack(data, "TCYX", (2, 1, 0.5, 0.4), ("s", "pixel", "um", "um"), ("a", "b", "c"))
    result = sr.reconstruct_stack(stack, factor, method="sar")
    assert (result.axes, result.image.shape) == ("CYX", (3, 40 * factor, 48 * factor))
    assert result.scale == pytest.approx((1, 0.5 / factor, 0.4 / factor))
    assert result.translate[1:] == pytest.approx(np.array([0.5, 0.4]) * (1 / factor - 1) / 2)
    assert any("Channel c" in note and "share the motion" in note for note in result.notes)
    for plane in result.planes.values():
        np.testing.assert_array_equal(plane.shifts, result.planes[2,].shifts)
    np.testing.assert_allclose(result.first.shifts, SHIFTS, atol=0.02)
    assert np.sqrt(result.planes[1,].noise_variance).mean() == pytest.approx(40, rel=0.2)
    assert np.sqrt(result.planes[0,].noise_variance).mean() == pytest.approx(5, rel=0.2)
    weak, strong = (image - image.mean() for image in result.image[1:])
    for axis in (0, 1):  # an offset between them would show as a share of the gradient
        slope = np.gradient(strong / 3, axis=axis)
        assert abs(((weak - strong / 3) * slope).sum() / (slope**2).sum()) < 0.05 * factor
    assert result.table["channel"] == [name for name in "abc" for _ in range(6)]


def test_masked_values_do_not_choose_the_channel_that_gives_the_motion():
    noise = np.random.default_rng(0).normal(100, 5, burst().shape)
    data = np.ma.stack([noise, burst(noise=30)], axis=1)
    data[:, 0, 10:25, 10:25] = 1e6
    data[:, 0, 10:25, 10:25] = np.ma.masked
    assert set(leaders_of(Layout(sr.Stack(data, "TCYX"), 0)).values()) == {(1,)}


@pytest.mark.parametrize("frames", [np.zeros((4, 8, 9)), "cells.tif"])
def test_what_is_not_a_stack_is_refused_with_the_way_to_make_one(frames):
    with pytest.raises(sr.InputError, match=r"read\(path\) for files, or Stack"):
        sr.reconstruct_stack(frames)


def test_rgb_stays_last_and_each_colour_gets_its_mask():
    data = np.stack([burst() * gain for gain in (1, 2, 3)], axis=-1)
    mask = np.zeros((1, 40, 48, 3), bool)
    mask[:, 10:20, 10:20, 1] = True
    result = sr.reconstruct_stack(sr.Stack(data, "IYXS", mask=mask), method="sar", shifts=SHIFTS)
    assert (result.axes, result.image.shape) == ("YXS", (80, 96, 3))
    np.testing.assert_allclose(result.image[..., 2], 3 * result.image[..., 0], atol=3)
    assert result.array("coverage")[30, 30].tolist() == [6, 0, 6]


def test_stage_positions_do_not_share_motion():
    data = np.stack([burst(), burst(-SHIFTS, seed=1)])
    result = sr.reconstruct_stack(sr.Stack(data, "RTYX"), method="sar")
    np.testing.assert_allclose(result.planes[0,].shifts, SHIFTS, atol=0.02)
    np.testing.assert_allclose(result.planes[1,].shifts, -SHIFTS, atol=0.02)


def test_a_frame_that_the_leader_could_not_place_is_left_out_of_every_channel():
    data = np.stack([burst(), burst(noise=30)], axis=1)
    data[0, 0] = 0
    result = sr.reconstruct_stack(sr.Stack(data, "TCYX"), method="sar")
    for plane in result.planes.values():
        assert (plane.used.tolist(), plane.reference) == ([False] + [True] * 5, 1)


def test_windows_make_a_movie_of_the_same_images_as_single_runs():
    shifts = np.concatenate([SHIFTS, -SHIFTS, SHIFTS[:1]])
    data = np.concatenate([burst(), burst(-SHIFTS, seed=1), burst()[:1]])
    stack = sr.Stack(data, "TYX", (0.5, 1, 1), ("s", "pixel", "pixel"))
    movie = sr.reconstruct_stack(stack, window=6, method="sar", shifts=shifts, exclude=[8])
    alone = sr.reconstruct(data[6:12], method="sar", shifts=-SHIFTS, exclude=[2])
    assert (movie.axes, movie.image.shape, movie.scale[0]) == ("TYX", (2, 80, 96), 3.0)
    np.testing.assert_allclose(movie.image[1], alone.image, atol=0.01)
    assert movie.table["frame"] == list(range(12))
    assert np.flatnonzero(~np.array(movie.table["used"])).tolist() == [8]
    assert any("last 1 of the frames" in note for note in movie.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 7}, "from 2 to 6"),
        ({"window": 1}, "from 2 to 6"),
        ({"window": 3, "exclude": [6]}, "Frame 6 cannot be excluded"),
        ({"window": 3, "shifts": SHIFTS[:4]}, r"Window \d: There are 4 shifts"),
    ],
)
def test_windows_that_do_not_fit_are_refused(options, message):
    with pytest.raises(sr.InputError, match=message):
        sr.reconstruct_stack(sr.Stack(burst()), method="sar", **options)


def test_one_image_of_a_steady_movie_can_be_saved(tmp_path):
    plane = sr.reconstruct_stack(sr.Stack(burst()), window=3, method="sar").planes[1,]
    sr.write(tmp_path / "a.fits", plane)
    expected = np.where(plane.coverage, plane.image, np.nan)
    np.testing.assert_allclose(sr.read(tmp_path / "a.fits").data, expected, rtol=1e-6)


def test_windows_that_cover_different_areas_land_on_one_union():
    shifts = np.concatenate([SHIFTS, SHIFTS + np.array([-6, 4])])
    stack = sr.Stack(burst(shifts, (40, 48)))
    movie = sr.reconstruct_stack(stack, window=6, method="sar", shifts=shifts, extent="union")
    assert movie.origin == (-7, -1)
    assert movie.image.shape == (2, 2 * (40 + 7 + 2), 2 * (48 + 1 + 5))
    coverage = movie.array("coverage")
    assert not coverage[0, :10].any() and coverage[1, :10].any()
    both = (coverage == 6).all(0)
    assert np.corrcoef(movie.image[:, both])[0, 1] > 0.99


@pytest.mark.parametrize("task_values", [0, planes.TASK_VALUES])
def test_planes_on_disk_equal_planes_in_memory(tmp_path, monkeypatch, task_values):
    stack = sr.Stack(np.stack([burst(), burst(seed=1)]), "ZTYX")
    settings = sr.Settings(method="sar", shifts=SHIFTS)
    expected = finish(sr.stack_steps(stack, settings))
    monkeypatch.setattr(planes, "TASK_VALUES", task_values)
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    monkeypatch.setattr(scratch, "CHUNK_SIDE", 50)
    with scratch.scratch(tmp_path, 1) as allocate:
        result = finish(sr.stack_steps(stack, settings, allocate=allocate))
        assert all(isinstance(plane.image, zarr.Array) for plane in result.planes.values())
        for name in ("image", "g_sum", "coverage", "zero_order_hold"):
            np.testing.assert_allclose(result.array(name), expected.array(name), atol=0.01)


def test_a_movie_too_large_for_memory_is_refused_before_anything_is_read():
    stack = sr.Stack(np.broadcast_to(np.uint8(0), (10**6, 4096, 4096)), "TYX")
    with pytest.raises(sr.InputError, match="GB of memory"):
        sr.reconstruct_stack(stack, window=4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_memory_estimate_is_the_size_of_the_result(dtype):
    stack = sr.Stack(np.stack([burst(), burst(seed=1)], 1).astype(dtype), "TCYX")
    result = sr.reconstruct_stack(stack, 3, method="sar", shifts=SHIFTS, draws=2, residuals=True)
    values = [value for plane in result.planes.values() for value in vars(plane).values()]
    held = sum(value.nbytes for value in values if isinstance(value, np.ndarray))
    assert output_bytes(result.layout, result.settings) == pytest.approx(held, rel=0.01)


def test_each_channel_gets_the_psf_of_its_own_wavelength(tmp_path):
    def widths(stack, *arguments):
        result = sr.reconstruct_stack(stack, method="sar", psf=sr.MicroscopePSF(0.8, *arguments))
        return [plane.psf.fwhm for plane in result.planes.values()]

    frames = np.stack([burst(), burst(seed=1)], axis=1)
    facts = {"channel_names": ("DAPI", "Cy5"), "wavelengths": (460, 670)}
    stack = sr.Stack(frames, "TCYX", (1, 1, 400, 400), ("s", "pixel", "nm", "nm"), **facts)
    per_nm = 0.5145 / 0.8 / 400
    assert widths(stack) == pytest.approx([460 * per_nm, 670 * per_nm], rel=1e-3)
    assert widths(stack, [500, 600], 0.8) == pytest.approx([250 * per_nm, 300 * per_nm], rel=1e-3)
    assert widths(stack, 500) == pytest.approx([500 * per_nm] * 2, rel=1e-3)
    for unsuited, arguments, cause in (
        (replace(stack, wavelengths=(460, None)), (), "no wavelength for Cy5"),
        (stack, ([400, 500, 600],), "one for each of DAPI, Cy5"),
        (stack, (0.52,), "in nm"),
        (replace(stack, units=()), (), "no pixel size"),
        (replace(stack, units=("s", "pixel", "blobs", "blobs")), (), "no pixel size"),
    ):
        with pytest.raises(sr.InputError, match=cause):
            widths(unsuited, *arguments)
    psf = sr.MicroscopePSF(0.8, [500, 600])
    sr.save_settings(tmp_path / "a.json", sr.Settings(psf=psf))
    assert sr.load_settings(tmp_path / "a.json").settings.psf == psf


def test_the_inputs_of_a_batch_may_convert_their_pixel_sizes_at_once():
    # A new process, since the units load only once.
    script = """
from concurrent.futures import ThreadPoolExecutor
import napari_srhyper as sr
psf, stack = sr.MicroscopePSF(0.8, 500), sr.Stack([[0]], "YX", (400, 400), ("nm", "nm"))
with ThreadPoolExecutor(2) as pool:
    print(*pool.map(lambda _: psf.for_channel(stack, 0).fwhm, range(2)))
"""
    widths = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    assert list(widths) == pytest.approx([0.5145 * 500 / 0.8 / 400] * 2, rel=1e-3)


def test_colours_and_positions_are_called_by_their_names():
    stack = sr.Stack(np.zeros((2, 4, 8, 8, 3)), "RTYXS", position_names=("A01", "B02"))
    assert Layout(stack, 1).describe((1, 0)) == "Position B02, colour red"


def test_the_summary_of_a_z_stack_is_not_that_of_an_empty_first_plane():
    for empty in (np.zeros_like(burst()), np.random.default_rng(0).normal(100, 1, burst().shape)):
        stack = sr.Stack(np.stack([empty, burst()], axis=1), "TZYX")
        summary = sr.reconstruct_stack(stack, method="sar").summary()
        assert summary.startswith("Plane 1: Used 6 of 6")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_allowed_cores_are_used():
    script = """
import os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import dask
from napari_srhyper.model.compiled import in_parts
from napari_srhyper.pipeline.tasks import finish, run_tasks
threads, parts = set(), []
work = dask.delayed(lambda: time.sleep(0.02) or threading.get_ident())
finish(run_tasks([work() for _ in range(4)], lambda _, name: threads.add(name), "", (0, 1)))
in_parts(parts.append, 100, 1)
print(len(threads), len(parts))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1", b"1"]


def test_frames_that_are_said_to_be_raw_give_colour():
    result = sr.reconstruct_stack(sr.Stack(burst(), "TYX", mosaic="RGGB"), method="sar")
    assert result.axes == "YXS" and not result.warnings
