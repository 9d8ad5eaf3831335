"""Which of a run's 2D results the viewer's sliders show."""

from napari.components import ViewerModel

from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.geometry import current_plane
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.stack import AXIS_NAMES


def at_position_in_view(run: Run, index: Index, viewer: ViewerModel) -> Index:
    """`index`, moved to the well or stage position in view. napari's slider shows no names."""
    layout = run.result.layout
    letters = [layout.stack.axes[axis] for axis in layout.plane_axes]
    layer = next(iter(parts.layers_of(run, viewer, kinds.RECONSTRUCTION)), None)
    if "R" not in letters or layer is None or AXIS_NAMES["R"] not in layer.axis_labels:
        return index
    shown = current_plane(layer, viewer)[layer.axis_labels.index(AXIS_NAMES["R"])]
    return tuple(shown if letter == "R" else i for letter, i in zip(letters, index, strict=True))
