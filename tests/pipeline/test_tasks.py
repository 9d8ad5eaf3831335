import os
import subprocess
import sys
import threading
import time
from functools import partial

import dask
import numpy as np
import pytest
import tifffile
from distributed import Client, get_task_stream
from star_fields import SHIFTS, burst
from threadpoolctl import threadpool_info, threadpool_limits

import napari_srhyper as sr
from napari_srhyper.cancel import checkpoint
from napari_srhyper.pipeline import tiling
from napari_srhyper.pipeline.tasks import finish, run_task, run_tasks
from napari_srhyper.stacks import planes


def values_of(*functions):
    values = {}
    tasks = [dask.delayed(function)() for function in functions]
    finish(run_tasks(tasks, values.__setitem__, "Working", (0, 1)))
    return [values[index] for index in range(len(functions))]


def test_values_reach_the_caller_by_index_as_progress_rises():
    values = {}
    tasks = [dask.delayed(pow)(n, 2) for n in range(20)]
    fractions = [step.fraction for step in run_tasks(tasks, values.__setitem__, "", (0.5, 0.75))]
    assert values == {n: n**2 for n in range(20)}
    assert fractions == sorted(fractions)
    assert 0.5 == fractions[0] < fractions[-1] <= 0.75


def test_a_task_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        values_of(int, lambda: 1 / 0)


def test_tasks_of_a_task_stay_in_its_thread():
    def outer():
        inner = finish(run_task(threading.get_ident, "", 0))
        return {threading.get_ident(), inner, *values_of(*[threading.get_ident] * 5)}

    assert [len(threads) for threads in values_of(*[outer] * 6)] == [1] * 6


@pytest.mark.parametrize("nested", [False, True])
def test_closing_stops_running_tasks_and_starts_no_more(nested):
    started, ended = [], []

    def endless():
        started.append(True)
        try:
            while True:
                checkpoint()
                time.sleep(0.001)
        finally:
            ended.append(True)

    tasks = [dask.delayed(endless)() for _ in range(1000)]
    steps = run_tasks(tasks, print, "", (0, 1))
    steps = run_task(partial(finish, steps), "", 0) if nested else steps
    while not started:
        next(steps)
    steps.close()
    assert len(ended) == len(started) <= os.cpu_count() + 1


def test_distributed_is_not_imported_without_a_client():
    code = (
        "import sys, dask; from napari_srhyper.pipeline.tasks import finish, run_tasks;"
        "finish(run_tasks([dask.delayed(int)()], print, '', (0, 1)));"
        "print('distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"0", b"0", b"False"]


def test_a_two_worker_cluster_gives_the_local_result(tmp_path, monkeypatch):
    frames = burst(np.tile(SHIFTS[:4], (4, 1)), (96, 96))
    tifffile.imwrite(tmp_path / "movie.tif", frames)
    monkeypatch.setattr("napari_srhyper.io.read.EAGER_BYTES", 0)
    stack = sr.read(tmp_path / "movie.tif")

    def run_windows_then_tiles():
        movie = sr.reconstruct_stack(stack, window=4, method="sar")
        with monkeypatch.context() as patch:
            patch.setattr(tiling, "TILE_SIDE", 64)
            patch.setattr(planes, "TASK_VALUES", 0)
            return movie.image, sr.reconstruct_stack(stack, method="sar").image

    local = run_windows_then_tiles()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client, get_task_stream(client) as stream:
        remote = run_windows_then_tiles()
        with pytest.raises(sr.InputError, match=r"Window \d: .*need 9 frames"):
            sr.reconstruct_stack(stack, 3, window=4, shifts="grid")
    succeeded = [task for task in stream.data if task["status"] == "OK"]
    assert len({task["worker"] for task in succeeded}) == 2
    assert len(succeeded) >= 4 + 4
    for ours, theirs in zip(local, remote, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=0.05)


def test_blas_has_one_thread_only_while_some_run_lasts():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = (run_task(threads, "", 0) for _ in range(2))
        next(first), next(second)
        assert finish(first) == threads() == {1}
        assert finish(second) == {1}
        assert threads() == {2}
