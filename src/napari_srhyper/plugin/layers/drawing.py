"""Lines and rectangles that the user draws over an image."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Shapes

from napari_srhyper.plugin.layers.geometry import apply, to_canvas, to_world

EDGE_SCREEN_PIXELS = 2


def start_drawing(kind: str, name: str, over: Layer, viewer: ViewerModel) -> None:
    """Give the mouse a "line" or "rectangle" tool, in a 2D layer that shows on every frame."""
    if name in viewer.layers and isinstance(viewer.layers[name], Shapes):
        shapes = viewer.layers[name]
        viewer.layers.move(viewer.layers.index(shapes), len(viewer.layers))
    else:
        pixel = np.linalg.norm(to_world(over)[:-1, -2])
        shapes = viewer.add_shapes(name=name, ndim=2, scale=(pixel, pixel), units=over.units[-2:])
    shapes.current_edge_color, shapes.current_face_color = "orange", "transparent"
    on_screen = to_canvas(shapes, viewer)[-2, -2] * viewer.scene.camera.zoom
    shapes.current_edge_width = EDGE_SCREEN_PIXELS / on_screen
    shapes.visible = True
    viewer.layers.selection.active = shapes
    shapes.mode = f"add_{kind}"


def last_drawn(kind: str, viewer: ViewerModel) -> np.ndarray | None:
    """The canvas (y, x) of the vertices of the newest shape of a kind, in the topmost layer."""
    for layer in reversed(viewer.layers):
        if isinstance(layer, Shapes):
            drawn = [d for d, k in zip(layer.data, layer.shape_type, strict=True) if k == kind]
            if drawn:
                return apply(to_canvas(layer, viewer), drawn[-1])[:, -2:]
    return None
