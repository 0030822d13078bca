"""Tell a file's format from its content, and stop where two readings are possible."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.fends import FendSource
from hiczarr.formats.contacts.head import Head, declared_sizes, read_head
from hiczarr.formats.contacts.layouts import CONTAINERS, LAYOUTS, SHAPES, Layout, Shape, roles_of
from hiczarr.formats.contacts.options import ENDS, ReadOptions, holds_names
from hiczarr.formats.contacts.paths import split_triples_name
from hiczarr.formats.contacts.rows import Coordinates, Source
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.contacts.text import TextSource
from hiczarr.formats.contacts.unread import require_barcodes_read, require_counts_read

# A container's first bytes, and the module whose `sources` opens it.
_CONTAINERS = {b"\x89HDF\r\n": "coolers", b"HIC\0": "hic", b"PAR1": "parquet"}
# `adj` always has its header, so three bare numbers are never that.
_HEADERLESS = [shape for shape in SHAPES if shape.layout.unit != "fend"]


@dataclass
class Recogniser:
    options: ReadOptions
    _last: tuple[bytes, re.Pattern[bytes], TextSource] | None = None
    """The header, the look of a row, and the reading of a file that allowed no other."""

    def __call__(self, path: Path, shown: str) -> list[Source]:
        """What a file holds: one source, or one for each cell of a container."""
        options = self.options
        with opened(path, shown) as file:
            start = file.read(2**12)
            if source := self._like_last(start, path, shown):
                return [source]
            module = next((m for magic, m in _CONTAINERS.items() if start.startswith(magic)), None)
            head = None if module else read_head(file, start, shown)
        if options.format and (options.format in CONTAINERS) != bool(module):
            actual = "a binary container" if module else "text"
            raise InputError(f"{shown} is {actual}, not {options.format}. Leave --format out.")
        if head is None:
            reader = import_module(f"hiczarr.formats.contacts.{module}")
            return list(reader.sources(path, shown, options))
        source = _text_source(path, shown, head, options)
        named = source.format == "pairs" and len(head.names) == len(source.columns)
        if (named or source.format == "triples") and source.separators == "\t":
            field = rb"[^\s#]+" if named else rb"[\d.]+"
            row = re.compile(rb"(?:%s\t){%d}%s\r?\n" % (field, len(source.columns) - 1, field))
            self._last = (start[: head.skip], row, source) if head.skip < len(start) else None
        return [source]

    def _like_last(self, start: bytes, path: Path, shown: str) -> Source | None:
        """Most files of a folder start alike, and judging each afresh would take seconds."""
        if self._last is None:
            return None
        header, row, source = self._last
        if not (start.startswith(header) and row.match(start, len(header))):
            return None
        chromosome = source.chromosome and _chromosome(path, shown)
        return replace(source, path=path, shown=shown, chromosome=chromosome)


def _text_source(path: Path, shown: str, head: Head, options: ReadOptions) -> TextSource:
    declared = declared_sizes(head.comments)
    if not head.lines:
        return TextSource(path=path, shown=shown, format="empty", declared=declared)
    rows = head.fields(5)
    widths = [len(fields) for fields in rows]
    width = max(widths, key=widths.count)
    layout, roles = _layout(head, width, shown, options)
    if set(roles[width:]) - {"."}:
        raise InputError(
            f"{shown}, line {head.first_line}: the rows have {width} columns, fewer than "
            f"{'the header names' if head.names else layout.name + ' needs'}: "
            f"{head.lines[0][:120]!r}."
        )
    roles = options.with_barcode(roles, head.names, width, shown)
    if not options.columns:
        if options.barcode_column is None:
            require_barcodes_read(roles, rows, shown)
        if layout.name not in ("pairs", "hickit", "adj"):  # There, a row is always one contact.
            require_counts_read(roles, head.names, rows, shown)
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
        last = head.fields(1)[0][len(named) :]
        if layout is LAYOUTS["pairs"]:
            if len(named) == 7 and last and re.fullmatch("[A-Za-z]{2}", last[0]):
                named = (*named, "pair_type")  # Undeclared, yet it marks the duplicates.
        elif len(last) == 1 and last[0] and not head.comments:
            named = (".", *named)  # R gives row names no heading.
        return layout or LAYOUTS["table"], named
    if layout:
        own = [shape for shape in SHAPES if shape.layout is layout]
        as_wide = [shape for shape in own if len(shape.kinds) == width and not shape.open]
        return layout, (_best(head, own, 100) or as_wide or own)[0].columns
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
    scores: dict[str, int] = {}
    longest = {}
    for shape in (shape for shape in shapes if any(map(shape.fits, widths))):
        if 2 * (score := len(shape.pattern.findall(text))) >= len(lines):
            name = shape.layout.name
            scores[name], longest[name] = max(score, scores.get(name, 0)), shape
    return [shape for name, shape in longest.items() if scores[name] == max(scores.values())]


def _only_shape(head: Head, shown: str) -> Shape:
    shapes = _best(head, _HEADERLESS, 5)
    if len(shapes) != 1:
        shapes = _best(head, _HEADERLESS, 100)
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
    if len(resolved := plain if plain and len(plain[0].kinds) > 6 else plain + told) == 1:
        return resolved[0]
    readings = [f"--format {s.layout.name} (columns: {' '.join(s.columns)})" for s in shapes]
    if len(readings) == 1:
        readings.append("--columns, if its first column does not name cells")
    raise InputError(f"{shown} can be read in more than one way. Give {' or '.join(readings)}.")


def _kind_of_first(values: list[str]) -> str | None:
    """Whether a column numbers the rows, names cells, or could be either."""
    counts = Counter(values)
    if all(value.isdecimal() for value in counts):
        # Numbered cells, interleaved, are mostly distinct too, but come again out of turn.
        numbering = len(counts) == len(values) or values == sorted(values, key=Decimal)
        return "serial" if numbering and 2 * len(counts) > len(values) else None
    if set(counts) == {"."}:
        return "serial"
    dna = all(re.fullmatch(r"[ACGTN]{6,}(-\d+)?", value) for value in counts)
    return "barcode" if dna or 2 * len(counts) <= len(values) else None


def _coordinates(
    layout: Layout, roles: tuple[str, ...], path: Path, options: ReadOptions
) -> Coordinates:
    if layout.unit in ("bp", "fend"):
        return options.positions(layout.base, roles)
    in_name = layout.unit == "genome bin" and re.search(r"_([1-9]\d{3,8})\.matrix", path.name)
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
