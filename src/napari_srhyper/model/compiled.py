"""How the numerical kernels are compiled and spread over cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numba
from dask.system import CPU_COUNT
from numba.extending import register_jitable

#: Those that this process may use, under its affinity and any container's limit.
CORES = CPU_COUNT
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # no kernel is called from C
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the result on disk.

    Kernels release the GIL and are run from plain threads, because numba's own parallel layer can
    abort the process when two threads enter it at once.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what only kernels call. It compiles sooner, since Python gets no way into its code."""
    return register_jitable(**_OPTIONS)(function)


def on_all_cores[Item, T](work: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """`map(work, items)`. Only about one result for each core waits to be taken."""
    if min(CORES, len(items)) <= 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(CORES) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(copy_context().run, work, item))
            if len(running) > CORES:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def in_parts(work: Callable[[slice], object], count: int, smallest: int) -> None:
    """Call `work` on slices of `range(count)`, one to a core, of at least `smallest` items."""
    parts = max(min(CORES, count // smallest), 1)
    list(
        on_all_cores(
            work, [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
        )
    )
