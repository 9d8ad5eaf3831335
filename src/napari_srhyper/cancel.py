"""Lets long numerical loops notice that their run was cancelled."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event

stop_signal: ContextVar[Event | None] = ContextVar("stop_signal", default=None)


def checkpoint() -> None:
    """Raise if the task that runs in this thread should stop."""
    if (stop := stop_signal.get()) is not None and stop.is_set():
        raise CancelledError
