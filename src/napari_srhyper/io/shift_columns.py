"""Find the y and x columns of a table as people save it, and read its numbers."""

import csv
import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.io.units import known_unit
from napari_srhyper.stacks.stack import NO_UNIT

MAX_TITLE_LINES = 100
#: Characters, and then patterns for columns that are aligned with spaces.
_SEPARATORS = ("\t", ";", ",", "|", r"\s{2,}", r"\s+(?![\s(\[])")
_AXIS_WORDS = {"y": "y", "row": "y", "x": "x", "col": "x", "column": "x"}
_SHIFT_WORDS = {"d", "delta", "shift", "offset", "off", "drift", "dither", "displacement"}
_PLACE_WORDS = {"pos", "position", "stage", "mean", "in", "input"}
_GLUED = re.compile(f"({'|'.join(_SHIFT_WORDS | _PLACE_WORDS)})([xy])|([xy])(shift|offset|off|pos)")
NUMBER = re.compile(r"([-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?)\s*(\D*)", re.I)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Heading:
    """What a column's name says, such as "X shift (µm)"."""

    axis: str
    is_shift: bool
    unit: str | None
    #: Words that are not understood, which may be a unit that we do not know.
    rest: tuple[str, ...]


def split_table(text: str) -> tuple[list[str], list[Row]]:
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
        below = [cell_of(row, i) for row in rows[:1] for i in columns]
        if any(NUMBER.fullmatch(cell) or known_unit(cell.strip("()[]")) for cell in below):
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


def _heading(name: str) -> Heading | None:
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
    return Heading(axes[0], not _SHIFT_WORDS.isdisjoint(words), unit, rest)


def find_column(names: list[str], axis: str) -> tuple[int, Heading]:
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


def cell_of(row: Row, index: int) -> str:
    return row[1][index] if index < len(row[1]) else ""


def number_in(row: Row, index: int, name: str) -> tuple[float, str | None]:
    """A cell's value, and its unit if it has one."""
    text = cell_of(row, index)
    match = NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    value = float(match[1].replace(",", ".")) if match else np.nan
    if match and np.isfinite(value) and (known_unit(match[2]) or not match[2]):
        return value, known_unit(match[2])
    raise InputError(f"Line {row[0]} has {text!r} under {name!r}, where a number is needed.")
