"""Layers as a calibrated `Stack`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from napari.layers import Image

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import format_of
from napari_srhyper.io.read import read
from napari_srhyper.io.units import known_unit
from napari_srhyper.plugin.layers.channels import colour_of, distinct_names
from napari_srhyper.plugin.layers.geometry import full_resolution, to_world
from napari_srhyper.plugin.layers.sources import Source, has_detectors
from napari_srhyper.plugin.metadata import OPENED
from napari_srhyper.plugin.opened import as_opened
from napari_srhyper.stacks.stack import AXIS_NAMES, NO_UNIT, Stack

_LETTERS = {label: letter for letter in "TICZER" for label in (letter.lower(), AXIS_NAMES[letter])}


def empty_stack(source: Source) -> Stack:
    """The source's shape, axes and calibration, with zeros as data. Reads no pixel."""
    first = source.layers[0]
    shape = _common_shape(source.layers)
    axes = [_LETTERS.get(label.lower(), "Q") for label in first.axis_labels[:-2]] + ["Y", "X"]
    scale = np.linalg.norm(to_world(first)[:-1, :-1], axis=0).tolist()
    units = [known_unit(unit) or known_unit(f"{unit:~}") or str(unit) for unit in first.units]
    columns = list(zip(shape, axes, scale, units, strict=False))
    if first.rgb:
        columns.append((3, "S", 1.0, NO_UNIT))
    if source.is_frames and first.ndim > 2:  # the detectors of each exposure continue one sequence
        columns[0] = (len(source.layers) * shape[0], "I", 1.0, NO_UNIT)
    elif source.is_frames:
        columns.insert(0, (len(source.layers), "I", 1.0, NO_UNIT))
    if source.is_channels:
        columns.insert(first.ndim - 2, (len(source.layers), "C", 1.0, NO_UNIT))
    shape, letters, steps, names = zip(*columns, strict=True)
    stack = Stack(np.broadcast_to(0, shape), "".join(letters), steps, names, name=repr(source.name))
    return _with_channel_facts(stack, source)


def stack_loader(source: Source, for_preview: bool = False) -> Callable[[], Stack]:
    """Take what is needed from the layers now, and leave the slow part for a worker to call."""
    stack = empty_stack(source)
    for layer in source.layers:
        if layer.source.reader_plugin == "napari" and format_of(layer.source.path or "") == "FITS":
            raise InputError(
                f"{layer.name!r} was opened by napari's own reader, which misreads FITS. Open it "
                "again with File > Open with Plugin, and choose Super-resolution."
            )
    if any(map(has_detectors, source.layers)) and not files_of(source):
        raise InputError(
            f"{source.name!r} holds several detectors, which only their files' WCS can join, and "
            "is no longer as it was opened. Open the files again."
        )
    if source.is_frames and (paths := files_of(source)):
        return partial(_read_at_scale, paths, stack)
    arrays = [full_resolution(layer) for layer in source.layers]
    if source.layers[0].rgb:  # without the alpha channel
        arrays = [_sliceable(array)[..., :3] for array in arrays]
    return partial(_with_data, _with_file_facts(stack, source), arrays, not for_preview)


def files_of(source: Source) -> list[str]:
    """The files for which `read` gives this very source, if there are such."""
    opened = [o for o in map(as_opened, source.layers) if o and o.paths]
    if len(opened) < len(source.layers):
        return []
    if source.is_channels:
        whole = opened[0].stack
        channels = [o.channel for o in opened if o.stack is whole]
        is_whole = "C" in whole.axes and channels == [*range(whole.shape[whole.axes.index("C")])]
        return list(opened[0].paths) if is_whole and len(channels) == len(opened) else []
    is_whole = all(o.channel is None for o in opened)
    return [path for o in opened for path in o.paths] if is_whole else []


def _common_shape(layers: Sequence[Image]) -> tuple[int, ...]:
    first, shape = layers[0], full_resolution(layers[0]).shape
    for layer in layers[1:]:
        if (other := full_resolution(layer).shape) != shape or layer.rgb != first.rgb:
            raise InputError(
                f"{layer.name!r} has shape {other}, but {first.name!r} has {shape}. "
                "Select only layers of one shape."
            )
        is_checked_by_read = OPENED in layer.metadata and layer.metadata[OPENED].paths
        if not np.allclose(layer.scale, first.scale, rtol=0.05) and not is_checked_by_read:
            raise InputError(
                f"{layer.name!r} and {first.name!r} differ in scale. "
                "Select only layers of one pixel size."
            )
    return tuple(shape)


def _with_file_facts(stack: Stack, source: Source) -> Stack:
    """Add what the files said beyond their pixels, where it still describes the layers."""
    if (opened := source.layers[0].metadata.get(OPENED)) is None:
        return stack
    whole = opened.stack
    if "R" in stack.axes:
        stack = replace(stack, position_names=whole.position_names)
    if not files_of(source):
        has_maps = whole.has_wcs or whole.mask is not None or whole.variance is not None
        lost = ["WCS, mask and errors"] * has_maps + ["Bayer pattern and levels"] * bool(
            whole.mosaic
        )
        note = "The layers are not the files as opened, so their {} are unused."
        return replace(stack, notes=tuple(map(note.format, lost)))

    def arranged(array: Any) -> Any:
        if array is None or not source.is_channels:
            return array
        whole_array = np.broadcast_to(array, whole.shape)
        return np.moveaxis(whole_array, whole.axes.index("C"), stack.y_axis - 1)

    return replace(
        stack,
        mask=arranged(whole.mask),
        variance=arranged(whole.variance),
        exposures=whole.exposures if whole.axes[0] != "C" else whole.exposures[:1],
        mosaic=whole.mosaic,
        saturation=whole.saturation,
        value_unit=whole.value_unit,
        notes=whole.notes,
    )


def _with_channel_facts(stack: Stack, source: Source) -> Stack:
    """Each channel's name and wavelength, and the colour that it is shown in now."""
    layers = source.layers if source.is_channels else source.layers[:1]
    opened = [layer.metadata.get(OPENED) for layer in layers]
    if stack.channel_count != len(layers):  # the channels lie inside the layer
        whole = opened[0].stack if opened[0] else stack
        facts = ("channel_names", "channel_colours", "wavelengths")
        return replace(stack, **{name: getattr(whole, name) for name in facts})
    names = [
        own.channel_name if own and own.channel is not None else name
        for own, name in zip(opened, distinct_names(layers), strict=True)
    ]
    if not source.is_channels and not (opened[0] and opened[0].channel is not None):
        names = list(opened[0].stack.channel_names) if opened[0] else []
    return replace(
        stack,
        channel_names=tuple(names),
        channel_colours=tuple(map(colour_of, layers)),
        wavelengths=tuple(own.wavelength if own else None for own in opened),
    )


def _read_at_scale(paths: list[str], shown: Stack) -> Stack:
    """The files with their masks, errors and WCS, at the scale that the layers show."""
    stack = read(paths)
    count = len(shown.axes) - 1
    scale, units = stack.scale[:-count] + shown.scale[1:], stack.units[:-count] + shown.units[1:]
    return replace(stack, scale=scale, units=units)


def _with_data(stack: Stack, arrays: list[Any], may_copy: bool) -> Stack:
    if len(arrays) == 1:
        return replace(stack, data=_sliceable(arrays[0]))
    axis = stack.y_axis - 1
    # A full run copies its frames. Whole channels, and whatever is lazy, are left in place.
    if may_copy and axis == 0 and all(isinstance(array, np.ndarray) for array in arrays):
        return replace(
            stack, data=(np.ma.stack if any(map(np.ma.isMA, arrays)) else np.stack)(arrays)
        )
    return replace(stack, data=da.stack([_lazy(array) for array in arrays], axis))


def _sliceable(array: Any) -> Any:
    """An array whose slices read nothing. Those of a layer's other array-likes might."""
    return array if isinstance(array, np.ndarray) else _lazy(array)


def _lazy(array: Any) -> da.Array:
    if isinstance(array, np.ndarray):  # of which `from_array` would make a copy
        name = f"layer-{uuid4().hex}"
        chunks = tuple((size,) for size in array.shape)
        return da.Array({(name, *[0] * array.ndim): array}, name, chunks, meta=array)
    return array if isinstance(array, da.Array) else da.from_array(array, name=False)
