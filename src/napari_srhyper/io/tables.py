"""The frame table as CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_srhyper.io.atomic import replacing
from napari_srhyper.io.files import PathLike
from napari_srhyper.model.motion import POWERS
from napari_srhyper.pipeline.result import Result
from napari_srhyper.stacks.result import StackResult

#: Columns for the terms of a `Motion` beyond the shift: "warp_y_yx" is dy's term in y times x.
WARP_COLUMNS = [[f"warp_{axis}_{'y' * i}{'x' * j}" for i, j in POWERS[1:]] for axis in "yx"]


def full_table(result: Result | StackResult) -> dict[str, list[Any]]:
    """The frame table, with all that is needed to give its motion back."""
    result = StackResult.of(result) if isinstance(result, Result) else result
    result = result.joint or result
    table, motions = result.table, [plane.motion for plane in result.planes.values()]
    if not all(motion.is_translation for motion in motions):
        count = max(motion.coefficients.shape[2] for motion in motions)
        terms = np.concatenate([motion.with_terms(count).coefficients for motion in motions])
        for axis, names in enumerate(WARP_COLUMNS):
            table |= dict(zip(names, terms[:, axis, 1:].T.tolist(), strict=False))
    return table


def table_text(table: Mapping[str, Sequence[Any]], delimiter: str = ",") -> str:
    """Columns as CSV, with text that a spreadsheet would run as a formula marked as text."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+@-]", value) else value

    text = io.StringIO()
    rows = (map(cell, row) for row in zip(*table.values(), strict=True))
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([list(table), *rows])
    return text.getvalue()


def save_table(path: PathLike, result: Result | StackResult) -> None:
    """Write the frame table as a CSV file that `load_shifts` reads back."""
    with replacing(path) as temporary:
        temporary.write_text(table_text(full_table(result)), encoding="utf-8-sig")
