"""The axes and transform that lay a run's layer exactly over its source."""

from typing import Any

import numpy as np

from napari_srhyper.pipeline.result import Result
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers.request import LayerState, Run


def kept_axes(run: Run, kind: str) -> list[int]:
    """The stack's axes that a layer has.

    napari lines layers up from their last axis, so the axis along which the frames were combined
    can only be dropped when it is the first. Elsewhere it stays, as one slab as thick as them all.
    """
    layout = run.result.layout
    kept = [axis for axis in range(layout.stack.y_axis + 2) if axis != run.channel_axis]
    is_combined = kind not in kinds.PER_FRAME and not layout.window
    return kept[1:] if is_combined and kept[0] == layout.frame_axis else kept


def placement(run: Run, kind: str, state: LayerState, kept: list[int]) -> dict[str, Any]:
    """A layer's `scale`, `translate`, `affine`, `units` and `axis_labels`, along the `kept` axes.

    At factor L, output pixel i is centred on input pixel `origin + (i + 1/2) / L - 1/2`. That map
    is followed by the source layer's own to the world.
    """
    result, layout = run.result, run.result.layout
    count, y = len(layout.stack.axes), layout.stack.y_axis
    step, start = np.ones(count), np.array(run.start, float)
    if kind not in kinds.ON_SENSOR:
        fine = 1 / result.settings.factor
        step[y : y + 2] = fine
        # A g-sum sample stands for the whole input-sized box that starts at it.
        start[y : y + 2] += np.add(result.origin, 0 if kind == kinds.G_SUM else (fine - 1) / 2)
    if kind not in kinds.PER_FRAME:
        step[layout.frame_axis] = layout.step
        is_slab = layout.frame_axis in kept
        start[layout.frame_axis] += (layout.length - 1) / 2 if is_slab else result.first.reference
    to_stack = np.diag([*step, 1.0])
    to_stack[:-1, -1] = start
    if result.source.grid is not None and kind not in kinds.ON_SENSOR:
        to_frame = np.eye(count + 1)
        to_frame[np.ix_([y, y + 1], [y, y + 1, -1])] = _cells_to_frame(result.first)
        to_stack = to_frame @ to_stack

    own = [axis for axis in range(y + 2) if axis != run.channel_axis][-len(state.units) :]
    to_world = np.eye(count + 1)
    to_world[np.ix_([*own, -1], [*own, -1])] = state.world
    matrix = (to_world @ to_stack)[np.ix_([*kept, -1], [*kept, -1])]
    # Scale and translate say all that they can, since people and writers read those.
    scale = np.linalg.norm(matrix[:-1, :-1], axis=0)
    plain = np.diag([*scale, 1.0])
    plain[:, -1] = matrix[:, -1]
    units = dict(zip(own, state.units, strict=True))
    labels = dict(zip(own, state.axis_labels, strict=True))
    return {
        "scale": scale,
        "translate": matrix[:-1, -1],
        "affine": None if np.array_equal(matrix, plain) else matrix @ np.linalg.inv(plain),
        "units": [units.get(axis, "pixel") for axis in kept],
        "axis_labels": [labels.get(axis, "frame") for axis in kept],
    }


def _cells_to_frame(plane: Result) -> np.ndarray:
    """The 2 x 3 affine map from a chosen grid's cells to the reference frame, at its middle."""
    back = np.linalg.inv(plane.motion.linear[plane.reference])
    middle = (np.array(plane.motion.shape) - 1) / 2
    return np.column_stack([back, middle - back @ (middle + plane.shifts[plane.reference])])
