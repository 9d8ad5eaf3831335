"""Put a finished run in the viewer, in place of the last or beside it."""

import itertools
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.contrast import DISPLAY_SETTINGS
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.compare import OUTLINE
from napari_srhyper.plugin.layers.geometry import apply, to_canvas, trailing
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.plugin.metadata import PART

#: What makes a layer show one preview rather than another.
_CONTENT = (
    "data",
    "metadata",
    "name",
    "scale",
    "translate",
    "affine",
    "units",
    "axis_labels",
    "visible",
)


def publish(run: Run, viewer: ViewerModel, keep_last: bool, again: Run | None) -> None:
    """Add a run's layers, in place of those of `again`, or else of the source's last run.

    A preview only replaces a preview, and a full run clears the previews away.
    """
    earlier, rivals = _of_its_source(run, viewer), rivals_of(run, viewer)
    stale = [] if keep_last else [again] if again else rivals[-1:]
    stale += [] if run.request.region else [r for r in earlier if r.request.region]
    label = _label(run, [rival for rival in rivals if rival not in stale])
    # Four layers for each channel would crowd the list, so the baselines are added on request.
    added = (kinds.HOLD, kinds.G_SUM, kinds.MEAN) if run.channel_axis is None else ()
    # Built before anything is removed, so that a failure loses nothing.
    baselines = [layer for kind in added for layer in parts.make_layers(run, kind, label)]
    images = list(parts.make_layers(run, kinds.RECONSTRUCTION, label))
    tuned = parts.layers_of(earlier[-1], viewer, kinds.RECONSTRUCTION) if earlier else []
    for layer, before in zip([*baselines, *images], itertools.cycle(tuned)):
        for name in DISPLAY_SETTINGS if len(tuned) == len(images) else ():
            setattr(layer, name, getattr(before, name))
    for layer in baselines:
        layer.visible = False
    old = [layer for each in stale for layer in parts.layers_of(each, viewer)]
    if run.request.region is None:
        _replace(old, baselines + images, viewer)
    else:
        _outline_and_zoom(_refill(old, baselines + images, viewer)[-1], viewer)


def _replace(old: list[Layer], new: list[Layer], viewer: ViewerModel) -> None:
    if old:
        # napari collects all garbage after each removal, or once after a batch of them.
        with viewer.layers.batched_update():
            for layer in old:
                viewer.layers.remove(layer)
    for layer in new:
        viewer.add_layer(layer)


def _refill(old: list[Layer], new: list[Layer], viewer: ViewerModel) -> list[Layer]:
    """As `_replace`, but in the old layers if they are alike. Gives the layers in the viewer.

    napari takes longer to remove and add a preview's layers than the preview takes to compute.
    """

    def form(layer: Layer) -> tuple[Any, ...]:
        return layer.metadata[PART].kind, layer.ndim, layer.data.ndim

    reused = [layer for layer in old if form(layer) in map(form, new)]
    if list(map(form, reused)) != list(map(form, new)):
        _replace(old, new, viewer)
        return new
    _replace([layer for layer in old if layer not in reused], [], viewer)
    for layer, model in zip(reused, new, strict=True):
        for name in (*_CONTENT, *DISPLAY_SETTINGS):
            setattr(layer, name, getattr(model, name))
    if list(viewer.layers)[-len(reused) :] != reused:
        viewer.layers.move_multiple(map(viewer.layers.index, reused), len(viewer.layers))
    viewer.layers.selection.active = reused[-1]
    return reused


def rivals_of(run: Run, viewer: ViewerModel) -> list[Run]:
    """The runs in the viewer of the same source and kind: full runs, or previews."""
    is_full = run.request.region is None
    return [r for r in _of_its_source(run, viewer) if (r.request.region is None) == is_full]


def _of_its_source(run: Run, viewer: ViewerModel) -> list[Run]:
    return [r for r in parts.runs_in(viewer) if r.request.layer_ids == run.request.layer_ids]


def _outline_and_zoom(preview: Layer, viewer: ViewerModel) -> None:
    """Outline a preview, and zoom in on it if it is small in the view."""
    preview.bounding_box.update(OUTLINE)
    shape = np.array(preview.data.shape[preview.ndim - 2 : preview.ndim])
    start, end = apply(trailing(to_canvas(preview, viewer), 2), [(0, 0), shape])
    camera, room = viewer.scene.camera, min(viewer.canvas.size)
    if (zoom := 0.8 * room / np.abs(end - start).max()) > 2 * camera.zoom:
        camera.center, camera.zoom = tuple((start + end) / 2), zoom


def show_part(run: Run, kind: str, shown: bool, viewer: ViewerModel) -> None:
    """Add or remove one of a run's optional layers."""
    label = parts.label_of(run, viewer)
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
    """A setting for a layer's name, such as "no outliers", "sar" or "Gaussian 1.2"."""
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
