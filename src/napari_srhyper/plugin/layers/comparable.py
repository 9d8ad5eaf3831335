"""The images that can be compared, each with all of its channels."""

from collections.abc import Sequence

from napari.components import ViewerModel
from napari.layers import Image

from napari_srhyper.plugin.layers import kinds
from napari_srhyper.plugin.layers import result_layers as parts
from napari_srhyper.plugin.layers.channels import channel_groups
from napari_srhyper.plugin.layers.request import Run
from napari_srhyper.plugin.layers.sources import own_images
from napari_srhyper.plugin.metadata import TEMPORARY


class Comparable:
    """The viewer's images, and spare layers for the baselines that are not in it."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._spares: dict[tuple[Run, str], list[Image]] = {}

    def follow_layers(self) -> None:
        viewer, before, self._spares = self._viewer, self._spares, {}
        for run in (run for run in parts.runs_in(viewer) if run.channel_axis is not None):
            label = parts.label_of(run, viewer)
            for kind in (
                kind for kind in kinds.BASELINES if not parts.layers_of(run, viewer, kind)
            ):
                made = before.get((run, kind)) or parts.make_layers(run, kind, label)
                self._spares[run, kind] = [layer for layer in made if isinstance(layer, Image)]

    @property
    def images(self) -> list[Image]:
        """From the top of the viewer down, and then the spares."""
        shown = (layer for layer in reversed(self._viewer.layers) if isinstance(layer, Image))
        spares = (layer for group in self._spares.values() for layer in group)
        return [layer for layer in (*shown, *spares) if TEMPORARY not in layer.metadata]

    def spare_baseline(self, layer: Image | None) -> Image | None:
        """What to compare one channel of a reconstruction with."""
        if layer is None or (part := parts.part_of(layer)) is None:
            return None
        spares = self._spares.get((part.run, kinds.BASELINES[0]))
        return spares[self._channels(layer).index(layer)] if spares else None

    def with_all_channels(self, layers: Sequence[Image]) -> list[list[Image]]:
        """Each layer's channels, if the layers are the same channel of like images."""
        groups = list(map(self._channels, layers))
        places = {(len(own), own.index(layer)) for own, layer in zip(groups, layers, strict=True)}
        return groups if len(places) == 1 else [[layer] for layer in layers]

    def _channels(self, layer: Image) -> list[Image]:
        groups = [*self._spares.values(), *channel_groups(own_images(self._viewer))]
        if part := parts.part_of(layer):
            siblings = parts.layers_of(part.run, self._viewer, part.kind)
            groups.append([other for other in siblings if isinstance(other, Image)])
        return next((group for group in groups if layer in group), [layer])
