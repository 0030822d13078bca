"""The data sets, and the files derived from them: thinned, or in another layout.

A data set is a folder with `cells.tsv`, `chrom.sizes` and `contacts/`. That has a file for each
cell: 4DN pairs (`CELL.pairs.gz`), or a table of chromosome, position, chromosome, position and
count (`CELL.txt`).
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from isal import igzip

DRAW_SHARE = 0.25
_MB = 10**6
_ENDS = ["chrom1", "pos1", "chrom2", "pos2"]
_TSV = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")

Bias = tuple[str, float]
"""A bedGraph's path within the data folder, and how strongly it weighs each end of a contact."""


@dataclass(frozen=True)
class Inputs:
    data: Path
    work: Path
    most_cells: int | None = None
    """Set for a quick trial."""

    def table(self, study: str, cells: int | None = None, seed: int = 0) -> pd.DataFrame:
        """The cell table, or so many of its rows at random."""
        table = pd.read_csv(self.data / study / "cells.tsv", sep="\t", dtype=str)
        count = min(filter(None, [cells, self.most_cells, len(table)]))
        return table.sample(count, random_state=seed).sort_index()

    def sizes(self, study: str) -> pd.Series:
        return pd.read_csv(self.data / study / "chrom.sizes", sep="\t", header=None, index_col=0)[1]

    def contacts(
        self, study: str, cells: int | None = None, seed: int = 0
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each cell's name and rows: chrom1, pos1, chrom2, pos2 (from 0) and count."""
        folder, names = self.data / study / "contacts", self.sizes(study).index
        for cell in self.table(study, cells, seed).cell:
            pairs = folder / f"{cell}.pairs.gz"
            rows = _read_pairs(pairs) if pairs.exists() else _read(folder / f"{cell}.txt")
            for side in ("chrom1", "chrom2"):
                rows[side] = rows[side].cat.set_categories(names)
            yield cell, rows

    def files(
        self,
        study: str,
        layout: str | None = None,
        *,
        cells: int | None = None,
        depth: int | None = None,
        seed: int = 0,
        tilt: float = 0,
        bias: Bias | None = None,
    ) -> Path:
        """A folder like the data set's own, written once.

        Args:
            study: The data set's folder.
            layout: `binned` (five columns), `pairs`, `barcoded` (one file of pairs) or `triples`.
                Pairs made of binned counts lie at random in their bins. None is any layout.
            cells: Only so many, at random.
            depth: Thin each cell to about so many contacts.
            seed: Of the choice of cells and the thinning.
            tilt: Imitate another protocol: thinning weighs a cis contact by one plus its distance
                in Mb, to this power.
            bias: The same, weighing each end by exp(strength x the track's standard score).
        """
        if (tilt or bias) and not depth:
            raise ValueError("A tilt or a bias needs a depth to thin to.")
        cells = min(filter(None, [cells, self.most_cells]), default=None)
        if not (layout or cells or depth):
            return self.data / study

        def write(folder: Path) -> None:
            random, rows = np.random.default_rng(seed), self.contacts(study, cells, seed)
            track = bias and (_standard_scores(self.data / bias[0]), bias[1])
            if depth:
                rows = ((cell, thinned(r, depth, random, tilt, track)) for cell, r in rows)
            self.table(study, cells, seed).to_csv(folder / "cells.tsv", sep="\t", index=False)
            shutil.copy(self.data / study / "chrom.sizes", folder)
            (folder / "contacts").mkdir()
            _LAYOUTS[layout or "binned"](rows, self.sizes(study), folder / "contacts")

        weighed = bias and f"{Path(bias[0]).name}{bias[1]}"
        options = {"cells": cells, "depth": depth, "seed": seed, "tilt": tilt, "bias": weighed}
        words = [f"{name}{value}" for name, value in options.items() if value]
        return self.once("-".join([study, layout or "binned", *words]), write)

    def draws(self, count: int) -> tuple[list[Path], Path]:
        """Folders that each hold every cell of ramani2017 thinned anew, and their cell table."""
        names = [f"draw{self.most_cells or ''}-{number}" for number in range(count)]
        source = cache(lambda: list(self.contacts("ramani2017")))

        def draw(name: str) -> Path:
            def write(folder: Path) -> None:
                random = np.random.default_rng(list(name.encode()))
                for cell, rows in source():
                    kept = thinned(rows, DRAW_SHARE * rows["count"].sum(), random)
                    write_rows(kept, folder / f"{name}-{cell}.txt")

            return self.once(name, write)

        cells, table = self.table("ramani2017"), self.work / f"{names[-1]}.tsv"
        named = [cells.assign(cell=f"{name}-" + cells.cell) for name in names]
        pd.concat(named).to_csv(table, sep="\t", index=False)
        return list(map(draw, names)), table

    def once(self, name: str, write: Callable[[Path], None]) -> Path:
        """A folder of the work folder, which `write` fills unless it has before."""
        if not (folder := self.work / name).exists():
            with tempfile.TemporaryDirectory(dir=self.work) as scratch:
                (draft := Path(scratch, name)).mkdir()
                write(draft)
                if not folder.exists():
                    draft.rename(folder)
        return folder


def thinned(
    rows: pd.DataFrame,
    depth: float,
    random: np.random.Generator,
    tilt: float = 0,
    bias: tuple[pd.Series, float] | None = None,
) -> pd.DataFrame:
    """One cell's rows, with about `depth` contacts kept. See `Inputs.files`."""
    counts, weights = rows["count"].to_numpy(), np.ones(len(rows))
    if tilt:
        distances = (rows.pos2 - rows.pos1).abs().where(rows.chrom1 == rows.chrom2, 100 * _MB)
        weights *= (1 + distances.to_numpy() / _MB) ** tilt
    for side in "12" if bias else "":
        ends = pd.MultiIndex.from_arrays([rows["chrom" + side], rows["pos" + side] // _MB])
        weights *= np.exp(bias[1] * bias[0].reindex(ends).fillna(0).to_numpy())
    kept = random.binomial(counts, np.minimum(1, weights * depth / (weights * counts).sum()))
    return rows[kept > 0].assign(count=kept[kept > 0])


def write_rows(rows: pd.DataFrame, path: Path, header: str = "") -> None:
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), buffer, _TSV)
    text = header.encode() + buffer.getvalue().to_pybytes()
    path.write_bytes(igzip.compress(text, 1, mtime=0) if path.suffix == ".gz" else text)


def _standard_scores(bedgraph: Path) -> pd.Series:
    """By chromosome and megabase, clipped to 2."""
    track = pd.read_csv(bedgraph, sep="\t", names=["chrom", "start", "end", "value"])
    means = track.groupby(["chrom", (track.start + track.end) // (2 * _MB)]).value.mean()
    return ((means - means.mean()) / means.std()).clip(-2, 2)


def _read(
    path: Path, skip: int = 0, first: int = 0, names: list[str] | None = None
) -> pd.DataFrame:
    columns = {f"f{first + n}": name for n, name in enumerate(names or [*_ENDS, "count"])}
    words = pa.dictionary(pa.int32(), pa.string())
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=skip, autogenerate_column_names=True),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(
            include_columns=list(columns), column_types={f"f{first}": words, f"f{first + 2}": words}
        ),
    )
    return table.rename_columns(columns).to_pandas()


def _read_pairs(path: Path) -> pd.DataFrame:
    with igzip.open(path) as lines:
        header = len(list(takewhile(lambda line: line.startswith(b"#"), lines)))
    rows = _read(path, header, 1, _ENDS)
    return rows.assign(pos1=rows.pos1 - 1, pos2=rows.pos2 - 1, count=1)


Cells = Iterator[tuple[str, pd.DataFrame]]


def _bin_size(rows: pd.DataFrame) -> int:
    """A megabase for counts on that grid, and one base for read pairs."""
    return 1 if (rows.pos1 % _MB).any() else _MB


def _as_pairs(rows: pd.DataFrame, sizes: pd.Series, random: np.random.Generator) -> pd.DataFrame:
    reads, ends = rows.iloc[np.repeat(np.arange(len(rows)), rows["count"])], []
    for side in "12":
        start, length = reads["pos" + side], sizes.to_numpy()[reads["chrom" + side].cat.codes]
        ends.append(start + 1 + random.integers(0, np.clip(length - start, 1, _bin_size(rows))))
    cis = reads.chrom1 == reads.chrom2
    first, second = (
        pd.Categorical.from_codes(s, ["+", "-"]) for s in random.integers(0, 2, (2, len(reads)))
    )
    return pd.DataFrame(
        {
            "read": pd.Categorical.from_codes(np.zeros(len(reads), np.int8), ["."]),
            "chr1": reads.chrom1.array,
            "pos1": np.where(cis, np.minimum(*ends), ends[0]).astype(np.int32),
            "chr2": reads.chrom2.array,
            "pos2": np.where(cis, np.maximum(*ends), ends[1]).astype(np.int32),
            "strand1": first,
            "strand2": second,
        }
    )


def _pairs_header(sizes: pd.Series, more_columns: str = "") -> str:
    lines = ["## pairs format v1.0", "#shape: upper triangle"]
    lines += [f"#chromsize: {name} {length}" for name, length in sizes.items()]
    lines += [f"#columns: readID chr1 pos1 chr2 pos2 strand1 strand2{more_columns}"]
    return "\n".join(lines) + "\n"


def _write_binned(cells: Cells, sizes: pd.Series, folder: Path) -> None:
    for cell, rows in cells:
        write_rows(rows, folder / f"{cell}.txt")


def _write_pairs(cells: Cells, sizes: pd.Series, folder: Path) -> None:
    random, header = np.random.default_rng(0), _pairs_header(sizes)
    for cell, rows in cells:
        write_rows(_as_pairs(rows, sizes, random), folder / f"{cell}.pairs.gz", header)


def _write_barcoded(cells: Cells, sizes: pd.Series, folder: Path) -> None:
    random = np.random.default_rng(0)
    parts = {cell: _as_pairs(rows, sizes, random) for cell, rows in cells}
    codes = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts.values())))
    reads = pd.concat(parts.values(), ignore_index=True)
    reads["barcode"] = pd.Categorical.from_codes(codes, list(parts))
    reads = reads.sort_values(["chr1", "chr2", "pos1"])
    write_rows(reads, folder / "library.pairs.gz", _pairs_header(sizes, " barcode"))


def _write_triples(cells: Cells, sizes: pd.Series, folder: Path) -> None:
    for cell, rows in cells:
        cis = rows[rows.chrom1 == rows.chrom2]
        triples = np.column_stack([cis.pos1 // _MB, cis.pos2 // _MB, cis["count"]])
        for chromosome, at in cis.groupby("chrom1", observed=True).indices.items():
            table = pa.table(list(triples[at].T), ["bin1", "bin2", "count"])
            pyarrow.csv.write_csv(table, folder / f"{cell}_{chromosome}.txt", _TSV)


_LAYOUTS = {
    "binned": _write_binned,
    "pairs": _write_pairs,
    "barcoded": _write_barcoded,
    "triples": _write_triples,
}
