"""However a run is interrupted, it stops, nothing is raised, and the dock works again."""

import subprocess
import sys
import threading
import time

import napari
import pytest
from qtpy.QtCore import QThreadPool
from spot_bursts import burst

from napari_srhyper.cancel import checkpoint
from napari_srhyper.pipeline.tasks import run_task
from napari_srhyper.plugin.layers import request


@pytest.fixture
def endless(monkeypatch):
    """Makes a run a task that ends only when it is cancelled. Gives the tasks that are alive."""
    alive = []

    def work():
        alive.append(threading.current_thread())
        try:
            while True:
                checkpoint()
                time.sleep(0.01)
        finally:
            alive.pop()

    monkeypatch.setattr(request, "stack_steps", lambda *_, **__: run_task(work, "Working", 0.5))
    return alive


@pytest.mark.parametrize("way", ["cancel", "remove the layer", "close the dock"])
def test_an_interrupted_run_leaves_no_worker(viewer, dock, endless, qtbot, way):
    viewer.add_image(burst().frames)
    dock.reconstruct.click()
    dock.reconstruct.click()
    qtbot.waitUntil(lambda: dock.progress.value() == 50 and bool(endless), timeout=60_000)
    assert len(endless) == 1
    assert endless[0] is not threading.main_thread()
    assert dock.status.label.text() == "Working..."
    {
        "cancel": dock.cancel.click,
        "remove the layer": viewer.layers.clear,
        "close the dock": dock.parent().destroyOnClose,
    }[way]()
    qtbot.waitUntil(dock.reconstruct.isEnabled)
    assert not endless
    assert dock.status.label.text() == "Cancelled."
    assert len(viewer.layers) <= 1


def test_closing_the_viewer_stops_the_run(endless, qtbot):
    viewer = napari.Viewer()
    viewer.add_image(burst().frames)
    _, dock = viewer.window.add_plugin_dock_widget("napari-srhyper")
    dock.reconstruct.click()
    qtbot.waitUntil(lambda: bool(endless), timeout=60_000)
    viewer.close()
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0)
    assert not endless


def test_the_source_can_be_removed_from_under_its_result(viewer, finished, press):
    viewer.screenshot(canvas_only=False, flash=False)
    del viewer.layers[0]
    assert viewer.screenshot(flash=False)[..., :3].any()
    assert press(finished.results.frames.again) == ""
    assert len(viewer.layers) == 4


def test_a_real_run_can_be_cancelled_and_run_again(viewer, quick, press):
    viewer.add_image(burst().frames)
    quick.reconstruct.click()
    assert press(quick.cancel) == "Cancelled."
    assert len(viewer.layers) == 1
    assert press() == ""
    assert len(viewer.layers) == 5


def test_an_unforeseen_runtime_error_is_reported(viewer, dock, press, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("disk on fire")

    monkeypatch.setattr(request, "stack_steps", fail)
    viewer.add_image(burst().frames)
    assert "disk on fire" in press()
    assert dock.reconstruct.isEnabled()


def test_closing_the_dock_ends_a_comparison_and_a_new_dock_finds_the_result(viewer, finished):
    finished.results.compare.split.click()
    viewer.window.remove_dock_widget(finished)
    assert len(viewer.layers) == 5
    _, reopened = viewer.window.add_plugin_dock_widget("napari-srhyper")
    assert reopened.results.run is finished.results.run
    assert reopened.results.compare.right.value is viewer.layers[-1]
    viewer.window.remove_dock_widget(reopened)


def test_the_dock_opens_without_the_slow_libraries():
    code = """
import sys
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
app, viewer, before = QApplication([]), ViewerModel(), set(sys.modules)
from napari_srhyper.plugin.dock.widget import SuperResolutionWidget
SuperResolutionWidget(viewer)
slow = {"numba", "astropy", "pyqtgraph", "napari_srhyper.pipeline.run"}
print(*slow & (set(sys.modules) - before))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
