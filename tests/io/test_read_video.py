import pickle
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from videos import decoded, save_ser, save_video

import napari_srhyper as sr
from napari_srhyper.io import video_index

SCENE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(32, 100, 3)), (2, 2, 0))
SCENE = (SCENE - SCENE.min()) / np.ptp(SCENE)
COLOUR = np.array([255 * SCENE[:, k : k + 48] for k in range(40)]).astype(np.uint8)
GREY = COLOUR[..., 1]
DEEP = np.array([4095 * SCENE[:, k : k + 48, 1] for k in range(6)]).astype(np.uint16)
REORDERED = {"g": "12", "bf": "2"}
#: Name, codec, pixel format and the encoder's options.
CODINGS = [
    ("raw.avi", "rawvideo", "bgr24", {}),
    ("jpeg.avi", "mjpeg", "yuvj420p", {}),
    ("mpeg4.avi", "mpeg4", "yuv420p", REORDERED),
    ("h264.avi", "libx264", "yuv420p", REORDERED),
    ("h264.mp4", "libx264", "yuv420p", REORDERED),
    ("open.MOV", "libx264", "yuv420p", {"x264-params": "open-gop=1:keyint=12:b-adapt=0"}),
    # On frames this small, x265's cutree writes past its buffer.
    ("hevc.mp4", "libx265", "yuv420p", {"x265-params": "keyint=12:cutree=0:log-level=none"}),
]


@pytest.mark.parametrize(("colour", "mosaic"), [(0, None), (8, "RGGB"), (9, "GRBG"), (11, "BGGR")])
def test_ser_gives_its_values_times_and_mosaic(tmp_path, read, colour, mosaic):
    stack = read(save_ser(tmp_path / "a.SER", GREY, colour, seconds=0.004))
    assert (stack.axes, stack.mosaic, stack.units[0]) == ("TYX", mosaic, "s")
    assert stack.scale[0] == pytest.approx(0.004)
    assert stack.exposures[0].header == {"INSTRUME": "ASI"}
    assert_array_equal(stack.data[[7, 2]][:, 3:9, 5:], GREY[[7, 2], 3:9, 5:])


@pytest.mark.parametrize(("colour", "step"), [(100, 1), (101, -1)])
def test_colour_ser_is_red_green_blue(tmp_path, read, colour, step):
    frames = COLOUR.astype(np.uint16) * 251
    stack = read(save_ser(tmp_path / "a.ser", frames[..., ::step], colour))
    assert_array_equal(stack.data[:, 2:, :9, 0], frames[:, 2:, :9, 0])


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("frames", [DEEP, DEEP * 16], ids=["low bits", "high bits"])
def test_ser_byte_order_is_right_whichever_meaning_the_flag_has(tmp_path, frames, order, flag):
    assert_array_equal(sr.read(save_ser(tmp_path / "a.ser", frames, 0, flag, order)).data, frames)


@pytest.mark.parametrize(("flag", "order"), [(0, "<"), (1, ">")])
def test_where_pixels_cannot_tell_the_flag_has_its_common_meaning(tmp_path, counts, flag, order):
    for frames in (counts, GREY.astype(np.uint16)):
        path = save_ser(tmp_path / "a.ser", frames, 0, flag, order)
        assert_array_equal(sr.read(path).data, frames)


def test_ser_that_cannot_be_used_is_refused(tmp_path):
    with pytest.raises(sr.InputError, match="cyan, yellow and magenta"):
        sr.read(save_ser(tmp_path / "a.ser", GREY, 16))
    whole = save_ser(tmp_path / "a.ser", GREY).read_bytes()
    for content, cause in ((whole[:-1], "lists 40 frames, and it holds 39"), (whole[:99], "")):
        (tmp_path / "a.ser").write_bytes(content)
        with pytest.raises(sr.InputError, match=f"a.ser: It is truncated.*{cause}"):
            sr.read(tmp_path / "a.ser")


@pytest.mark.parametrize(("name", "codec", "pixels", "options"), CODINGS)
def test_any_frame_of_a_video_is_that_of_plain_decoding(
    tmp_path, monkeypatch, name, codec, pixels, options
):
    monkeypatch.setattr("napari_srhyper.io.read.EAGER_BYTES", 0)
    path = save_video(tmp_path / name, COLOUR, codec, pixels, options=options)
    stack, expected = sr.read(path), decoded(path, "rgb24")
    assert (stack.axes, stack.shape, stack.units[0]) == ("TYXS", COLOUR.shape, "s")
    assert stack.scale[0] == pytest.approx(1 / 25)
    order = np.random.default_rng(0).permutation(40).tolist()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda k: stack.data[k, 4:, :30].compute(), order))
    assert_array_equal(found, expected[order, 4:, :30])
    assert_array_equal(pickle.loads(pickle.dumps(stack.data))[11:], expected[11:])


def test_a_trimmed_movie_gives_only_the_frames_that_it_shows(tmp_path, read):
    path = save_video(tmp_path / "a.mp4", COLOUR, "libx264", "yuv420p", -15, REORDERED)
    expected = decoded(path, "rgb24")
    assert len(expected) == 25
    assert_array_equal(read(path).data, expected)


def test_batches_in_order_decode_each_frame_once(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_srhyper.io.read.EAGER_BYTES", 0)
    path = save_video(tmp_path / "a.mp4", GREY, "mpeg4", "yuv420p", options={"g": "100"})
    data, plain, seen = sr.read(path).data, video_index._decoded, []
    monkeypatch.setattr(
        video_index, "_decoded", lambda *a: (seen.append(f) or f for f in plain(*a))
    )
    for start in range(0, 40, 4):
        data[start : start + 4].compute()
    assert len(seen) == 40


@pytest.mark.parametrize(
    ("codec", "pixels", "frames", "error"),
    [
        ("rawvideo", "gray", GREY, 0),
        ("rawvideo", "bgr24", GREY, 0),
        ("ffv1", "yuv420p", GREY, 1),
        ("ffv1", "gray16le", DEEP, 0),
        ("ffv1", "yuv420p10le", DEEP * 16, 300),
        ("libx264", "yuvj420p", GREY, 0),
    ],
)
def test_a_grey_video_is_one_channel_however_it_is_stored(tmp_path, codec, pixels, frames, error):
    lossless = {"qp": "0"} if codec == "libx264" else {}
    stack = sr.read(save_video(tmp_path / "a.avi", frames, codec, pixels, options=lossless))
    assert (stack.axes, stack.data.dtype) == ("TYX", frames.dtype)
    assert_allclose(stack.data.astype(int), frames, atol=error, rtol=0)


def test_a_colour_video_that_starts_in_black_keeps_its_colours(tmp_path):
    frames = COLOUR * (np.arange(40) > 4)[:, None, None, None]
    options = {"g": "100", "sc_threshold": "0"}
    path = save_video(tmp_path / "a.mp4", frames, "libx264", "yuv420p", options=options)
    assert sr.read(path).axes == "TYXS"


@pytest.mark.parametrize(
    ("name", "codec", "container"),
    [
        ("a.avi", "rawvideo", {}),
        ("a.avi", "mpeg4", {}),
        ("a.mp4", "mpeg4", {}),
        ("a.mov", "mpeg4", {"movflags": "faststart"}),
    ],
)
def test_a_cut_video_is_named_or_has_lost_no_frame(tmp_path, name, codec, container):
    path = save_video(tmp_path / name, COLOUR[:12], codec, "yuv420p", container=container)
    whole, expected, refused = path.read_bytes(), sr.read(path).data, 0
    for length in np.linspace(10, len(whole) - 1, 40).astype(int):
        path.write_bytes(whole[:length])
        try:
            assert_array_equal(sr.read(path).data, expected)
        except sr.InputError as error:
            assert name in str(error) and "truncated" in str(error)
            refused += 1
    assert refused > 30


def test_sound_without_pictures_is_refused(tmp_path):
    with wave.open(str(tmp_path / "a.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with pytest.raises(sr.InputError, match="holds no video"):
        sr.read(tmp_path / "a.avi")


@pytest.mark.parametrize("frames", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_folder_of_jpegs_is_a_burst_and_a_cut_one_is_named(tmp_path, read, frames):
    paths = [tmp_path / f"IMG_{k}.JPG" for k in (8, 9, 10)]
    for path, frame in zip(paths, frames, strict=False):
        Image.fromarray(frame).save(path, quality=100, subsampling=0)
    assert_allclose(np.asarray(read(tmp_path).data, int), frames[:3], atol=4)
    paths[1].write_bytes(paths[1].read_bytes()[:-200])
    with pytest.raises(sr.InputError, match=r"IMG_9.JPG: It is truncated"):
        np.asarray(read(tmp_path).data)


def test_jpeg_previews_do_not_outvote_their_frames(tmp_path):
    for k in range(3):
        tifffile.imwrite(tmp_path / f"light{k}.tif", DEEP[k])
        for ending in (".jpg", "_thn.jpg"):
            Image.fromarray(GREY[k]).save(tmp_path / f"light{k}{ending}")
    assert_array_equal(sr.read(tmp_path).data, DEEP[:3])
