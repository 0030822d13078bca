"""How files are to be read: the user's options, and the bins and filters that rows must meet."""

import re
from dataclasses import dataclass
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import plain
from hiczarr.formats.contacts.rows import READ, ROLES, Coordinates, Part
from hiczarr.genome import Genome, format_size
from hiczarr.schema.ingest import RowFilters, Triangles

ENDS = {"chrom1", "pos1", "chrom2", "pos2"}
PART_MARKS = ":_|#/;=@. "
"""Where `--barcode-part` cuts a read's name."""
PIECE = re.compile(f"(?:^|(?<=[{PART_MARKS}]))[^{PART_MARKS}]*")
_MAPPABLE = ROLES[:READ]
_NO_FILTERS = RowFilters()
_EXAMPLE = "--columns chrom1=2,pos1=3,chrom2=4,pos2=5"


@dataclass(frozen=True)
class ReadOptions:
    resolution: int
    """The store's."""
    format: str | None = None
    columns: str | None = None
    barcode_column: str | None = None
    base: int | None = None
    input_resolution: int | None = None
    fends: Path | None = None
    bins: Path | None = None
    part: Part | None = None
    min_mapq: int = 1
    fractional: bool = False
    """A bulk map: counts may be balanced values, and bins need not divide the resolution."""

    def positions(self, base: int, roles: tuple[str, ...]) -> Coordinates:
        """Coordinates in base pairs. Those from 0, or with counts, may really be bins' starts."""
        base = base if self.base is None else self.base
        assumed = self.input_resolution != 1 and (base == 0 or "count" in roles)
        return Coordinates(base, assumed=assumed, bin_size=self.input_resolution or 0)

    def best_of(self, sizes: list[int], shown: str) -> int:
        """The coarsest of a file's bin sizes that the store's bins can be made from."""
        if usable := [size for size in sizes if size and self.resolution % size == 0]:
            return max(usable)
        if self.fractional and any(sizes):
            return min(filter(None, sizes), key=lambda size: abs(size - self.resolution))
        raise InputError(
            f"{shown} has bins of {', '.join(map(format_size, sorted(sizes)))}, which do not "
            f"add up to {format_size(self.resolution)}. Use a --resolution that is a multiple."
        )

    def mapped(self, names: tuple[str, ...], width: int, shown: str) -> tuple[str, ...]:
        """The roles that `--columns` gives: `role=column` pairs, or a role for each column."""
        assert self.columns is not None
        roles = ["."] * width
        for number, entry in enumerate(self.columns.split(","), 1):
            role, _, column = (part.strip() for part in entry.partition("="))
            role = "cell" if role == "barcode" else role
            if role in (".", "") and not column:
                continue
            if role not in _MAPPABLE:
                raise InputError(f"--columns: {role!r} is not one of {', '.join(_MAPPABLE)}.")
            index = _index(column or str(number), names, width, "--columns", shown)
            if roles[index] != "." or role in roles:
                raise InputError(f"--columns uses {role} or column {index + 1} twice.")
            roles[index] = role
        if missing := ENDS - set(roles):
            raise InputError(f"--columns lacks {', '.join(sorted(missing))}. Write {_EXAMPLE}.")
        for pair in ("end", "mapq", "frag"):
            if (f"{pair}1" in roles) != (f"{pair}2" in roles):
                raise InputError(f"--columns needs both {pair}1 and {pair}2, or neither.")
        return tuple(roles)

    def with_barcode(
        self, kinds: tuple[str, ...], names: tuple[str, ...], width: int, shown: str
    ) -> tuple[str, ...]:
        """Kinds for all `width` columns, with the cell where `--barcode-column` puts it."""
        kinds = kinds[:width] + ("unknown",) * (width - len(kinds))
        if self.barcode_column is None:
            return kinds
        moved = ["." if kind.startswith("cell") else kind for kind in kinds]
        if self.barcode_column.lower() != "none":
            for column in self.barcode_column.split(","):
                index = _index(column.strip(), names, width, "--barcode-column", shown)
                if moved[index] in ENDS:
                    raise InputError(f"--barcode-column: that is {moved[index]} in {shown}.")
                moved[index] = "cell"
        return tuple(moved)


def read_part(text: str | None, column: str | None) -> Part | None:
    """What `--barcode-part` says."""
    if text is None:
        return None
    if column is None or column.lower() == "none" or "," in column:
        raise InputError("--barcode-part needs one --barcode-column to take the part from.")
    pieces = text.replace(" ", "").split(",")
    numbers = [int(piece) if re.fullmatch(r"-?\d{1,3}", piece) else 0 for piece in pieces]
    if 0 in numbers or numbers != list(range(numbers[0], numbers[-1] + 1)):
        raise InputError(
            f"--barcode-part {text} must be a number from 1, or from -1 to count from the end, "
            "or neighbouring numbers in order, as in 2,3."
        )
    return numbers[0], numbers[-1]


def part_of(name: str, part: Part) -> str:
    """Some neighbouring pieces of a name.

    >>> part_of("AAC:GT_7:x", (1, 2)), part_of("AAC:GT_7:x", (-1, -1)), part_of("a", (2, 2))
    ('AAC:GT', 'x', '')
    """
    pieces = list(PIECE.finditer(name))
    first, last = (number - 1 if number > 0 else number + len(pieces) for number in part)
    if not 0 <= first < len(pieces):
        return ""
    return name[pieces[first].start() : pieces[min(last, len(pieces) - 1)].end()]


def holds_names(roles: tuple[str, ...], names: tuple[str, ...]) -> bool:
    """Whether the cell column is headed as one of whole names, rather than of barcodes."""
    pairs = zip(roles, names, strict=False)
    return any(role == "cell" and plain(name) in ("cell", "cellname") for role, name in pairs)


def _index(column: str, names: tuple[str, ...], width: int, option: str, shown: str) -> int:
    if column in names[:width]:
        return names.index(column)
    if column.isdecimal() and 1 <= int(column[:9]) <= width:
        return int(column) - 1
    known = f": {', '.join(names)}" if names else ", counted from 1"
    raise InputError(f"{option}: {shown} has no column {column!r}. It has {width}{known}.")


@dataclass(frozen=True, eq=False)
class Target:
    genome: Genome
    resolution: int
    species: str = ""
    triangles: Triangles = "auto"
    drop_out_of_range: bool = False
    filters: RowFilters = _NO_FILTERS
