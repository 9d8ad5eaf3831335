"""napari's writer hook: a reconstruction with its calibration, uncertainty, table and settings."""

from typing import Any

import numpy as np
from napari.types import FullLayerData
from napari.utils.notifications import show_warning
from napari_builtins.io import napari_write_image

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import format_of
from napari_srhyper.io.write import write
from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers.result_layers import Part
from napari_srhyper.plugin.metadata import PART


def write_layers(path: str, layers: list[FullLayerData]) -> list[str]:
    try:
        return _write(path, layers)
    except InputError as error:  # napari takes any ValueError to mean that no writer was found
        raise OSError(str(error)) from error


def _write(path: str, layers: list[FullLayerData]) -> list[str]:
    """Any of a run's reconstruction layers stands for all of its channels."""
    parts = [_reconstruction(data, state) for data, state, _ in layers]
    if parts == [None] and format_of(path) == "TIFF":
        # napari sends every .ome.tif here, so other layers must be saved as they were before us.
        show_warning("This layer is not a reconstruction, so it is saved without its pixel size.")
        return [str(napari_write_image(path, *layers[0][:2]))]
    runs = {part.run if part else None for part in parts}
    if len(runs) > 1 or (run := runs.pop()) is None:
        raise InputError("Select only the reconstruction layer of one run, and save again.")
    for _, state, _ in layers:
        y = run.result.axes.rindex("Y")
        if not np.allclose(state["scale"][-2:], run.result.scale[y : y + 2], rtol=0.05):
            raise InputError(
                f"The scale of {state['name']!r} was changed after the run, and the file would "
                "state the old one. Set it on the source layer, and reconstruct again."
            )
    write(path, run.result)
    return [path]


def _reconstruction(data: Any, state: dict[str, Any]) -> Part | None:
    """The reconstruction that a layer shows. None for a copy, which only inherits the metadata."""
    part = state.get("metadata", {}).get(PART)
    return part if part and part.kind == kinds.RECONSTRUCTION and part.data is data else None
