"""How the numerical kernels are compiled and spread over cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numba
from dask.system import CPU_COUNT

#: Those that this process may use, under its affinity and any container's limit.
CORES = CPU_COUNT


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the result on disk.

    Kernels release the GIL and are run from plain threads, because numba's own parallel layer can
    abort the process when two threads enter it at once.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**options)(function)


def in_parts(work: Callable[[slice], object], count: int, smallest: int) -> None:
    """Call `work` on slices of `range(count)`, one to a core, of at least `smallest` items."""
    parts = min(CORES, count // smallest)
    if parts <= 1:
        work(slice(0, count))
        return
    slices = [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
    with ThreadPoolExecutor(parts) as pool:
        for task in [pool.submit(copy_context().run, work, part) for part in slices]:
            task.result()
