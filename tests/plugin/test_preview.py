"""A preview does little work: it reads its region once, and builds on the last preview."""

import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.layers import Image
from spot_bursts import burst

import napari_srhyper as sr
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.tasks import finish
from napari_srhyper.plugin.layers import edits, layer_stack, preview
from napari_srhyper.plugin.layers.preview import Region
from napari_srhyper.plugin.layers.request import Request
from napari_srhyper.plugin.layers.sources import Source

FRAMES = burst().frames
REGION = Region(slice(3, 23), slice(10, 34), (0,))


def counted(monkeypatch, module, name):
    """Gives a list that grows by one at each call of a module's function."""
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(name) or function(*given))
    return calls


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: np.ma.masked_greater(a, 600)])
def test_a_preview_reads_each_lazy_frame_once(monkeypatch, wrap):
    monkeypatch.setattr(preview, "FRAMES_PER_READ", 3)
    frames, reads = wrap(FRAMES), []

    def read(block_id):
        reads.append(block_id[0])
        return frames[block_id[0], None]

    chunks = (1,) * len(frames), *frames.shape[1:]
    layer = Image(da.map_blocks(read, chunks=chunks, meta=frames[:0, :0, :0]), cache=False)
    reads.clear()
    choices = SavedSettings(sr.Settings(method="sar", mosaic="none"))
    run = finish(Request.of(Source((layer,)), choices, region=REGION).steps())
    assert sorted(reads) == list(range(len(frames)))
    assert run.result.source.data.tolist() == frames[:, REGION.rows, REGION.columns].tolist()


@pytest.mark.parametrize("shape", [(1000, 1000), (4, 500, 500)], ids=["frames", "channels"])
def test_a_preview_of_several_layers_copies_only_its_region(shape):
    arrays = np.random.default_rng(0).random((3, *shape), np.float32)
    choices = SavedSettings(sr.Settings(mosaic="none"))
    region = replace(REGION, plane=(0,) * (len(shape) - 2))
    request = Request.of(Source(tuple(map(Image, arrays))), choices, region=region)
    preview.cropped(request.load(), choices, region)  # for the imports
    tracemalloc.start()
    crop, _, _ = preview.cropped(request.load(), choices, region)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < arrays[0].nbytes / 4
    assert np.array_equal(np.moveaxis(crop.data, -3, 0), arrays[..., region.rows, region.columns])


def test_previews_share_their_files_and_dark_until_those_change(
    viewer, dock, monkeypatch, tmp_path
):
    def opened(name, data, **options):
        tifffile.imwrite(tmp_path / name, data, **options)
        return viewer.open(tmp_path / name, plugin="napari-srhyper")[0]

    def prepared():
        request = dock.inputs.request(REGION)
        return request.edits["dark"](request.load())

    frames = [opened(f"{k}.tif", frame) for k, frame in enumerate(FRAMES[:3])]
    dark = dock.inputs.settings.frames.companions["dark"]
    dark.value = opened("dark.tif", np.ones_like(FRAMES[0]))
    reads, darks = (
        counted(monkeypatch, layer_stack, "read"),
        counted(monkeypatch, edits, "with_dark"),
    )
    for factor in (2, 3):
        dock.inputs.settings.factor.value = factor
        assert prepared().dark.mean() == 1
    assert len(reads) == len(darks) == 1

    dark.value = opened("warmer.tif", np.full_like(FRAMES[0], 2))
    assert prepared().dark.mean() == 2
    for layer in frames:
        layer.scale = (3, 3)
    assert prepared().pixel_size == (3, 3)
    dark.value.data = np.full_like(FRAMES[0], 4)
    assert prepared().dark.mean() == 4
    dark.value.data[:] = 5
    assert prepared().dark.mean() == 5


def test_a_preview_takes_over_the_layers_of_the_last(viewer, quick, press):
    viewer.add_image(FRAMES, name="cells", scale=(1, 2, 2))
    assert press(quick.preview.view) == ""
    layers = list(viewer.layers[1:])
    quick.results.layers.boxes["coverage"].value = True
    layers[-1].visible, layers[-1].contrast_limits = False, (95, 300)
    press(quick.preview.draw)
    viewer.layers["preview area"].add_rectangles([[2.5, 9.5], [22.5, 39.5]])
    quick.inputs.settings.factor.value = 3
    assert press(quick.preview.rectangle) == ""

    assert list(viewer.layers[2:]) == layers
    image, run = layers[-1], quick.results.run
    assert image is viewer.layers.selection.active is quick.results.compare.right.value
    assert image.name == "reconstruction: cells, preview 3x"
    assert image.data.shape == (60, 90) and np.array_equal(image.data, run.result.image)
    assert image.data_to_world((1, 1)) == pytest.approx((6, 20))
    assert [layer.visible for layer in layers] == [False, False, False, True]
    assert all(layer.contrast_limits == [95, 300] for layer in layers)
