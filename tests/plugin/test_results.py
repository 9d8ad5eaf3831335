"""Inspecting and repeating a finished run."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from spot_bursts import burst

import napari_srhyper as sr
from napari_srhyper.plugin.dock import plots, psf_form
from napari_srhyper.plugin.dock.option_forms import TABLE


def names(viewer):
    return [layer.name for layer in viewer.layers]


def click_cell(table, row, qtbot):
    middle = table.visualItemRect(table.item(row, 1)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=middle)


def test_a_run_adds_four_layers_that_carry_its_settings_and_table(viewer, finished):
    kinds = "zero-order hold", "g-sum", "aligned mean", "reconstruction"
    assert names(viewer) == ["cells", *(f"{kind}: cells, 2x" for kind in kinds)]
    layer, expected = viewer.layers[-1], sr.reconstruct(viewer.layers[0].data, method="sar")
    assert np.array_equal(layer.data, expected.image)
    assert layer.metadata["settings"]["method"] == "sar"
    assert layer.metadata["table"]["used"] == expected.used.tolist()
    assert finished.results.summary.text() == (
        "Used 7 of 8 frames at factor 2; they gave finer detail than the aligned mean."
    )
    assert finished.results.frames.alpha.text() == f"alpha = {expected.alpha:.4g}"


def test_the_table_is_read_only_sorts_by_number_and_marks_the_blank_frame(finished):
    table = finished.results.frames.table
    headings = [table.horizontalHeaderItem(c).text() for c in range(table.columnCount())]
    assert {"noise", "beta", "dy", "dx"} <= set(headings)
    assert not table.item(0, 1).flags() & Qt.ItemFlag.ItemIsEditable
    marked = [r for r in range(8) if table.item(r, 0).background().style() != Qt.BrushStyle.NoBrush]
    assert marked == [5]
    table.sortByColumn(headings.index("dy"), Qt.SortOrder.AscendingOrder)
    order = np.argsort(finished.results.run.result.first.shifts[:, 0], kind="stable")
    assert [table.item(row, 0).value for row in range(8)] == order.tolist()


def test_clicking_a_row_shows_that_frame_until_the_user_goes_back(viewer, finished, qtbot):
    frames = finished.results.frames
    finished.results.tabs.setCurrentIndex(1)
    frames.table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    click_cell(frames.table, 1, qtbot)
    assert viewer.dims.current_step[0] == 6
    assert [layer.name for layer in viewer.layers if layer.visible] == ["cells"]
    frames.back.click()
    assert viewer.layers[-1].visible


def test_clicking_a_row_shows_the_2d_layer_of_that_frame(viewer, quick, press, qtbot):
    layers = [viewer.add_image(frame) for frame in burst().frames]
    press()
    quick.results.tabs.setCurrentIndex(1)
    click_cell(quick.results.frames.table, 2, qtbot)
    assert [layer for layer in viewer.layers if layer.visible] == [layers[2]]
    assert quick.results.frames.remark.text() == "Frame 2: nothing suspect."


def test_unticked_frames_are_left_out_of_the_next_run(viewer, finished, press):
    finished.results.frames.table.item(2, 0).setCheckState(Qt.CheckState.Unchecked)
    assert press(finished.results.frames.again) == ""
    assert np.flatnonzero(~finished.results.run.result.first.used).tolist() == [2, 5]
    assert finished.inputs.settings.frames.exclude.value == "2"
    assert finished.results.frames.table.unticked() == {2}
    assert len(viewer.layers) == 5


def test_the_table_is_copied_and_its_csv_loads_back_as_shifts(
    finished, press, answer, qapp, tmp_path
):
    press(finished.results.frames.copy)
    rows = [line.split("\t") for line in qapp.clipboard().text().splitlines()]
    assert len(rows) == 9
    assert {"alpha", "beta", "noise", "dy"} <= set(rows[0])
    answer(tmp_path / "frames.csv")
    press(finished.results.frames.save)
    motion = finished.inputs.settings.motion
    motion.shifts.value, motion.file.value = TABLE, tmp_path / "frames.csv"
    assert finished.inputs.get().settings.shifts == pytest.approx(
        finished.results.run.result.first.shifts
    )


def test_every_plot_draws_and_follows_the_theme(viewer, finished, press):
    panel = finished.results.plots
    assert press(panel.measure) == ""
    assert " um" in finished.results.summary.text()
    for title in plots.RESULT_PLOTS:
        panel.kind.value = title
        assert any(len(item.xData) > 2 for item in panel.plot.listDataItems()), title
    assert panel.plot.backgroundBrush().color().lightness() < 100
    viewer.theme = "light"
    assert panel.plot.backgroundBrush().color().lightness() > 200


def test_the_noise_plot_numbers_a_window_s_frames_as_the_table_does(viewer, quick, press):
    viewer.add_image(burst().frames)
    quick.inputs.settings.frames.window_length.value = "4"
    assert press() == ""
    results = quick.results
    results.plane.value, results.plots.kind.value = (1,), "Noise per frame"
    plotted = np.concatenate([item.xData for item in results.plots.plot.listDataItems()])
    listed = [results.frames.table.item(row, 0).value for row in range(4)]
    assert sorted(plotted) == listed == [4, 5, 6, 7]


def test_a_drawn_line_s_profile_is_scrolled_into_view(viewer, finished):
    compare = finished.results.compare
    finished.folds["options"].heading.click()
    compare.draw.click()
    viewer.layers["profile line"].add_lines([[2, 2], [20, 30]])
    assert compare.plot.visibleRegion().boundingRect() == compare.plot.rect()
    assert finished.verticalScrollBar().value() > 0


@pytest.mark.parametrize("kind", ["coverage", "rejected pixels", "residuals", "uncertainty"])
def test_optional_layers_come_and_go(viewer, finished, press, kind):
    box = finished.results.layers.boxes[kind]
    finished.results.compare.split.click()
    assert press(box.native) == ""
    assert names(viewer)[5:] == [f"{kind}: cells, 2x"]
    assert box.value
    press(box.native)
    assert len(viewer.layers) == 5


def test_a_run_replaces_the_last_or_stands_beside_it(viewer, finished, press):
    settings = finished.inputs.settings
    settings.factor.value = 3
    press()
    assert names(viewer)[4:] == ["reconstruction: cells, 3x"]
    assert finished.results.plots.thumbnail.isHidden()
    finished.keep_last.value = True
    settings.psf.kind.value = psf_form.GAUSSIAN
    press()
    assert names(viewer)[4::4] == [
        "reconstruction: cells, 3x",
        "reconstruction: cells, 3x Gaussian 1",
    ]
    picture = finished.results.plots.thumbnail.pixmap().toImage()
    assert (picture.pixelColor(24, 24).red(), picture.pixelColor(0, 0).red()) == (255, 0)
    assert "GaussianPSF" in finished.results.call.toPlainText()
    assert finished.results.compare.chosen[:2] == viewer.layers[4::4]

    viewer.layers.selection.active = viewer.layers[4]
    assert "GaussianPSF" not in finished.results.call.toPlainText()
    press(finished.results.reuse)
    assert settings.get().psf is None


def test_a_replaced_result_hands_on_its_contrast_and_spares_its_copies(viewer, finished, press):
    old = viewer.layers[-1]
    old.contrast_limits = (95, 300)
    copy = viewer.add_image(old.data.copy(), metadata=old.metadata, units=old.units)
    finished.results.compare.blink.click()
    press()
    assert old not in viewer.layers
    assert copy in viewer.layers
    assert viewer.layers[-1].contrast_limits == [95, 300]
    assert finished.results.compare.blink.isChecked()


def test_a_run_on_other_frames_replaces_nothing(viewer, finished, press):
    viewer.add_image(burst(seed=1).frames, name="more")
    press()
    assert len(viewer.layers) == 10


def test_the_panel_goes_with_the_last_result(viewer, finished):
    del viewer.layers[1:]
    assert finished.results.isHidden()


@pytest.mark.parametrize("has_source", [True, False])
def test_the_copied_call_repeats_the_run_whatever_the_layers_are_called(
    viewer, finished, press, qapp, has_source
):
    viewer.layers[0 if has_source else -1].name = 'it\'s "odd"\n<b>'
    if not has_source:
        del viewer.layers[0]
    press(finished.results.copy)
    namespace = {"viewer": viewer}
    exec(qapp.clipboard().text(), namespace)
    assert np.array_equal(namespace["result"].image, viewer.layers[-1].data)


def test_the_call_names_a_psf_image_instead_of_listing_it(viewer, finished, press):
    finished.inputs.settings.change(psf=sr.SampledPSF(sr.GaussianPSF(1).picture(), 0.25))
    assert press() == ""
    call, namespace = finished.results.call.toPlainText(), {"viewer": viewer}
    assert len(call) < 300
    exec(call, namespace)
    assert np.array_equal(namespace["result"].image, viewer.layers[-1].data)


def test_previews_cover_the_view_or_a_rectangle_and_a_full_run_clears_them(viewer, quick, press):
    viewer.add_image(burst(shape=(32, 200)).frames, scale=(1, 2, 2), name="wide")
    assert press(quick.preview.view) == ""
    assert viewer.layers[-1].data.shape == (64, 256)
    assert "No rectangle" in press(quick.preview.rectangle)
    press(quick.preview.draw)
    shapes = viewer.layers.selection.active
    assert shapes.mode == "add_rectangle"
    shapes.add_rectangles([[2.5, 9.5], [6.5, 13.5]])
    assert "at least 16 x 16" in press(quick.preview.rectangle)
    shapes.add_rectangles([[2.5, 9.5], [22.5, 39.5]])
    assert press(quick.preview.rectangle) == ""
    (preview,) = (layer for layer in viewer.layers if layer.name.startswith("reconstruction"))
    assert preview.data.shape == (40, 60)
    assert preview.translate == pytest.approx([5.5, 19.5])
    press()
    assert not any("preview 2x" in name for name in names(viewer))
