"""A run as layers that lie exactly over their source."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points

from napari_srhyper.pipeline.result import Result
from napari_srhyper.plugin.contrast import contrast_of
from napari_srhyper.plugin.layers.flow_arrows import Arrows
from napari_srhyper.plugin.layers.request import Origin, Run
from napari_srhyper.plugin.metadata import PART
from napari_srhyper.stacks.found_masters import sensor_pattern

RECONSTRUCTION, MEAN, HOLD, G_SUM = "reconstruction", "aligned mean", "zero-order hold", "g-sum"
UNCERTAINTY, COVERAGE, RESIDUALS, REJECTED = (
    "uncertainty",
    "coverage",
    "residuals",
    "rejected pixels",
)
PATTERN, LOCAL_MOTION = "sensor pattern", "local motion"
#: The kinds that only some runs have, and their names in a `Result`.
FOUND = {PATTERN: "pattern", LOCAL_MOTION: "local_motion"}
#: The kinds that lie on each frame, and all that are in the frames' own pixels.
_PER_FRAME = (RESIDUALS, REJECTED, LOCAL_MOTION)
_ON_SENSOR = (*_PER_FRAME, PATTERN)
NAME_LETTERS = 20
_ARRAY_OF = {RECONSTRUCTION: "image", MEAN: "aligned_mean", HOLD: "zero_order_hold", G_SUM: "g_sum"}


@dataclass(frozen=True, eq=False)
class Part:
    """Which part of which run a layer shows."""

    run: Run
    kind: str
    #: Tells this run's layers from those of other runs.
    label: str
    data: Any
    #: What keeps a layer of local motion at the frame in view.
    arrows: Arrows | None = None


def part_of(layer: Layer | None) -> Part | None:
    """The part of a run that a layer shows. None for a copy, which only inherits the metadata."""
    part = layer.metadata.get(PART) if layer else None
    return part if part and layer and part.data is layer.data else None


def layers_of(run: Run, viewer: ViewerModel, kind: str | None = None) -> list[Layer]:
    parts = ((layer, part_of(layer)) for layer in viewer.layers)
    return [layer for layer, p in parts if p and p.run is run and kind in (None, p.kind)]


def label_of(run: Run, viewer: ViewerModel) -> str:
    """The `Part.label` of a run that has layers in the viewer."""
    return str(layers_of(run, viewer)[0].metadata[PART].label)


def runs_in(viewer: ViewerModel) -> list[Run]:
    return list(dict.fromkeys(part.run for part in map(part_of, viewer.layers) if part))


def has(run: Run, kind: str) -> bool:
    """False for a pattern or local motion that the run did not find."""
    return kind not in FOUND or run.result.found(FOUND[kind])


def make_layers(run: Run, kind: str, label: str) -> Iterator[Layer]:
    """The layers of one kind: one, or one for each source layer if those were channels."""
    result, origins = run.result, run.request.origins
    channel_axis, kept = run.channel_axis, _kept_axes(run, kind)
    is_channels = channel_axis is not None
    if kind != LOCAL_MOTION:
        values = _rejected(run) if kind == REJECTED else _image(run, kind)
    facts = {
        "settings": {f.name: getattr(result.settings, f.name) for f in fields(result.settings)},
        "table": result.table,
        "stack": result.source,
    }
    for channel, origin in enumerate(origins if is_channels else [_reference_origin(run)]):
        name = result.source.channel_names[channel] if is_channels else run.request.name
        options = _placement(run, kind, origin, kept)
        options["name"] = f"{kind}: {name[:NAME_LETTERS]}, {label}"
        arrows = Arrows(run, channel, kept) if kind == LOCAL_MOTION else None
        layer: Layer
        if arrows is not None:
            layer = arrows.layer(**options)
        elif kind == REJECTED:
            data = values[values[:, channel_axis] == channel] if is_channels else values
            layer = _rings(data[:, kept], options)
        else:
            rgb = result.source.axes.endswith("S") and values.shape[-1] == 3
            index = (
                slice(None) if axis in kept or (rgb and axis == values.ndim - 1) else 0
                for axis in range(values.ndim)
            )
            data = values[*(channel if a == channel_axis else i for a, i in enumerate(index))]
            look = _look(kind, data, origin, channel, run)
            layer = Image(data, rgb=rgb, multiscale=False, **look, **options)
        layer.metadata = facts | {PART: Part(run, kind, label, layer.data, arrows)}
        yield layer


def _reference_origin(run: Run) -> Origin:
    """Of 2D layers that are frames, the one whose position the result keeps."""
    frame = run.start[run.result.layout.frame_axis] + run.result.first.reference
    layer_id, _ = run.locate(frame, next(iter(run.result.planes)))
    return run.request.origins[run.request.layer_ids.index(layer_id)]


def _kept_axes(run: Run, kind: str) -> list[int]:
    """The stack's axes that a layer has.

    napari lines layers up from their last axis, so a spent frame axis can only be dropped when it
    is the first. Elsewhere it stays, as one slab as thick as all the frames.
    """
    layout = run.result.layout
    kept = [axis for axis in range(layout.stack.y_axis + 2) if axis != run.channel_axis]
    is_spent = kind not in _PER_FRAME and not layout.window
    return kept[1:] if is_spent and kept[0] == layout.frame_axis else kept


def _image(run: Run, kind: str) -> Any:
    """An image with all the axes of the stack."""
    result, layout = run.result, run.result.layout
    if kind != RESIDUALS:
        image = _pattern(run) if kind == PATTERN else result.array(_ARRAY_OF.get(kind, kind))
        return image if layout.window else np.expand_dims(image, layout.frame_axis)
    residuals = np.full(layout.stack.shape, np.nan, np.float32)
    is_last = layout.frame_axis > layout.stack.y_axis
    for index, plane in result.planes.items():
        assert plane.residuals is not None
        residuals[layout.key(index)] = np.moveaxis(plane.residuals, 0, -1 if is_last else 0)
    return residuals


def _pattern(run: Run) -> np.ndarray:
    """What each plane's pattern adds to an even scene at its median level. NaN holds no data."""
    result = run.result
    added = np.zeros(result.layout.shape + result.source.frame_shape, np.float32)
    for index, plane in result.planes.items():
        if (pattern := sensor_pattern(result, index)) is not None:
            level = np.nanmedian(np.asarray(plane.reference_frame))
            added[index] = pattern.dark + (pattern.flat - 1) * level
    return np.moveaxis(added, -3, -1) if result.axes.endswith("S") else added


def _rejected(run: Run) -> np.ndarray:
    """The position of each rejected pixel along all the axes of the stack."""
    layout, found = run.result.layout, []
    y = layout.stack.y_axis
    for index, plane in run.result.planes.items():
        points = np.tile(run.corner(index), (len(plane.rejected), 1))
        points[:, [layout.frame_axis, y, y + 1]] += plane.rejected
        found.append(points)
    return np.unique(np.concatenate(found), axis=0)  # windows may overlap


def _placement(run: Run, kind: str, origin: Origin, kept: list[int]) -> dict[str, Any]:
    result, layout = run.result, run.result.layout
    count, y = len(layout.stack.axes), layout.stack.y_axis
    step, start = np.ones(count), np.array(run.start, float)
    if kind not in _ON_SENSOR:
        fine = 1 / result.settings.factor
        step[y : y + 2] = fine
        # A g-sum sample stands for the whole input-sized box that starts at it.
        start[y : y + 2] += np.add(result.origin, 0 if kind == G_SUM else (fine - 1) / 2)
    if kind not in _PER_FRAME:
        step[layout.frame_axis] = layout.step
        is_slab = layout.frame_axis in kept
        start[layout.frame_axis] += (layout.length - 1) / 2 if is_slab else result.first.reference
    to_stack = np.diag([*step, 1.0])
    to_stack[:-1, -1] = start
    if result.source.grid is not None and kind not in _ON_SENSOR:
        to_frame = np.eye(count + 1)
        to_frame[np.ix_([y, y + 1], [y, y + 1, -1])] = _cells_to_frame(result.first)
        to_stack = to_frame @ to_stack

    own = [axis for axis in range(y + 2) if axis != run.channel_axis][-len(origin.units) :]
    to_world = np.eye(count + 1)
    to_world[np.ix_([*own, -1], [*own, -1])] = origin.world
    matrix = (to_world @ to_stack)[np.ix_([*kept, -1], [*kept, -1])]
    # Scale and translate say all that they can, since people and writers read those.
    scale = np.linalg.norm(matrix[:-1, :-1], axis=0)
    plain = np.diag([*scale, 1.0])
    plain[:, -1] = matrix[:, -1]
    units = dict(zip(own, origin.units, strict=True))
    labels = dict(zip(own, origin.axis_labels, strict=True))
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


def _look(kind: str, data: Any, origin: Origin, channel: int, run: Run) -> dict[str, Any]:
    if kind in _ARRAY_OF:
        # The first channel covers the source, and the others add to it.
        return origin.look | {"blending": "additive" if channel else "translucent_no_depth"}
    if kind == COVERAGE:
        return {"colormap": "viridis", "contrast_limits": (0, run.result.layout.length)}
    if kind == UNCERTAINTY:
        return {"colormap": "magma", "contrast_limits": contrast_of(data)}
    if kind == PATTERN:
        return {"colormap": "gray", "contrast_limits": contrast_of(data)}
    first = run.result.planes[run.result.clearest]
    reach = 4 * np.sqrt(np.median(first.noise_variance[first.used])) or 1
    return {"colormap": "gray", "contrast_limits": (-reach, reach)}


def _rings(points: np.ndarray, options: dict[str, Any]) -> Points:
    look = {"size": 3, "face_color": "transparent", "border_color": "red", "border_width": 0.1}
    layer = Points(points, ndim=points.shape[1], **look, **options)
    layer.editable = False
    return layer
