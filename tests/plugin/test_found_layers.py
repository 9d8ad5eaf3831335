"""The sensor's pattern and the local motion in the dock."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from faulty_bursts import patterned, warped
from numpy.testing import assert_allclose

import napari_srhyper as sr
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.settings import CORRECTIONS
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers.flow_arrows import Arrows
from napari_srhyper.stacks.layout import Layout


def arrows_of(layer):
    return layer.data[layer.data[:, 1].any(1)]


def test_each_correction_has_a_switch_and_only_what_was_found_is_on_offer(finished, press):
    results, boxes = finished.results, finished.inputs.settings.faults.boxes
    assert tuple(boxes) == CORRECTIONS
    assert results.save_pattern.isHidden()
    assert all(results.layers.boxes[kind].native.isHidden() for kind in kinds.IF_FOUND)
    finished.inputs.put(SavedSettings(sr.Settings(method="sar", pattern=False)))
    boxes["local_motion"].value = False
    assert press() == ""
    assert "local_motion=False,\n    pattern=False" in results.call.toPlainText()


def test_each_channel_s_pattern_is_shown_saved_and_used_again(
    viewer, quick, press, answer, tmp_path
):
    frames, _, offsets = zip(*map(patterned, (0, 1)), strict=True)
    stated = {"axes": "TCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "in.ome.tif", np.stack(frames, 1), metadata=stated)
    viewer.open(tmp_path / "in.ome.tif", plugin="napari-srhyper")
    source = quick.inputs.source.value
    assert press() == ""
    results, first = quick.results, quick.results.run
    results.layers.boxes[kinds.PATTERN].value = True
    for layer, truth in zip(viewer.layers[-2:], offsets, strict=True):
        assert np.corrcoef(layer.data.ravel(), truth.ravel())[0, 1] > 0.95
        assert_allclose(layer.data_to_world((4, 6)), (2, 3))

    answer(tmp_path / "cam.ome.tif")
    assert press(results.save_pattern).startswith("Saved")
    assert "exists" in press(results.save_pattern)
    for name in ("dark", "flat"):
        layers = viewer.open(tmp_path / f"cam_{name}.ome.tif", plugin="napari-srhyper")
        quick.inputs.settings.frames.companions[name].value = layers[0]
    assert quick.inputs.source.value == source
    assert press() == ""
    assert results.save_pattern.isHidden()
    assert np.std(results.run.result.image - first.result.image) < 0.5


def test_the_arrows_follow_the_slider(viewer, quick, press):
    frames, fields = warped()
    source = viewer.add_image(frames, scale=(2, 0.5, 0.5), translate=(4, 10, 20))
    assert press() == ""
    box, listeners = quick.results.layers.boxes[kinds.LOCAL_MOTION], viewer.dims.events.point
    before = len(listeners.callbacks)
    box.value = True
    layer = viewer.layers[-1]
    assert_allclose(layer.data_to_world((3, 8, 16)), source.data_to_world((3, 8, 16)))
    for frame in (7, 2):
        viewer.dims.set_current_step(0, frame)
        places, steps = arrows_of(layer).swapaxes(0, 1)
        assert (places[:, 0] == frame).all()
        truth = fields[frame][:, *places[:, 1:].round().astype(int).T].T
        assert np.corrcoef((truth - truth.mean(0)).ravel(), steps[:, 1:].ravel())[0, 1] > 0.8
    box.value = False
    assert len(listeners.callbacks) == before


@pytest.mark.parametrize("movie", [None, 8])
def test_the_arrows_of_a_long_movie_are_those_of_one_frame(viewer, finished, movie):
    run, count = finished.results.run, 4000
    length, shape = movie or count, run.result.source.frame_shape
    data = np.broadcast_to(np.float32(0), (count, *shape))
    layout = Layout(replace(run.result.source, data=data), 0, movie)
    flow = np.broadcast_to(np.arange(count)[:, None, None, None] / count, (count, 2, 4, 5))
    motion = sr.Motion.from_shifts(np.tile((-1.0, -2.0), (length, 1)), shape)
    plane = replace(run.result.first, motion=motion, used=np.ones(length, bool), origin=(1, 0))
    planes = {
        index: replace(plane, local_motion=flow[layout.frames(index).start :][:length])
        for index in np.ndindex(layout.shape)
    }
    result = replace(run.result, layout=layout, planes=planes)
    arrows = Arrows(replace(run, result=result), 0, [0, 1, 2])
    viewer.layers.clear()
    layer = viewer.add_layer(arrows.layer())
    arrows.follow(layer, viewer)
    viewer.dims.set_point(0, 3003)
    assert len(layer.data) == 4 * 5 + 2
    assert_allclose(layer.data[6], [(3003, 10, 10), (0, 3003 / count, 3003 / count)])
