"""The dock's fields, kept in step with the viewer's layers, and the request that they make."""

from contextlib import suppress
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels

from napari_srhyper.errors import InputError
from napari_srhyper.io.read import Reading
from napari_srhyper.io.settings_file import SavedSettings
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.plugin.dock.controls import Choice, Form
from napari_srhyper.plugin.dock.option_forms import NO_WCS
from napari_srhyper.plugin.dock.psf_form import LAYER
from napari_srhyper.plugin.dock.settings_form import SettingsForm
from napari_srhyper.plugin.layers.edits import Edit, companion_edits, mask_bits_edit, mask_edit
from napari_srhyper.plugin.layers.layer_stack import empty_stack, files_of
from napari_srhyper.plugin.layers.preview import Region
from napari_srhyper.plugin.layers.preview_cache import PreviewCache
from napari_srhyper.plugin.layers.request import Request
from napari_srhyper.plugin.layers.sources import (
    Source,
    likeliest,
    own_images,
    sources_in,
)
from napari_srhyper.plugin.metadata import OPENED, SUGGESTED_SETTINGS
from napari_srhyper.stacks.stack import AXIS_NAMES, Stack

#: Settings that describe one set of frames, and would silently be wrong for the next.
FRAME_SETTINGS = ("exclude", "reference", "shifts", "refine", "mosaic")


class RequestForm(Form):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._chosen: Source | None = None
        self._stack: Stack | None = None
        self._preview_cache = PreviewCache()
        self.settings = SettingsForm()
        self.source = self.add(
            "Layer",
            Choice(),
            "The frames: a stack, or several 2D layers. To combine layers of your choice, as "
            "frames or as channels, select them in the layer list and pick them here.",
        )
        self.source.native.setPlaceholderText("Open a stack or a sample")
        self.frame_axis = self.add(
            "Frame axis",
            Choice(),
            "The axis along which the same scene is exposed again. The others are kept.",
            lambda: len(self.frame_axis.choices) > 1,
        )
        self.source.changed.connect(self._follow_source)
        for field in (*self.settings.frames.companions.values(), self.settings.psf.layer):
            field.changed.connect(self._follow_roles)
        self.refresh()

    def follow_layers(self, new: Any = None) -> None:
        """Offer the viewer's layers. `new` is one that was just added."""
        frames, psf = self.settings.frames, self.settings.psf
        images = [("None", None)] + [(layer.name, layer) for layer in own_images(self._viewer)]
        labels = [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, Labels)]
        for field in (*frames.companions.values(), psf.layer):
            field.offer(images)
        frames.bad_pixels.offer([("None", None), *labels])
        set_aside = [field.value for field in frames.companions.values()]
        set_aside += [psf.layer.value] * (psf.kind.value == LAYER)
        sources = sources_in(self._viewer, set_aside)
        current = self.source.value and self.source.value.among(self._viewer.layers, set_aside)
        if current and current not in sources:
            sources.append(current)  # a choice outlasts the selection that it came from
        choice = likeliest(sources, current, new)
        self.source.offer([(str(source), source) for source in sources], choice)
        self.refresh()

    def put(self, choices: SavedSettings) -> None:
        if choices.frame_axis is not None and self._stack is not None:
            axis = self._stack.find_frame_axis(choices.frame_axis)
            if axis not in self.frame_axis.choices:
                raise InputError(
                    f"These settings take {self._stack.describe_axis(axis)} as the frames, which "
                    "does not suit this layer. Choose another layer first."
                )
            self.frame_axis.value = axis
        self.settings.put(choices.settings)
        self.settings.frames.put_window(choices.window)

    def get(self, for_any_file: bool = False) -> SavedSettings:
        """`for_any_file` leaves to each file of a batch the optics that were not typed."""
        axis, stack = self.frame_axis.value, self._stack
        if len(self.frame_axis.choices) < 2:
            axis = None
        elif axis is not None and stack is not None and stack.axes.count(stack.axes[axis]) == 1:
            axis = stack.axes[axis]  # a letter also fits the file's order of axes
        window = self.settings.frames.get_window()
        return SavedSettings(self.settings.get(for_any_file), axis, window)

    def chosen(self) -> Source:
        source: Source | None = self.source.value
        if source is None:
            raise InputError(
                "There is no image. Open a stack of frames, or try one from File > Open Sample."
            )
        return source

    def request(self, region: Region | None = None) -> Request:
        source = self.chosen()
        self._follow_calibration()
        request = Request.of(source, self.get(), edits=self.edits(), region=region)
        empty_stack(source).find_frame_axis(request.choices.frame_axis)
        if region is None:
            self._preview_cache.clear()
            return request
        frames = self.settings.frames
        masters = [frames.companions[name].value for name in ("dark", "flat", "flat dark")]
        return self._preview_cache.applied(request, source, masters, frames.mask_bits.value)

    def edits(self) -> dict[str, Edit]:
        source, frames = self.chosen(), self.settings.frames
        edits = {}
        if bits := frames.mask_bits.value.strip():  # first, since it replaces the mask and notes
            edits["mask bits"] = mask_bits_edit(bits, source)
        layers = {name: field.value for name, field in frames.companions.items()}
        edits |= companion_edits({name: x for name, x in layers.items() if x is not None})
        if (labels := frames.bad_pixels.value) is not None:
            edits["mask"] = mask_edit(labels, source, frames.every_frame.value, self._viewer)
        if self.settings.motion.shifts.value == NO_WCS:
            edits["ignoring the WCS"] = Stack.without_wcs
        if (grid := self.settings.motion.get_grid()) is not None:
            edits["grid"] = Reading(grid=grid).with_grid
        return edits

    def reading(self) -> Reading:
        """The mask bits, dark, flat and grid for a batch, which can use files but not layers."""
        frames = self.settings.frames
        layers = {name: field.value for name, field in frames.companions.items()}
        files: dict[str, Any] = {}
        for name, layer in (layers | {"mask": frames.bad_pixels.value}).items():
            if layer is None:
                continue
            if name in ("mask", "variance") or not (paths := files_of(Source((layer,)))):
                raise InputError(
                    f"A batch cannot use the layer {layer.name!r} as its {name}. It takes only "
                    "darks and flats that the Super-resolution reader opened. Choose None under "
                    "Options > Frames."
                )
            files[name.replace(" ", "_")] = paths
        ignore_wcs = self.settings.motion.shifts.value == NO_WCS
        bits, grid = frames.mask_bits.value.strip() or None, self.settings.motion.get_grid()
        return Reading(mask_bits=bits, grid=grid, ignore_wcs=ignore_wcs, **files)

    def _follow_roles(self) -> None:
        """A layer that has become the dark, say, is no longer a frame."""
        self.follow_layers()

    def _follow_source(self) -> None:
        before, self._chosen = self._chosen, self.source.value
        if self._chosen is None:
            self._chosen = before  # so that the next source is still compared with it
        elif before is None or not set(before.layers) & set(self._chosen.layers):
            self._reset_settings(before, self._chosen)
        elif before.is_frames:  # frames were added or removed, so their numbers have moved
            self.settings.change(exclude=(), reference=None)
        self._stack = None
        self._preview_cache.clear()
        self._follow_calibration()

    def _reset_settings(self, before: Source | None, source: Source) -> None:
        defaults = Settings()
        self.settings.frames.mask_bits.value = ""  # each mission has its own bits
        if suggested := source.layers[0].metadata.get(SUGGESTED_SETTINGS):
            self.settings.put(suggested)
        elif before and SUGGESTED_SETTINGS in before.layers[0].metadata:
            self.settings.put(defaults)  # a sample's PSF says nothing of other optics
        elif before:
            self.settings.change(**{name: getattr(defaults, name) for name in FRAME_SETTINGS})

    def _follow_calibration(self) -> None:
        """Offer the source's axes and pixel size, if they are not those on offer."""
        before, stack, source = self._stack, None, self.source.value
        with suppress(InputError):  # it is reported when Reconstruct is pressed
            stack = source and empty_stack(source)
        self._stack = stack
        self.settings.psf.set_channels(stack)
        if not stack or not before or (stack.scale, stack.units) != (before.scale, before.units):
            self.settings.psf.set_frames(stack)
        opened = [layer.metadata.get(OPENED) for layer in source.layers] if source else []
        self.settings.motion.set_frames(stack, any(o and o.stack.has_wcs for o in opened))
        if stack and before and (stack.axes, stack.shape) == (before.axes, before.shape):
            return
        self.frame_axis.offer([])
        self.frame_axis.offer(_axis_entries(stack, source) if stack else [])
        self.refresh()


def _axis_entries(stack: Stack, source: Source) -> list[tuple[str, int | None]]:
    """The axis that the metadata name comes first. Where they name none, no axis does."""
    entries: dict[int | None, str] = {
        axis: f"Axis {axis}: {AXIS_NAMES[stack.axes[axis]]}, {stack.shape[axis]} long"
        for axis in stack.frame_axis_choices
        if not (source.is_channels and axis == stack.y_axis - 1)
    }
    try:
        first = stack.find_frame_axis()
    except InputError:
        first = None
    return [(text, axis) for axis, text in ({first: "Choose..."} | entries).items()]
