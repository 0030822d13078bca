"""All that reaches the terminal. Users' text stays text: no markup and no escape codes."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hiczarr.execution.progress import Advance, time_left
from hiczarr.text import UNSHOWABLE, visible

_NUMERIC = re.compile(r"[-+]?[\d,.]+ ?(%|[kMGT]?B|s)?|-?")
_QUIET_SECONDS = 30


def say(text: str = "") -> None:
    """A line of the result."""
    sys.stdout.write(_lines(text))


def note(text: str) -> None:
    """A line about the work."""
    sys.stderr.write(_lines(text))


def say_json(value: Any) -> None:
    """Models, dataclasses, and NumPy's arrays and scalars. What is not a number becomes null."""
    from pydantic_core import to_json

    text = to_json(value, indent=2, inf_nan_mode="null", fallback=_as_plain_data).decode()
    for line in text.split("\n"):
        sys.stdout.write(UNSHOWABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n")


def say_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, numbers to the right, never cut or wrapped, so that grep works on them."""
    from rich.cells import cell_len

    body = [[_cell(value) for value in row] for row in rows]
    lines = [[_cell(name) for name in header], *body] if header else body
    columns = list(zip(*lines, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [bool(header) and all(map(_NUMERIC.fullmatch, column[1:])) for column in columns]
    for number, line in enumerate(lines):
        pads = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = zip(line, pads, numeric, strict=True)
        text = "  ".join(pad + text if right else text + pad for text, pad, right in cells).rstrip()
        bold = header and number == 0 and sys.stdout.isatty()
        sys.stdout.write(f"\x1b[1m{text}\x1b[0m\n" if bold else f"{text}\n")


def summarise(summary: Mapping[str, object], outdated: Sequence[str] = ()) -> str:
    """A run's headline figures on one line, after any reason why it no longer stands."""
    figures = ", ".join(f"{name.replace('_', ' ')} {_cell(v)}" for name, v in summary.items())
    return f"OUTDATED ({'; '.join(outdated)}) {figures}" if outdated else figures


class Notes(logging.Handler):
    """The library's notes and warnings, on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        note(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def show_progress(label: str, total: int) -> Iterator[Advance]:
    """A bar on a terminal. In a job's log file, a line every half minute."""
    if not sys.stderr.isatty():
        started = time.monotonic()
        done, last = 0, started

        def advance(steps: int) -> None:
            nonlocal done, last
            done += steps
            if time.monotonic() - last > _QUIET_SECONDS and done < total:
                last = time.monotonic()
                left = time_left(done, total, last - started)
                note(f"{label}: {done / total:.0%}, about {left} left")

        yield advance
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False)
    with Progress(console=console, transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task(escape(visible(label)), total=total)
        yield lambda steps: progress.advance(bar, steps)


def _cell(value: object) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return visible(value)


def _lines(text: str) -> str:
    return "".join(f"{visible(line)}\n" for line in text.split("\n"))


def _as_plain_data(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
