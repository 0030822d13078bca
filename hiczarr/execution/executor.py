"""Choosing a Dask scheduler, and mapping tasks over it within a memory budget."""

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
_LOCAL = ("threads", "processes", "sync")


class Executor(ExitStack):
    """Nothing is imported, started or connected until there is a task to run."""

    def __init__(
        self, scheduler: Scheduler, memory: int | str | None, probe: Callable[[], Any]
    ) -> None:
        """`probe` raises on a worker that cannot reach the data."""
        super().__init__()
        self._scheduler = _checked(scheduler)
        self._probe = probe
        self.memory = allowed_memory() if memory is None else parse_memory(memory)

    @property
    def cores(self) -> int:
        from dask.system import CPU_COUNT

        return CPU_COUNT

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
        with track(label, len(items)) as advance:
            if self._scheduler is not None and self._scheduler not in _LOCAL:
                yield from self._cluster.stream(call, items, memory, advance)
                return

            from hiczarr.execution.local import run_locally

            self.require(memory, "Raise --memory, or use a coarser --resolution.")
            kind = self._scheduler or (prefer if len(items) > 1 and self.cores > 1 else "threads")
            each = max(1, memory + (PROCESS_BYTES if kind == "processes" else 0))
            workers = max(1, min(self.cores, (self.memory - PROCESS_BYTES) // each))
            window = len(items) if keep else 4 * workers
            for start in range(0, len(items), window):
                yield from run_locally(kind, call, items[start : start + window], workers, advance)

    @cached_property
    def _blas_limit(self) -> None:
        from threadpoolctl import threadpool_limits

        self.callback(forget_blas_limit)
        self.enter_context(threadpool_limits(1, user_api="blas"))

    @cached_property
    def _cluster(self) -> "Cluster":
        from hiczarr.execution.cluster import Cluster, connect

        client = self.enter_context(connect(self._scheduler, self.cores, self.memory))
        return Cluster(client, self._probe)


def _checked(scheduler: Scheduler) -> Any:
    if scheduler is None and "distributed" in sys.modules:
        try:
            return sys.modules["distributed"].default_client()
        except ValueError:
            return None
    if not isinstance(scheduler, str | Path) or scheduler in (*_LOCAL, "local"):
        return scheduler
    if Path(scheduler).is_file():
        return Path(scheduler)
    if str(scheduler).rpartition(":")[2].isdigit() and ":" in str(scheduler):
        return scheduler
    raise InputError(
        f"--dask-scheduler {str(scheduler)!r} is none of threads, processes, sync, local, "
        "an address such as tcp://host:8786, or a scheduler file that exists."
    )
