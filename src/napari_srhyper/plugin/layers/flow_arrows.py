"""A run's local motion as arrows on the frames.

All frames' arrows together can run to many millions, and napari goes through all of a layer's at
each step of a slider. So a layer holds those of one frame, which are replaced as the sliders move.
"""

import math
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Vectors

from napari_srhyper.model.flow import REPORT_STEP
from napari_srhyper.pipeline.result import Result
from napari_srhyper.plugin.layers.geometry import slider_point
from napari_srhyper.plugin.layers.request import Run

#: Along the longer side of a frame. More could not be told apart on a screen.
MOST_ARROWS = 64
#: How many frames set the magnification, and the percentile of their arrows that spans a gap.
SAMPLED_FRAMES, LONG_PERCENTILE = 16, 95


class Arrows:
    """The arrows over one source layer, whose axes are the stack's `kept` ones."""

    def __init__(self, run: Run, channel: int, kept: list[int]) -> None:
        self._run, self._channel, self._kept = run, channel, kept
        planes = run.result.planes
        self._flows = {i: p.local_motion for i, p in planes.items() if p.local_motion is not None}
        longest = max(max(flow.shape[2:]) for flow in self._flows.values())
        self._stride = math.ceil(longest / MOST_ARROWS)
        self._flows = {i: f[..., :: self._stride, :: self._stride] for i, f in self._flows.items()}
        self._last = np.array(run.result.source.shape)[kept] - 1

    def layer(self, **options: Any) -> Vectors:
        """The data are in input pixels, and the layer's `length` magnifies them."""
        count = max(flow[0, 0].size for flow in self._flows.values())
        data = np.zeros((count + 2, 2, len(self._kept)), np.float32)
        data[-1, 0] = self._last  # two arrows of no length keep the sliders' range
        self._fill(data, np.zeros(len(self._kept), int))
        gap, flow = REPORT_STEP * self._stride, next(iter(self._flows.values()))
        sizes = np.linalg.norm(flow[:: math.ceil(len(flow) / SAMPLED_FRAMES)], axis=1)
        long = np.percentile(sizes[sizes > 0], LONG_PERCENTILE) if sizes.any() else gap
        display = {"vector_style": "arrow", "edge_color": "orange", "edge_width": gap / 12}
        return Vectors(data, length=max(round(gap / long), 1), opacity=1, **display, **options)

    def follow(self, layer: Layer, viewer: ViewerModel) -> None:
        """Keep the `layer` at the frame in view, for as long as it is in the viewer."""

        def update() -> None:
            if layer not in viewer.layers:  # its removal moves the sliders before it is announced
                return
            self._fill(layer.data, np.clip(slider_point(layer, viewer), 0, self._last))
            layer.refresh(extent=False)

        def leave(event: Any) -> None:
            if event.value is layer:
                viewer.dims.events.point.disconnect(update)
                viewer.layers.events.removed.disconnect(leave)

        viewer.dims.events.point.connect(update)
        viewer.layers.events.removed.connect(leave)
        update()

    def _fill(self, data: np.ndarray, place: np.ndarray) -> None:
        """Write the arrows at a `place` in the layer into its `data`."""
        layout, arrows = self._run.result.layout, data[:-2]
        arrows[:] = 0
        arrows[:, 0, :-2] = place[:-2]
        along = dict(zip(self._kept, place.tolist(), strict=True))
        if self._run.channel_axis is not None:
            along[self._run.channel_axis] = self._channel
        frame = along.get(layout.frame_axis, 0)
        along[layout.frame_axis] = layout.window_at(frame)
        # The colours of an RGB layer have no slider, and the first that moved stands for all.
        for index, flow in self._flows.items():
            pairs = zip(layout.plane_axes, index, strict=True)
            if frame in layout.frames(index) and all(along.get(a, i) == i for a, i in pairs):
                own = frame - layout.frames(index).start
                found = self._on_frame(self._run.result.planes[index], own, flow[own])
                arrows[: len(found), :, -2:] = found
                return

    def _on_frame(self, plane: Result, frame: int, flow: np.ndarray) -> np.ndarray:
        """`(arrow, 2, 2)`: pixels of the frame, and the steps to where their light belongs."""
        cells = np.indices(flow.shape[1:]).reshape(2, -1).T * REPORT_STEP * self._stride
        cells, motion = cells + np.array(plane.origin, float), plane.motion[[frame]]
        starts, ends = (motion.to_frames(at)[0] for at in (cells, cells + flow.reshape(2, -1).T))
        is_inside = ((starts >= -0.5) & (starts <= np.subtract(motion.shape, 0.5))).all(1)
        return np.stack([starts, ends - starts], 1).compress(is_inside & plane.used[frame], 0)
