"""Run dask tasks beside a generator that reports progress, and stop them when it is closed."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event
from typing import Any, TypeVar

import dask

from napari_srhyper.cancel import stop_signal

T = TypeVar("T")
HEARTBEAT_SECONDS = 0.1
_inside_task = ContextVar("inside_task", default=False)


@dataclass(frozen=True)
class Progress:
    """What is being done, and how much of the whole run is finished (0 to 1)."""

    message: str
    fraction: float


Steps = Generator[Progress, None, T]


def finish(steps: Steps[T]) -> T:
    """Run `steps` to the end."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def run_tasks(
    tasks: Sequence[Any],
    receive: Callable[[int, Any], None],
    message: str,
    span: tuple[float, float],
) -> Steps[None]:
    """Compute `dask.delayed` tasks, and hand each index and value to `receive` as it is ready.

    Only a few values are in memory at a time. Progress moves through `span`.
    """
    stop = Event()

    def compute(task: Any) -> Any:
        stop_signal.set(stop)
        _inside_task.set(True)
        return task.compute(scheduler="synchronous")

    workers = os.cpu_count() or 1
    waiting = list(enumerate(tasks))[::-1]
    running: dict[futures.Future, int] = {}
    with futures.ThreadPoolExecutor(workers) as pool:
        try:
            while waiting or running:
                while waiting and len(running) <= workers:
                    index, task = waiting.pop()
                    running[pool.submit(compute, task)] = index
                done = 1 - (len(waiting) + len(running)) / len(tasks)
                yield Progress(message, span[0] + done * (span[1] - span[0]))
                ready, _ = futures.wait(running, HEARTBEAT_SECONDS, futures.FIRST_COMPLETED)
                for future in ready:
                    receive(running.pop(future), future.result())
        finally:
            stop.set()


def run_task(work: Callable[[], T], message: str, fraction: float) -> Steps[T]:
    """Run one function of no arguments as a task."""
    values: dict[int, T] = {}
    task = dask.delayed(work, name=None, pure=False, traverse=False)()
    yield from run_tasks([task], values.__setitem__, message, (fraction, fraction))
    return values[0]
