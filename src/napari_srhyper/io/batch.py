"""One result for each file, position or well, from disk to disk."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask

from napari_srhyper.errors import InputError
from napari_srhyper.io import batch_records as records
from napari_srhyper.io.batch_items import Item, Search
from napari_srhyper.io.batch_records import DONE, FAILED, WAITING, BatchRow, Record
from napari_srhyper.io.files import PathLike, format_of, legible
from napari_srhyper.io.read import Reading, is_result
from napari_srhyper.io.scratch import scratch
from napari_srhyper.io.settings_file import SavedSettings, settings_text
from napari_srhyper.io.sources import Paths, as_list
from napari_srhyper.io.write import check_output, without_unwritten, write
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tasks import Steps, finish, run_task, run_tasks, within
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.room import output_bytes
from napari_srhyper.stacks.run import stack_steps
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.windows import Window

FORMATS = ("ome.tif", "ome.zarr", "fits")
#: Items of more input values than this run one at a time, so that their own planes and tiles
#: fill the cores and only one is in memory. Smaller ones are a task each.
TASK_VALUES = 2**27


def reconstruct_batch(
    inputs: Paths,
    folder: PathLike,
    factor: int = 2,
    *,
    format: str | None = None,
    flux: bool = False,
    overwrite: bool = False,
    frame_axis: int | str | None = None,
    window: int | Window | None = None,
    dark: Paths | None = None,
    flat: Paths | None = None,
    flat_dark: Paths | None = None,
    grid: Any = None,
    **settings: Any,
) -> list[BatchRow]:
    """Write one result to `folder` for each file, position or well under `inputs`.

    An input that fails does not stop the rest, so check the `status` of the rows that come back.
    `summary.csv` in the folder holds them too. Results that are up to date are kept, so the same
    call resumes a batch. Those of other settings or inputs are replaced only with `overwrite`.

    `format` is "ome.tif", "ome.zarr" or "fits". None is FITS for FITS frames, and else OME-TIFF.
    The other arguments are those of `write`, `read` and `reconstruct_stack`.
    """
    choices = SavedSettings(Settings(factor, **settings), frame_axis, window)
    reading = Reading(dark=dark, flat=flat, flat_dark=flat_dark, grid=grid)
    return finish(Batch(Path(folder), choices, reading, format, flux, overwrite).steps(inputs))


def as_given(choices: SavedSettings, stack: Stack) -> SavedSettings:
    return choices


@dataclass(frozen=True)
class Batch:
    folder: Path
    choices: SavedSettings
    reading: Reading = field(default_factory=Reading)
    format: str | None = None
    flux: bool = False
    overwrite: bool = False
    #: Completes the choices for one item, as when a PSF or shifts need its pixel size.
    complete: Callable[[SavedSettings, Stack], SavedSettings] = as_given

    def steps(self, inputs: Paths) -> Steps[list[BatchRow]]:
        """Yields `Progress`. Closing the generator stops the batch, and keeps what is finished."""
        # A cluster's workers may have another working folder.
        batch = replace(self, folder=self.folder.absolute(), reading=self.reading.absolute())
        items = yield from run_task(partial(batch._find, inputs), "Looking for frames", 0)
        return (yield from batch._run(items))

    def _find(self, inputs: Paths) -> list[Item]:
        given = [path.resolve() if path.is_dir() else path.absolute() for path in as_list(inputs)]
        if self.format not in (None, *FORMATS):
            raise InputError(f"The format cannot be {self.format!r}. Use {', '.join(FORMATS)}.")
        if absent := [path for path in (*given, *self.reading.files) if not path.exists()]:
            raise InputError(f"{absent[0]}: No such file or directory.")
        ignored = {path.resolve() for path in self.reading.files}
        if self.folder.resolve() in ignored.union(map(Path.resolve, given)):
            raise InputError(f"{self.folder} is also an input. Give the results their own folder.")
        if self.folder.is_file() or format_of(self.folder):
            raise InputError(f"{self.folder} is the name of a file. A batch needs a folder.")
        records.require_own_summary(self.folder)
        search = Search(self.reading, self.choices.frame_axis, ignored | {self.folder.resolve()})
        if not (items := search.items(given)):
            raise InputError("The inputs hold no frames. Give images, videos or folders of them.")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.folder} cannot be made: {error.strerror}.") from error
        return items

    def _run(self, items: list[Item]) -> Steps[list[BatchRow]]:
        waiting = [self._row(item, WAITING) for item in items]
        rows = {row.output: row for row in (*records.earlier_rows(self.folder), *waiting)}
        records.save_summary(self.folder, rows.values())

        def receive(_: int, row: BatchRow) -> None:
            rows[row.output] = row
            records.save_summary(self.folder, rows.values())

        small = [item for item in items if _values(item) <= TASK_VALUES]
        small = small if len(small) > 1 else []
        if small:
            tasks = [
                dask.delayed(partial(self._finished, item), traverse=False)() for item in small
            ]
            message = f"Reconstructing {len(small)} inputs"
            yield from run_tasks(tasks, receive, message, (0, len(small) / len(items)))
        for n, item in enumerate((item for item in items if item not in small), len(small)):
            span = n / len(items), (n + 1) / len(items)
            receive(n, (yield from within(self._attempt(item), span, f"{item.name}: ")))
        return [rows[row.output] for row in waiting]

    def _row(self, item: Item, status: str, **outcome: Any) -> BatchRow:
        usual = "fits" if format_of(item.files[0]) == "FITS" else "ome.tif"
        name, source = f"{item.name}.{self.format or usual}", legible(str(item.files[0]))
        return BatchRow(name, status, source, len(item.files), item.position, **outcome)

    def _finished(self, item: Item) -> BatchRow:
        return finish(self._attempt(item))

    def _attempt(self, item: Item) -> Steps[BatchRow]:
        try:
            return (yield from self._reconstruct(item))
        except CancelledError:
            raise
        except (InputError, OSError) as error:
            cause = str(error)
        except MemoryError:
            cause = "The memory ran out. Choose a lower factor."
        except Exception as error:  # even a fault of ours must not cost the rest of a plate
            logging.getLogger(__name__).exception("%s failed", item.name)
            cause = f"It failed unexpectedly ({error!r})."
        return self._row(item, FAILED, notes=legible(cause))

    def _reconstruct(self, item: Item) -> Steps[BatchRow]:
        if isinstance(item.frames, InputError):
            raise item.frames
        record = Record(self.folder / self._row(item, WAITING).output)
        settings, frame_axis, window = self.complete(self.choices, item.frames)
        settings = without_unwritten(settings)
        fingerprint = records.fingerprint_of(
            (settings_text(settings, frame_axis, window), self.reading.choices, self.flux),
            (*item.files, *self.reading.files),
        )
        if (finished := record.finished()) and finished[0] == fingerprint:
            return finished[1]
        self._require_replaceable(record)
        stack = yield from run_task(partial(self.reading.load, item.frames), "Loading", 0)
        layout = Layout(stack, stack.find_frame_axis(frame_axis), window)
        check_output(record.output, layout, flux=self.flux)
        size = output_bytes(layout, settings)
        with scratch(self.folder, size) as allocate:
            result = yield from stack_steps(
                stack, settings, frame_axis=frame_axis, window=window, allocate=allocate
            )
            row = self._row(
                item,
                DONE,
                frames=layout.length,
                used=min(int(plane.used.sum()) for plane in result.planes.values()),
                summary=" ".join(map(result.summary, _each_channel(result))),
                notes=" ".join(result.notes),
            )
            self._require_replaceable(record)  # a file may have appeared during the run
            record.begin()
            yield from run_task(partial(write, record.output, result, flux=self.flux), "Saving", 1)
        record.finish(fingerprint, row)
        return row

    def _require_replaceable(self, record: Record) -> None:
        if not (output := record.output).exists():
            return
        if not is_result(output):
            raise InputError(f"{output} exists and is not a result. Choose another folder.")
        was_cut_short = record.is_begun and not record.finished()
        if not (self.overwrite or was_cut_short):
            raise InputError(
                f"{output} was made from other settings or frames. Choose another folder, or "
                "choose to overwrite."
            )


def _values(item: Item) -> int:
    return math.prod(item.frames.shape) if isinstance(item.frames, Stack) else 0


def _each_channel(result: StackResult) -> list[Index]:
    """The clearest plane, in every channel."""
    layout, clearest = result.layout, result.clearest
    others = [k for k, axis in enumerate(layout.plane_axes) if axis != layout.stack.channel_axis]
    return [index for index in result.fits if all(index[k] == clearest[k] for k in others)]
