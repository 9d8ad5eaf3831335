"""The comparisons, and the viewer after each."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

LEFT = Qt.MouseButton.LeftButton


def state(viewer):
    names = ["name", "visible", "opacity", "blending", "colormap", "gamma"]
    names += ["contrast_limits", "contrast_limits_range"]
    looks = [[getattr(layer, name) for name in names] for layer in viewer.layers]
    looks += [layer.name_overlay.model_dump() for layer in viewer.layers]
    camera = viewer.scene.camera
    view = np.round([*camera.center, camera.zoom], 6).tolist(), viewer.canvas.grid.model_dump()
    return looks, view, set(viewer.layers.selection), list(viewer.mouse_drag_callbacks)


def visible(viewer):
    return [layer for layer in viewer.layers if layer.visible]


@pytest.fixture
def compare(finished, qapp):
    qapp.processEvents()
    return finished.results.compare


def test_leaving_any_comparison_restores_the_viewer(viewer, compare, qapp):
    viewer.layers[1].contrast_limits, viewer.layers[1].colormap = (120, 130), "red"
    viewer.scene.camera.zoom *= 2
    before = state(viewer)
    for button in compare.modes.values():
        button.click()
        qapp.processEvents()
        assert state(viewer) != before
        viewer.layers[-1].contrast_limits = (0, 9000)
        button.click()
        qapp.processEvents()
        assert state(viewer) == before
    viewer.layers[-1].contrast_limits = (0, 500)
    assert viewer.layers[1].contrast_limits == [120, 130]


def test_side_by_side_has_named_tiles_with_one_contrast(viewer, compare):
    compare.side_by_side.click()
    tiles = visible(viewer)
    assert tiles == [viewer.layers[i] for i in (1, 3, 4)]
    assert len({viewer.canvas.grid.position(i, viewer.layers) for i in (1, 3, 4)}) == 3
    tiles[0].contrast_limits = (90, 400)
    assert all(tile.contrast_limits == [90, 400] and tile.name_overlay.visible for tile in tiles)


@pytest.mark.parametrize("swap", [False, True])
def test_dragging_the_divider_moves_the_split_and_not_the_camera(viewer, compare, qtbot, swap):
    mean, image = viewer.layers[3:]
    left, right = (image, mean) if swap else (mean, image)
    compare.choose(left, right, None)
    compare.split.click()
    split, camera = compare.comparison, viewer.scene.camera
    assert visible(viewer) == [right, split.cover]
    assert np.array_equal(split.cover.data, left.data[:, :40])
    canvas, center = viewer.window._qt_viewer.canvas.native, camera.center
    start = canvas.rect().center()
    end = start + QPoint(round(10 * left.scale[1] * camera.zoom), 0)
    qtbot.mousePress(canvas, LEFT, pos=start)
    qtbot.mouseMove(canvas, end)
    qtbot.waitUntil(lambda: split.columns == 50)
    qtbot.mouseRelease(canvas, LEFT, pos=end)
    assert camera.center == pytest.approx(center)
    assert camera.mouse_pan


def test_blink_shows_the_two_in_turn(viewer, compare, qtbot):
    compare.blink.click()
    for layer in (viewer.layers[4], viewer.layers[3], viewer.layers[4]):
        qtbot.waitUntil(lambda layer=layer: visible(viewer) == [layer])


@pytest.mark.parametrize("mode", ["side_by_side", "split", "blink"])
def test_removing_a_compared_layer_ends_the_comparison(viewer, compare, mode):
    getattr(compare, mode).click()
    del viewer.layers[3]
    assert not getattr(compare, mode).isChecked()
    assert not viewer.canvas.grid.enabled
    assert [layer.visible for layer in viewer.layers] == [True, False, False, True]


def test_a_layer_is_not_compared_with_itself(viewer, finished, compare, press):
    compare.left.value = compare.right.value
    assert "two different layers" in press(compare.split)
    assert not compare.split.isChecked()


def test_a_line_in_any_shapes_layer_plots_the_compared_layers(viewer, compare):
    source, image = viewer.layers[0], viewer.layers[4]
    compare.choose(source, image, None)
    viewer.dims.set_current_step(0, 2)
    shapes = viewer.add_shapes(ndim=3, units=source.units)
    assert compare.plot.isHidden()
    shapes.add_lines([[2, 6.1, 2.1], [2, 6.1, 14.1]])
    coarse, fine = compare.plot.listDataItems()
    assert coarse.xData[-1] == pytest.approx(12)
    assert set(coarse.yData) == set(source.data[2, 12, 4:29].tolist())
    assert set(fine.yData) == set(image.data[25, 9:58].tolist())


def test_the_profile_button_hands_over_the_line_tool(viewer, compare):
    compare.side_by_side.click()
    compare.draw.click()
    assert viewer.layers.selection.active.mode == "add_line"
    assert not viewer.canvas.grid.enabled
    assert viewer.layers.units is not None
