"""Shifts from any table that names a dy and a dx column."""

import csv
import json
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on
from napari_srhyper.io.tables import WARP_COLUMNS
from napari_srhyper.io.units import convert, known_unit, tidy_unit
from napari_srhyper.model.motion import Motion
from napari_srhyper.pipeline.stack import NO_UNIT, Stack

MAX_BYTES = 2**25
MAX_TITLE_LINES = 100
#: Characters, and then patterns for columns that are aligned with spaces.
_SEPARATORS = ("\t", ";", ",", "|", r"\s{2,}", r"\s+(?![\s(\[])")
_AXIS_WORDS = {"y": "y", "row": "y", "x": "x", "col": "x", "column": "x"}
_SHIFT_WORDS = {"d", "delta", "shift", "offset", "off", "drift", "dither", "displacement"}
_PLACE_WORDS = {"pos", "position", "stage", "mean", "in", "input"}
_GLUED = re.compile(f"({'|'.join(_SHIFT_WORDS | _PLACE_WORDS)})([xy])|([xy])(shift|offset|off|pos)")
_FRAME_NAMES = ("frame", "frames", "slice", "index", "frame number", "frame index", "frame no")
_NUMBER = re.compile(r"([-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?)\s*(\D*)", re.I)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Heading:
    """What a column's name says, such as "X shift (µm)"."""

    axis: str
    is_shift: bool
    unit: str | None
    #: Words that are not understood, which may be a unit that we do not know.
    rest: tuple[str, ...]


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
        names, rows = _split(text.replace("\N{REPLACEMENT CHARACTER}m", "um"))
        columns = [_find(names, axis) for axis in "yx"]
        units = [heading.unit for _, heading in columns]
        below = [known_unit(_cell(rows[0], i).strip("()[]")) for i, _ in columns] if rows else []
        if below and all(below):
            units, rows = below, rows[1:]
        if not rows:
            raise InputError("It has a header, but no row of shifts.")
        sizes = stack.pixel_size if stack else (1.0, 1.0)
        shifts = np.empty((len(rows), 2))
        for axis, (index, _) in enumerate(columns):
            for k, row in enumerate(rows):
                value, unit = _number(row, index, names[index])
                unit = unit or units[axis] or units[1 - axis] or NO_UNIT
                shifts[k, axis] = _in_pixels(value, unit, sizes[axis], stack)
        terms = _one_per_frame(names, rows, np.dstack([shifts, _warp(names, rows, stack)]))
        if not all(heading.is_shift for _, heading in columns):
            terms[:, :, 0] -= terms[0, :, 0].copy()
        if stack is None or not terms[:, :, 1:].any():
            return terms[:, :, 0]
        return Motion(terms, stack.frame_shape)


def _split(text: str) -> tuple[list[str], list[Row]]:
    """The header and the numbered rows below it, split as the header is."""
    lines, found = text.splitlines(), None
    for (start, line), separator in product(enumerate(lines[:MAX_TITLE_LINES]), _SEPARATORS):
        names = _cells([line.lstrip("# ")], separator)[0]
        columns = {i: h.axis for i, name in enumerate(names) if (h := _heading(name))}
        if set(columns.values()) != {"y", "x"}:
            continue
        rows = [
            (number, row)
            for number, row in enumerate(_cells(lines[start + 1 :], separator), start + 2)
            if any(row) and row != names and not row[0].startswith("#")
        ]
        found = names, rows, separator
        # A title may mention x and y too, but it has no numbers or units right under them.
        below = [_cell(row, i) for row in rows[:1] for i in columns]
        if any(_NUMBER.fullmatch(cell) or known_unit(cell.strip("()[]")) for cell in below):
            break
    if found is None:
        raise InputError(
            'No line names the columns, so their order is unknown. Add a header, such as "dy,dx".'
        )
    names, rows, separator = found
    for number, row in rows:
        if any(row[len(names) :]) or (len(separator) > 1 and len(row) < len(names)):
            raise InputError(
                f"Line {number} has {len(row)} values under {len(names)} column names. "
                "Separate the columns by semicolons, or by commas if the decimals have points."
            )
    return names, rows


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    if len(separator) > 1:
        lines, separator = [re.sub(separator, "\t", line.strip()) for line in lines], "\t"
    table = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in table]


def _heading(name: str) -> _Heading | None:
    text = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).replace("Δ", "d ").lower()
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+|[°″]", text):
        glued = _GLUED.fullmatch(word)
        words += filter(None, glued.groups()) if glued else [word]
    axes = [_AXIS_WORDS[word] for word in words if word in _AXIS_WORDS]
    if len(axes) != 1 or "warp" in words:
        return None
    others = [
        word for word in words if word not in _AXIS_WORDS.keys() | _SHIFT_WORDS | _PLACE_WORDS
    ]
    unit = next(filter(None, map(known_unit, others)), None)
    rest = tuple(word for word in others if not known_unit(word))
    return _Heading(axes[0], not _SHIFT_WORDS.isdisjoint(words), unit, rest)


def _find(names: list[str], axis: str) -> tuple[int, _Heading]:
    """The column of an axis: a plain name before a qualified one, then a shift, then pixels."""
    found = {i: h for i, name in enumerate(names) if (h := _heading(name)) and h.axis == axis}
    ranks = {
        i: (bool(h.rest), not h.is_shift, h.unit not in (None, NO_UNIT)) for i, h in found.items()
    }
    best = [i for i in ranks if ranks[i] == min(ranks.values())]
    if len(best) > 1:
        both = " and ".join(repr(names[i]) for i in best[:2])
        raise InputError(f"Both {both} could be the {axis} shift. Remove one.")
    if rest := found[best[0]].rest:
        raise InputError(
            f"In the column name {names[best[0]]!r}, {rest[0]!r} is not understood. "
            f'Name it "d{axis}", or with a unit, such as "d{axis} (um)".'
        )
    return best[0], found[best[0]]


def _cell(row: Row, index: int) -> str:
    return row[1][index] if index < len(row[1]) else ""


def _number(row: Row, index: int, name: str) -> tuple[float, str | None]:
    """A cell's value, and its unit if it has one."""
    text = _cell(row, index)
    match = _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    value = float(match[1].replace(",", ".")) if match else np.nan
    if match and np.isfinite(value) and (known_unit(match[2]) or not match[2]):
        return value, known_unit(match[2])
    raise InputError(f"Line {row[0]} has {text!r} under {name!r}, where a number is needed.")


def _column(names: list[str], rows: list[Row], name: str) -> np.ndarray:
    index = [known.lower() for known in names].index(name)
    return np.array([_number(row, index, name)[0] for row in rows])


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
    """In the order of the frame column, if there is one. Channels repeat each frame."""
    name = next((name.lower() for name in names if name.lower() in _FRAME_NAMES), None)
    if name is None or not _NUMBER.fullmatch(
        _cell(rows[0], [n.lower() for n in names].index(name))
    ):
        return terms
    frames, first, again = np.unique(_column(names, rows, name), True, True)
    for row, frame, own, earlier in zip(
        rows, frames[again], terms, terms[first][again], strict=True
    ):
        if not np.allclose(own, earlier, atol=1e-3):
            raise InputError(f"Line {row[0]} gives {name} {frame:g} a second, different shift.")
    if (gaps := np.flatnonzero(np.diff(frames) != 1)).size:
        raise InputError(f"It has no row for {name} {frames[gaps[0]] + 1:g}. Give each frame one.")
    return terms[first]
