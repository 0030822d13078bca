"""Tell a file's format from its content, and stop where two readings are possible."""

import re
from collections import Counter
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.fends import FendSource
from hiczarr.formats.contacts.head import Head, declared_sizes, read_head
from hiczarr.formats.contacts.layouts import CONTAINERS, LAYOUTS, SHAPES, Layout, Shape, roles_of
from hiczarr.formats.contacts.names import split_triples_name
from hiczarr.formats.contacts.options import ENDS, ReadOptions, holds_names
from hiczarr.formats.contacts.rows import Coordinates, Source
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.contacts.text import TextSource

# A container's first bytes, and the module whose `sources` opens it.
_CONTAINERS = {b"\x89HDF\r\n": "coolers", b"HIC\0": "hic", b"PAR1": "parquet"}


def recognise(path: Path, shown: str, options: ReadOptions) -> list[Source]:
    """What a file holds: one source, or one for each cell of a container."""
    with opened(path, shown) as file:
        start = file.read(2**13)
        module = next((m for magic, m in _CONTAINERS.items() if start.startswith(magic)), None)
        head = None if module else read_head(file, start, shown)
    if options.format and (options.format in CONTAINERS) != bool(module):
        actual = "a binary container" if module else "text"
        raise InputError(f"{shown} is {actual}, not {options.format}. Leave --format out.")
    if head is None:
        reader = import_module(f"hiczarr.formats.contacts.{module}")
        return list(reader.sources(path, shown, options))
    return [_text_source(path, shown, head, options)]


def _text_source(path: Path, shown: str, head: Head, options: ReadOptions) -> Source:
    declared = declared_sizes(head.comments)
    if not head.lines:
        return TextSource(path=path, shown=shown, format="empty", declared=declared)
    widths = [len(fields) for fields in head.fields(5)]
    width = max(widths, key=widths.count)
    layout, roles = _layout(head, width, shown, options)
    if len("".join("x" if role != "." else " " for role in roles).rstrip()) > width:
        raise InputError(
            f"{shown}, line {head.first_line}: the rows have {width} columns, fewer than "
            f"{'the header names' if head.names else layout.name + ' needs'}: "
            f"{head.lines[0][:120]!r}."
        )
    roles = options.with_barcode(roles, head.names, width, shown)
    source = TextSource(
        path=path,
        shown=shown,
        format="custom" if options.columns else layout.name,
        coordinates=_coordinates(layout, roles, path, options),
        declared=declared,
        columns=roles,
        named=holds_names(roles, head.names),
        separators=head.separators,
        skip=head.skip,
        first_line=head.first_line,
        chromosome=_chromosome(path, shown) if layout.unit == "bin" else None,
    )
    return FendSource.of(source, options.fends) if layout.unit == "fend" else source


def _layout(
    head: Head, width: int, shown: str, options: ReadOptions
) -> tuple[Layout, tuple[str, ...]]:
    chosen = LAYOUTS[options.format] if options.format else None
    announced, named = _announced(head.comments, head.names)
    if options.columns:
        return chosen or announced or LAYOUTS["table"], options.mapped(head.names, width, shown)
    layout = chosen or announced
    if set(named) >= ENDS:
        if len(head.names) != width and layout not in (LAYOUTS["pairs"], LAYOUTS["hickit"]):
            if len(head.names) == width - 1 and head.fields(1)[0][-1]:
                return layout or LAYOUTS["table"], (".", *named)  # R leaves row names unnamed.
        elif len(head.names) == 7 < width and re.fullmatch("[A-Za-z]{2}", head.fields(1)[0][7]):
            named = (*named, "pair_type")
        return layout or LAYOUTS["table"], named
    if layout:
        own = [shape for shape in SHAPES if shape.layout is layout]
        fitting = _best(head, own, 100) or [s for s in own if len(s.kinds) <= width] or own[:1]
        return layout, fitting[-1].columns
    shape = _only_shape(head, shown)
    return shape.layout, shape.columns


@lru_cache(maxsize=16)
def _announced(comments: str, names: tuple[str, ...]) -> tuple[Layout | None, tuple[str, ...]]:
    """The layout that a header announces, and the roles that its names give."""
    text = comments + " ".join(names).lower()
    found = (x for x in LAYOUTS.values() if x.header and re.search(x.header, text))
    return next(found, None), roles_of(names)


def _best(head: Head, shapes: list[Shape], rows: int) -> list[Shape]:
    """The shapes that most rows have. A few bad rows are for the parser to report."""
    lines = ["\t".join(fields).rstrip("\t") for fields in head.fields(rows)]
    text, widths = "\n".join(lines), {line.count("\t") + 1 for line in lines}
    scores = [(len(s.pattern.findall(text)), s) for s in shapes if any(map(s.fits, widths))]
    top = max((score for score, _ in scores), default=0)
    return [shape for score, shape in scores if score == top and 2 * top >= len(lines)]


def _only_shape(head: Head, shown: str) -> Shape:
    # `adj` always has its header, so three bare numbers are never that.
    candidates = [shape for shape in SHAPES if shape.layout.unit != "fend"]
    shapes = _best(head, candidates, 5)
    if len(shapes) != 1:
        shapes = _best(head, candidates, 100)
    if not shapes:
        listed = head.lines[0].strip()[:1000]
        is_list = len(head.fields(1)[0]) == 1 and re.search(r"\w\.\w+$|/", listed)
        remedy = (
            "give it with --file-list" if is_list else "name a --format, or map it with --columns"
        )
        raise InputError(
            f"{shown}, line {head.first_line}: {listed[:120]!r} is not a row of any known contact "
            f"format. If it is {'a list of files' if is_list else 'a contact file'}, {remedy}."
        )
    looser = {shape.layout.refines for shape in shapes}
    shapes = [shape for shape in shapes if shape.layout.name not in looser]
    if len(shapes) == 1 and shapes[0].layout.first != "barcode":
        return shapes[0]
    first = _kind_of_first([fields[0] for fields in head.fields(100)])
    plain = [shape for shape in shapes if shape.layout.first is None]
    told = [shape for shape in shapes if first and shape.layout.first == first]
    # Strands or a pair type say more than the look of the first column does.
    if len(settled := plain if plain and len(shapes[0].kinds) > 6 else plain + told) == 1:
        return settled[0]
    readings = [f"--format {s.layout.name} ({' '.join(s.columns)})" for s in shapes]
    if len(readings) == 1:
        readings.append("--columns, if its first column does not name cells")
    raise InputError(f"{shown} can be read in more than one way. Give {' or '.join(readings)}.")


def _kind_of_first(values: list[str]) -> str | None:
    """Whether a column numbers the rows, names cells, or could be either."""
    counts = Counter(values)
    if all(value.isdecimal() for value in counts):
        return "serial" if 2 * len(counts) > len(values) else None
    if set(counts) == {"."}:
        return "serial"
    dna = all(re.fullmatch(r"[ACGTN]{6,}(-\d+)?", value) for value in counts)
    return "barcode" if dna or 2 * len(counts) <= len(values) else None


def _coordinates(
    layout: Layout, roles: tuple[str, ...], path: Path, options: ReadOptions
) -> Coordinates:
    if layout.unit in ("bp", "fend"):
        return options.positions(layout.base, roles)
    in_name = re.search(r"_([1-9]\d{3,8})\.matrix", path.name)
    stated = options.input_resolution or (int(in_name[1]) if in_name else None)
    return Coordinates(
        base=layout.base if options.base is None else options.base,
        scale=options.best_of([stated or options.resolution], path.name),
        genome_wide=layout.unit == "genome bin",
        assumed=not stated,
    )


def _chromosome(path: Path, shown: str) -> str:
    if parts := split_triples_name(path.name):
        return parts[1]
    raise InputError(
        f"{shown} holds bin, bin and count, but its name gives no chromosome. Name such files "
        "CELL_chr1.txt; for Nagano's fragment ends, give --format adj."
    )
