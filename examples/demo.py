"""Open napari with a sample and the widget.

With --screenshot, press Reconstruct, save a picture of the window, and quit.
"""

import argparse

import napari
from qtpy.QtCore import QEventLoop, QTimer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--screenshot", metavar="PNG")
screenshot = parser.parse_args().screenshot

viewer = napari.Viewer()
viewer.open_sample("napari-srhyper", "microscopy")
_, widget = viewer.window.add_plugin_dock_widget("napari-srhyper", "Super-resolution")

if screenshot:
    viewer.window.resize(1366, 768)
    waiting = QEventLoop()
    widget.job.ended.connect(waiting.quit)
    widget.reconstruct.click()
    waiting.exec()
    if widget.results.run is None:
        raise SystemExit(widget.status.label.text())
    widget.results.compare.split.click()
    QTimer.singleShot(500, waiting.quit)  # time to lay out and draw
    waiting.exec()
    viewer.screenshot(screenshot, canvas_only=False, flash=False)
    print(f"{widget.results.summary.text()} Saved {screenshot}.")
    viewer.close()
else:
    napari.run()
