"""The one HTML file. All text is escaped, and its policy lets it load and run nothing else."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from hiczarr.reporting.content import Block, Page, Picture, Plot, Table, Value
from hiczarr.text import visible

_WIDEST_HALF = 600
_SCRIPTS = ("page.js", "cells.js", "explorer.js")


def render(page: Page, pictures: Mapping[str, Picture]) -> str:
    """The page, given the picture of each of its plots by name.

    Pictures are shown through `<img>`, where nothing in an SVG can run.
    """
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; "
        f"script-src '{_digest(script)}'; base-uri 'none'; form-action 'none'"
    )
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )
    environment.filters |= {"prose": _prose, "numeric_columns": _numeric_columns}
    environment.filters["laid_out"] = partial(_laid_out, pictures=pictures)
    environment.tests["value"] = lambda entry: isinstance(entry, Value)
    return environment.from_string(_asset("page.html")).render(
        page=page,
        sections=[section for section in page.sections if section.blocks],
        pictures=pictures,
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
    )


def _laid_out(
    blocks: Iterable[Block], pictures: Mapping[str, Picture]
) -> Iterator[tuple[Block, bool]]:
    """Each block and whether it is wide. A wide one waits until the row before it is full."""
    row: list[tuple[Block, bool]] = []
    for block in blocks:
        if isinstance(block, Plot):
            wide = pictures[block.name].width > _WIDEST_HALF
        else:
            wide = not (isinstance(block, Table) and block.width == "half")
        row.append((block, wide))
        if sum(not wide for _, wide in row) != 1:
            yield from sorted(row, key=lambda entry: entry[1])
            row = []
    yield from row


def _asset(name: str) -> str:
    return (files("hiczarr.reporting") / "assets" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _prose(text: str) -> Markup:
    """Escaped text, with hiczarr's own commands and options set as code."""
    commands = r"`((?:hiczarr |--)[a-zA-Z0-9 .=-]+)`"
    return Markup(re.sub(commands, r"<code>\1</code>", str(escape(visible(text)))))


def _numeric_columns(table: Table) -> list[bool]:
    columns = range(len(table.header))
    return [any(not isinstance(row[column], str) for row in table.rows) for column in columns]
