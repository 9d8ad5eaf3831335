"""Shifts from any table that names a dy and a dx column."""

import json
import re
from pathlib import Path

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on
from napari_srhyper.io.shift_columns import (
    NUMBER,
    Row,
    cell_of,
    find_column,
    number_in,
    split_table,
)
from napari_srhyper.io.tables import WARP_COLUMNS
from napari_srhyper.io.units import ANGLES, LENGTHS, convert, known_unit, tidy_unit
from napari_srhyper.model.motion import NEGLIGIBLE_PIXELS, Motion
from napari_srhyper.stacks.stack import NO_UNIT, Stack

MAX_BYTES = 2**25
#: Overlapping windows on one grid each estimate a frame's position, alike to this many pixels.
WINDOWS_AGREE = 0.25
_FRAME_NAMES = ("frame", "frames", "slice", "index", "frame number", "frame index", "frame no")
#: A word that stands where a unit might: "Shifts in µm", "Drift (nm)", or in a cell of its own.
_LOOSE_UNIT = re.compile(r"(?:\bin |[(\[:=,;\t]) *([^\W\d]+)\b(?!/)")


def load_shifts(path: PathLike, stack: Stack | None = None) -> np.ndarray | Motion:
    """`(frame, 2)` shifts (dy, dx) in pixels, or a `Motion` if the table has rotation.

    Physical units and rotation need the `stack`, for its pixel size and frame size. Columns
    named as positions, not as shifts, count from the first frame's.
    """
    with blamed_on(path, "a CSV table"):
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"It is over {MAX_BYTES >> 20} MB, too large for a table of shifts.")
        content = Path(path).read_bytes()
        text = content.decode(json.detect_encoding(content), "replace")
        # Outside Unicode, the only letter that matters here is the µ of µm.
        text = text.replace("\N{REPLACEMENT CHARACTER}m", "um")
        names, rows = split_table(text)
        columns = [find_column(names, axis) for axis in "yx"]
        units = [heading.unit for _, heading in columns]
        below = [known_unit(cell_of(rows[0], i).strip("()[]")) for i, _ in columns] if rows else []
        if below and all(below):
            units, rows = below, rows[1:]
        if not rows:
            raise InputError("It has a header, but no row of shifts.")
        _require_unambiguous(text, [cell_of(row, i) for row in rows for i, _ in columns], units)
        sizes = stack.pixel_size if stack else (1.0, 1.0)
        shifts = np.empty((len(rows), 2))
        for axis, (index, _) in enumerate(columns):
            for k, row in enumerate(rows):
                value, unit = number_in(row, index, names[index])
                unit = unit or units[axis] or units[1 - axis] or NO_UNIT
                shifts[k, axis] = _in_pixels(value, unit, sizes[axis], stack)
        terms = _one_per_frame(names, rows, np.dstack([shifts, _warp(names, rows, stack)]))
        if not all(heading.is_shift for _, heading in columns):
            terms[:, :, 0] -= terms[0, :, 0].copy()
        if stack is None or not terms[:, :, 1:].any():
            return terms[:, :, 0]
        return Motion(terms, stack.frame_shape)


def _require_unambiguous(text: str, cells: list[str], units: list[str | None]) -> None:
    if all(any(mark in cell for cell in cells) for mark in ".,"):
        raise InputError("Its numbers hold both points and commas. Use one decimal mark only.")
    if any(units) or any(cell[-1:].isalpha() for cell in cells):
        return
    for word in _LOOSE_UNIT.findall(text):
        if (unit := known_unit(word)) in LENGTHS | ANGLES and len(word) > 1 and unit != "deg":
            raise InputError(
                f'It mentions {word}, but its columns have no unit. Name them "dy ({unit})" and '
                f'"dx ({unit})", or "dy (px)" and "dx (px)".'
            )


def _column(names: list[str], rows: list[Row], name: str) -> np.ndarray:
    index = [known.lower() for known in names].index(name)
    return np.array([number_in(row, index, name)[0] for row in rows])


def _in_pixels(value: float, unit: str, pixel_size: float, stack: Stack | None) -> float:
    if unit == NO_UNIT:
        return value
    if stack is None or stack.unit == NO_UNIT:
        raise InputError(
            f"Its shifts are in {unit}, but the frames state no pixel size. Give them in pixels."
        )
    return convert(value, unit, tidy_unit(stack.unit)) / pixel_size


def _warp(names: list[str], rows: list[Row], stack: Stack | None) -> np.ndarray:
    """`(row, 2, term)`: the terms beyond the shift, from warp columns or else from a rotation."""
    lowered = [name.lower() for name in names]
    terms = np.zeros((len(rows), 2, 0))
    if WARP_COLUMNS[0][0] in lowered:
        columns = [[_column(names, rows, n) for n in axis if n in lowered] for axis in WARP_COLUMNS]
        terms = np.transpose(columns, (2, 0, 1))
    elif "rotation" in lowered:
        angle = np.radians(_column(names, rows, "rotation"))
        cos, sin = np.cos(angle) - 1, np.sin(angle)
        half = max(stack.frame_shape) / 2 if stack else 1
        terms = np.transpose([[cos, -sin], [sin, cos]], (2, 0, 1)) * half
    if stack is None and terms.any():
        raise InputError("Its frames are rotated, so it can only be read along with their stack.")
    return terms


def _one_per_frame(names: list[str], rows: list[Row], terms: np.ndarray) -> np.ndarray:
    """In the order of the frame column, if there is one. Channels and windows repeat frames."""
    numeric = [x.lower() for i, x in enumerate(names) if NUMBER.fullmatch(cell_of(rows[0], i))]
    if (name := next((name for name in numeric if name in _FRAME_NAMES), None)) is None:
        return terms
    frames, first, again = np.unique(_column(names, rows, name), True, True)
    allowed = WINDOWS_AGREE if "window" in numeric else NEGLIGIBLE_PIXELS
    differs = abs(terms - terms[first][again]).max((1, 2)) > allowed
    if differs.any():
        k = differs.argmax()
        frame = f"{name} {frames[again[k]]:g}"
        raise InputError(f"Line {rows[k][0]} gives {frame} a second, different shift. Remove one.")
    if (gaps := np.flatnonzero(np.diff(frames) != 1)).size:
        raise InputError(f"It has no row for {name} {frames[gaps[0]] + 1:g}. Give each frame one.")
    return terms[first]
