"""A quick first look at every frame: its scale, and whether it is blank, repeated or saturated."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from napari_srhyper.data.frames import ABSURD, Frames
from napari_srhyper.errors import InputError

GLANCE_PIXELS = 1024
#: The scale is at least this share of the brightest pixel.
SPARSE_SCALE = 1e-3


def screen(
    frames: Frames, excluded: set[int], judge: bool
) -> tuple[Frames, dict[int, str], dict[int, int]]:
    """The frames with their centre and scale set, why some are left out, and the twins."""
    glance = frames.thinned(max(1, int(np.sqrt(np.prod(frames.shape) / GLANCE_PIXELS))) | 1)
    values, valid = glance.corrected()
    seen = [frame[ok].astype(float) for frame, ok in zip(values, valid, strict=True)]
    left_out = dict.fromkeys(sorted(excluded), "excluded")
    for k in range(len(frames)):
        if k not in left_out and (not seen[k].size or np.ptp(seen[k]) == 0):
            seen[k] = _everything(frames, k)  # the glance may have missed a sparse scene
            if not seen[k].size:
                left_out[k] = "wholly masked"
    usable = [k for k in range(len(frames)) if k not in left_out]
    if not usable:
        raise InputError(
            "No pixel is left: every frame is excluded, masked or not a number. "
            "Check the mask (True marks a bad pixel) and the excluded frames."
        )
    flat = [k for k in usable if np.ptp(seen[k]) == 0]
    twins: dict[int, int] = {}
    if judge and len(flat) < len(usable):
        left_out |= dict.fromkeys(flat, "blank")
        twins = _repeats(frames, [k for k in usable if k not in flat], seen)
        left_out |= {k: f"repeats frame {twin}" for k, twin in twins.items()}
    pooled = np.concatenate([seen[k] for k in usable if k not in left_out][:64])
    centre = float(np.median(pooled).astype(np.result_type(values.dtype, np.float32)))
    distances = abs(pooled - centre)
    moved = distances[distances > 0]
    scale = float(np.percentile(moved, 90)) if moved.size else abs(centre) or 1.0
    # On a background without noise, it is the few bright pixels that set the scale.
    scale = max(scale, SPARSE_SCALE * float(distances[distances < ABSURD * scale].max()))
    known = 1.0
    if glance.variance is not None and valid.any():
        known = float(np.median(np.broadcast_to(glance.variance, valid.shape)[valid]))
    digit = float((pooled == pooled.round()).all())
    frames = replace(frames, centre=centre, scale=scale, digit=digit, variance_scale=known)
    return frames, left_out, twins


def _everything(frames: Frames, k: int) -> np.ndarray:
    """A frame's extremes, with a sample of the rest."""
    values, valid = frames.loaded(k).corrected()
    values = values[valid].astype(float)
    return (
        np.r_[values[:: len(values) // GLANCE_PIXELS + 1], values.max(), values.min()]
        if valid.any()
        else values
    )


def _repeats(frames: Frames, usable: list[int], seen: list[np.ndarray]) -> dict[int, int]:
    alike: dict[bytes, list[int]] = {}
    for k in usable:
        alike.setdefault(seen[k].tobytes(), []).append(k)
    repeats = {}
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[bytes, int] = {}
        for k in group:
            values, valid = frames.loaded(k).corrected()
            twin = first.setdefault(blake2b(values[valid].tobytes()).digest(), k)
            if twin != k:
                repeats[k] = twin
    return repeats


def find_saturation(frames: Frames, indices: np.ndarray) -> float | None:
    """The level at which values pile up at the top of these frames, if there is one."""
    tops = []
    for k in indices:
        frame = frames.loaded(k)
        raw = np.ma.getdata(frame.data)
        if not (valid := frame.corrected()[1]).all():
            raw = raw[valid]
        top = float(raw.max())
        near = raw[raw >= top - 0.05 * (top - float(raw.min()))]
        tops.append((top, np.count_nonzero(near == top), near, raw.size))
    top = max(level for level, *_ in tops)
    piled = sum(count for level, count, *_ in tops if level == top)
    near = np.concatenate([near for level, _, near, _ in tops if level == top])
    levels = len(np.unique(near))
    if piled > 0.3 * sum(size for *_, size in tops):
        return None  # a flat scene without noise
    if top >= 255 and (top + 1).is_integer() and int(top + 1).bit_count() == 1:
        return top  # the largest number of so many bits
    whole_counts = top < 100 and top.is_integer()  # a few photons tie by chance
    return (
        top
        if piled >= 4 and piled > 5 * (len(near) - piled) / levels and not whole_counts
        else None
    )
