"""Scenes that ripple, frames of changing sharpness, and stacks that are too deep to hold."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from simulated import Burst, binned, photo, simulate, stars, texture

import napari_srhyper as sr
from napari_srhyper.model.flow import REPORT_STEP
from napari_srhyper.pipeline import deep, tiling

SIDE, MARGIN = 60, 5


def rippled(fields, scene=None, factor=2, fwhm=0.8, snr=30, shifts=None):
    """Frame k's pixel p sees the scene at `p + shifts[k] + fields[k, :, p]`."""
    rng, scene = np.random.default_rng(0), photo() if scene is None else scene
    if shifts is None:
        shifts = rng.uniform(-1.5, 1.5, (len(fields), 2))
        shifts[0] = 0
    through_pixel = ndimage.uniform_filter(ndimage.uniform_filter(scene, 4), 2, origin=-1)
    frames = np.array(
        [
            ndimage.map_coordinates(
                ndimage.gaussian_filter(through_pixel, 4 * width / 2.3548),
                (np.indices((SIDE, SIDE)) + field + shift[:, None, None] + MARGIN + 0.5) * 4 - 0.5,
                mode="reflect",
            )
            for field, shift, width in zip(
                fields, shifts, np.resize(fwhm, len(fields)), strict=True
            )
        ]
    )
    noise, cut = frames.std() / 10 ** (snr / 20), slice(MARGIN * factor, -MARGIN * factor)
    truth = binned(scene, 4 // factor)[cut, cut]
    return Burst(
        frames + rng.normal(0, noise, frames.shape), shifts, truth, noise, factor, np.min(fwhm)
    )


def ripples(count, rms, lengths):
    noise = np.random.default_rng(1).normal(size=(count, 2, SIDE + 40, SIDE + 40))
    fields = ndimage.gaussian_filter(noise, (0, 0, *lengths), mode="wrap")[..., :SIDE, :SIDE]
    fields -= fields.mean(0)
    return fields * rms / fields.std()


def placed_psnr(burst, image):
    """After the best shift, since the reference frame's own ripple moves the grid a little."""
    spectrum, steps = np.fft.fft2(image), np.linspace(-1.5, 1.5, 7)
    best = np.zeros(2)
    for scale in (1, 0.2, 0.04):
        trials = [best + scale * np.array([dy, dx]) for dy in steps for dx in steps]
        scores = [
            burst.psnr(np.fft.ifft2(ndimage.fourier_shift(spectrum, s)).real, 7) for s in trials
        ]
        best = trials[np.argmax(scores)]
    return max(scores)


FIELDS = {
    "seeing": ripples(16, 0.6, (10, 10)),
    "scanner": ripples(16, 0.5, (5, 60)),
    "row jitter": np.random.default_rng(2).normal(0, 0.3, (16, 1, SIDE, 1))
    * np.eye(2)[1, :, None, None]
    * np.ones(SIDE)
    + ripples(16, 0.3, (10, 30)),
    "two-way": np.broadcast_to(
        np.eye(2)[1, :, None, None] * np.resize([-1.2, 1.2], (SIDE, 1)), (16, 2, SIDE, SIDE)
    ),
}


@pytest.fixture(scope="module")
def still():
    burst = rippled(np.zeros((16, 2, SIDE, SIDE)), texture())
    result = burst.run()
    assert result.local_motion is None
    return placed_psnr(burst, result.image)


@pytest.mark.parametrize("kind", FIELDS)
def test_local_motion_costs_little(still, kind):
    burst = rippled(FIELDS[kind], texture())
    result = burst.run()
    assert placed_psnr(burst, result.image) > still - (1.5 if kind == "row jitter" else 0.7)
    assert result.used.all()
    assert not result.warnings


def test_a_lens_that_bends_all_frames_alike_costs_little():
    shifts = np.random.default_rng(0).uniform(-4, 4, (16, 2))
    shifts -= shifts.mean(0)
    from_centre = np.indices((SIDE, SIDE)) / (SIDE / 2) - 1
    pincushion = 2 * from_centre * np.square(from_centre).sum(0)
    burst = rippled(np.array([pincushion] * 16), texture(), shifts=shifts)
    result = burst.run(residuals=True)
    assert result.local_motion is not None
    assert np.nanstd(result.residuals) < 1.1 * burst.noise
    assert np.nanstd(burst.run(residuals=True, local_motion=False).residuals) > 2 * burst.noise


def test_a_scanner_is_followed_in_frames_too_noisy_for_small_blocks():
    rng, scene = np.random.default_rng(0), ndimage.gaussian_filter(texture(), 2.5)[:120, :240]
    sways = ndimage.gaussian_filter1d(rng.normal(size=(20, 120, 1)), 12, 1)
    sways *= 0.7 / sways.std()
    y, x = np.indices(scene.shape)
    frames = np.array([ndimage.map_coordinates(scene, [y, x + s], mode="mirror") for s in sways])
    noise = rng.normal(0, scene.std(), frames.shape)
    assert sr.reconstruct(scene + noise, 1).local_motion is None
    result = sr.reconstruct(frames + noise, 1)
    found = result.local_motion[:, 1].mean(2) + result.shifts[:, 1:]
    truth = (sways - sways.mean(0))[:, ::REPORT_STEP, 0]
    assert (found - found.mean(0) - truth).std() < 0.5 * truth.std()


def test_the_displacements_are_reported_where_they_apply():
    fields = FIELDS["seeing"]
    burst = rippled(fields, texture(), shifts=np.zeros((16, 2)))
    result = burst.run()
    found = result.local_motion + result.shifts[:, :, None, None]
    error = found - found.mean(0) - fields[..., ::REPORT_STEP, ::REPORT_STEP]
    assert error[..., 1:-1, 1:-1].std() < 0.08


def test_edges_that_few_frames_reach_grow_no_false_detail():
    burst = rippled(ripples(16, 1.3, (12, 12)), texture())
    assert np.ptp(burst.run().image) < 1.2 * np.ptp(burst.truth)


def test_motion_is_not_taken_for_detail_in_a_sharp_scene():
    burst = rippled(ripples(12, 0.5, (7, 7)), texture(), fwhm=0, snr=32, shifts=np.zeros((12, 2)))
    result = burst.run()
    assert placed_psnr(burst, result.image) > placed_psnr(burst, result.aligned_mean) + 6
    assert not result.warnings


def test_the_flow_does_not_line_up_correlated_noise():
    fields = ripples(16, 0.6, (10, 10))
    burst = rippled(fields, fwhm=2.5, snr=200, shifts=np.zeros((16, 2)))
    noise = np.random.default_rng(0).normal(size=burst.frames.shape)
    noise = ndimage.gaussian_filter(noise, (0, 2, 2))
    result = burst.run(burst.frames + 4 * noise / noise.std(), psf=None)
    found = result.local_motion + result.shifts[:, :, None, None]
    error = found - found.mean(0) - fields[..., ::REPORT_STEP, ::REPORT_STEP]
    assert error.std() < 0.4


def test_given_positions_are_not_bent():
    burst = rippled(FIELDS["seeing"], texture())
    assert burst.run(shifts=burst.shifts).local_motion is None
    assert burst.run(shifts=burst.shifts, refine=True).local_motion is not None


def test_tiles_agree_on_local_motion(monkeypatch):
    burst = rippled(FIELDS["seeing"], texture())
    whole = burst.run().image
    monkeypatch.setattr("napari_srhyper.pipeline.tiling.influence", lambda _: (0, 4))
    monkeypatch.setattr(tiling, "TILE_SIDE", 70)
    difference = (burst.run().image - whole)[10:-10, 10:-10]
    assert 0 < difference.std() < 0.04 * whole.std()


@pytest.mark.parametrize("count", [32, 140])
def test_the_sharpest_frames_set_the_resolution(count):
    widths = np.random.default_rng(0).lognormal(np.log(3.5), 0.4, count).clip(1.8, 8)
    lucky = simulate(photo(150), factor=1, count=count, fwhm=widths)
    sharpest = simulate(photo(150), factor=1, count=1, fwhm=1.8, snr=200).frames[0]
    result = lucky.run(psf=None)
    best = np.argsort(widths)[: count // 10]
    usual = lucky.run(lucky.frames[best], psf=None, shifts=lucky.shifts[best], frame_blur=False)
    ours, mean, theirs = (
        (image - sharpest)[4:-4, 4:-4].std()
        for image in (result.image, result.aligned_mean, usual.aligned_mean)
    )
    assert ours < min(mean / 3, theirs)
    assert np.corrcoef(result.extra_blur[widths > 4], widths[widths > 4])[0, 1] > 0.98
    # A given PSF is the typical frame's, so the image is the scene itself.
    assert lucky.psnr(lucky.run(), 4) > lucky.psnr(result, 4) + 2


@pytest.fixture(scope="module")
def stack():
    return simulate(photo(200), count=200, snr=22)


def test_a_streamed_stack_is_as_good_as_one_that_is_held(stack, monkeypatch):
    streamed = stack.run(residuals=True)
    monkeypatch.setattr(deep, "FEWEST_FRAMES", 10**6)
    held = stack.run()
    assert stack.psnr(streamed) > stack.psnr(held) - 0.2
    np.testing.assert_allclose(streamed.shifts, stack.shifts, atol=0.05)
    np.testing.assert_allclose(streamed.aligned_mean, held.aligned_mean, atol=0.3 * stack.noise)
    np.testing.assert_allclose(np.sqrt(streamed.noise_variance), stack.noise, rtol=0.05)
    assert np.nanstd(streamed.residuals) == pytest.approx(stack.noise, rel=0.03)
    assert streamed.coverage[20, 20] == 200


def test_every_frame_of_a_streamed_stack_is_judged(stack):
    frames, rng = stack.frames.copy(), np.random.default_rng(0)
    frames[50:60] = 0.6 * frames[50:60] + 30
    frames[101] += rng.normal(0, 3 * stack.noise, frames[0].shape)
    frames[150] = frames[150, ::-1]
    frames[7::20, 20, 11] += 400
    result = stack.run(frames)
    np.testing.assert_allclose(result.gains[48:62], np.r_[1, 1, [0.6] * 10, 1, 1], atol=0.02)
    assert result.noise_variance[101] == pytest.approx(10 * stack.noise**2, rel=0.25)
    assert np.flatnonzero(~result.used).tolist() == [150]
    assert {(k, 20, 11) for k in range(7, 200, 20)} <= set(map(tuple, result.rejected.tolist()))
    assert stack.psnr(result) > stack.psnr(stack.run()) - 0.3


def test_a_streamed_stack_may_drift_off_the_sample():
    wide = simulate(photo(360), count=130)
    drift = np.linspace(0, 34, 130).round().astype(int)
    frames = np.array([f[:40, d : d + 40] for f, d in zip(wide.frames, drift, strict=True)])
    result = wide.run(frames, extent="union")
    np.testing.assert_allclose(np.sqrt(result.noise_variance), wide.noise, rtol=0.2)
    (top, left), whole = result.origin, wide.run()
    image = result.image[-2 * top :, -2 * left :][6:74, 6:140]
    ours, best = ((a - wide.truth[6:74, 6:140]).std() for a in (image, whole.image[6:74, 6:140]))
    assert ours < 1.3 * best


def test_a_streamed_stack_may_turn():
    turning = simulate(stars(200, fluxes=(2e4, 1e5)), count=130, degrees=np.linspace(0, 6, 130))
    result = turning.run()
    np.testing.assert_allclose(abs(result.motion.degrees), np.linspace(0, 6, 130), atol=0.1)
    assert turning.psnr(result, 4) > turning.psnr(result.aligned_mean, 4) + 10


def test_each_frame_is_read_a_few_times(stack):
    reads = np.zeros(len(stack.frames), int)

    def read(block_id=None):
        reads[block_id[0]] += 1
        return stack.frames[[block_id[0]]]

    chunks = ((1,) * len(reads), *stack.frames.shape[1:])
    stack.run(da.map_blocks(read, chunks=chunks, dtype=float, meta=np.empty((0, 0, 0))))
    assert np.median(reads) <= 6  # four passes, and one for each of two tiles
