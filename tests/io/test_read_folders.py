import itertools
import pickle

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import napari_srhyper as sr
from napari_srhyper.stacks.lazy import FileArray, FilePlanes


def save(path, image):
    if path.suffix.lower() == ".png":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image)))
    else:
        tifffile.imwrite(path, image)
    return path


@pytest.mark.parametrize("suffix", ["tif", "PNG"])
def test_a_folder_is_read_in_natural_order_without_its_strays(tmp_path, read, counts, suffix):
    for number, frame in zip((1, 2, 10, 11, 100), counts, strict=True):
        save(tmp_path / f"frame{number}.{suffix}", frame)
    for stray in ("notes.txt", "Thumbs.db", f"._frame1.{suffix}", "preview.fits"):
        (tmp_path / stray).write_text("not a frame")
    (tmp_path / f"older.{suffix}").mkdir()
    stack = read(tmp_path)
    assert (stack.axes, stack.notes) == ("IYX", ("Not taken as frames: preview.fits.",))
    assert_array_equal(stack.data, counts)


def test_a_list_keeps_its_order(tmp_path, counts):
    paths = [save(tmp_path / f"{name}.tif", counts[k]) for k, name in enumerate("cab")]
    assert_array_equal(sr.read(paths).data, counts[:3])


def test_colour_png_keeps_16_bits_and_masks_what_is_transparent(tmp_path, read, counts):
    colours = np.moveaxis(counts[:3], 0, -1)
    alpha = np.where(counts[3] % 9 == 0, 0, 65535).astype(np.uint16)
    save(tmp_path / "0.png", colours)
    save(tmp_path / "1.png", np.dstack([colours, alpha]))
    stack = read(tmp_path)
    assert stack.axes == "IYXS"
    assert_array_equal(stack.data, [colours, colours])
    assert_array_equal(stack.mask[..., 1], [np.zeros_like(alpha), alpha == 0])


@pytest.mark.parametrize(
    ("pattern", "axes"),
    [
        ("img_channel00{c}_position000_time00000000{t}_z000.tif", "TCYX"),
        ("img_00000000{t}_Dye{c}_000.tif", "TCYX"),
        ("cell_t{t}_ch{c}.png", "TCYX"),
        ("cell_c{c}_00{t}.tif", "ICYX"),
    ],
)
def test_channels_in_file_names_are_not_mixed_up_as_frames(tmp_path, counts, pattern, axes):
    for t, c in itertools.product(range(5), range(2)):
        last = save(tmp_path / pattern.format(t=t, c=c), counts[t] // (c + 1))
    stack = sr.read(tmp_path)
    assert stack.axes == axes
    assert_array_equal(stack.data, np.stack([counts, counts // 2], axis=1))
    last.unlink()
    with pytest.raises(sr.InputError, match="not each combination"):
        sr.read(tmp_path)


def test_a_folder_of_focal_planes_is_not_taken_for_frames(tmp_path, counts):
    stack = sr.read([save(tmp_path / f"cell_z{z}.tif", counts[z]) for z in range(5)])
    assert stack.axes == "ZYX"


def test_files_of_several_frames_each_are_not_run_together(tmp_path, counts):
    stack = sr.read([save(tmp_path / f"{name}.tif", counts) for name in ("red", "green")])
    assert stack.shape == (2, *counts.shape)
    with pytest.raises(sr.InputError, match="Choose the frame axis"):
        stack.find_frame_axis()


@pytest.mark.parametrize("suffix", ["tif", "png", "fits"])
@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>" * 999, "damaged or not")]
)
def test_a_bad_file_is_named(tmp_path, suffix, content, cause):
    (tmp_path / f"bad.{suffix}").write_bytes(content)
    with pytest.raises(sr.InputError, match=f"bad.{suffix}: .*{cause}"):
        sr.read(tmp_path)


def test_cut_mismatched_missing_and_unknown_files_are_named(tmp_path, counts):
    with pytest.raises(sr.InputError, match="folder holds no"):
        sr.read(tmp_path)
    paths = [save(tmp_path / f"{k}.png", counts[k, k == 0 :]) for k in range(3)]
    with pytest.raises(sr.InputError, match=r"0.png has size 19 x 24, but .*1.png has size 20 x"):
        sr.read(tmp_path)
    paths[0].write_bytes(paths[1].read_bytes()[:500])
    with pytest.raises(sr.InputError, match=r"0.png: It is truncated"):
        sr.read(tmp_path)
    with pytest.raises(sr.InputError, match=r"gone.fits: No such file"):
        sr.read(tmp_path / "gone.fits")
    with pytest.raises(sr.InputError, match=r"a.gif: .*Save it as FITS or TIFF"):
        sr.read(paths[1].rename(tmp_path / "a.gif"))


@pytest.fixture
def lazy():
    """A lazy array, the same values in memory, and the size of each crop that was read."""
    values, sizes = np.arange(6 * 2 * 10 * 12 * 3).reshape(6, 2, 10, 12, 3), []

    def reader(numbers, rows, columns):
        for number in numbers:
            crop = values.reshape(-1, 10, 12, 3)[number, rows, columns]
            sizes.append(crop.shape[:2])
            yield crop

    return FileArray(FilePlanes.of(reader, (6, 2), (10, 12, 3), int)), values, sizes


def test_a_slice_of_a_slice_reads_only_its_crop(lazy):
    array, values, sizes = lazy
    crop = array[:, 1, ..., 2][[0, 4]][:, 2:6, 3:8]
    assert isinstance(crop, da.Array) and not sizes
    assert_array_equal(crop.compute(), values[[0, 4], 1, 2:6, 3:8, 2])
    assert sizes == [(4, 5)] * 2


def test_any_index_gives_what_numpy_gives(lazy):
    array, values, _ = lazy
    s = np.s_
    for key in (
        *(3, -1, s[::-2], s[:, :, ::3, 1::4], s[:, :, ::-1], s[2, 1, 4], s[2, 1, 4, 5, 1]),
        *(s[..., 1:], s[..., 3, :], s[None, 1], s[:, :, 4:4], s[:0], s[[3, 1]], s[:, :, [1, 5]]),
        np.arange(6) % 2 == 0,
    ):
        assert_array_equal(array[key], values[key], strict=True)
        assert_array_equal(array[key] + 1, values[key] + 1)
    assert_array_equal((array - 1).mean(0), (values - 1).mean(0))


def test_an_assignment_is_not_lost(lazy):
    array, _, _ = lazy
    array[0] = -1
    assert_array_equal(array[0, 0], -1)


def test_a_large_file_stays_on_disk_and_travels_as_a_reference(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(5, 4096, 4096), dtype="u2")
    data = sr.read(tmp_path / "a.tif").data
    assert isinstance(data, da.Array)
    message = pickle.dumps(data[:, 100:200, :50])
    assert len(message) < 2000
    assert_array_equal(pickle.loads(message), np.zeros((5, 100, 50)))
