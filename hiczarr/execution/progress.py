"""Progress of long steps. The library reports it; whoever runs the library may show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from hiczarr.text import counted

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda steps: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def track(label: str, total: int) -> AbstractContextManager[Advance]:
    """`with track("Imputing", blocks) as advance:`, then `advance(1)` after each block."""
    return display.get()(label, total)


def duration(seconds: float) -> str:
    """A rough length of time, as in `3 minutes`."""
    for unit, size in ("day", 86_400), ("hour", 3600), ("minute", 60):
        if seconds >= 1.5 * size:
            return counted(round(seconds / size), unit)
    return counted(max(1, round(seconds)), "second")


def time_left(done: int, total: int, seconds: float) -> str:
    """How long the rest will take, if `done` of `total` steps took these seconds."""
    return duration(seconds * (total - done) / max(done, 1))
