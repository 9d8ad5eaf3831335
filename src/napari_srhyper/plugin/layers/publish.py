"""Put a finished run in the viewer, in place of the last or beside it."""

import itertools
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.compare import OUTLINE, SHARED_LOOK
from napari_srhyper.plugin.layers.geometry import apply, to_canvas, trailing
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.plugin.metadata import PART


def publish(run: Run, viewer: ViewerModel, keep_last: bool, again: Run | None) -> None:
    """Add a run's layers, in place of those of `again`, or else of the source's last run.

    A preview only replaces a preview, and a full run clears the previews away.
    """
    earlier, rivals = _of_its_source(run, viewer), rivals_of(run, viewer)
    stale = [] if keep_last else [again] if again else rivals[-1:]
    stale += [] if run.request.region else [r for r in earlier if r.request.region]
    label = _label(run, [rival for rival in rivals if rival not in stale])
    # Built before anything is removed, so that a failure loses nothing.
    kinds = (parts.HOLD, parts.G_SUM, parts.MEAN, parts.RECONSTRUCTION)
    made = [list(parts.make_layers(run, kind, label)) for kind in kinds]
    images = made[-1]
    tuned = parts.layers_of(earlier[-1], viewer, parts.RECONSTRUCTION) if earlier else []
    for layers in made if len(tuned) == len(images) else ():
        for (layer, before), name in itertools.product(
            zip(layers, tuned, strict=True), SHARED_LOOK
        ):
            setattr(layer, name, getattr(before, name))
    for old in stale:
        for layer in parts.layers_of(old, viewer):
            viewer.layers.remove(layer)
    # Four layers for each channel would crowd the list, so the others are added on request.
    for layer in itertools.chain(*made) if run.channel_axis is None else images:
        layer.visible = layer in images
        viewer.add_layer(layer)
    if run.request.region:
        _point_out(images[-1], viewer)


def rivals_of(run: Run, viewer: ViewerModel) -> list[Run]:
    """The runs in the viewer of the same source and kind: full runs, or previews."""
    is_full = run.request.region is None
    return [r for r in _of_its_source(run, viewer) if (r.request.region is None) == is_full]


def _of_its_source(run: Run, viewer: ViewerModel) -> list[Run]:
    return [r for r in parts.runs_in(viewer) if r.request.layer_ids == run.request.layer_ids]


def _point_out(preview: Layer, viewer: ViewerModel) -> None:
    """Outline a preview, and zoom in on it if it is small in the view."""
    preview.bounding_box.update(OUTLINE)
    shape = np.array(preview.data.shape[preview.ndim - 2 : preview.ndim])
    start, end = apply(trailing(to_canvas(preview, viewer), 2), [(0, 0), shape])
    camera, room = viewer.scene.camera, min(viewer.canvas.size)
    if (zoom := 0.8 * room / np.abs(end - start).max()) > 2 * camera.zoom:
        camera.center, camera.zoom = tuple((start + end) / 2), zoom


def show_part(run: Run, kind: str, shown: bool, viewer: ViewerModel) -> None:
    """Add or remove one of a run's optional layers."""
    label = parts.layers_of(run, viewer)[0].metadata[PART].label
    for layer in parts.layers_of(run, viewer, kind):
        viewer.layers.remove(layer)
    for layer in parts.make_layers(run, kind, label) if shown and parts.has(run, kind) else ():
        viewer.add_layer(layer)
        if arrows := layer.metadata[PART].arrows:
            arrows.follow(layer, viewer)


def _label(run: Run, rivals: list[Run]) -> str:
    """The factor, and whatever else was changed since the newest run that stays."""
    settings = run.request.choices.settings
    words = ["preview"] * bool(run.request.region) + [f"{settings.factor}x"]
    if rivals:
        before = rivals[-1].request.choices.settings
        for name in (field.name for field in fields(Settings)):
            now = _in_words(name, getattr(settings, name))
            if name != "factor" and now != _in_words(name, getattr(before, name)):
                words.append(now)
    return " ".join(words[:4])


def _in_words(name: str, value: Any) -> str:
    name = name.replace("_", " ")
    if value is None or value is False or (isinstance(value, tuple | list) and not value):
        return f"no {name}"
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and value is not True:
        return f"{name} {value:g}"
    if name == "exclude":
        return f"{len(value)} excluded"
    if is_dataclass(value) and isinstance(
        size := getattr(value, fields(value)[0].name), int | float
    ):
        return f"{'output ' * (name != 'psf')}{type(value).__name__.removesuffix('PSF')} {size:.3g}"
    return name
