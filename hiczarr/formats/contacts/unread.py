"""Columns that would be passed over, although they look as if they change the result."""

import re

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import NUMBER, may_count

# Shorter words may be alleles or restriction sites, and longer ones reads.
_BARCODE = re.compile(r"[ACGTN]{8,32}([-+_][ACGTN]{4,})*(-\d+)?")
_COUNT = re.compile(NUMBER)


def require_barcodes_read(roles: tuple[str, ...], rows: list[list[str]], shown: str) -> None:
    """Refuse to pool what may be many cells into one."""
    if "cell" not in roles and (unread := _unread(roles, rows, _BARCODE)):
        column = unread[0] + 1
        raise InputError(
            f"{shown}: column {column} looks like barcodes. Give --barcode-column {column} if it "
            "tells cells apart, or --barcode-column none if the file is one cell."
        )


def require_counts_read(
    roles: tuple[str, ...], names: tuple[str, ...], rows: list[list[str]], shown: str
) -> None:
    """Refuse to take each row for one contact, or for many, where a heading leaves doubt."""
    if len(names) == len(roles) - 1:
        names = ("", *names)  # R gives row names no heading.
    if len(names) != len(roles):
        return
    if "count" in roles:
        doubted = [i for i in [roles.index("count")] if not may_count(names[i])]
    else:
        doubted = [i for i in _unread(roles, rows, _COUNT) if may_count(names[i])]
    if doubted:
        others = ",".join(f"{r}={i}" for i, r in enumerate(roles, 1) if r not in (".", "count"))
        raise InputError(
            f"{shown}: its column {names[doubted[0]]!r} may or may not hold counts. If each row is "
            f"one contact, give --columns {others}; otherwise add ,count={doubted[0] + 1}."
        )


def _unread(roles: tuple[str, ...], rows: list[list[str]], look: re.Pattern[str]) -> list[int]:
    """The columns with no role in which most rows have this look."""
    return [
        i
        for i, role in enumerate(roles)
        if role == "."
        and 2 * sum(bool(look.fullmatch(row[i])) for row in rows if len(row) > i) > len(rows)
    ]
