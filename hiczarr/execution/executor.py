"""Choosing a Dask scheduler, and mapping tasks over it within a memory budget."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import allowed_memory, format_bytes, parse_memory
from hiczarr.execution.progress import track
from hiczarr.execution.task import forget_blas_limit, run_task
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
_HERE = ("threads", "processes", "sync", "local")
"""The schedulers whose tasks count towards this command's memory."""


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
        self._scheduler = _checked(scheduler)
        self._probe = probe
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise InputError(f"--workers {workers!r}: give a whole number, 1 or more.")
        self._workers = workers
        self.memory = allowed_memory() if memory is None else parse_memory(memory)

    @property
    def cores(self) -> int:
        from dask.system import CPU_COUNT

        return self._workers or CPU_COUNT

    def require(self, memory: int, remedy: str) -> None:
        if memory + PROCESS_BYTES > self.memory:
            raise ResourceError(
                f"This needs about {format_bytes(memory + PROCESS_BYTES)} of memory, and "
                f"{format_bytes(self.memory)} is allowed. {remedy}"
            )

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
        self.limit_blas()
        call = partial(run_task, __version__, task)
        kind = self._scheduler or self._default(prefer, len(items), memory)
        each = max(1, memory + (PROCESS_BYTES if kind in ("processes", "local") else 0))
        if kind in _HERE:
            self.require(each, "Raise --memory, or use a coarser --resolution.")
        with track(label, len(items)) as advance:
            if kind == "local" or kind not in _HERE:
                yield from self._cluster.stream(call, items, memory, advance)
                return

            from hiczarr.execution.local import run_locally

            workers = min(self.cores, (self.memory - PROCESS_BYTES) // each)
            window = len(items) if keep else 4 * workers
            for start in range(0, len(items), window):
                yield from run_locally(kind, call, items[start : start + window], workers, advance)

    def _default(self, prefer: Preference, tasks: int, memory: int) -> Preference:
        """Processes are worth starting only if two of them can work at once."""
        room = (self.memory - PROCESS_BYTES) // (memory + PROCESS_BYTES)
        return prefer if min(tasks, self.cores, room) > 1 else "threads"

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
        return Cluster(client, self._probe)


def _checked(scheduler: Scheduler) -> Any:
    if scheduler is None and "distributed" in sys.modules:
        try:
            return sys.modules["distributed"].default_client()
        except ValueError:
            return None
    if not isinstance(scheduler, str | Path) or scheduler in _HERE:
        return scheduler
    if Path(scheduler).is_file():
        try:
            return str(json.loads(Path(scheduler).read_bytes())["address"])
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"--dask-scheduler {scheduler} is no scheduler file: it names no address."
            ) from None
    if str(scheduler).rpartition(":")[2].isdigit() and ":" in str(scheduler):
        return scheduler
    raise InputError(
        f"--dask-scheduler {str(scheduler)!r} is none of threads, processes, sync, local, "
        "an address such as tcp://host:8786, or a scheduler file that exists."
    )
