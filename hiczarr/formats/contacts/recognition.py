"""Tell a file's format from its content, and stop where two readings are possible."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import MAX_LENGTH, split_name
from hiczarr.formats.contacts.columns import Sample, check_columns, has_barcode
from hiczarr.formats.contacts.head import Head, declared_sizes, read_head
from hiczarr.formats.contacts.layouts import (
    CONTAINERS,
    LAYOUTS,
    MIN_BIN,
    SHAPES,
    Layout,
    Shape,
    Table,
    grid_of,
    kinds_of,
    numbers_in,
    roles_in,
)
from hiczarr.formats.contacts.options import ENDS, ReadOptions, holds_names
from hiczarr.formats.contacts.paths import bins_beside, is_matrix, split_chromosome
from hiczarr.formats.contacts.rows import Coordinates, Source
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.contacts.text import LookupSource, TextSource, open_table

# A container's first bytes, and the module and function that open it.
CONTAINER_MARKS = {
    b"\x89HDF\r\n": ("matrices", "cool_sources"),
    b"HIC\0": ("matrices", "hic_sources"),
    b"PAR1": ("parquet", "parquet_sources"),
}
# Three bare numbers are told apart by the file's name: `adj` always has its header.
_HEADERLESS = [shape for shape in SHAPES if shape.layout.unit not in ("fend", "listed bin")]
_FIRST_BYTES = 2**12


class UnknownFormatError(InputError):
    """The rows are those of no contact format."""


@dataclass
class Recogniser:
    options: ReadOptions
    _last: tuple[bytes, re.Pattern[bytes], TextSource] | None = None
    """The header, the look of a row, and the reading of a file that allowed no other."""
    _proven: dict[object, bool] = field(default_factory=dict)
    _tables: dict[Path, tuple[TextSource, int]] = field(default_factory=dict)

    def __call__(self, path: Path, shown: str) -> list[Source]:
        """What a file holds: one source, or one for each cell of a container."""
        options = self.options
        with opened(path, shown) as file:
            start = file.read(_FIRST_BYTES)
            if source := self._like_last(start, path, shown):
                return [source]
            reader = next(
                (r for magic, r in CONTAINER_MARKS.items() if start.startswith(magic)), None
            )
            head = None if reader else read_head(file, start, shown)
        if options.format and (options.format in CONTAINERS) != bool(reader):
            actual = "a binary container" if reader else "text"
            raise InputError(f"{shown} is {actual}, not {options.format}. Leave --format out.")
        if head is None:
            assert reader
            module = import_module(f"hiczarr.formats.contacts.{reader[0]}")
            found = getattr(module, reader[1])(path, shown, options)
            return [replace(s, fractional=options.fractional, part=options.part) for s in found]
        source = self._text_source(path, shown, head)
        self._remember(source, head, start)
        return [source]

    def _remember(self, source: TextSource, head: Head, start: bytes) -> None:
        """Most files of a folder start alike, and judging each afresh would take seconds."""
        kinds = kinds_of(head.names)
        named = source.format == "pairs" and len(kinds) == len(source.columns)
        plain = named and not {"unknown", "mapq1", "frag1"} & set(kinds) and "name" not in kinds[1:]
        plain = plain and not source.watched and not head.complete
        numbered = source.format == "triples" and source.coordinates.scale > 1
        bare = source.format in ("bandnorm", "table") and not head.skip and not source.barcoded
        if (plain or numbered or bare) and source.separators == "\t" and head.skip < len(start):
            word, number = (rb"[^\s#]+",) * 2 if plain else (rb"[A-Za-z]\w*", rb"[\d.]+")
            fields = [word if role.startswith("chrom") else number for role in source.columns]
            self._last = start[: head.skip], re.compile(rb"\t".join(fields) + rb"\r?\n"), source

    def _like_last(self, start: bytes, path: Path, shown: str) -> Source | None:
        if self._last is None:
            return None
        header, row, source = self._last
        if not (start.startswith(header) and row.match(start, len(header))):
            return None
        if source.chromosome:
            if b"000\t" in start or b"e+" in start or is_matrix(path):  # Perhaps base pairs.
                return None
            return replace(source, path=path, shown=shown, chromosome=_chromosome(path, shown))
        lines = start[len(header) :].split(b"\n", 9)[:-1]
        names = [line.partition(b"\t")[0].decode(errors="replace") for line in lines]
        doubtful = len(set(names)) < len(names) or has_barcode(names[0])
        if source.format == "pairs" and set(names) != {"."} and doubtful:
            return None
        return replace(source, path=path, shown=shown)

    def _text_source(self, path: Path, shown: str, head: Head) -> TextSource:
        options, declared = self.options, declared_sizes(head.comments)
        if not head.lines:
            return TextSource(path=path, shown=shown, format="empty", declared=declared)
        widths = [len(fields) for fields in head.rows[:5]]
        width = max(widths, key=widths.count)
        layout, kinds = _layout(head, width, path, shown, options)
        if set(roles_in(kinds[width:])) - {".", "mapq1", "mapq2", "frag1", "frag2"}:
            raise InputError(
                f"{shown}, line {head.first_line}: the rows have {width} columns, fewer than "
                f"{'the header names' if head.names else layout.name + ' needs'}: "
                f"{head.lines[0][:120]!r}."
            )
        kinds = options.with_barcode(kinds, head.names, width, shown)
        roles = roles_in(kinds)
        source = TextSource(
            path=path,
            shown=shown,
            format="custom" if options.columns else layout.name,
            coordinates=_coordinates(layout, roles, head.rows, path, options),
            declared=declared,
            columns=roles,
            part=options.part,
            fractional=options.fractional,
            named=holds_names(roles, head.names),
            separators=head.separators,
            skip=head.skip,
            first_line=head.first_line,
            chromosome=_chromosome(path, shown) if layout.unit == "bin" else None,
        )
        longer = partial(_first_rows, path, shown)
        sample = Sample(head.names, kinds, head.rows, head.complete, longer)
        source = check_columns(source, layout, sample, options, self._proven)
        return self._with_table(source, layout) if layout.unit in ("fend", "listed bin") else source

    def _with_table(self, source: TextSource, layout: Layout) -> TextSource:
        options, fends = self.options, layout.unit == "fend"
        path = options.fends if fends else options.bins or bins_beside(source.path)
        if path is None:
            raise InputError(
                f"{source.shown} holds fragment ends by number. Give their table, GATC.fends, "
                "with --fends."
                if fends
                else f"{source.shown} holds bins by number, as HiC-Pro writes them. Put its "
                "_abs.bed beside it, or name that file with --bins."
            )
        if path not in self._tables:
            self._tables[path] = open_table(path, fends=fends)
        table, size = self._tables[path]
        if size:
            size = options.best_of([size], source.shown)
            source = replace(source, coordinates=Coordinates(bin_size=size))
        return LookupSource(
            **vars(source), table=table, numbered="fragment end" if fends else "bin"
        )


def _first_rows(path: Path, shown: str, count: int) -> Table:
    with opened(path, shown) as file:
        return read_head(file, b"", shown, count).rows


def _layout(
    head: Head, width: int, path: Path, shown: str, options: ReadOptions
) -> tuple[Layout, tuple[str, ...]]:
    """The layout, and the kinds of the columns that it explains."""
    chosen = LAYOUTS[options.format] if options.format else None
    announced, named = _announced(head.comments, head.names), kinds_of(head.names)
    if options.columns:
        mapped = options.mapped(head.names, width, shown)
        return chosen or announced or LAYOUTS["table"], mapped
    layout = chosen or announced
    if set(named) >= ENDS and layout is not LAYOUTS["misha"]:
        last = head.rows[0][len(named) :]
        if layout is LAYOUTS["pairs"]:
            if len(named) == 7 and last and re.fullmatch("[A-Za-z]{2}", last[0]):
                named = (*named, "pair_type")  # Undeclared, yet it marks the duplicates.
        elif len(last) == 1 and last[0] and not head.comments:
            first = [row[0] for row in head.rows]
            if len(set(first)) == len(first):
                named = (".", *named)  # R gives row names no heading.
        return layout or LAYOUTS["table"], named
    if layout:
        shapes = [shape for shape in SHAPES if shape.layout is layout]
        as_wide = [shape for shape in shapes if len(shape.kinds) == width]
        return layout, (_best(head.rows, shapes) or as_wide or shapes)[0].kinds
    shape = _only_shape(head, shown)
    if shape.layout.unit == "bin" and (options.bins or is_matrix(path)):
        return LAYOUTS["hic-pro-matrix"], shape.kinds
    _require_named_chromosome(shape, head, path, shown)
    return shape.layout, shape.kinds


@lru_cache(maxsize=16)
def _announced(comments: str, names: tuple[str, ...]) -> Layout | None:
    text = comments + " ".join(names).lower()
    return next((x for x in LAYOUTS.values() if x.header and re.search(x.header, text)), None)


def _best(rows: Table, shapes: list[Shape]) -> list[Shape]:
    """The shapes that most rows have. A few bad rows are for the parser to report."""
    lines = ["\t".join(fields).rstrip("\t") for fields in rows]
    text, widths = "\n".join(lines), {line.count("\t") + 1 for line in lines}
    scores: dict[str, int] = {}
    longest = {}
    for shape in (shape for shape in shapes if any(map(shape.fits, widths))):
        if 2 * (score := len(shape.pattern.findall(text))) >= len(lines):
            name = shape.layout.name
            scores[name], longest[name] = max(score, scores.get(name, 0)), shape
    return [shape for name, shape in longest.items() if scores[name] == max(scores.values())]


def _candidates(head: Head, rows: int) -> list[Shape]:
    """The shapes that the first rows have and bear out, and that explain most of their columns."""
    shapes = _best(head.rows[:rows], _HEADERLESS)
    shapes = [s for s in shapes if not s.layout.implies or s.layout.implies(head.rows)]
    most = max((len(shape.kinds) for shape in shapes), default=0)
    looser = {s.layout.refines for s in shapes if s.layout.name != "bg2" or most < 10}
    shapes = [shape for shape in shapes if shape.layout.name not in looser]
    most = max((len(shape.kinds) for shape in shapes), default=0)
    return [shape for shape in shapes if len(shape.kinds) == most]


def _only_shape(head: Head, shown: str) -> Shape:
    shapes = _candidates(head, 5)
    if len(shapes) != 1:
        shapes = _candidates(head, 100)
    if not shapes:
        listed = head.lines[0].strip()[:1000]
        is_list = len(head.rows[0]) == 1 and re.search(r"\w\.\w+$|/", listed)
        remedy = (
            "give it with --file-list" if is_list else "name a --format, or map it with --columns"
        )
        raise UnknownFormatError(
            f"{shown}, line {head.first_line}: {listed[:120]!r} is not a row of any known contact "
            f"format. If it is {'a list of files' if is_list else 'a contact file'}, {remedy}."
        )
    if len(shapes) == 1 and shapes[0].layout.first is None:
        return shapes[0]
    first = _kind_of_first([fields[0] for fields in head.rows])
    if len(shapes) == 1 and shapes[0].layout.first == "serial" and first != "barcode":
        return shapes[0]
    plain = [shape for shape in shapes if shape.layout.first is None]
    told = [shape for shape in shapes if first and shape.layout.first == first]
    # Strands or a pair type say more than the look of the first column does.
    if len(resolved := plain if plain and len(plain[0].kinds) > 6 else plain + told) == 1:
        return resolved[0]
    readings = [
        f"--format {s.layout.name} (columns: {' '.join(roles_in(s.kinds))})" for s in shapes
    ]
    if len(readings) == 1:
        readings.append("--columns, if that is not what its columns hold")
    raise InputError(f"{shown} can be read in more than one way. Give {' or '.join(readings)}.")


def _require_named_chromosome(shape: Shape, head: Head, path: Path, shown: str) -> None:
    """Bin numbers with a column too many can look like chromosomes and positions."""
    named = split_chromosome(path.name)
    if named and named[1].startswith("chr") and "chrom1" in shape.kinds:
        columns = [shape.kinds.index(kind) for kind in ("chrom1", "chrom2")]
        ends = [[row[i] for i in columns] for row in head.rows if len(row) > max(columns)]
        key = split_name(named[1])[1]
        if all("".join(pair).isdecimal() for pair in ends) and any(key not in p for p in ends):
            raise InputError(
                f"{shown} is named after {named[1]}, but read as {shape.layout.name} it has rows "
                "on other chromosomes. If it starts with bin, bin and count, give --format "
                f"triples; otherwise give --format {shape.layout.name}."
            )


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
    layout: Layout, roles: tuple[str, ...], rows: Table, path: Path, options: ReadOptions
) -> Coordinates:
    if layout.unit in ("bp", "fend", "listed bin"):
        return options.positions(layout.base, roles)
    if layout.unit == "bin" and options.input_resolution != 1:
        ends = [end for row in numbers_in(rows, 0, 1) for end in row]
        too_far = max(ends, default=0) * (options.input_resolution or options.resolution)
        if too_far > MAX_LENGTH and grid_of(ends) >= MIN_BIN // 2:  # They are base pairs.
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
    if parts := split_chromosome(path.name):
        return parts[1]
    raise InputError(
        f"{shown} holds bin, bin and count, but its name gives no chromosome. Name such files "
        "CELL_chr1.txt. For HiC-Pro's bins, give their BED file with --bins; for Nagano's "
        "fragment ends, give --format adj."
    )
