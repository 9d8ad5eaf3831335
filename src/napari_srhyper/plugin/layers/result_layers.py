"""A run as layers that lie exactly over their source."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points

from napari_srhyper.plugin.contrast import contrast_of
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers.flow_arrows import Arrows
from napari_srhyper.plugin.layers.placement import kept_axes, placement
from napari_srhyper.plugin.layers.request import LayerState, Run
from napari_srhyper.plugin.metadata import PART
from napari_srhyper.stacks.found_masters import sensor_pattern

NAME_LETTERS = 20
_ARRAY_OF = {
    kinds.RECONSTRUCTION: "image",
    kinds.MEAN: "aligned_mean",
    kinds.HOLD: "zero_order_hold",
    kinds.G_SUM: "g_sum",
}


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
    return kind not in kinds.IF_FOUND or run.result.found(kinds.IF_FOUND[kind])


def needs_rerun(run: Run, kind: str) -> bool:
    """True for the uncertainty or residuals of a run that was not asked for them."""
    return kind in kinds.ON_REQUEST and getattr(run.result.first, kind) is None


def make_layers(run: Run, kind: str, label: str) -> Iterator[Layer]:
    """The layers of one kind: one, or one for each source layer if those were channels."""
    result, states = run.result, run.request.states
    channel_axis, kept = run.channel_axis, kept_axes(run, kind)
    is_channels = channel_axis is not None
    if kind != kinds.LOCAL_MOTION:
        values = _rejected(run) if kind == kinds.REJECTED else _image(run, kind)
    facts = {
        "settings": {f.name: getattr(result.settings, f.name) for f in fields(result.settings)},
        "table": result.table,
        "stack": result.source,
    }
    for channel, state in enumerate(states if is_channels else [_reference_state(run)]):
        name = result.source.channel_names[channel] if is_channels else run.request.name
        options = placement(run, kind, state, kept)
        options["name"] = f"{kind}: {name[:NAME_LETTERS]}, {label}"
        arrows = Arrows(run, channel, kept) if kind == kinds.LOCAL_MOTION else None
        layer: Layer
        if arrows is not None:
            layer = arrows.layer(**options)
        elif kind == kinds.REJECTED:
            data = values[values[:, channel_axis] == channel] if is_channels else values
            layer = _rings(data[:, kept], options)
        else:
            rgb = result.source.axes.endswith("S") and values.shape[-1] == 3
            index = (
                slice(None) if axis in kept or (rgb and axis == values.ndim - 1) else 0
                for axis in range(values.ndim)
            )
            data = values[*(channel if a == channel_axis else i for a, i in enumerate(index))]
            display = _display(kind, data, state, channel, run)
            layer = Image(data, rgb=rgb, multiscale=False, **display, **options)
        layer.metadata = facts | {PART: Part(run, kind, label, layer.data, arrows)}
        yield layer


def _reference_state(run: Run) -> LayerState:
    """Of 2D layers that are frames, the one whose position the result keeps."""
    frame = run.start[run.result.layout.frame_axis] + run.result.first.reference
    layer_id, _ = run.locate(frame, next(iter(run.result.planes)))
    return run.request.states[run.request.layer_ids.index(layer_id)]


def _image(run: Run, kind: str) -> Any:
    """An image with all the axes of the stack."""
    result, layout = run.result, run.result.layout
    if kind != kinds.RESIDUALS:
        image = _pattern(run) if kind == kinds.PATTERN else result.array(_ARRAY_OF.get(kind, kind))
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


def _display(kind: str, data: Any, state: LayerState, channel: int, run: Run) -> dict[str, Any]:
    if kind in _ARRAY_OF:
        # The first channel covers the source, and the others add to it.
        return state.display | {"blending": "additive" if channel else "translucent_no_depth"}
    if kind == kinds.COVERAGE:
        return {"colormap": "viridis", "contrast_limits": (0, run.result.layout.length)}
    if kind == kinds.UNCERTAINTY:
        return {"colormap": "magma", "contrast_limits": contrast_of(data)}
    if kind == kinds.PATTERN:
        return {"colormap": "gray", "contrast_limits": contrast_of(data)}
    first = run.result.planes[run.result.clearest]
    reach = 4 * np.sqrt(np.median(first.noise_variance[first.used])) or 1
    return {"colormap": "gray", "contrast_limits": (-reach, reach)}


def _rings(points: np.ndarray, options: dict[str, Any]) -> Points:
    display = {"size": 3, "face_color": "transparent", "border_color": "red", "border_width": 0.1}
    layer = Points(points, ndim=points.shape[1], **display, **options)
    layer.editable = False
    return layer
