"""Tasks on `dask.distributed`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask.config
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.comm import CommClosedError

from hiczarr.errors import HiczarrError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.progress import Advance
from hiczarr.version import __version__

T = TypeVar("T")
R = TypeVar("R")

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
        with client:
            yield client


class Cluster:
    """A client whose workers have been checked."""

    def __init__(self, client: Client, probe: Callable[[], Any]) -> None:
        self._client, self._probe = client, probe
        if not client.nthreads():
            logger.info("Waiting for the cluster's first worker.")
            client.wait_for_workers(1)
        self._check()

    def stream(
        self, task: Callable[[T], R], items: Sequence[T], memory: int, advance: Advance
    ) -> Iterator[R]:
        """Results in order. Only what the workers have room for is submitted at a time."""
        running = as_completed(loop=self._client.loop)
        numbers: dict[Any, int] = {}
        done: dict[int, R] = {}
        submitted = wanted = 0
        try:
            while wanted < len(items):
                slots = self._slots(memory)
                ahead = min(len(items), wanted + 4 * slots)
                while submitted < ahead and len(numbers) < slots:
                    call = partial(task, items[submitted])
                    future = self._client.submit(call, pure=False)
                    running.add(future)
                    numbers[future], submitted = submitted, submitted + 1
                future = next(running)
                done[numbers[future]] = future.result()
                del numbers[future]
                advance(1)
                while wanted in done:
                    yield done.pop(wanted)
                    wanted += 1
        except KilledWorker:
            raise ResourceError(
                "One task killed several workers in turn, most likely for lack of memory. "
                "Give each worker more; the same command then resumes."
            ) from None
        except (CancelledError, CommClosedError):
            raise ResourceError(
                "The Dask scheduler has stopped, or has cancelled the work. "
                "The same command resumes it."
            ) from None
        except Exception:
            self._check()  # The fault may be that of a worker that joined late.
            raise
        finally:
            self._client.cancel(list(numbers))

    def _slots(self, memory: int) -> int:
        """How many tasks to have under way. Asked often, since workers come and go."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        fits = [(w["memory_limit"] or 2**62) // max(memory, 1) for w in workers]
        if fits and not any(fits):
            largest = max(w["memory_limit"] for w in workers)
            raise ResourceError(
                f"One task needs about {format_bytes(memory)}, and the largest worker has "
                f"{format_bytes(largest)}. Give workers more, or use a coarser --resolution."
            )
        threads = [worker["nthreads"] for worker in workers]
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
