"""Results lie exactly over their source, whatever its axes and transform. No Qt is needed."""

import dask.array as da
import numpy as np
import pytest
import zarr
from napari.components import ViewerModel
from napari.layers import Image, Labels
from spot_bursts import brightest_place, burst

import napari_srhyper as sr
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.tasks import finish
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.edits import mask_edit
from napari_srhyper.plugin.layers.preview import Region
from napari_srhyper.plugin.layers.request import Request
from napari_srhyper.plugin.layers.sources import Source

FRAMES, SHIFTS, SPOT = burst()


def run_on(*layers, frame_axis=None, window=None, region=None, edits=(), **settings):
    settings = sr.Settings(**{"method": "sar", "shifts": SHIFTS} | settings)
    choices = SavedSettings(settings, frame_axis, window)
    return finish(Request.of(Source(layers), choices, region=region, edits=dict(edits)).steps())


def layer_of(run, kind=kinds.RECONSTRUCTION):
    (layer,) = parts.make_layers(run, kind, "")
    return layer


def spot_in(source, layer, reach=5):
    """Where a 2D layer shows the brightest spot, in the source's pixels."""
    world = layer.data_to_world(brightest_place(layer.data, reach))
    return source.world_to_data([0] * (source.ndim - 2) + list(world))[-2:]


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize(
    "place",
    [
        {"scale": (2, 0.3, 0.4), "translate": (0, 10, -7), "units": ("s", "um", "um")},
        {"scale": (1, -2, 2), "rotate": 30, "affine": [[1, 0.2, 5], [0, 1.5, -3], [0, 0, 1]]},
    ],
)
def test_each_image_shows_a_spot_where_the_source_does(factor, place):
    source = Image(FRAMES, axis_labels=("time", "row", "column"), **place)
    run = run_on(source, factor=factor)
    for kind in (kinds.RECONSTRUCTION, kinds.HOLD, kinds.G_SUM):
        layer = layer_of(run, kind)
        assert spot_in(source, layer, 3 * factor) == pytest.approx(SPOT, abs=0.1), kind
        assert layer.units == source.units[1:]
        assert layer.axis_labels == ("row", "column")


def test_a_plain_source_gives_a_plain_scale_and_translate():
    layer = layer_of(run_on(Image(FRAMES, scale=(1, 0.4, 0.4), translate=(0, 3, 5)), factor=4))
    assert layer.scale == pytest.approx([0.1, 0.1])
    assert layer.translate == pytest.approx([2.85, 4.85])
    assert np.array_equal(layer.affine.affine_matrix, np.eye(3))


def test_the_union_of_the_frames_starts_before_the_source():
    source = Image(FRAMES)
    run = run_on(source, extent="union", shifts=SHIFTS - (3, 2))
    assert max(run.result.origin) < 0
    assert spot_in(source, layer_of(run)) == pytest.approx(SPOT - (3, 2), abs=0.1)


@pytest.mark.parametrize("wrap", [da.from_array, zarr.array, lambda a: [a, a[:, ::2, ::2]]])
def test_lazy_and_multiscale_layers_give_the_image_of_the_full_array(wrap):
    image = layer_of(run_on(Image(wrap(FRAMES)))).data
    assert image == pytest.approx(layer_of(run_on(Image(FRAMES))).data, abs=0.01)


def test_a_frame_axis_that_is_not_first_stays_so_that_the_others_keep_their_sliders():
    source = Image(np.stack([FRAMES, 2 * FRAMES]), scale=(5, 1, 1, 1))
    layer = layer_of(run_on(source, frame_axis=1))
    assert layer.data.shape == (2, 1, 64, 80)
    for frame in (0, 7):
        assert np.round(layer.world_to_data((5, frame, 0, 0))[:2]).tolist() == [1, 0]


def test_each_window_is_shown_during_its_frames():
    source = Image(np.concatenate([FRAMES, FRAMES]), scale=(3, 1, 1))
    layer = layer_of(run_on(source, window=8))
    shown = [round(layer.world_to_data((3 * frame, 0, 0))[0]) for frame in range(16)]
    assert shown == [0] * 8 + [1] * 8


def test_colour_frames_give_a_colour_image_without_the_alpha():
    colours = np.stack([FRAMES, FRAMES / 2, FRAMES / 4, np.ones_like(FRAMES)], axis=-1)
    layer = layer_of(run_on(Image(colours, rgb=True)))
    assert layer.rgb
    assert layer.data.mean(axis=(0, 1)) / FRAMES[0].mean() == pytest.approx(
        [1, 0.5, 0.25], rel=0.02
    )


def test_layers_as_channels_each_get_a_result_in_their_own_colour_and_place():
    green = Image(FRAMES, name="GFP", colormap="green")
    red = Image(FRAMES / 2, name="RFP", colormap="red", translate=(0, 4, 4))
    results = list(parts.make_layers(run_on(green, red), kinds.RECONSTRUCTION, "2x"))
    assert [layer.name for layer in results] == [
        "reconstruction: GFP, 2x",
        "reconstruction: RFP, 2x",
    ]
    for source, layer in zip((green, red), results, strict=True):
        assert layer.colormap.name == source.colormap.name
        assert layer.data.mean() == pytest.approx(source.data[0].mean(), rel=0.02)
        assert spot_in(source, layer) == pytest.approx(SPOT, abs=0.1)


def test_layers_as_frames_give_a_result_over_the_reference_layer():
    layers = [Image(frame, translate=(10 * k, 0)) for k, frame in enumerate(FRAMES)]
    layer = layer_of(run_on(*layers, shifts=None, reference=2))
    assert spot_in(layers[2], layer) == pytest.approx(SPOT - SHIFTS[2], abs=0.1)


@pytest.mark.parametrize("as_matrices", [False, True])
def test_a_preview_lies_over_its_region(as_matrices):
    matrices = np.dstack([np.tile(np.eye(2), (len(SHIFTS), 1, 1)), SHIFTS])
    source, region = Image(FRAMES, scale=(1, 2, 2)), Region(slice(3, 23), slice(10, 34), (4,))
    layer = layer_of(run_on(source, region=region, shifts=matrices if as_matrices else SHIFTS))
    assert layer.data.shape == (40, 48)
    assert spot_in(source, layer) == pytest.approx(SPOT, abs=0.1)


def test_a_preview_takes_the_plane_and_the_window_in_view():
    movie = np.concatenate([FRAMES, FRAMES + 1000])
    source = Image(np.stack([movie, movie + 300], axis=1), axis_labels="tzyx")
    region = Region(slice(0, 20), slice(0, 20), (11, 1))
    run = run_on(source, region=region, window=8, exclude=(9,))
    layer = layer_of(run)
    assert np.median(layer.data) == pytest.approx(1400, abs=30)
    assert layer.data_to_world((0, 0, 0, 0))[:2] == pytest.approx((11.5, 1))
    assert np.flatnonzero(~run.result.first.used).tolist() == [1]


def test_residuals_and_rejected_pixels_lie_on_the_frames():
    frames = FRAMES.copy()
    frames[3, 20, 30] += 5000
    source = Image(frames, scale=(2, 3, 3), translate=(0, 1, 1))
    run = run_on(source, residuals=True)
    rings, residuals = layer_of(run, kinds.REJECTED), layer_of(run, kinds.RESIDUALS)
    assert [3, 20, 30] in rings.data.tolist()
    assert residuals.data.shape == frames.shape
    for layer in (rings, residuals):
        assert layer.data_to_world((3, 20, 30)) == pytest.approx(source.data_to_world((3, 20, 30)))


@pytest.mark.parametrize(("every_frame", "frames"), [(False, [3]), (True, list(range(8)))])
def test_a_mask_on_a_finer_grid_marks_the_pixel_under_it(every_frame, frames):
    viewer = ViewerModel()
    source = viewer.add_image(FRAMES, units=("pixel", "um", "um"))
    paint = np.zeros((8, 96, 120), np.uint8)
    paint[3, 30, 62] = 1  # a corner of the source's pixel (10, 20)
    third = 1000 / 3
    place = {"scale": (1, third, third), "translate": (0, -third, -third)}
    labels = viewer.add_layer(Labels(paint, units=("pixel", "nm", "nm"), **place))
    stack = mask_edit(labels, Source((source,)), every_frame, viewer)(sr.Stack(FRAMES))
    assert np.argwhere(stack.mask).tolist() == [[frame, 10, 20] for frame in frames]
