"""Markers as BEDPE and BED, which bedtools and genome browsers read."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from hiczarr.formats.atomic import replacing
from hiczarr.formats.tsv import disarm

_BEST_SCORE = 1000


def write_bedpe(path: Path, markers: pd.DataFrame) -> None:
    ends = ["chrom1", "start1", "end1", "chrom2", "start2", "end2"]
    _write(path, markers, ends, strands=["strand1", "strand2"])


def write_bed(path: Path, markers: pd.DataFrame) -> None:
    _write(path, markers, ["chrom", "start", "end"], strands=["strand"])


def _write(path: Path, markers: pd.DataFrame, place: list[str], strands: list[str]) -> None:
    """The format's own columns, with the group as the name, and then the statistics."""
    table = markers[place].assign(
        # These formats have no quoting, so a name can hold no tab or line break.
        name=[disarm(re.sub(r"[^\S ]", " ", group)) for group in markers["group"]],
        score=np.rint(-10 * np.log10(markers["fdr"].clip(10 ** (-_BEST_SCORE / 10)))).astype(int),
        **dict.fromkeys(strands, "."),
    )
    statistics = markers.drop(columns=[*place, "group"])
    row = "\t".join(["{}"] * table.shape[1] + ["{:.4g}"] * statistics.shape[1]) + "\n"
    table = table.join(statistics)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as out:
        out.write("#" + "\t".join(table.columns) + "\n")
        out.writelines(row.format(*values) for values in table.itertuples(index=False))
