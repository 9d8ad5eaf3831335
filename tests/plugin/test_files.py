"""The reader and writer hooks, called as napari calls them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from mosaic_camera import FLUX, exposure_files, star_measures
from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QLineEdit
from spot_bursts import brightest_place, burst
from star_fields import sky_wcs

import napari_srhyper as sr
from napari_srhyper.plugin.dock.dialogs import file_to_save
from napari_srhyper.plugin.dock.result_panel import SAVE_FORMATS
from napari_srhyper.plugin.reader import get_reader

PLUGIN = "napari-srhyper"
FRAMES, SHIFTS, SPOT = burst()


@pytest.fixture
def exposures(tmp_path):
    """Four uint16 FITS files with a WCS, and a flagged pixel in the second."""
    paths = [tmp_path / f"exposure{k}.FITS" for k in range(4)]
    for k, path in enumerate(paths):
        header = sky_wcs(FRAMES[k].shape, dither=SHIFTS[k]).to_header()
        flags = np.zeros(FRAMES[k].shape, np.int16)
        flags[4, 5] = k == 1
        science = fits.ImageHDU((FRAMES[k] + 40000).astype(np.uint16), header, name="SCI")
        fits.HDUList([fits.PrimaryHDU(), science, fits.ImageHDU(flags, name="DQ")]).writeto(path)
    return paths


@pytest.fixture
def two_channels(tmp_path):
    path = tmp_path / "cells.ome.tif"
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2}
    metadata = {"axes": "TCYX", "Channel": {"Name": ["GFP", "RFP"]}, **sizes}
    tifffile.imwrite(path, np.stack([FRAMES, FRAMES / 2], axis=1), metadata=metadata)
    return path


@pytest.mark.parametrize("as_stack", [False, True])
def test_dropped_exposures_reconstruct_and_save_on_the_sky(
    viewer, quick, press, exposures, as_stack, tmp_path
):
    viewer.open(exposures, plugin=PLUGIN, stack=as_stack)
    assert quick.inputs.settings.motion.shifts.current_choice == "From the WCS, refined"
    assert press() == ""
    assert np.argwhere(quick.results.run.result.source.mask).tolist() == [[1, 4, 5]]
    viewer.layers.save(str(tmp_path / "result.fits"), selected=True)
    image, header = fits.getdata(tmp_path / "result.fits", header=True)
    found = WCS(header).pixel_to_world(*brightest_place(image)[::-1])
    assert found.separation(sky_wcs(FRAMES[0].shape).pixel_to_world(*SPOT[::-1])).arcsec < 0.1
    assert np.median(image) == pytest.approx(40100, abs=30)


def test_a_preview_has_the_wcs_of_its_region(viewer, quick, press, exposures):
    viewer.open(exposures, plugin=PLUGIN)
    viewer.add_shapes([[3, 9], [24, 35]], shape_type="rectangle", units="arcsec")
    assert press(quick.preview.rectangle) == ""
    result = quick.results.run.result
    assert result.image.shape < (64, 80)
    found = result.wcs.pixel_to_world(*brightest_place(result.image)[::-1])
    assert found.separation(sky_wcs(FRAMES[0].shape).pixel_to_world(*SPOT[::-1])).arcsec < 0.1


def test_the_wcs_can_be_ignored(viewer, quick, press, exposures):
    viewer.open(exposures, plugin=PLUGIN)
    quick.inputs.settings.motion.shifts.value = "Estimate, ignoring the WCS"
    assert press() == ""
    assert not quick.results.run.result.source.has_wcs


@pytest.mark.filterwarnings("ignore::RuntimeWarning:napari")
def test_fits_that_napari_itself_misread_is_refused(viewer, dock, press, tmp_path):
    for k in range(3):
        fits.writeto(tmp_path / f"{k}.fits", FRAMES[k])
        viewer.open(tmp_path / f"{k}.fits", plugin="napari")
    assert "misreads FITS" in press()


def test_a_layer_that_was_changed_is_not_given_its_file_s_wcs(viewer, quick, press, exposures):
    (layer,) = viewer.open(exposures, plugin=PLUGIN, stack=True)
    layer.data = layer.data[:, ::-1]
    press()
    assert quick.results.run.result.wcs is None
    assert "not the files as opened" in quick.results.warnings.text()


def test_two_channels_come_back_at_half_the_pixel_size(viewer, quick, press, two_channels):
    viewer.open(two_channels, plugin=PLUGIN)
    assert press() == ""
    assert "sr.read(" in quick.results.call.toPlainText()
    viewer.layers.selection = viewer.layers[-2:]
    path = str(two_channels.with_name("result.ome.tif"))
    assert viewer.layers.save(path, selected=True) == [path]
    green, red = ViewerModel().open(path, plugin=PLUGIN)
    assert (green.name, red.name) == ("GFP: result.ome.tif", "RFP: result.ome.tif")
    assert green.scale == pytest.approx([0.1, 0.1])
    assert str(green.units[0]) == "micrometer"
    assert np.array_equal(red.data, viewer.layers[-1].data)


def test_the_save_button_writes_flux_per_pixel(finished, press, answer, tmp_path):
    answer(tmp_path / "flux.fits")
    finished.results.flux.value = True
    assert press(finished.results.save).startswith("Saved")
    expected = finished.results.run.result.image / 4
    assert fits.getdata(tmp_path / "flux.fits") == pytest.approx(expected)
    answer(tmp_path / "missing" / "flux.fits")
    assert "cannot be written" in press(finished.results.save)


def test_only_an_unchanged_reconstruction_is_saved_as_one(viewer, finished, tmp_path):
    path, layer = str(tmp_path / "result.fits"), viewer.layers[-1]
    for other in (viewer.layers[1], viewer.add_image(-layer.data, metadata=layer.metadata)):
        with pytest.raises(OSError, match="Select only the reconstruction"):
            other.save(path)
    layer.scale = (3, 3)
    with pytest.raises(OSError, match="was changed after the run"):
        layer.save(path)
    assert not list(tmp_path.iterdir())


def test_other_layers_can_still_be_saved_as_tiff(viewer, tmp_path):
    viewer.add_image(FRAMES).save(str(tmp_path / "frames.ome.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "frames.ome.tif"), FRAMES)


def test_a_folder_opens_as_a_stack_and_one_without_images_is_declined(tmp_path):
    (tmp_path / "notes.txt").write_text("20x objective")
    assert get_reader(str(tmp_path)) is None
    for k in (1, 2, 10):
        tifffile.imwrite(tmp_path / f"frame{k}.tif", np.full((6, 7), k, np.uint8))
    (layer,) = ViewerModel().open(tmp_path, plugin=PLUGIN)
    assert layer.data[:, 0, 0].tolist() == [1, 2, 10]


def test_a_damaged_file_is_named(exposures):
    exposures[0].write_bytes(exposures[0].read_bytes()[:6000])
    with pytest.raises(sr.InputError, match=r"exposure0\.FITS"):
        ViewerModel().open(exposures[0], plugin=PLUGIN)


@pytest.mark.parametrize(("kind", "name"), [(0, "a.ome.tif"), (1, "a.fits")])
def test_the_save_dialog_adds_the_suffix_of_the_chosen_kind(dock, tmp_path, kind, name):
    def fill_in():
        (dialog,) = dock.findChildren(QFileDialog)
        dialog.selectNameFilter(chosen := dialog.nameFilters()[kind])
        dialog.filterSelected.emit(chosen)
        dialog.findChild(QLineEdit).setText(str(tmp_path / "a"))
        dialog.accept()

    QTimer.singleShot(0, fill_in)
    assert Path(file_to_save(dock, "Save", SAVE_FORMATS)) == tmp_path / name


def test_napari_still_saves_layers_to_a_folder_and_without_a_suffix(viewer, tmp_path):
    for name in ("a", "b"):
        viewer.add_image(FRAMES, name=name)
    viewer.layers.save(str(tmp_path / "folder"))
    viewer.layers[0].save(str(tmp_path / "folder" / "c"))
    assert sorted(path.name for path in (tmp_path / "folder").iterdir()) == [
        "a.tif",
        "b.tif",
        "c.tif",
    ]
    assert np.array_equal(tifffile.imread(tmp_path / "folder" / "b.tif"), FRAMES)


def test_warnings_still_work_after_a_worker_has_loaded_astropy():
    script = """
import warnings
from qtpy.QtCore import QCoreApplication, QThreadPool
from napari_srhyper.plugin.dock.job import Job

def saving():
    import astropy.io.fits
    yield

app = QCoreApplication([])
job = Job(app)
job.ended.connect(app.quit)
for _ in range(2):
    job.start(saving())
    app.exec()
    QThreadPool.globalInstance().waitForDone()
warnings.warn("still heard")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "still heard" in done.stderr


@pytest.mark.parametrize("as_stack", [False, True])
def test_dropped_files_of_several_detectors_make_one_image(
    viewer, quick, press, tmp_path, as_stack
):
    layers = viewer.open(exposure_files(tmp_path), plugin=PLUGIN, stack=as_stack)
    assert press() == ""
    run = quick.results.run
    errors, fluxes = star_measures(viewer.layers[-1].data / 4, run.result.wcs)
    assert abs(errors).max() < 0.05
    assert fluxes == pytest.approx(FLUX, rel=0.02)
    place = (layers[0].unique_id, [5]) if as_stack else (layers[2].unique_id, [1])
    assert run.locate(5, ()) == place

    viewer.dims.set_current_step(0, 1)
    viewer.add_shapes([[2, 2], [36, 44]], shape_type="rectangle", units="arcsec")
    assert press(quick.preview.rectangle) == ""
    assert quick.results.run.result.first.used.tolist() == [False, True] * 4

    layers[0].data = layers[0].data[:, ::-1]
    assert "no longer as it was opened" in press()


def test_mask_bits_can_be_chosen(viewer, quick, press, exposures):
    viewer.open(exposures, plugin=PLUGIN)
    field = quick.inputs.settings.frames.mask_bits
    field.value = "2"
    assert press() == ""
    assert not quick.results.run.result.source.mask.any()
    assert "by your choice" in quick.results.notes.text()
    field.value = "SAT"
    assert "not bits of its mask" in press()
    viewer.add_image(FRAMES)
    assert field.value == ""
    field.value = "2"
    assert "Mask bits need FITS layers" in press()
