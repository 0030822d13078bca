"""The same read pairs in every text format."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from string import Formatter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from benchmarks.bench import Bench, Row, speed, within
from benchmarks.inputs import Inputs
from benchmarks.measure import Cost, hiczarr

COPIES = 20
"""Of each cell, so that start-up is a small part of the time."""
_MB = 10**6
_JUICER = "0 {c1} {q1} {f1} 16 {c2} {q2} {f2}"
_RAMANI = "mouse_{c1}|{p1}|{q1}|mouse_{c2}|{p2}|{q2}|D00584:136:HMTLJBCXX:1:1101:{i}|42|40|+|-"
FORMATS = {
    "pairs": "SRR1658581.{i}|{c1}|{q1}|{c2}|{q2}|+|-",
    "hickit": ".|{c1}|{q1}|{c2}|{q2}|+|-|0|.",
    "dip-c": "{c1},{q1},.|{c2},{q2},1",
    "sn-m3c": "1|{c1}|{p1}|0|0|{c2}|{p2}|1",
    "lee": "{i}|{c1}|{q1}|{c2}|{q2}",
    "ramani": _RAMANI + "|{cell}|GTCATAGT|HIC_mouse_{c1}_{f1}|0|HIC_mouse_{c2}_{f2}|4",
    "sci-hic-matrix": "{g1}|{g2}|1|0.0813|mouse_{c1}|mouse_{c2}",
    "hic-pro": "SRR1658581.{i}|{c1}|{q1}|+|{c2}|{q2}|-|412|HIC_{c1}_{f1}|HIC_{c2}_{f2}|42|40",
    "juicer-short": _JUICER,
    "juicer-medium": f"SRR1658581.{{i}} {_JUICER} 60 42",
    "juicer-long": f"{_JUICER} 60 50M {{s1}} 42 50M {{s2}} SRR1658581.{{i}}/1 SRR1658581.{{i}}/2",
    "flyamer": "{c1},{c2},{p1},{p2},1,0",
    "adj": "{f1}|{f2}|1",
    "higashi": "{cell}|0|{c1}|{p1}|{c2}|{p2}|1",
    "bandnorm": "{c1}|{b1}000000|{c2}|{b2}000000|1",
    "bg2": "{c1}|{p1}|{q1}|{c2}|{p2}|{q2}|1",
    "snapatac2": "AACCGGTT{cell}|{c1}|{p1}|{c2}|{p2}|.",
    "gage-seq": "mm9_{c1}|{p1}|mm9_{c2}|{p2}|A10,{cell}",
    "bedpe": "{c1}|{p1}|{q1}|{c2}|{p2}|{q2}|SRR1658581.{i}|60|+|-",
    "ncc": "{c1} {q1} {q1} {p1} {q1} + {c2} {q2} {q2} {p2} {q2} - {f1} {f1} 0",
    "stranded": "{c1}|{q1}|+|{c2}|{q2}|-",
    "triples": "{b1}|{b2}|1",
    "table": "{c1}|{p1}|{c2}|{p2}",
}
"""Of each end: `p` counts from 0, `q` from 1, `b` and `g` are bins, `f` is a fragment end, and `s`
a read's sequence."""


@speed("Text formats")
def formats(bench: Bench) -> Iterator[Row]:
    def a_million_rows(name: str) -> Cost:
        folder = bench.inputs.once(f"format-{name}", partial(_write, bench.inputs, name))
        options = ["--genome", "mm9", "--format", name, "--allow-copies", "--json"]
        cost = hiczarr("ingest", bench.new("format.zarr"), folder, *options)
        return Cost(cost.seconds / cost.json["rows_read"] * 1e6, 0)

    costs = {name: a_million_rows(name) for name in FORMATS}
    pairs = costs.pop("pairs")
    *others, second, worst = sorted(costs, key=lambda name: costs[name].seconds)
    for words, name in (
        (f"`{worst}`", worst),
        (f"`{second}`", second),
        (f"the slowest of {len(others)} other formats, `{others[-1]}`", others[-1]),
    ):
        yield within(f"A million rows of {words}", costs[name], "`pairs`", pairs)


def _write(inputs: Inputs, name: str, folder: Path) -> None:
    rows, fends = _ends(inputs, "nagano2017")
    if name == "adj":
        fends.to_csv(folder / "GATC.fends", sep="\t", index=False)
    if name == "triples":
        rows = rows[rows.c1 == rows.c2]
    (_write_libraries if "{cell}" in FORMATS[name] else _write_cells)(name, rows, folder)


def _write_cells(name: str, rows: pd.DataFrame, folder: Path) -> None:
    for cell, own in rows.groupby("cell"):
        for ending, part in own.groupby("c1") if name == "triples" else [(_MB, own)]:
            text = _text(FORMATS[name], part)
            for copy in range(COPIES):
                path = folder / f"{cell}-{copy}" / f"{cell}-{copy}_{ending}.txt.gz"
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(text)


def _write_libraries(name: str, rows: pd.DataFrame, folder: Path) -> None:
    """Two files, in which the cells are interleaved."""
    rows, barcodes = rows.sort_values(["c1", "p1"]), map("".join, product("ACGT", repeat=8))
    for copy in range(COPIES):
        own = rows.cell.map(dict(zip(rows.cell.unique(), barcodes, strict=False)))
        with (folder / f"library-{copy % 2}.txt.gz").open("ab") as file:
            file.write(_text(FORMATS[name], rows.assign(cell=own)))


def _ends(inputs: Inputs, study: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fields of every row, and the table of fragment ends."""
    cells = [rows.assign(cell=cell) for cell, rows in inputs.contacts(study)]
    table = pd.concat(cells, ignore_index=True).astype({"chrom1": str, "chrom2": str})
    sizes = inputs.sizes(study)
    bins, random = -(-sizes // _MB), np.random.default_rng(0)
    ends = [table[[f"chrom{n}", f"pos{n}"]].set_axis(["chr", "coord"], axis=1) for n in "12"]
    fends = pd.concat(ends, ignore_index=True)
    fends.insert(0, "fend", fends.index + 1)
    fields = {"cell": table.cell.astype(str), "i": random.integers(10**8, size=len(table))}
    for n, end, numbers in zip("12", ends, np.split(fends.fend.to_numpy(), 2), strict=True):
        bases = np.frombuffer(b"ACGT", "S1")[random.integers(4, size=(len(end), 50))]
        own = {"c": end.chr, "p": end.coord, "q": end.coord + 1, "b": end.coord // _MB}
        own |= {"g": end.chr.map(bins.cumsum() - bins) + own["b"], "f": numbers}
        own["s"] = bases.view("S50")[:, 0].astype(str)
        fields |= {key + n: values for key, values in own.items()}
    return pd.DataFrame(fields), fends


def _text(template: str, rows: pd.DataFrame) -> bytes:
    pieces = []
    for literal, field, _, _ in Formatter().parse(template.replace("|", "\t") + "\n"):
        pieces += [literal, pa.array(rows[field]).cast(pa.string())] if field else [literal]
    lines = pc.binary_join_element_wise(*pieces, "")
    return igzip.compress("".join(lines.to_pylist()).encode())
