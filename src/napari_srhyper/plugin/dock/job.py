"""Run one generator of progress steps at a time, off the interface thread."""

import logging
import warnings
from typing import Any

from napari.qt.threading import create_worker
from qtpy.QtCore import QObject, Qt, Signal

from napari_srhyper.errors import InputError
from napari_srhyper.pipeline.tasks import Steps


class Job(QObject):
    """Ends each start with one of `succeeded`, `failed` or `cancelled`, when the work is over."""

    progressed = Signal(object)
    succeeded = Signal(object)
    failed = Signal(str)
    cancelled = Signal()
    #: Comes just before each of those three.
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker: Any = None
        self._outcome: Any = None

    @property
    def running(self) -> bool:
        return self._worker is not None

    def start(self, steps: Steps[Any]) -> None:
        # Importing astropy chains a hook onto `warnings.showwarning`, as a running worker does. If
        # that happened in a worker, the two hooks would call each other for ever.
        with warnings.catch_warnings():
            import astropy  # noqa: F401
        worker = self._worker = create_worker(_outcome_of, steps)
        # A worker that is told to quit only stops asking for steps. Closing them, in its own
        # thread, stops the tasks behind them.
        worker.aborted.connect(lambda: steps.close(), Qt.ConnectionType.DirectConnection)
        worker.yielded.connect(self._report)
        worker.returned.connect(self._keep)
        worker.finished.connect(self._finish)
        self.destroyed.connect(worker.quit)
        worker.start()

    def cancel(self) -> None:
        if self.running:
            self._worker.quit()

    def _report(self, progress: Any) -> None:
        if not self._worker.abort_requested:
            self.progressed.emit(progress)

    def _keep(self, outcome: Any) -> None:
        self._outcome = outcome

    def _finish(self) -> None:
        worker, outcome = self._worker, self._outcome
        self._worker = self._outcome = None
        self.destroyed.disconnect(worker.quit)
        self.ended.emit()
        if worker.abort_requested:
            self.cancelled.emit()
        elif isinstance(outcome, str):
            self.failed.emit(outcome)
        else:
            self.succeeded.emit(outcome)


def _outcome_of(steps: Steps[Any]) -> Steps[Any]:
    """The value of `steps`, or a sentence on why they failed.

    Nothing is raised, since a RuntimeError would leave napari's worker busy for ever.
    """
    try:
        return (yield from steps)
    except InputError as error:
        return str(error)
    except MemoryError:
        return "The memory ran out. Choose a lower factor, or fewer frames."
    except Exception as error:
        logging.getLogger(__name__).exception("The reconstruction failed")
        return f"The run failed unexpectedly ({error!r}). Help > Show logs has the details."
