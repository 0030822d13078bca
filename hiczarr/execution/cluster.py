"""Tasks on `dask.distributed`."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

from hiczarr.errors import HiczarrError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.progress import Advance
from hiczarr.execution.task import in_pairs
from hiczarr.version import __version__

T = TypeVar("T")
R = TypeVar("R")

_STOPPED = "The Dask scheduler has stopped, or has cancelled the work. The same command resumes it."

logger = logging.getLogger(__name__)


@contextmanager
def connect(scheduler: str | Client, cores: int, memory: int) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        yield scheduler
    elif scheduler == "local":
        workers = max(1, min(cores, memory // 10**9))
        with (
            # Workers hold no results that they could give up, so a paused one would never resume.
            dask.config.set({"distributed.worker.memory.pause": False}),
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory // workers,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    else:
        try:
            client = Client(scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise ResourceError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        # A client that loses its scheduler logs tracebacks of what `Cluster` says in one line.
        with silence_logging_cmgr(logging.CRITICAL), client:
            yield client


class Cluster:
    """A client whose workers have been checked."""

    def __init__(self, client: Client, probe: Callable[[], Any], most: int | None) -> None:
        """`most` limits how many tasks run at once."""
        self._client, self._probe, self._most = client, probe, most
        self._asked: tuple[float, list[Any]] = -math.inf, []
        with self._explained():
            if not client.nthreads():
                logger.info("Waiting for the cluster's first worker.")
                client.wait_for_workers(1)
            self._check()

    def stream(
        self, task: Callable[[T], R], items: Sequence[T], memory: int, advance: Advance
    ) -> Iterator[R]:
        with self._explained(), closing(self._finished(task, items, memory, advance)) as futures:
            for future in futures:
                yield future.result()

    def reduce(
        self,
        task: Callable[[T], R],
        combine: Callable[[R, R], R],
        items: Sequence[T],
        memory: int,
        advance: Advance,
    ) -> R:
        with self._explained(), closing(self._finished(task, items, memory, advance)) as futures:
            return in_pairs(partial(self._client.submit, combine, pure=False), futures).result()

    def _finished(
        self, task: Callable[[T], R], items: Sequence[T], memory: int, advance: Advance
    ) -> Generator[Future, None, None]:
        """Finished tasks in order. Only what the workers have room for is submitted at a time."""
        shared = self._submit(partial(_same, task))  # So each worker is sent it only once.
        running = as_completed(loop=self._client.loop)
        numbers: dict[Future, int] = {}
        done: dict[int, Future] = {}
        submitted = wanted = 0
        try:
            while wanted < len(items):
                slots = self._slots(memory)
                ahead = min(len(items), wanted + 4 * slots)
                while submitted < ahead and len(numbers) < slots:
                    future = self._submit(partial(_apply, items[submitted]), shared)
                    running.add(future)
                    numbers[future], submitted = submitted, submitted + 1
                future = next(running)
                if future.status != "finished":
                    future.result()
                done[numbers.pop(future)] = future
                advance(1)
                while wanted in done:
                    yield done.pop(wanted)
                    wanted += 1
        finally:
            if numbers and self._client.status == "running":
                self._client.cancel(list(numbers))

    def _submit(self, *call: Any) -> Future:
        with warnings.catch_warnings():  # Scattered data would be lost with a killed worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn what a failing cluster raises into one plain message."""
        try:
            yield
        except KilledWorker:
            raise ResourceError(
                "One task killed several workers in turn, most likely for lack of memory. "
                "Give each worker more; the same command then resumes."
            ) from None
        except (CancelledError, CommClosedError):
            raise ResourceError(_STOPPED) from None
        except Exception:
            if self._client.status != "running":
                raise ResourceError(_STOPPED) from None
            try:
                self._check()  # The fault may be that of a worker that joined late.
            except OSError:
                raise ResourceError(_STOPPED) from None
            raise

    def _slots(self, memory: int) -> int:
        """How many tasks to have under way. Asked each second, since workers come and go."""
        if time.monotonic() > self._asked[0] + 1:
            found = self._client.scheduler_info(n_workers=-1)["workers"]
            self._asked = time.monotonic(), list(found.values())
        workers = self._asked[1]
        fits = [(w["memory_limit"] or 2**62) // max(memory, 1) for w in workers]
        if fits and not any(fits):
            largest = max(w["memory_limit"] for w in workers)
            raise ResourceError(
                f"One task needs about {format_bytes(memory)}, and the largest worker has "
                f"{format_bytes(largest)}. Give workers more, or use a coarser --resolution."
            )
        threads = [worker["nthreads"] for worker in workers]
        if self._most and self._most < sum(threads):
            return min(self._most, sum(map(min, fits, threads)))
        if all(fit >= count for fit, count in zip(fits, threads, strict=True)):
            return max(1, 2 * sum(threads))  # Each thread's next task is already waiting.
        return sum(map(min, fits, threads))

    def _check(self) -> None:
        def installed() -> str:  # Nested, so that it travels to a worker without hiczarr.
            import hiczarr.version

            return hiczarr.version.__version__

        for worker, found in self._client.run(installed, on_error="return").items():
            if found != __version__ and not isinstance(found, OSError):  # Not one that just left.
                has = f"hiczarr {found}" if isinstance(found, str) else "no hiczarr"
                raise ResourceError(
                    f"Worker {worker} has {has}, and this command is {__version__}. "
                    "Start the workers from the same environment."
                )
        for worker, found in self._client.run(self._probe, on_error="return").items():
            if isinstance(found, HiczarrError):
                raise ResourceError(
                    f"Worker {worker} cannot see the store: {found} Put the store on a disk that "
                    "every worker mounts at the same path, or in a bucket whose keys they have."
                )


def _same(task: T) -> T:
    return task


def _apply(item: T, task: Callable[[T], R]) -> R:
    return task(item)
