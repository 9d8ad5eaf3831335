"""Put a finished run in the viewer, in place of the last or beside it."""

from dataclasses import fields, is_dataclass
from typing import Any

from napari.components import ViewerModel

from napari_srhyper.io.settings_file import python_call
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.plugin.metadata import PART


def publish(run: Run, viewer: ViewerModel, keep_last: bool, again: Run | None) -> None:
    """It replaces the run that it repeats `again`, or else the last of the same source.

    A preview only replaces a preview, and a full run clears the previews away.
    """
    earlier = [r for r in parts.runs_in(viewer) if r.request.layer_ids == run.request.layer_ids]
    previews = [r for r in earlier if r.request.region]
    rivals = previews if run.request.region else [r for r in earlier if r not in previews]
    stale = [] if keep_last else [again] if again else rivals[-1:]
    stale += [] if run.request.region else previews
    label = _label(run, [rival for rival in rivals if rival not in stale])
    # Built before anything is removed, so that a failure loses nothing.
    kinds = (parts.HOLD, parts.G_SUM, parts.RECONSTRUCTION)
    layers = [layer for kind in kinds for layer in parts.make_layers(run, kind, label)]
    for old in stale:
        for layer in parts.layers_of(old, viewer):
            viewer.layers.remove(layer)
    for layer in layers:
        layer.visible = layer.metadata[PART].kind == parts.RECONSTRUCTION
        viewer.add_layer(layer)


def show_part(run: Run, kind: str, shown: bool, viewer: ViewerModel) -> None:
    """Add or remove one of a run's optional layers."""
    label = parts.layers_of(run, viewer)[0].metadata[PART].label
    for layer in parts.layers_of(run, viewer, kind):
        viewer.layers.remove(layer)
    for layer in parts.make_layers(run, kind, label) if shown else ():
        viewer.add_layer(layer)


def python_for(run: Run, layer_name: str) -> str:
    """Source that repeats a run: from its files if it can, or else in napari's console."""
    request, layout = run.request, run.result.layout
    axis = layout.frame_axis if request.region else request.choices.frame_axis
    arguments = run.result.settings, axis, layout.window
    if request.paths and not request.edits and not request.region:
        return python_call(*arguments, paths=request.paths)
    stack = f'stack = viewer.layers[{layer_name!r}].metadata["stack"]'
    return python_call(*arguments, is_stack=True).replace("\n\n", f"\n\n{stack}\n", 1)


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
