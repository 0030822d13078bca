"""Progress of long steps. The library reports it; whoever runs the library may show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda steps: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def track(label: str, total: int) -> AbstractContextManager[Advance]:
    """`with track("Imputing", blocks) as advance:`, then `advance(1)` after each block."""
    return display.get()(label, total)
