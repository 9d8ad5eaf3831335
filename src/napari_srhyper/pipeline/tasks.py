"""Run dask tasks beside a generator that reports progress, and stop them when it is closed."""

import sys
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import dask
from dask.system import CPU_COUNT

from napari_srhyper.cancel import checkpoint, stop_signal
from napari_srhyper.pipeline.blas import one_blas_thread

HEARTBEAT_SECONDS = 0.1
_inside_task = ContextVar("inside_task", default=False)


@dataclass(frozen=True)
class Progress:
    """What is being done, and how much of the whole run is finished (0 to 1)."""

    message: str
    fraction: float


type Steps[T] = Generator[Progress, None, T]


def finish[T](steps: Steps[T]) -> T:
    """Run `steps` to the end."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def within[T](steps: Steps[T], span: tuple[float, float], prefix: str = "") -> Steps[T]:
    """Run `steps` as the part of a longer run that `span` covers."""
    try:
        while True:
            step = next(steps)
            yield Progress(prefix + step.message, span[0] + step.fraction * (span[1] - span[0]))
    except StopIteration as stop:
        return stop.value
    finally:
        steps.close()


def run_tasks(
    tasks: Sequence[Any],
    receive: Callable[[int, Any], None],
    message: str,
    span: tuple[float, float],
) -> Steps[None]:
    """Compute `dask.delayed` tasks, and hand each index and value to `receive` as it is ready.

    They run on the active `dask.distributed` client if there is one, and else on threads. Tasks
    started from a task run in turn in its thread, since its siblings fill the other cores.
    Only a few values are in memory at a time. Progress moves through `span`.
    """
    if _inside_task.get():
        for index, task in enumerate(tasks):
            checkpoint()
            receive(index, _compute(task))
        return
    jobs = [partial(_compute, task) for task in tasks]
    with one_blas_thread():
        yield from within(_run_jobs(jobs, receive, message, _active_client()), span)


def run_task[T](work: Callable[[], T], message: str, fraction: float) -> Steps[T]:
    """Run one function of no arguments on a thread of this process."""
    if _inside_task.get():
        checkpoint()
        return work()
    values: dict[int, T] = {}
    with one_blas_thread():
        yield from within(_run_jobs([work], values.__setitem__, message), (fraction, fraction))
    return values[0]


def _run_jobs(
    jobs: Sequence[Callable[[], Any]],
    receive: Callable[[int, Any], None],
    message: str,
    client: Any = None,
) -> Steps[None]:
    stop = Event()
    if client is None:
        workers = CPU_COUNT
        pool = futures.ThreadPoolExecutor(workers, initializer=stop_signal.set, initargs=(stop,))
    else:
        workers = max(sum(client.nthreads().values()), 1)
        pool = client.get_executor(pure=False)
    waiting = list(enumerate(jobs))[::-1]
    running: dict[futures.Future[Any], int] = {}
    try:
        while waiting or running:
            while waiting and len(running) <= workers:
                index, job = waiting.pop()
                running[pool.submit(job)] = index
            yield Progress(message, 1 - (len(waiting) + len(running)) / len(jobs))
            checkpoint()
            ready, _ = futures.wait(running, HEARTBEAT_SECONDS, futures.FIRST_COMPLETED)
            for future in ready:
                receive(running.pop(future), future.result())
    finally:
        stop.set()
        for future in running:
            future.cancel()
        # A cluster's tasks cannot see the stop signal, so they are dropped, not awaited.
        pool.shutdown(wait=client is None)


def _compute(task: Any) -> Any:
    token = _inside_task.set(True)
    try:
        # Naming the scheduler by a string would make dask import distributed.
        return task.compute(scheduler=dask.get)
    finally:
        _inside_task.reset(token)


def _active_client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, AttributeError, ValueError:  # not imported, half imported, or no client
        return None
