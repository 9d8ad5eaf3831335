"""Set everything up and open napari with a sample and the widget.

Without a screen, save a screenshot of the finished reconstruction as demo.png.
"""

from environment import HEADLESS, ROOT, run_python

run_python("examples/demo.py", *(["--screenshot", str(ROOT / "demo.png")] if HEADLESS else []))
