"""How files are to be read: the options, the column roles and the target bins."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import plain
from hiczarr.formats.contacts.rows import ROLES, Coordinates
from hiczarr.genome import Genome, format_size
from hiczarr.schema.ingest import Triangles

ENDS = {"chrom1", "pos1", "chrom2", "pos2"}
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

    def positions(self, base: int, roles: tuple[str, ...]) -> Coordinates:
        """Coordinates in base pairs. Those from 0, or with counts, may really be bins' starts."""
        base = base if self.base is None else self.base
        assumed = self.input_resolution != 1 and (base == 0 or "count" in roles)
        return Coordinates(base, assumed=assumed, bin_size=self.input_resolution or 0)

    def best_of(self, sizes: list[int], shown: str) -> int:
        """The coarsest of a file's bin sizes that the store's bins can be made from."""
        if usable := [size for size in sizes if size and self.resolution % size == 0]:
            return max(usable)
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
            if role not in ROLES:
                raise InputError(f"--columns: {role!r} is not one of {', '.join(ROLES)}.")
            index = _index(column or str(number), names, width, "--columns", shown)
            if roles[index] != "." or role in roles:
                raise InputError(f"--columns uses {role} or column {index + 1} twice.")
            roles[index] = role
        if missing := ENDS - set(roles):
            raise InputError(f"--columns lacks {', '.join(sorted(missing))}. Write {_EXAMPLE}.")
        if ("end1" in roles) != ("end2" in roles):
            raise InputError("--columns needs both end1 and end2, or neither.")
        return tuple(roles)

    def with_barcode(
        self, roles: tuple[str, ...], names: tuple[str, ...], width: int, shown: str
    ) -> tuple[str, ...]:
        """Roles for all `width` columns, with the cell where `--barcode-column` puts it."""
        roles = roles[:width] + (".",) * (width - len(roles))
        if self.barcode_column is None:
            return roles
        moved = ["." if role == "cell" else role for role in roles]
        if self.barcode_column.lower() != "none":
            parts = self.barcode_column.split(",")
            indexes = [_index(p.strip(), names, width, "--barcode-column", shown) for p in parts]
            if indexes != list(range(indexes[0], indexes[-1] + 1)):
                raise InputError("--barcode-column can join only neighbouring columns, in order.")
            for index in indexes:
                if moved[index] in ENDS:
                    raise InputError(f"--barcode-column: that is {moved[index]} in {shown}.")
                moved[index] = "cell"
        return tuple(moved)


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
    blacklist: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
