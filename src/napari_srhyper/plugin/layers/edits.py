"""Masks, darks, flats and variances from the dock, as changes to make to a stack in a worker."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_srhyper.errors import InputError
from napari_srhyper.io.read import read
from napari_srhyper.plugin.layers.geometry import (
    full_resolution,
    painted,
    to_canvas,
    trailing,
)
from napari_srhyper.plugin.layers.layer_stack import files_of, stack_loader
from napari_srhyper.plugin.layers.sources import Source
from napari_srhyper.plugin.opened import as_opened
from napari_srhyper.stacks.masters import with_dark, with_flat
from napari_srhyper.stacks.stack import Stack

Edit = Callable[[Stack], Stack]


def companion_edits(layers: dict[str, Image]) -> dict[str, Edit]:
    """Use image layers as those of "dark", "flat", "flat dark" and "variance" that are given."""
    edits: dict[str, Edit] = {}
    load = {name: _master_loader(layer) for name, layer in layers.items() if name != "variance"}
    if "dark" in load:
        edits["dark"] = lambda stack: with_dark(stack, load["dark"](stack))
    if "flat" in load or "flat dark" in load:
        parts = load.get("flat"), load.get("flat dark")
        edits["flat"] = lambda stack: with_flat(
            stack, *(part(stack) if part else None for part in parts)
        )
    if "variance" in layers:
        edits["variance"] = partial(replace, variance=full_resolution(layers["variance"]))
    return edits


def _master_loader(layer: Image) -> Callable[[Stack], Stack]:
    """One channel of a file stands for all of them, if the frames have as many."""
    load, opened = stack_loader(Source((layer,))), as_opened(layer)
    if not opened or opened.channel is None:
        return lambda frames: load()
    whole = opened.stack
    return lambda frames: whole if whole.channel_count == frames.channel_count else load()


def mask_bits_edit(bits: str, source: Source) -> Edit:
    """Read the masks of the source's files again, with these bits as the bad ones."""
    if not (paths := files_of(source)):
        raise InputError(
            "Mask bits need FITS layers as the Super-resolution reader opened them. Open the "
            "files again, or clear the mask bits."
        )
    return partial(_with_mask_bits, paths, bits)


def mask_edit(labels: Labels, source: Source, every_frame: bool, viewer: ViewerModel) -> Edit:
    """Mask what is painted in `labels`, wherever its own grid puts that on the source."""
    layer = source.layers[0]
    ndim = 2 if every_frame or labels.ndim == 2 or layer.ndim == 2 else layer.ndim
    if labels.ndim < ndim:
        raise InputError(
            f"The mask {labels.name!r} has {labels.ndim} axes and the frames have {layer.ndim}. "
            "Tick 'On every frame', or use a mask with the frames' axes."
        )
    own, other = (trailing(to_canvas(each, viewer), ndim) for each in (layer, labels))
    shape = full_resolution(layer).shape[layer.ndim - ndim : layer.ndim]
    to_labels = np.linalg.inv(other) @ own
    return partial(_with_mask, full_resolution(labels), to_labels, shape, source.is_channels)


def _with_mask_bits(paths: list[str], bits: str, stack: Stack) -> Stack:
    again = read(paths, mask_bits=bits)
    mask = again.mask
    if "C" in again.axes and "C" in stack.axes:  # layers put their channels next to y and x
        mask = np.moveaxis(mask, again.axes.index("C"), stack.axes.index("C"))
    return replace(stack, mask=mask, notes=again.notes)


def _with_mask(
    labels: Any, to_labels: np.ndarray, shape: tuple[int, ...], is_channels: bool, stack: Stack
) -> Stack:
    marked = np.asarray(labels).any(axis=tuple(range(labels.ndim - len(shape))))
    mask = painted(marked, to_labels, shape)
    if not mask.any():
        raise InputError(
            "Nothing of the mask is painted over the frames. Paint it, or choose none."
        )
    mask = np.expand_dims(mask, -3) if is_channels else mask
    mask = mask[..., None] if stack.axes.endswith("S") else mask
    mask = mask.reshape((1,) * (len(stack.axes) - mask.ndim) + mask.shape)
    if len(stack.detectors) > 1 and len(mask) > 1:  # a detector's mask holds in each exposure
        mask = np.resize(mask, stack.shape)
    if stack.mask is not None:
        return replace(stack, mask=stack.mask | mask)
    return replace(stack, mask=np.broadcast_to(mask, stack.shape))
