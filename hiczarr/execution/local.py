"""Dask's schedulers for one machine. None of them opens a port."""

from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.callbacks import Callback

from hiczarr.errors import ResourceError
from hiczarr.execution.progress import Advance
from hiczarr.execution.task import SINGLE_THREADED

T = TypeVar("T")
R = TypeVar("R")


def run_locally(
    kind: Any, task: Callable[[T], R], items: Sequence[T], workers: int, advance: Advance
) -> list[R]:
    """`kind` is sync, threads, processes, or a function that computes a Dask graph."""
    # Dask starts ready tasks in the order of their keys, and callers put the longest first.
    keys = [f"task-{len(items) - number:09d}" for number in range(len(items))]
    graph = {key: (partial(task, item),) for key, item in zip(keys, items, strict=True)}
    # The user's own callbacks, such as a profiler, stay in force beside the progress bar.
    callbacks = [(None, None, None, lambda *_: advance(1), None), *Callback.active]
    if kind == "threads":
        with ThreadPoolExecutor(workers, thread_name_prefix="hiczarr-task") as threads:
            return list(dask.threaded.get(graph, keys, pool=threads, callbacks=callbacks))
    if kind == "processes":
        return _in_processes(graph, keys, workers, callbacks)
    return list((dask.get if kind == "sync" else kind)(graph, keys, callbacks=callbacks))


def _in_processes(graph: Any, keys: list[str], workers: int, callbacks: Any) -> list[Any]:
    from dask.multiprocessing import get
    from loky import get_reusable_executor

    # Unlike the standard pool, loky's does not run the user's script again in each worker.
    pool = get_reusable_executor(
        workers, timeout=30, env=SINGLE_THREADED, initializer=_follow_parent
    )
    try:
        options = {"chunksize": 1, "optimize_graph": False, "callbacks": callbacks}
        return list(get(graph, keys, pool=pool, **options))
    except BaseException as error:
        pool.shutdown(kill_workers=True)  # So that nothing writes after the command has failed.
        if isinstance(error, BrokenExecutor):
            raise ResourceError(
                "A worker process was killed, most likely for lack of memory. "
                "Give --memory a lower figure; the same command then resumes."
            ) from None
        raise


def _follow_parent() -> None:
    """End this worker when the command ends, even by kill -9, and leave Ctrl-C to the command."""
    import os
    import signal
    import threading
    import time

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
