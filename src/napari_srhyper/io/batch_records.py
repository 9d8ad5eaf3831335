"""What a batch has finished: a hidden record for each result, and the table that sums them up."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

from napari_srhyper.errors import InputError
from napari_srhyper.io.atomic import replacing
from napari_srhyper.io.files import blamed_on
from napari_srhyper.io.folders import natural_key
from napari_srhyper.io.tables import table_text

SUMMARY = "summary.csv"
RECORDS = ".srhyper"
DONE, FAILED, WAITING = "done", "failed", "waiting"


@dataclass(frozen=True)
class BatchRow:
    """One line of a batch's table."""

    #: The name of the result's file, in the batch's folder.
    output: str
    #: "done", "failed", or "waiting" if the batch was stopped first.
    status: str
    #: The first input file, and how many there are.
    source: str
    files: int
    position: str = ""
    frames: int | None = None
    #: The fewest frames that any channel or plane used.
    used: int | None = None
    summary: str = ""
    #: The result's notes, or why it failed.
    notes: str = ""


_COLUMNS = [field.name for field in fields(BatchRow)]


@dataclass(frozen=True)
class Record:
    """The state of one output: begun before it is written, and finished after."""

    output: Path

    @property
    def _path(self) -> Path:
        return self.output.parent / RECORDS / f"{self.output.name}.json"

    @property
    def is_begun(self) -> bool:
        return self._path.exists()

    def finished(self) -> tuple[str, BatchRow] | None:
        """The fingerprint and the row of the output, if it is whole and still there."""
        if not (self.is_begun and self.output.exists()):
            return None
        with blamed_on(self._path, "a batch's record"):
            saved = json.loads(self._path.read_bytes())
            return (saved["fingerprint"], BatchRow(**saved["row"])) if saved else None

    def begin(self) -> None:
        self._save({})

    def finish(self, fingerprint: str, row: BatchRow) -> None:
        self._save({"fingerprint": fingerprint, "row": asdict(row)})

    def _save(self, content: dict[str, object]) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with replacing(self._path) as temporary:
            temporary.write_text(json.dumps(content), encoding="ascii")


def fingerprint_of(choices: Iterable[object], sources: Iterable[Path]) -> str:
    """Changes with the choices, and with the name, size or time of any file in the sources."""
    files = (f for path in sources for f in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    stamps = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
    return hashlib.sha256(json.dumps([list(map(str, choices)), stamps]).encode()).hexdigest()


def earlier_rows(folder: Path) -> list[BatchRow]:
    """The table rows of all results in the folder, whichever batch made them."""
    records = (Record(folder / path.stem) for path in (folder / RECORDS).glob("*.json"))
    return [finished[1] for record in records if (finished := record.finished())]


def require_own_summary(folder: Path) -> None:
    path, heading = folder / SUMMARY, ",".join(_COLUMNS).encode()
    if path.exists() and not (folder / RECORDS).exists() and heading not in path.read_bytes():
        raise InputError(f"{path} is not a batch's table. Move it, or choose another folder.")


def save_summary(folder: Path, rows: Iterable[BatchRow]) -> None:
    ordered = sorted(map(astuple, rows), key=lambda row: natural_key(row[0]))
    table = dict(zip(_COLUMNS, zip(*ordered, strict=True), strict=True))
    with replacing(folder / SUMMARY) as temporary:
        temporary.write_text(table_text(table), encoding="utf-8-sig")
