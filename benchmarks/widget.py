"""Time and memory of the widget in a real viewer: `python benchmarks/widget.py [PART...]`.

It needs a display, such as that of `xvfb-run -a`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import napari
import psutil
import tifffile
from common import header, large_burst, row, seconds
from qtpy.QtCore import QEvent, QEventLoop
from qtpy.QtWidgets import QApplication

import napari_srhyper as sr

#: Frames, rows and columns.
STACKS = (12, 101, 107), (16, 2001, 2011)
REPEATED_STACK, REPEATS = (8, 701, 709), 8
#: Screen pixels to a pixel of the frames.
CLOSE_ZOOM = 10


@contextmanager
def opened(stack):
    """The widget in a new window, which shows a TIFF of simulated frames. Gives its path too."""
    count, *shape = stack
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frames.tif")
        tifffile.imwrite(path, large_burst(2, count, shape).frames, metadata={"axes": "TYX"})
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        _, dock = viewer.window.add_plugin_dock_widget("napari-srhyper")
        viewer.open(path, plugin="napari-srhyper")
        draw(viewer)
        yield dock, path
        viewer.close()


def draw(viewer):
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    viewer.screenshot(flash=False)


def press(dock, button):
    """Click, and give the seconds until the result is drawn."""
    start, loop = time.perf_counter(), QEventLoop()
    dock.job.ended.connect(loop.quit)
    button.click()
    if dock.job.running:
        loop.exec()
    if complaint := dock.status.label.text():
        sys.exit(complaint)
    draw(dock.viewer)
    return time.perf_counter() - start


def name_of(stack):
    return " x ".join(map(str, stack))


def preview():
    """The first preview of the first row also imports the numerics."""
    header("Preview of", "View", "Pixels", "First, seconds", "Slowest of the next 3")
    for stack in STACKS:
        with opened(stack) as (dock, _):
            camera = dock.viewer.scene.camera
            for view, zoom in {"zoomed out": camera.zoom, "zoomed in": CLOSE_ZOOM}.items():
                times = []
                for _ in range(4):
                    camera.zoom = zoom  # a small preview zooms in on itself
                    times.append(press(dock, dock.preview.view))
                pixels = name_of(dock.results.run.result.source.frame_shape)
                row(name_of(stack), view, pixels, times[0], max(times[1:]))


def full_run():
    """Each starts from the file. The command also starts Python, and saves its result."""
    header("Seconds for", "Widget", "`reconstruct`", "`srhyper`")
    for stack in STACKS:
        with opened(stack) as (dock, path):
            command = [sys.executable, "-m", "napari_srhyper.cli", path]
            command += ["-o", path.with_name("result.tif"), "--overwrite"]
            ways = (
                partial(press, dock, dock.reconstruct),
                lambda: sr.reconstruct(tifffile.imread(path)),
                partial(subprocess.run, command, check=True, capture_output=True),
            )
            row(name_of(stack), *map(seconds, ways))


def memory():
    header(f"Resident MB, {name_of(REPEATED_STACK)}", *range(1, REPEATS + 1))
    with opened(REPEATED_STACK) as (dock, _):
        for name, button in {"Preview": dock.preview.view, "Full run": dock.reconstruct}.items():
            sizes = []
            for _ in range(REPEATS):
                press(dock, button)
                sizes.append(round(psutil.Process().memory_info().rss / 1e6))
            row(name, *sizes)


PARTS = {part.__name__: part for part in (preview, full_run, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        PARTS[name]()
