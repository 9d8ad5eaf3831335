"""The steps of docs/microscopy.md and docs/astronomy.md, carried out in a real window.

The tests run them. Run this file to take the screenshots in docs/images anew.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

PLUGIN = "napari-srhyper"
IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def microscopy(viewer, dock, folder: Path) -> Iterator[str]:
    """Yields the name of each picture when the window shows it."""
    viewer.open_sample(PLUGIN, "microscopy")
    psf = dock.inputs.settings.psf
    psf.kind.value = "From microscope optics"
    psf.wavelength.value, psf.aperture.value = "520", "0.95"
    viewer.scene.camera.zoom *= 2
    press(dock, dock.preview.view)
    press(dock, dock.reconstruct)

    results = dock.results
    results.compare.split.click()
    results.compare.draw.click()
    viewer.layers["profile line"].add_lines([[160, 177], [192, 177]])
    yield "microscopy"
    results.compare.split.click()

    results.tabs.setCurrentWidget(results.frames.parent())
    results.frames.table.setCurrentCell(13, 0)
    results.frames.back.click()
    results.layers.boxes["rejected pixels"].native.click()
    viewer.layers["reconstruction: filaments, 3x"].save(str(folder / "filaments.ome.tif"))


def astronomy(viewer, dock, folder: Path) -> Iterator[str]:
    viewer.open_sample(PLUGIN, "stars")
    settings = dock.inputs.settings
    settings.psf.kind.value = "Measure on stars or beads"
    settings.output.output_psf.value = "0.6"
    settings.output.boxes["uncertainty"].value = True
    press(dock, dock.reconstruct)

    results = dock.results
    viewer.scene.camera.zoom *= 1.2
    results.compare.side_by_side.click()
    results.tabs.setCurrentWidget(results.plots.parent())
    results.plots.kind.value = "Sub-pixel coverage"
    yield "astronomy"
    results.compare.side_by_side.click()

    results.layers.boxes["uncertainty"].native.click()
    viewer.layers["reconstruction: cluster, 3x"].save(str(folder / "cluster.fits"))


def press(dock, button) -> None:
    button.click()
    while dock.job.running:
        wait(20)
    if complaint := dock.status.label.text():
        raise RuntimeError(complaint)


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def take_screenshots(walkthrough, theme: str) -> None:
    viewer = napari.Viewer()
    viewer.theme = theme
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN)
    wait(500)
    with tempfile.TemporaryDirectory() as folder:
        for name in walkthrough(viewer, dock, Path(folder)):
            wait(500)
            picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
            picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, 2).save(
                IMAGES / f"{name}.png", optimize=True
            )
    viewer.close()


if __name__ == "__main__":
    take_screenshots(microscopy, "dark")
    take_screenshots(astronomy, "light")
