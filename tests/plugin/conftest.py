import gc
from contextlib import suppress
from importlib import import_module

import napari
import numpy as np
import pytest
from qtpy.QtCore import QThreadPool
from spot_bursts import burst

import napari_srhyper as sr
from napari_srhyper.plugin.dock import dialogs

#: Long enough to compile the kernels on a slow machine. No test is timed by it.
PATIENCE_MS = 300_000


@pytest.fixture(scope="session")
def window(qapp):
    """One real viewer for all tests, since each takes seconds to open."""
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    # napari collects garbage at each removal of a layer, which is slow on a full heap. So the
    # libraries and kernels that a run loads are put out of the collector's reach.
    for module in ("astropy.io.fits", "astropy.wcs", "napari_srhyper.plugin.dock.result_panel"):
        import_module(module)
    sr.reconstruct_stack(sr.Stack(burst().frames))
    gc.freeze()
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture
def viewer(window):
    yield window
    window.layers.clear()
    window.theme = "dark"


@pytest.fixture
def dock(viewer, qtbot):
    _, widget = viewer.window.add_plugin_dock_widget("napari-srhyper", "Super-resolution")
    yield widget
    with suppress(LookupError):  # a test may have closed it
        viewer.window.remove_dock_widget(widget)
    qtbot.waitUntil(lambda: not widget.job.running, timeout=PATIENCE_MS)
    QThreadPool.globalInstance().waitForDone()
    widget.deleteLater()


@pytest.fixture
def press(dock, qtbot):
    """Click a button, by default Reconstruct, wait for any run, and give the status line."""

    def press(button=None):
        (button or dock.reconstruct).click()
        qtbot.waitUntil(lambda: not dock.job.running, timeout=PATIENCE_MS)
        return dock.status.label.text()

    return press


@pytest.fixture
def quick(dock):
    """The dock, set to the fastest method."""
    dock.inputs.settings.model.method.value = "sar"
    return dock


@pytest.fixture
def finished(viewer, quick, press):
    """The dock after one run on a layer named "cells", whose frame 5 is blank."""
    frames = burst().frames
    frames[5] = np.median(frames)
    viewer.add_image(frames, name="cells", scale=(1, 0.5, 0.5), units=("pixel", "um", "um"))
    assert press() == ""
    return quick


@pytest.fixture
def answer(monkeypatch):
    """Make the next file dialogs return a path."""
    return lambda path: monkeypatch.setattr(dialogs, "_answer", lambda dialog: str(path))
