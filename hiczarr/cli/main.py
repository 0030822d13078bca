"""The `hiczarr` program: its list of commands, and how failures are shown."""

import gc
import inspect
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from textwrap import dedent, indent
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hiczarr.cli.output import Notes, note, say, show_progress
from hiczarr.errors import DamageError, HiczarrError, InputError
from hiczarr.execution import progress
from hiczarr.execution.task import SINGLE_THREADED
from hiczarr.steps import VERBS
from hiczarr.store import credentials, origin
from hiczarr.version import __version__


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option given twice, of which the first would be ignored."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not ctx.resilient_parsing:
                raise InputError(f"{option.opts[0]} is given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def build_app(commands: Sequence[str] = VERBS) -> typer.Typer:
    app = typer.Typer(
        name="hiczarr",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_program)
    for name in commands:
        function = getattr(import_module(f"hiczarr.cli.{name}"), name)
        text, examples = re.split(r"Examples?:", inspect.getdoc(function) or "")
        # A leading \b keeps a paragraph's line breaks.
        epilog = "\b\nExample:\n" + indent(dedent(examples).strip(), "  ")
        summary = text.partition("\n")[0]
        app.command(name, cls=_Command, help=text, epilog=epilog, short_help=summary)(function)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    named = [name for name in arguments[:1] if name in VERBS]
    try:
        with _terminal(arguments):
            build_app(named or VERBS)(list(arguments), prog_name="hiczarr")
    except SystemExit as finished:
        return int(finished.code or 0)
    except HiczarrError as error:
        advice = " `hiczarr verify --deep` lists all damage." * isinstance(error, DamageError)
        note(credentials.redact(f"Error: {error}{advice * (named != ['verify'])}"))
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        note(credentials.redact(f"Error: {subject}{error.strerror or error}."))
    except MemoryError:
        note("Error: out of memory. Give --memory a lower figure; the same command then resumes.")
    return 1


def main() -> None:
    os.environ.update(SINGLE_THREADED)
    # Imports make many objects that live to the end. Searching them for cycles, as they
    # are made and again at exit, would be a fifth of a short command's time.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"hiczarr {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Cell types from single-cell Hi-C.

    `ingest` and then `classify` is a whole analysis: each command builds what it needs and reuses
    what the store has. `hiczarr demo` shows it on simulated cells.
    """


@contextmanager
def _terminal(arguments: Sequence[str]) -> Iterator[None]:
    """Connect the library's notes, progress and provenance to this command line."""
    logger, handler = logging.getLogger("hiczarr"), Notes()
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    shown = progress.display.set(show_progress)
    recorded = origin.command.set(("hiczarr", *arguments))
    try:
        yield
    finally:
        origin.command.reset(recorded)
        progress.display.reset(shown)
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
