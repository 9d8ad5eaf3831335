"""The Python call that repeats a run."""

from dataclasses import replace
from functools import partial
from typing import Any

from napari.components import ViewerModel

from napari_srhyper.io.python_call import python_call
from napari_srhyper.model.sampled_psf import SampledPSF
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.request import Run


class _Verbatim:
    """A setting that is written as the given source."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __repr__(self) -> str:
        return self._source


def python_for(run: Run, viewer: ViewerModel) -> str:
    """Source that repeats a run: from its files if it can, or else in napari's console."""
    request, layout, stack = run.request, run.result.layout, run.result.source
    axis = layout.frame_axis if request.region else request.choices.frame_axis
    name, settings = parts.layers_of(run, viewer)[-1].name, run.result.settings
    metadata = f"viewer.layers[{name!r}].metadata"
    if isinstance(settings.psf, SampledPSF):  # its pixels would run to megabytes of source
        psf: Any = _Verbatim(f"{metadata}['settings']['psf']")
        settings = replace(settings, psf=psf)
    call = partial(python_call, settings, axis, layout.window)
    is_as_opened = not request.edits and not request.region
    if is_as_opened and request.paths:
        return call(paths=request.paths)
    holders = [layer for layer in viewer.layers if layer.data is stack.data]
    if is_as_opened and holders and len(stack.axes) == 3 and axis is layout.window is None:
        source, data = call(), f"frames = viewer.layers[{holders[0].name!r}].data"
    else:
        source, data = call(is_stack=True), f"stack = {metadata}['stack']"
    return source.replace("\n\n", f"\n\n{data}\n", 1)
