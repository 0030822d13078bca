"""The text formats, as data. A new one is one entry of `LAYOUTS`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from hiczarr.errors import InputError
from hiczarr.formats.contacts.rows import ROLES

NUMBER = r"\+?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"
DNA = r"[ACGTN]{6,32}(?:[-+_,][ACGTN]{4,})*(?:-\d+)?"
WELL = r"[A-P]\d{1,2}(?:[-+_,.][A-P]\d{1,2})*"
CELL_NAME = r"(?i:cell|nucleus|well|barcode|bc)[-_.]?\w*\d\w*"
MIN_BIN = 1000
"""Positions on a finer grid than this are taken for those of reads."""
_ANY = r"[^\t\n]*"
_CHROMOSOME = r"(?:\d{1,2}(?:[_.(][^\d\t\n][^\t\n]*)?|[!*]|\d{0,2}[A-Za-z][^\t\n]*)"

# What a column of each kind looks like. Those in `ROLES` are read. The others tell formats apart,
# and explain columns that would otherwise be `unknown` and might hold cells or counts.
_KINDS = {
    **dict.fromkeys(("chrom1", "chrom2"), _CHROMOSOME),
    **dict.fromkeys(("pos1", "pos2", "end1", "end2", "number"), NUMBER),
    **dict.fromkeys(("mapq1", "mapq2", "frag1", "frag2", "read"), NUMBER),
    **dict.fromkeys(("cell", "cell_id", "name", "unknown", "."), _ANY),
    "count": rf"(?:-?{NUMBER}|\.|[Nn]a[Nn])",
    "count:number": rf"(?:-?{NUMBER}|[Nn]a[Nn])",
    "score": rf"(?:-?{NUMBER}|\.)",
    "cell:word": r"(?=[^\t\n]*[A-DF-Za-df-z])[^\t\n]*",
    "cell:dna": r"[ACGTN]{4,}(?:-\d+)?",
    "cell:well": WELL,
    "pair_type": r"[A-Za-z]{2}",
    "strand": r"[-+.]",
    "flag": r"(?:[-+.01]|16|-1|True|False)",
    "bit": r"[01]",
    "phase": r"[.01]",
    "phases": r"[.01]{2}",
    "size": r"(?:\d{2,}|0|NA|None)",
    "fragment": r"(?:[^\t\n]*_\d+|None)",
    "alleles": r"(?:\d-\d)?",
    "0": "0",
    "1": "1",
}

Table = list[list[str]]


def numbers_in(rows: Table, *columns: int) -> list[tuple[int, ...]]:
    """These columns of the rows in which they all hold numbers."""
    found = []
    for row in rows:
        try:
            found.append(tuple(int(float(row[column])) for column in columns))
        except (ValueError, IndexError, OverflowError):
            continue
    return found


def grid_of(positions: list[int]) -> int:
    """The largest step that all positions are multiples of, counted from 0 or from 1."""
    return max(math.gcd(*positions), math.gcd(*(position - 1 for position in positions)))


def _intervals(rows: Table) -> list[tuple[int, ...]]:
    return numbers_in(rows, 1, 2) + numbers_in(rows, 4, 5)


def _ends_follow_starts(rows: Table) -> bool:
    intervals = _intervals(rows)
    return 2 * sum(start <= end for start, end in intervals) > len(intervals)


def _are_bins(rows: Table) -> bool:
    """Whether the intervals are as long as bins, and start on a grid that has room for them."""
    intervals = _intervals(rows)
    longest = max((end - start for start, end in intervals), default=0)
    grid = grid_of([start for start, _ in intervals])
    return longest + 1 >= MIN_BIN and not 0 < grid < longest and _ends_follow_starts(rows)


@dataclass(frozen=True)
class Layout:
    name: str
    shapes: tuple[str, ...]
    """The kinds of its columns in each variant, shortest first. A last `...` allows more."""
    base: int
    unit: Literal["bp", "bin", "genome bin", "listed bin", "fend"] = "bp"
    header: str | None = None
    """A pattern that finds it by its `#` lines or its column names."""
    implies: Callable[[Table], bool] | None = None
    """What its rows must satisfy, beyond the look of each column."""
    refines: str | None = None
    """A looser layout that its rows also fit."""
    first: Literal["serial", "barcode"] | None = None
    """What its first column must look like, to be told from another of the same shape."""
    name_from: Literal["file", "folder", "both"] = "file"
    uncounted: bool = False
    """A row is one contact, whatever its numbers say."""
    filtered: bool = False
    """Its pipeline has chosen the rows by MAPQ already."""


_PAIR = "chrom1 pos1 chrom2 pos2"
_INTERVALS = "chrom1 pos1 end1 chrom2 pos2 end2"
_JUICER = "flag chrom1 pos1 frag1 flag chrom2 pos2 frag2"
_HIC_PRO = "name chrom1 pos1 strand chrom2 pos2 strand"
_RAMANI = f"{_INTERVALS} . mapq1 mapq2 strand strand cell:dna cell:dna"

LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout(
            "hickit",
            (f"name {_PAIR} strand strand phase phase",),
            base=1,
            header="(?m)^#chromosome:",
            uncounted=True,
        ),
        Layout(
            "pairs",
            (
                f"name {_PAIR} strand strand ...",
                f"name {_PAIR} strand strand pair_type ...",
                f"name {_PAIR} strand strand pair_type cell:dna ...",
            ),
            base=1,
            header="(?m)^## ?pairs format|^#columns:",
            uncounted=True,
        ),
        Layout("dip-c", ("chrom1 pos1 phase chrom2 pos2 phase",), base=1, refines="stranded"),
        Layout("sn-m3c", ("bit chrom1 pos1 0 bit chrom2 pos2 1",), base=0, refines="juicer-short"),
        Layout("lee", (f"name {_PAIR}", f"name {_PAIR} flag flag"), base=1, first="serial"),
        Layout(
            "ramani",
            (f"{_RAMANI} ...", f"{_RAMANI} . . . . ...", f"{_RAMANI} . . . . . . . ..."),
            base=0,
            filtered=True,
        ),
        Layout(
            "sci-hic-matrix",
            ("pos1 pos2 count . chrom1 chrom2",),
            base=0,
            unit="genome bin",
            name_from="both",
        ),
        Layout(
            "hic-pro",
            (
                f"{_HIC_PRO} ...",
                f"{_HIC_PRO} size ...",
                f"{_HIC_PRO} size alleles ...",
                f"{_HIC_PRO} size fragment fragment ...",
                f"{_HIC_PRO} size fragment fragment mapq1 mapq2 ...",
                f"{_HIC_PRO} size fragment fragment mapq1 mapq2 alleles ...",
            ),
            base=1,
            filtered=True,
        ),
        Layout("hic-pro-matrix", ("pos1 pos2 count",), base=0, unit="listed bin"),
        Layout("juicer-short", (_JUICER, f"{_JUICER} count"), base=1),
        Layout("juicer-medium", (f"name {_JUICER} mapq1 mapq2",), base=1),
        Layout("juicer-long", (f"{_JUICER} mapq1 . . mapq2 . . name .",), base=1),
        Layout(
            "flyamer",
            ("chrom1 chrom2 pos1 pos2 flag flag",),
            base=0,
            header="chroms?1 chroms?2 ",
        ),
        Layout(
            "adj",
            ("pos1 pos2 number",),
            base=1,
            unit="fend",
            header="fend1 fend2",
            name_from="folder",
            uncounted=True,
        ),
        Layout(
            "misha",
            ("chrom1 pos1 number chrom2 pos2 number number number",),
            base=0,
            header=r" end2 \S+ intervalid$",
            implies=lambda _: False,  # Only its header tells it.
            uncounted=True,
        ),
        Layout(
            "higashi",
            (f"cell cell_id {_PAIR} count",),
            base=0,
            header=r"\bcell_id\b",
            first="barcode",
        ),
        Layout("bandnorm", (f"{_PAIR} count",), base=0),
        Layout("snapatac2", (f"cell {_PAIR}", f"cell {_PAIR} count"), base=0, first="barcode"),
        Layout(
            "gage-seq",
            (f"{_PAIR} cell:word", f"name {_PAIR} strand strand phases cell:well number"),
            base=0,
        ),
        Layout(
            "bg2",
            ("chrom1 pos1 number chrom2 pos2 number count:number ...",),
            base=0,
            implies=_are_bins,
            refines="bedpe",
        ),
        Layout(
            "bedpe",
            (
                f"{_INTERVALS} ...",
                f"{_INTERVALS} name ...",
                f"{_INTERVALS} name score ...",
                f"{_INTERVALS} name score strand strand ...",
            ),
            base=0,
            implies=_ends_follow_starts,
        ),
        Layout(
            "ncc",
            (
                "chrom1 pos1 number number number strand chrom2 pos2 number number number strand "
                "number read bit",
            ),
            base=1,
        ),
        Layout("stranded", ("chrom1 pos1 flag chrom2 pos2 flag ...",), base=1),
        Layout("triples", ("pos1 pos2 count",), base=0, unit="bin"),
        Layout("table", (_PAIR,), base=0),
    )
}
CONTAINERS = ("cool", "mcool", "scool", "hic", "parquet")
_ALIASES = {"4dn": "pairs", "pairtools": "pairs", "binned": "bandnorm", "schicluster": "triples"}

# Column names, without case or punctuation. Among names for one kind, the earlier wins.
_NAMES = {
    **{
        f"{kind}{end}": [f"{name}{mark}" for name in names for mark in (end, letter)]
        for end, letter in ("1a", "2b")
        for kind, names in (
            ("chrom", ("chrom", "chr", "chroms", "chrms", "chromosome")),
            ("pos", ("pos", "position", "coord", "cuts", "start", "bin", "fend")),
            ("mapq", ("mapq",)),
            ("frag", ("frag", "rfrag", "fragment")),
        )
    },
    "count": ["count", "counts", "rawcount", "ncontacts", "contacts"],
    "pair_type": ["pairtype"],
    "cell": ["cellname", "cell", "barcode", "cellbarcode", "barcode1", "cb", "cb1", "cellid"],
    "cell_id": ["cellid"],
    "name": ["readid", "readname", "read", "qname", "name"],
}
# Names of columns that describe a read or a bin, and so hold neither cells nor counts.
_EXPLAINED = re.compile(
    r"(strands?|str|mapq|r?frags?(id|idx|start|end)?|fragments?|ends?|stop|haplotype|alleles?|bins?"
    r"|dist(ance)?|start|chrom|chr|pos[53]?|phase\d*|(phaseprob|p)[01]{2}|pairtype|walkpair(index|type)"
    r"|sam|cigar|seq|readlen|readside|matchedbp|algn(ref|read)span|distto[53]|mismatches|rsites?"
    r"|as|xs|xa|nm|md|sa|umi|ub|duplicate|parentreadid|indexlevel0|unnamed0|intervalid|readid"
    r"|readname|barcode(?=2)|cb(?=2)|)[12ab]?"
)
_NO_COUNT = re.compile(r"(index|.*(id|idx|len|size))[12]?")


@dataclass(frozen=True)
class Shape:
    """One variant of a layout."""

    layout: Layout
    kinds: tuple[str, ...]
    open: bool

    def fits(self, width: int) -> bool:
        return width == len(self.kinds) or (self.open and width > len(self.kinds))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Matches each line of tab-joined fields that has this shape."""
        more = r"(?:\t.*)?" if self.open else ""
        return re.compile("^" + "\t".join(_KINDS[k] for k in self.kinds) + more + "$", re.M)


SHAPES = tuple(
    Shape(layout, tuple(shape.removesuffix(" ...").split()), shape.endswith("..."))
    for layout in LAYOUTS.values()
    for shape in layout.shapes
)


def format_named(name: str) -> str:
    """The format that `--format` names."""
    name = _ALIASES.get(name.lower(), name.lower())
    if name not in (*LAYOUTS, *CONTAINERS):
        raise InputError(f"--format {name} is not one of {', '.join((*LAYOUTS, *CONTAINERS))}.")
    return name


def plain(name: str) -> str:
    """A column's name without case or punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


def may_count(name: str) -> bool:
    """Whether, for all that its name says, a column could hold counts."""
    spelled = plain(name)
    named = _EXPLAINED.fullmatch(spelled) or _NO_COUNT.fullmatch(spelled)
    return not named and spelled not in _NAMES["name"]


@lru_cache(maxsize=64)
def kinds_of(names: tuple[str, ...]) -> tuple[str, ...]:
    """The kind of each named column."""
    spelled = [plain(name) for name in names]
    kinds = ["." if _EXPLAINED.fullmatch(name) else "unknown" for name in spelled]
    for kind, spellings in _NAMES.items():
        name = next((name for name in spellings if name in spelled), None)
        if name and kinds[spelled.index(name)] != "cell":
            kinds[spelled.index(name)] = kind
    return tuple(kinds)


@lru_cache(maxsize=64)
def roles_in(kinds: tuple[str, ...]) -> tuple[str, ...]:
    """What is read of columns of these kinds."""
    roles = (kind.partition(":")[0] for kind in kinds)
    return tuple(role if role in (*ROLES, "cell_id") else "." for role in roles)
