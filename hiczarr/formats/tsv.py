"""The one writer of tables for people: `--out` files, BED and BEDPE."""

from __future__ import annotations

import csv
import gzip
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from hiczarr.formats.atomic import check_out, replacing

if TYPE_CHECKING:
    from pandas import DataFrame


__all__ = ["check_out", "disarm", "rearm", "write_rows", "write_tsv"]

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]\d*\.?\d+([eE][+-]?\d+)?")

_BEST_SCORE = 1000


def write_tsv(
    path: str | os.PathLike[str], columns: Mapping[str, Iterable[Any]] | DataFrame
) -> None:
    """Write named columns, replacing any file there. A name ending in `.csv` gets commas.

    A frame's index is not written. None and NaN are left blank.
    """
    path = check_out(path)
    opener = gzip.open if path.suffix == ".gz" else open
    commas = path.name.lower().removesuffix(".gz").endswith(".csv")
    with replacing(path) as temporary, opener(temporary, "wt", encoding="utf-8", newline="") as out:
        write_rows(out, columns, delimiter="," if commas else "\t")


def write_rows(
    out: TextIO, columns: Mapping[str, Iterable[Any]] | DataFrame, delimiter: str = "\t"
) -> None:
    """Write a header and the rows to an open text stream."""
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerow(_field(name) for name in columns)
    writer.writerows(zip(*(map(_field, columns[name]) for name in columns), strict=True))


def disarm(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def rearm(text: str) -> str:
    """Undo `disarm`, so that a table written here reads back as it was."""
    return text[1:] if text.startswith("'") and disarm(text[1:]) == text else text


def _field(value: Any) -> str:
    if isinstance(value, str):
        # csv leaves a lone carriage return unquoted, and readers take it for a new row.
        return disarm(re.sub(r"\r\n?", "\n", value))
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "" if value != value else f"{value:.6g}"
    return "" if value is None else str(value)


def write_bedpe(path: Path, markers: DataFrame) -> None:
    ends = ["chrom1", "start1", "end1", "chrom2", "start2", "end2"]
    _write(path, markers, ends, strands=["strand1", "strand2"])


def write_bed(path: Path, markers: DataFrame) -> None:
    _write(path, markers, ["chrom", "start", "end"], strands=["strand"])


def _write(path: Path, markers: DataFrame, place: list[str], strands: list[str]) -> None:
    """The format's own columns, with the group as the name, and then the statistics."""
    table = markers[place].assign(
        # These formats have no quoting, so a name can hold no tab or line break.
        name=[disarm(re.sub(r"[^\S ]", " ", group)) for group in markers["group"]],
        score=np.rint(-10 * np.log10(markers["fdr"].clip(10 ** (-_BEST_SCORE / 10)))).astype(int),
        **dict.fromkeys(strands, "."),
    )
    statistics = markers.drop(columns=[*place, "group"])
    row = (
        "\t".join(
            ["{}"] * table.shape[1]
            + ["{:.4g}" if kind.kind == "f" else "{}" for kind in statistics.dtypes]
        )
        + "\n"
    )
    table = table.join(statistics)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as out:
        out.write("#" + "\t".join(table.columns) + "\n")
        out.writelines(row.format(*values) for values in table.itertuples(index=False))
