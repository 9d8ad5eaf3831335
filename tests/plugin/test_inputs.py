"""From the dock's fields to a run, and the sentences for what cannot be run."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QTabBar, QTableView
from spot_bursts import burst

import napari_srhyper as sr
from napari_srhyper.io import frame_numbers
from napari_srhyper.io.settings_file import settings_text
from napari_srhyper.pipeline.settings import Area
from napari_srhyper.plugin.dock import psf_form
from napari_srhyper.plugin.dock.option_forms import REGULAR, TABLE
from napari_srhyper.plugin.layers.publish import show_part

FRAMES, SHIFTS, SPOT = burst()
MICRONS = {"scale": (1, 0.2, 0.2), "units": ("pixel", "um", "um")}


def text_of(settings):
    return settings_text(settings, None, None)


def controls(dock, *kinds):
    return [control for kind in kinds for control in dock.findChildren(kind)]


def test_the_first_view_is_layer_image_factor_psf_and_reconstruct(viewer, dock, qtbot):
    viewer.add_image(FRAMES)
    qtbot.waitUntil(dock.isVisible)
    settings = dock.inputs.settings
    shown = {w for w in controls(dock, QComboBox, QAbstractButton) if w.isVisible()}
    folds = {fold.heading for fold in dock.folds.values()}
    choices = dock.inputs.source.native, settings.purpose.native, settings.psf.kind.native
    assert shown == {*choices, dock.reconstruct, *folds}
    assert settings.factor.native.isVisible()
    assert text_of(settings.get()) == text_of(sr.Settings())


def test_every_page_fits_a_400_pixel_dock_and_every_control_has_a_tooltip(finished, qapp):
    for fold in finished.folds.values():
        fold.heading.setChecked(True)
    for page, kind in enumerate(psf_form.KINDS):
        finished.inputs.settings.psf.kind.value = kind
        for tabs in (finished.options.tabs, finished.results.tabs):
            tabs.setCurrentIndex(page % tabs.count())
        qapp.processEvents()
        width = finished.widget().minimumSizeHint().width()
        assert width + finished.verticalScrollBar().sizeHint().width() <= 400
    for control in controls(finished, QComboBox, QAbstractButton, QLineEdit):
        is_qt_s_own = isinstance(control.parent(), QTabBar | QTableView)
        assert is_qt_s_own or control.toolTip() or control.parent().toolTip(), control


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (None, "Open a stack"),
        (FRAMES[0], "Give several frames"),
        (np.stack([FRAMES] * 3), "Choose the frame axis"),
        (FRAMES * np.nan, "frame"),
    ],
    ids=["no layer", "2D", "unnamed axes", "all NaN"],
)
def test_wrong_input_gets_a_sentence_and_the_dock_stays_usable(viewer, quick, press, data, advice):
    if data is not None:
        viewer.add_image(data, contrast_limits=(0, 1))
    assert advice in press()
    viewer.add_image(FRAMES)
    assert press() == ""
    assert viewer.layers[-1].data.shape == (64, 80)


def test_an_empty_stack_gets_a_sentence(viewer, dock, press):
    viewer.add_image(FRAMES, visible=False).data = FRAMES[:0]
    assert "holds no image" in press()


def test_a_result_too_large_for_memory_gets_a_sentence(viewer, dock, press):
    huge = da.zeros((4, 32000, 32000), dtype=np.uint8, chunks=(1, 4000, 4000))
    viewer.add_image([huge, huge[:, ::100, ::100]], contrast_limits=(0, 1), visible=False)
    dock.inputs.settings.factor.value = 8
    assert "GB of memory" in press()


def test_wrong_fields_are_named_and_keep_what_was_typed(viewer, dock, press):
    viewer.add_image(FRAMES, name="<b>cells</b>")
    settings = dock.inputs.settings
    for field, text, advice in (
        (settings.motion.shifts, REGULAR, "need 4 frames"),
        (settings.motion.shifts, TABLE, "Choose a file for 'Shift table'"),
        (settings.psf.kind, psf_form.MICROSCOPE, "'Wavelength (nm)'"),
        (settings.psf.kind, psf_form.LAYER, "'PSF layer'"),
        (settings.frames.saturation, "4,095", "not '4,095'"),
        (settings.frames.exclude, "5-2", "'5-2' is not a frame"),
        (settings.frames.exclude, "8", "no excluded frame"),
        (settings.frames.window_length, "9", "from 2 to 8"),
        (settings.model.fill_factor, "2", "at most 1"),
    ):
        before, field.value = field.value, text
        assert advice in press()
        assert field.value == text
        field.value = before


def test_the_frame_axis_is_asked_for_only_when_there_is_a_choice(viewer, quick, press):
    axis = quick.inputs.frame_axis
    viewer.add_image(FRAMES)
    assert axis.native.isHidden()
    viewer.add_image(np.stack([FRAMES] * 2), axis_labels="ztyx")
    assert (axis.value, axis.native.isHidden()) == (1, False)
    viewer.add_image(np.stack([FRAMES] * 2))
    assert axis.value is None
    axis.value = 1
    assert press() == ""
    assert viewer.layers[-1].data.shape == (2, 1, 64, 80)
    assert len(quick.results.plane.choices) == 2


def test_2d_layers_form_one_stack_and_a_selection_can_stand_for_it(viewer, quick, press):
    layers = [viewer.add_image(frame) for frame in FRAMES]
    assert quick.inputs.source.value.layers == tuple(layers)
    viewer.layers.selection = layers[:5]
    quick.inputs.source.value = next(s for s in quick.inputs.source.choices if len(s.layers) == 5)
    viewer.layers.selection = []
    assert press() == ""
    assert quick.results.run.result.first.shifts == pytest.approx(SHIFTS[:5], abs=0.05)


def test_a_dark_that_is_opened_later_does_not_take_the_place_of_the_frames(viewer, quick, press):
    frames = viewer.add_image(FRAMES)
    dark, flat = (viewer.add_image(np.full(FRAMES[0].shape, value)) for value in (60.0, 1.0))
    assert quick.inputs.source.value.layers == (frames,)
    fields = quick.inputs.settings.frames.companions
    fields["dark"].value, fields["flat"].value = dark, flat
    assert quick.folds["options"].heading.text() == "Options (3 changed)"
    assert press() == ""
    assert viewer.layers[-1].data.mean() == pytest.approx(FRAMES[0].mean() - 60, abs=2)


def test_stacks_of_darks_and_flats_are_combined(viewer, quick, press):
    dark, flat = np.random.default_rng(0).uniform(0.5, 1.5, (2, *FRAMES[0].shape))
    dark, flat = 50 * dark, flat / np.median(flat)
    darks = np.array([dark] * len(FRAMES))
    darks[2, 4, 5] = 1e4
    stacks = {"dark": darks, "flat": dark + flat * [[[900]], [[500]]], "flat dark": dark}
    layers = {name: viewer.add_image(array) for name, array in stacks.items()}
    viewer.add_image(FRAMES * flat + dark)
    for name, layer in layers.items():
        quick.inputs.settings.frames.companions[name].value = layer
    assert press() == ""
    source = quick.results.run.result.source
    assert source.dark == pytest.approx(dark)
    assert source.flat == pytest.approx(flat)
    assert "Combined 2 flats" in quick.results.notes.text()


def test_rgb_frames_in_the_3d_view(viewer, quick, press):
    viewer.add_image(np.stack([FRAMES] * 3, -1) / FRAMES.max(), rgb=True)
    viewer.dims.ndisplay = 3
    for _ in range(2):
        assert press() == ""
        assert viewer.layers[-1].data.shape == (2 * FRAMES.shape[1], 2 * FRAMES.shape[2], 3)
        assert (len(viewer.layers), viewer.dims.ndisplay) == (5, 3)
    viewer.layers[1].visible = True
    show_part(quick.results.run, "coverage", True, viewer)
    assert len(viewer.layers) == 6
    viewer.dims.ndisplay = 2


def test_a_layer_that_is_chosen_as_the_dark_stops_being_a_frame(viewer, dock):
    *frames, dark = (viewer.add_image(frame) for frame in FRAMES[:4])
    assert dark in dock.inputs.source.value.layers
    dock.inputs.settings.frames.companions["dark"].value = dark
    assert dock.inputs.source.value.layers == tuple(frames)
    viewer.layers.remove(frames[0])
    assert dock.inputs.source.value.layers == tuple(frames[1:])


def test_nothing_under_a_painted_mask_reaches_the_result(viewer, quick, press):
    frames = FRAMES.copy()
    frames[2, 5:9, 5:9] = 1e5
    viewer.add_image(frames)
    labels = viewer.add_labels(np.zeros(frames.shape, np.uint8))
    quick.inputs.settings.frames.bad_pixels.value = labels
    quick.inputs.settings.faults.boxes["outliers"].value = False
    assert "Nothing of the mask is painted" in press()
    labels.data[2, 5:9, 5:9] = 1
    assert press() == ""
    assert viewer.layers[-1].data.max() < 3000


def test_each_kind_of_psf_comes_from_its_fields(viewer, dock, tmp_path):
    viewer.add_image(FRAMES, **MICRONS)
    bead = sr.GaussianPSF(1.2).picture()
    layer = viewer.add_image(bead, scale=(50, 50), units="nm")
    tifffile.imwrite(tmp_path / "bead.tif", bead)
    form = dock.inputs.settings.psf
    form.fwhm.value, form.wavelength.value, form.aperture.value = "0.8", "500", "1.4"
    form.diameter.value, form.arcseconds.value = "2.4", "0.13"
    form.layer.value, form.file.value = layer, tmp_path / "bead.tif"

    def psf(kind):
        form.kind.value = kind
        return dock.inputs.get().settings.psf

    assert psf(psf_form.MOFFAT) == sr.MoffatPSF(0.8)
    assert psf(psf_form.DISK) == sr.DiskPSF(1)
    assert psf(psf_form.STARS) == "stars"
    assert psf(psf_form.MICROSCOPE).fwhm == pytest.approx(0.5145 * 0.5 / 1.4 / 0.2, rel=1e-3)
    assert psf(psf_form.TELESCOPE).fwhm == pytest.approx(0.34, abs=0.001)
    assert psf(psf_form.LAYER).pixel_size == pytest.approx(0.25)
    assert form.fwhm.native.isHidden()
    with pytest.raises(sr.InputError, match="pixel size"):
        psf(psf_form.FILE)
    form.sampling.value, form.includes_pixel.value = "0.5", True
    assert (psf(psf_form.FILE).pixel_size, psf(psf_form.FILE).includes_pixel) == (0.5, True)


def test_settings_survive_loading_and_saving_with_what_no_field_shows(
    viewer, dock, press, answer, tmp_path
):
    viewer.add_image(np.stack([FRAMES] * 2), axis_labels="ztyx")
    settings = sr.Settings(
        3,
        psf=[sr.GaussianPSF(1 + k / 7) for k in range(8)],
        shifts=SHIFTS,
        refine=True,
        exclude=(1, 2, 3),
        alpha=np.pi / 1000,
        noise_variance=tuple(range(1, 9)),
        noise_groups=tuple("aaaabbbb"),
        output_psf=sr.MoffatPSF(1),
        levels=False,
        draws=4,
        extent=Area((1, 2), (20, 24)),
    )
    sr.save_settings(tmp_path / "in.json", settings, "Z", 2)
    answer(tmp_path / "in.json")
    press(dock.options.load)
    dock.inputs.settings.factor.value = 4
    answer(tmp_path / "out.json")
    press(dock.options.save)
    assert (tmp_path / "out.json").read_text() == settings_text(replace(settings, factor=4), "Z", 2)
    press(dock.options.reset)
    assert text_of(dock.inputs.get().settings) == text_of(sr.Settings())


def test_what_describes_one_stack_does_not_carry_over_to_the_next(viewer, dock):
    settings = dock.inputs.settings
    viewer.open_sample("napari-srhyper", "papers")
    assert (settings.get().factor, settings.get().shifts) == (4, "grid")
    viewer.add_image(FRAMES, **MICRONS)
    assert text_of(settings.get()) == text_of(sr.Settings())
    settings.factor.value, settings.frames.exclude.value = 3, "2"
    viewer.add_image(FRAMES)
    assert (settings.get().factor, settings.get().exclude) == (3, ())
    assert settings.psf.micrometres.value == ""


def test_frame_lists_are_read_and_written_as_people_do():
    assert frame_numbers.parse(" 20 - 22; 3,3 7") == (3, 7, 20, 21, 22)
    assert frame_numbers.spell([22, 3, 20, 21]) == "3, 20-22"


def test_the_first_view_offers_an_image_to_measure(dock):
    form = dock.inputs.settings
    form.purpose.native.setCurrentText("One to measure")
    assert form.get().method == "linear"
    assert dock.folds["options"].heading.text() == "Options"
    form.put(sr.Settings(method="published"))
    assert (form.purpose.current_choice, form.get().method) == ("The sharpest picture", "published")
    form.put(sr.Settings(method="linear"))
    assert (form.purpose.current_choice, form.get().method) == ("One to measure", "linear")
