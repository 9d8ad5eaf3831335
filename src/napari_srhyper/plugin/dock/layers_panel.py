"""The "Layers" tab: a box for each layer that a run adds on request."""

from collections.abc import Container
from functools import partial

from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal

from napari_srhyper.plugin.dock.controls import Form
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.request import Run

TIPS = {
    kinds.UNCERTAINTY: "One standard deviation for each output pixel, in frame units",
    kinds.COVERAGE: "How many frames saw each output pixel. At 0 it is only filled in.",
    kinds.RESIDUALS: "Each frame minus its prediction. They should look like noise.",
    kinds.REJECTED: "Rings on the outliers of the frame under the result",
    kinds.PATTERN: "What stays on the sensor and was removed: what it adds to an even scene of "
    "the frames' median brightness. Pixels that hold no data are transparent.",
    kinds.LOCAL_MOTION: "Arrows on each frame, from a pixel to where its light belongs. They are "
    "magnified by the layer's vector length.",
    kinds.MEAN: "The frames aligned and averaged, with nothing rejected or sharpened",
    kinds.HOLD: "One frame, enlarged, to see what was gained",
    kinds.G_SUM: "All frames' pixels, each at its nearest place, with nothing restored",
}


class LayersPanel(Form):
    #: With a kind of layer, and whether to show it.
    toggled = Signal(str, bool)

    def __init__(self) -> None:
        super().__init__()
        self._offered: set[str] = set()
        self.boxes = {
            kind: self.add(kind.capitalize(), CheckBox(), tip, partial(self._is_offered, kind))
            for kind, tip in TIPS.items()
        }
        for kind, box in self.boxes.items():
            box.changed.connect(lambda shown, kind=kind: self.toggled.emit(kind, shown))

    def show_run(self, run: Run, in_viewer: Container[str]) -> None:
        """Offer the kinds that the run has or can compute, and tick those `in_viewer`."""
        always_added = kinds.BASELINES if run.channel_axis is None else ()
        self._offered = {k for k in TIPS if parts.has(run, k) and k not in always_added}
        for kind, box in self.boxes.items():
            with box.changed.blocked():
                box.value = kind in in_viewer and kind in self._offered
            box.text = "Run again, and show" if parts.needs_rerun(run, kind) else "Show"
        self.refresh()

    def _is_offered(self, kind: str) -> bool:
        return kind in self._offered
