"""The plots of a result, and of line profiles, in the colours of napari's theme."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.components import ViewerModel
from napari.utils.theme import get_theme

from napari_srhyper.measure.resolution import THRESHOLD
from napari_srhyper.pipeline.result import Result

# Okabe and Ito's colours: they stay apart for colour-blind eyes, on dark and on light.
BLUE, ORANGE, GREEN, PINK, GREY = "#3b9ddb", "#e08a00", "#00a77a", "#cc79a7", "#8a8a8a"
AXES = ("left", "bottom")


class Plot(pg.PlotWidget):  # type: ignore[misc]  # pyqtgraph has no types
    """One small plot that follows the viewer's theme."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(enableMenu=False)
        self._viewer = viewer
        self.setMinimumHeight(190)
        self.setMouseEnabled(False, False)  # the wheel scrolls the dock
        self.hideButtons()
        self.getPlotItem().setContentsMargins(2, 4, 6, 4)
        self.legend = self.addLegend(offset=(-5, 1), verSpacing=-6)
        for side in AXES:
            self.getAxis(side).enableAutoSIPrefix(False)
        viewer.events.theme.connect(self._follow_theme)
        self._follow_theme()

    def sizeHint(self) -> Any:
        return self.minimumSize()

    def start(self, x: str, y: str, *, square: bool = False, log_y: bool = False) -> None:
        """Clear the plot and name its axes."""
        self.clear()
        self.setLabels(bottom=x, left=y)
        for side in AXES:
            self.getAxis(side).resizeEvent()  # centres the new label
        self.setAspectLocked(square)
        self.invertY(square)  # as images are shown
        self.setLogMode(y=log_y)
        self.enableAutoRange()

    def line(self, x: Any, y: Any, colour: str, name: str | None = None) -> None:
        self.plot(x, y, pen=pg.mkPen(colour, width=2), name=name, antialias=True)

    def dots(self, points: np.ndarray, colour: str) -> None:
        if len(points):
            style = {"symbol": "o", "symbolSize": 6, "symbolPen": None, "symbolBrush": colour}
            self.plot(*points.T, pen=None, **style)

    def _follow_theme(self) -> None:
        theme = get_theme(self._viewer.theme)
        self.setBackground(theme.background.as_hex(format="long"))
        text = theme.text.as_hex(format="long")
        for side in AXES:
            self.getAxis(side).setPen(GREY)
            self.getAxis(side).setTextPen(text)
        self.legend.setLabelTextColor(text)
        for _, label in self.legend.items:
            label.setText(label.text, color=text)


def drift(plot: Plot, result: Result, frames: Sequence[int]) -> None:
    plot.start("dx (input pixels)", "dy (input pixels)", square=True)
    dy, dx = result.shifts[result.used].T
    plot.line(dx, dy, GREY)
    _mark_frames(plot, result, result.shifts[:, ::-1])


def phases(plot: Plot, result: Result, frames: Sequence[int]) -> None:
    label = f"dx within a pixel (coverage {result.phase_coverage:.0%})"
    plot.start(label, "dy within a pixel", square=True)
    for edge in np.linspace(0, 1, result.settings.factor + 1):
        plot.plot([edge, edge], [0, 1], pen=GREY)
        plot.plot([0, 1], [edge, edge], pen=GREY)
    # Each cell is centred on one of the output's phases.
    _mark_frames(plot, result, (result.shifts[:, ::-1] + 0.5 / result.settings.factor) % 1)


def noise(plot: Plot, result: Result, frames: Sequence[int]) -> None:
    plot.start("frame", "noise (frame units)")
    sigma = np.sqrt(result.noise_variance)
    points = np.column_stack([frames, sigma])
    _mark_frames(plot, result, points)
    plot.dots(points[~result.used & np.isfinite(sigma)], PINK)
    plot.setYRange(0, 1.1 * sigma[np.isfinite(sigma)].max())


def convergence(plot: Plot, result: Result, frames: Sequence[int]) -> None:
    plot.start("iteration", "value / final value", log_y=True)
    relative, steps = result.history / result.history[-1:], np.arange(result.iterations) + 1
    plot.line(steps, relative[:, 0], BLUE, "alpha")
    plot.line(steps, relative[:, 1], ORANGE, "noise variance")


def resolution(plot: Plot, result: Result, frames: Sequence[int]) -> None:
    plot.start("cycles per input pixel", "ring correlation")
    if (curves := result.resolution) is not None:
        plot.plot(curves.frequencies[[0, -1]], [THRESHOLD] * 2, pen=GREY)
        plot.line(curves.frequencies, curves.mean_correlation, ORANGE, "aligned mean")
        plot.line(curves.frequencies, curves.correlation, BLUE, "reconstruction")
        plot.setYRange(-0.1, 1.4)


#: What draws each plot from a result and its frames' numbers, and how to read it.
RESULT_PLOTS: dict[str, tuple[Callable[[Plot, Result, Sequence[int]], None], str]] = {
    "Drift track": (drift, "Where each frame lay, in order. Orange: suspect."),
    "Sub-pixel coverage": (phases, "The frames within a pixel. Orange: suspect."),
    "Noise per frame": (noise, "Each frame's misfit. Orange: suspect. Pink: left out."),
    "Convergence": (convergence, "The estimates at each iteration. Both should level off."),
    "Resolution": (resolution, "How two halves of the frames agree. Above grey, detail is real."),
}


def profiles(plot: Plot, curves: Sequence[tuple[str, np.ndarray, np.ndarray]], unit: str) -> None:
    """Up to three (name, distances, values)."""
    plot.start(f"distance ({unit})", "value")
    for (name, distances, values), colour in zip(curves, (ORANGE, BLUE, GREEN), strict=False):
        plot.line(distances, values, colour, name)
    drawn = np.concatenate([[], *(values for _, _, values in curves)])
    if (drawn := drawn[np.isfinite(drawn)]).size:
        plot.setYRange(drawn.min(), drawn.max() + 0.8 * np.ptp(drawn))  # room for the legend


def _mark_frames(plot: Plot, result: Result, points: np.ndarray) -> None:
    suspect = np.array([bool(remark) for remark in result.remarks])
    plot.dots(points[result.used & ~suspect], BLUE)
    plot.dots(points[result.used & suspect], ORANGE)
