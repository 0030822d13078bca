"""What surrounds every task, wherever it runs."""

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from hiczarr.errors import ResourceError
from hiczarr.version import __version__

T = TypeVar("T")
R = TypeVar("R")

SINGLE_THREADED = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
"""Tasks fill the cores. More BLAS threads would fight them, and round by the number of cores."""


def run_task(version: str, task: Callable[[T], R], item: T) -> R:
    if version != __version__:  # A worker that joined after the cluster was checked.
        raise ResourceError(f"A worker has hiczarr {__version__}, and this command {version}.")
    _limit_blas(len(sys.modules))
    return task(item)


def in_pairs(combine: Callable[[R, R], R], results: Iterable[R]) -> R:
    """Combine neighbours, then neighbouring pairs, and so on, holding few results at a time.

    The order depends only on their number, so sums are rounded alike under every scheduler.
    """
    waiting: list[R] = []
    for count, result in enumerate(results, 1):
        waiting.append(result)
        for _ in range((count & -count).bit_length() - 1):
            waiting[-2:] = [combine(*waiting[-2:])]
    while len(waiting) > 1:
        waiting[-2:] = [combine(*waiting[-2:])]
    return waiting[0]


@lru_cache(maxsize=1)
def _limit_blas(modules: int) -> None:
    """Limit the loaded libraries. An import may load another, so their count is the cache key."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")


def forget_blas_limit() -> None:
    _limit_blas.cache_clear()
