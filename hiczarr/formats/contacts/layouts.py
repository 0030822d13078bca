"""The text formats, as data. A new one is one entry of `LAYOUTS`."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hiczarr.errors import InputError

NUMBER = r"\+?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"
_ANY = r"[^\t\n]*"
_CHROMOSOME = r"(?:\d{1,2}|!|\*|\d?[A-Za-z][^\t\n]*)"

# What a column looks like. The roles are read; the other kinds only help to tell formats apart.
_KINDS = {
    **dict.fromkeys(("chrom1", "chrom2"), _CHROMOSOME),
    **dict.fromkeys(("pos1", "pos2", "end1", "end2", "number"), NUMBER),
    "count": rf"(?:-?{NUMBER}|\.)",
    "cell": _ANY,
    "cell:word": r"(?=[^\t\n]*[A-DF-Za-df-z])[^\t\n]*",
    "cell:dna": r"[ACGTN]{4,}(?:-\d+)?",
    "pair_type": r"[A-Za-z]{2}",
    "strand": r"[-+.]",
    "flag": r"(?:[-+.01]|16|-1|True|False)",
    "bit": r"[01]",
    "phase": r"[.01]",
    "0": "0",
    "1": "1",
    ".": _ANY,
}


@dataclass(frozen=True)
class Layout:
    name: str
    shapes: tuple[str, ...]
    """Its columns in each variant, shortest first. A last `...` allows more, which are not read."""
    base: int
    unit: Literal["bp", "bin", "genome bin", "fend"] = "bp"
    header: str | None = None
    """A pattern that finds it by its `#` lines or its column names."""
    refines: str | None = None
    """A looser layout that its rows also fit."""
    first: Literal["serial", "barcode"] | None = None
    """What its first column must look like, to be told from another of the same shape."""
    name_from: Literal["file", "folder", "both"] = "file"


_PAIR = "chrom1 pos1 chrom2 pos2"
_JUICER = "flag chrom1 pos1 number flag chrom2 pos2 number"

LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout(
            "hickit",
            (f". {_PAIR} strand strand phase phase",),
            base=1,
            header="(?m)^#chromosome:",
            refines="pairs",
        ),
        Layout(
            "pairs",
            (
                f". {_PAIR} strand strand ...",
                f". {_PAIR} strand strand pair_type ...",
                f". {_PAIR} strand strand pair_type cell:dna ...",
            ),
            base=1,
            header="(?m)^## ?pairs format|^#columns:",
        ),
        Layout("dip-c", ("chrom1 pos1 phase chrom2 pos2 phase",), base=1),
        Layout("sn-m3c", ("bit chrom1 pos1 0 bit chrom2 pos2 1",), base=0, refines="juicer-short"),
        Layout("lee", (f". {_PAIR}", f". {_PAIR} flag flag"), base=1, first="serial"),
        Layout(
            "ramani",
            ("chrom1 pos1 end1 chrom2 pos2 end2 . . . strand strand cell:dna cell:dna ...",),
            base=0,
        ),
        Layout(
            "sci-hic-matrix",
            ("pos1 pos2 count . chrom1 chrom2",),
            base=0,
            unit="genome bin",
            name_from="both",
        ),
        Layout("hic-pro", (". chrom1 pos1 strand chrom2 pos2 strand ...",), base=1),
        Layout("juicer-short", (_JUICER, f"{_JUICER} count"), base=1),
        Layout("juicer-medium", (f". {_JUICER} number number",), base=1),
        Layout("juicer-long", (f"{_JUICER} number . . number . . . .",), base=1),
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
        ),
        Layout(
            "higashi",
            (f"cell . {_PAIR} count",),
            base=0,
            header=r"\bcell_id\b",
            first="barcode",
        ),
        Layout("bandnorm", (f"{_PAIR} count",), base=0),
        Layout("snapatac2", (f"cell {_PAIR}", f"cell {_PAIR} count"), base=0, first="barcode"),
        Layout("gage-seq", (f"{_PAIR} cell:word",), base=0),
        Layout("bg2", ("chrom1 pos1 number chrom2 pos2 number count",), base=0),
        Layout("triples", ("pos1 pos2 count",), base=0, unit="bin"),
        Layout("table", (_PAIR,), base=0),
    )
}
CONTAINERS = ("cool", "mcool", "scool", "hic", "parquet")
_ALIASES = {"4dn": "pairs", "pairtools": "pairs", "binned": "bandnorm", "schicluster": "triples"}

# Column names, without case or punctuation. Among names for one role, the earlier wins.
_NAMES = {
    **{
        f"{role}{end}": [f"{name}{mark}" for name in names for mark in (end, letter)]
        for end, letter in ("1a", "2b")
        for role, names in (
            ("chrom", ("chrom", "chr", "chroms", "chrms", "chromosome")),
            ("pos", ("pos", "position", "coord", "cuts", "start", "bin", "fend")),
        )
    },
    "count": ["count", "counts", "rawcount", "ncontacts", "contacts"],
    "pair_type": ["pairtype"],
    "cell": ["cellname", "cell", "barcode", "cellbarcode", "barcode1", "cb", "cb1", "cellid"],
}
# Names of columns that hold numbers, but never counts.
_NO_COUNT = re.compile(
    r"(strands?|str|mapq|r?frags?|fragment|ends?|stop|phase|haplotype|allele|dist(ance)?|bins?"
    r"|start|read|readid|readname|name|id|index|indexlevel0|unnamed0)?[12ab]?|phase0|.*(id|idx|len|size)[12]?"
)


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

    @cached_property
    def columns(self) -> tuple[str, ...]:
        roles = (kind.partition(":")[0] for kind in self.kinds)
        return tuple(role if role in _NAMES or role in ("end1", "end2") else "." for role in roles)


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
    return not _NO_COUNT.fullmatch(plain(name))


def roles_of(names: tuple[str, ...]) -> tuple[str, ...]:
    """The role of each named column."""
    spelled, roles = [plain(name) for name in names], ["."] * len(names)
    for role, spellings in _NAMES.items():
        if name := next((name for name in spellings if name in spelled), None):
            roles[spelled.index(name)] = role
    return tuple(roles)
