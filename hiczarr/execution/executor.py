"""Choosing a Dask scheduler, and mapping tasks over it within a memory budget."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor as Pool
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import allowed_memory, format_bytes, parse_memory
from hiczarr.execution.progress import Advance, track
from hiczarr.execution.task import forget_blas_limit, in_pairs, run_task
from hiczarr.version import __version__

if TYPE_CHECKING:
    from distributed import Client

    from hiczarr.execution.cluster import Cluster

T = TypeVar("T")
R = TypeVar("R")

Scheduler: TypeAlias = "str | Path | Client | None"
Preference = Literal["threads", "processes"]

PROCESS_BYTES = 300 * 10**6
"""What a Python process holds once the numeric libraries are loaded."""
_CLUSTER = "cluster"
_HERE = ("threads", "processes", "sync", "local")
_DASK_NAMES = {
    "synchronous": "sync",
    "single-threaded": "sync",
    "threading": "threads",
    "multiprocessing": "processes",
    "distributed": None,
    "dask.distributed": None,
}
"""Dask's other names for its schedulers. None leaves the choice to its current client."""


class Executor(ExitStack):
    """Nothing is imported, started or connected until there is a task to run."""

    def __init__(
        self,
        scheduler: Scheduler,
        memory: int | str | None,
        probe: Callable[[], Any],
        workers: int | None = None,
    ) -> None:
        """`probe` raises on a worker that cannot reach the data."""
        super().__init__()
        self._asked = _checked(scheduler)
        self._probe, self._held = probe, 0
        self._workers = _whole(workers, "--workers")
        self.memory = allowed_memory() if memory is None else parse_memory(memory)

    @cached_property
    def cores(self) -> int:
        from dask.system import CPU_COUNT

        return self._most_workers or CPU_COUNT

    def require(self, memory: int, remedy: str) -> None:
        if memory + PROCESS_BYTES > self.memory:
            raise ResourceError(
                f"This needs about {format_bytes(memory + PROCESS_BYTES)} of memory, and "
                f"{format_bytes(self.memory)} is allowed. {remedy}"
            )

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """While the command itself holds this many bytes, fewer tasks run beside it."""
        self._held += size
        try:
            yield
        finally:
            self._held -= size

    def limit_blas(self) -> None:
        """Give BLAS one thread until this executor closes, then give the caller's back."""
        self._blas_limit  # noqa: B018

    def stream(
        self,
        task: Callable[[T], R],
        items: Sequence[T],
        label: str,
        memory: int,
        prefer: Preference,
        *,
        keep: bool,
    ) -> Iterator[R]:
        """Results in order. Unless the caller will `keep` them all, few are held at a time."""
        if not items:
            return
        with self._stage(len(items), label, memory, prefer) as (kind, workers, advance):
            call = partial(run_task, __version__, task)
            if kind == _CLUSTER:
                yield from self._cluster.stream(call, items, memory, advance)
                return

            from hiczarr.execution.local import run_locally

            window = len(items) if keep else 4 * workers
            for start in range(0, len(items), window):
                yield from run_locally(kind, call, items[start : start + window], workers, advance)

    def reduce(
        self,
        task: Callable[[T], R],
        combine: Callable[[R, R], R],
        items: Sequence[T],
        label: str,
        memory: int,
    ) -> R:
        """The results combined in pairs. On a cluster only the total leaves the workers."""
        if self._kind("threads", len(items), memory) != _CLUSTER:
            results = self.stream(task, items, label, memory, "threads", keep=False)
            return in_pairs(combine, results)
        with self._stage(len(items), label, memory, "threads") as (_, _, advance):
            call = partial(run_task, __version__, task)
            return self._cluster.reduce(call, combine, items, memory, advance)

    @contextmanager
    def _stage(
        self, tasks: int, label: str, memory: int, prefer: Preference
    ) -> Iterator[tuple[Any, int, Advance]]:
        """Where some tasks run, how many at once if that is here, and their progress."""
        self.limit_blas()
        kind = self._kind(prefer, tasks, memory)
        own_process = kind == "processes" or self._scheduler == "local"
        each = max(1, memory + PROCESS_BYTES * own_process)
        if kind != _CLUSTER or self._scheduler == "local":
            self.require(each, "Raise --memory, or use a coarser --resolution.")
        room = (self.memory - PROCESS_BYTES - self._held) // each
        with track(label, tasks) as advance:
            yield kind, max(1, min(self.cores, room)), advance

    def _kind(self, prefer: Preference, tasks: int, memory: int) -> Any:
        kind = self._scheduler or self._default(prefer, tasks, memory)
        return kind if kind in ("threads", "processes", "sync") or callable(kind) else _CLUSTER

    def _default(self, prefer: Preference, tasks: int, memory: int) -> Preference:
        """Processes are worth starting only if two of them can work at once."""
        room = (self.memory - PROCESS_BYTES) // (memory + PROCESS_BYTES)
        return prefer if min(tasks, self.cores, room) > 1 else "threads"

    @cached_property
    def _scheduler(self) -> Any:
        return _configured() if self._asked is None else self._asked

    @cached_property
    def _most_workers(self) -> int | None:
        import dask.config

        return self._workers or _whole(dask.config.get("num_workers", None), "Dask's num_workers")

    @cached_property
    def _blas_limit(self) -> None:
        from threadpoolctl import threadpool_limits

        self.callback(forget_blas_limit)
        self.enter_context(threadpool_limits(1, user_api="blas"))

    @cached_property
    def _cluster(self) -> "Cluster":
        from hiczarr.execution.cluster import Cluster, connect

        spare = self.memory - PROCESS_BYTES
        client = self.enter_context(connect(self._scheduler, self.cores, spare))
        return Cluster(client, self._probe, self._most_workers)


def _whole(workers: Any, name: str) -> int | None:
    if workers is not None and not (isinstance(workers, Integral) and int(workers) > 0):
        raise InputError(f"{name} is {workers!r}. Give a whole number, 1 or more.")
    return None if workers is None else int(workers)


def _configured() -> Any:
    """The scheduler that Dask's own settings name, or else its current client, if any."""
    import dask.config

    setting = dask.config.get("scheduler", None)
    if isinstance(setting, str):
        setting = _DASK_NAMES.get(setting.lower(), setting.lower())
    if isinstance(setting, Pool):
        from dask.base import get_scheduler

        return get_scheduler(scheduler=setting)
    if setting is None and "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    setting = setting or dask.config.get("scheduler-address", None)
    return _checked(setting, "Dask's scheduler setting")


def _checked(scheduler: Scheduler, name: str = "--dask-scheduler") -> Any:
    if not isinstance(scheduler, str | Path) or scheduler in _HERE:
        return scheduler
    if Path(scheduler).is_file():
        try:
            return str(json.loads(Path(scheduler).read_bytes())["address"])
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"{name} {scheduler} is no scheduler file: it names no address."
            ) from None
    if str(scheduler).rpartition(":")[2].isdigit() and ":" in str(scheduler):
        return scheduler
    raise InputError(
        f"{name} {str(scheduler)!r} is none of threads, processes, sync, local, "
        "an address such as tcp://host:8786, or a scheduler file that exists."
    )
