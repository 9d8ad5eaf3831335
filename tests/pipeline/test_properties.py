"""What holds for any input."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import photo, simulate

import napari_srhyper as sr
from napari_srhyper.pipeline.settings import METHODS

FRAMES = simulate(photo(220), count=9).frames


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 40), st.integers(1, 40)),
    dtype=st.sampled_from(["u1", "i2", ">u2", "i8", "f2", "f4", ">f8", "bool"]),
    factor=st.sampled_from([1, 2, 2, 3, 4, 5, 8]),
    method=st.sampled_from(METHODS),
    spread=st.sampled_from([None, None, 0, 1, 30]),
    content=st.sampled_from(["scene", "scene", "noise", "flat", "dot", "holes"]),
    extras=st.booleans(),
)
def test_the_outcome_is_a_finite_image_or_a_clear_error(
    shape, dtype, factor, method, spread, content, extras
):
    rng = np.random.default_rng(shape)
    frames = FRAMES[: shape[0], : shape[1], : shape[2]].clip(0, 255)
    frames = {
        "noise": rng.uniform(0, 200, shape),
        "flat": np.full(shape, 7),
        "dot": np.zeros(shape),
    }.get(content, frames)
    frames[:, 0, 0] += content == "dot"
    frames = frames.astype(dtype)
    frames.flags.writeable = False  # so that a write to the input would raise
    mask = rng.random(shape) < 0.6 if content == "holes" else None
    shifts = None if spread is None else rng.uniform(-spread, spread, (shape[0], 2))
    more = dict.fromkeys(
        ("uncertainty", "resolution", "residuals"), extras and method != "published"
    )
    try:
        result = sr.reconstruct(frames, factor, method=method, shifts=shifts, mask=mask, **more)
    except sr.InputError as error:
        assert str(error).endswith(".")
        return
    assert result.image.shape == (factor * shape[1], factor * shape[2])
    for array in (result.image, result.g_sum, result.zero_order_hold, result.shifts, result.alpha):
        assert np.isfinite(array).all()
    assert result.uncertainty is None or np.isfinite(result.uncertainty).all()
    assert abs(result.image).max() <= 20 * abs(frames.astype(float)).max()


@pytest.mark.parametrize("method", ["sar", "adaptive"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-19, 0), (1e25, 0), (3, 6e4), (1, -1e9)])
def test_rescaling_or_offsetting_the_frames_does_the_same_to_the_image(method, gain, offset):
    plain, changed = (sr.reconstruct(f, method=method) for f in (FRAMES, FRAMES * gain + offset))
    np.testing.assert_allclose((changed.image - offset) / gain, plain.image, atol=0.05)
    np.testing.assert_allclose(changed.noise_variance / gain**2, plain.noise_variance, rtol=1e-2)
    assert changed.alpha * gain**2 == pytest.approx(plain.alpha, rel=1e-2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shifts", [None, "grid"])
def test_flat_frames_give_a_flat_image(method, shifts):
    result = sr.reconstruct(np.full((4, 20, 23), 100, "u1"), method=method, shifts=shifts)
    np.testing.assert_allclose(result.image, 100, atol=1e-3)


def test_calls_from_two_threads_agree_with_serial_ones():
    def run(factor):
        return sr.reconstruct(FRAMES, factor).image

    with ThreadPoolExecutor(2) as pool:
        for factor, image in zip((2, 3, 2, 2), pool.map(run, (2, 3, 2, 2)), strict=True):
            np.testing.assert_array_equal(image, run(factor))


@pytest.mark.parametrize(
    ("frames", "options", "words"),
    [
        (FRAMES[0], {}, "stack of shifted frames"),
        (FRAMES[:0], {}, "empty"),
        (FRAMES[None], {}, "one channel"),
        (FRAMES + 0j, {}, "real numbers"),
        ([FRAMES[0], FRAMES[1, 1:]], {}, "differ in size"),
        (FRAMES * np.nan, {}, "No pixel is left"),
        (np.broadcast_to(np.float32(0), (4, 32000, 32000)), {"factor": 8}, "GB of memory"),
        (np.broadcast_to(np.float32(0), (10**6, 9, 9)), {}, "limit"),
        (FRAMES, {"factor": 2.5}, "whole number"),
        (FRAMES, {"shifts": "grid"}, "need 4 frames"),
        (FRAMES, {"shifts": np.zeros((3, 2))}, "3 shifts for 9 frames"),
        (FRAMES, {"shifts": np.full((9, 2), np.nan)}, "NaN"),
        (FRAMES, {"shifts": np.full((9, 2), 500.0)}, "unit"),
        (FRAMES, {"psf": np.ones((3, 3))}, "SampledPSF"),
        (FRAMES, {"psf": sr.GaussianPSF(500)}, "input pixels"),
        (FRAMES, {"mask": np.zeros((2, 2))}, "mask has shape"),
        (FRAMES, {"reference": 9}, "no reference frame"),
        (FRAMES, {"method": "best"}, "adaptive"),
        (FRAMES, {"method": "published", "uncertainty": True}, "does not offer"),
    ],
)
def test_bad_input_names_its_cause(frames, options, words):
    with pytest.raises(sr.InputError, match=words):
        sr.reconstruct(frames, **options)


def test_the_numerics_load_neither_qt_nor_napari():
    code = (
        "import sys, napari_srhyper; napari_srhyper.reconstruct;"
        "print({'napari', 'qtpy', 'astropy', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
