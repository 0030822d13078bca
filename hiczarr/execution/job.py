"""What every step works with: a store, somewhere to compute, and `make`."""

import logging
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

from hiczarr.errors import HiczarrError, InputError, ResourceError, StoreError
from hiczarr.execution.allowance import format_bytes, release_freed_memory
from hiczarr.execution.executor import Executor, Preference, Scheduler
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.store.draft import Block, Draft, clear_receipts
from hiczarr.store.location import METADATA, Location
from hiczarr.store.log import record_key
from hiczarr.store.store import Store, Where

__all__ = ["Device", "Job", "Memory", "Scheduler", "Where", "Workers"]

T = TypeVar("T")
R = TypeVar("R")

Device = str
Memory = int | str | None
Workers = int | None

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    store: Store
    executor: Executor
    device: Device = "cpu"
    auxiliary: bool = False
    _durations: list[float] = field(default_factory=list)
    """Of the runs made so far; one made within another does not count towards its time."""
    _announced: set[str] = field(default_factory=set)

    @classmethod
    @contextmanager
    def start(
        cls,
        store: Where,
        dask_scheduler: Scheduler = None,
        memory: Memory = None,
        device: str = "cpu",
        workers: Workers = None,
    ) -> Iterator[Self]:
        if device != "cpu":
            from hiczarr.numerics.device import require

            require(device)
        opened = store if isinstance(store, Store) else Store.open(store)
        newest = record_key(len(opened.records)) if opened.records else METADATA
        probe = partial(_probe, opened.location, newest)
        with Executor(dask_scheduler, memory, probe, workers) as executor:
            yield cls(opened, executor, device)

    def make(
        self,
        recipe: Recipe,
        build: Callable[[Draft], Summary | None],
        *,
        resumable: bool = False,
        check: Callable[[Store], None] | None = None,
    ) -> Run:
        """The run of this recipe: the stored one, or else a new one that `build` fills.

        Only a run whose files are the same whoever writes them is `resumable`. `check` sees the
        newest log just before the record is written, and raises to refuse it.
        """
        if run := self.store.find(recipe.id):
            if run.id not in self._announced:
                logger.info("Reusing %s, run %s.", recipe.title, run.id)
            self._announced.add(run.id)
            return run
        started, earlier = time.perf_counter(), len(self._durations)
        draft = self.store.begin(recipe, resumable=resumable)
        self.executor.limit_blas()
        try:
            finished = draft.finish(recipe, build(draft) or {})
        except BaseException as error:
            # Finished blocks are kept for the next attempt, unless that would fail the same way.
            if not resumable or isinstance(error, InputError):
                self._abandon(draft)
            draft.wait()
            raise
        seconds = round(time.perf_counter() - started - sum(self._durations[earlier:]), 3)
        try:
            update = {"seconds": seconds, "auxiliary": self.auxiliary}
            run = self.store.commit(finished.model_copy(update=update), check)
        except InputError:  # Refused. After any other failure the record may yet have arrived.
            self._abandon(draft)
            raise
        if run.path != draft.path:
            self._abandon(draft)
        elif resumable:
            clear_receipts(draft)
        release_freed_memory()
        self._durations.append(seconds)
        self._announced.add(run.id)
        logger.info("Made %s, run %s, in %.1f s.", recipe.title, run.id, seconds)
        return run

    def map(
        self,
        task: Callable[[T], R],
        items: Iterable[T],
        *,
        label: str,
        memory: int = 0,
        prefer: Preference = "threads",
    ) -> list[R]:
        """`task(item)` for each item, started in order. `memory` is one task's peak, in bytes."""
        return list(self.executor.stream(task, list(items), label, memory, prefer, keep=True))

    def stream(
        self,
        task: Callable[[T], R],
        items: Iterable[T],
        *,
        label: str,
        memory: int = 0,
        prefer: Preference = "threads",
    ) -> Iterator[R]:
        """As `map`, for results too large to hold together: a few at a time, in order."""
        return self.executor.stream(task, list(items), label, memory, prefer, keep=False)

    def reduce(
        self,
        task: Callable[[T], R],
        combine: Callable[[R, R], R],
        items: Iterable[T],
        *,
        label: str,
        memory: int = 0,
    ) -> R:
        """As `map`, with the results combined in a fixed order, such as by `operator.add`."""
        return self.executor.reduce(task, combine, list(items), label, memory)

    def call(self, function: Callable[[], R], *, label: str, memory: int = 0) -> R:
        """One large solve, on a worker."""
        return self.map(operator.call, [function], label=label, memory=memory)[0]

    def fill(
        self,
        draft: Draft,
        task: Callable[[Draft, T], R],
        items: Iterable[T],
        *,
        label: str,
        memory: int = 0,
        prefer: Preference = "threads",
        returns: Any = Any,
    ) -> list[R]:
        """As `map`, for tasks that write files: `task(part, item)`.

        In a resumable draft the items must follow from the recipe alone. Results are kept as JSON
        there, and read back as the type `returns`.
        """
        numbered = list(enumerate(items))
        draft.stages += 1
        block = Block(draft.part(), task, f"{draft.stages}-{len(numbered)}", returns)
        outcomes = self.map(block, numbered, label=label, memory=memory, prefer=prefer)
        for files, _, _ in outcomes:
            draft.include(files)
        if resumed := sum(earlier for _, _, earlier in outcomes):
            logger.info("Resumed: %d of %d blocks were done already.", resumed, len(outcomes))
        return [result for _, result, _ in outcomes]

    def require(self, *, memory: int = 0, disk: int = 0, remedy: str) -> None:
        """Refuse, before it starts, work that cannot fit this process's memory or the disk."""
        self.executor.require(memory, remedy)
        free = self.store.location.free_bytes()
        if free is not None and disk > free:
            raise ResourceError(
                f"This needs about {format_bytes(disk)} of disk, and {self.store.location} has "
                f"{format_bytes(free)} free. {remedy}"
            )

    def _abandon(self, draft: Draft) -> None:
        with suppress(HiczarrError):  # `gc` takes what cannot be removed now.
            self.store.refresh()
            if all(run.path != draft.path for run in self.store.runs()):
                draft.discard()


def _probe(location: Location, key: str) -> None:
    if location.size(key) is None:
        raise StoreError(f"{key} is not in {location} there.")
