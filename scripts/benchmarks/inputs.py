"""The benchmark's input files, written once into the work folder."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

DRAW_SHARE = 0.25
_TSV = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


@dataclass(frozen=True)
class Inputs:
    data: Path
    exporter: Path
    work: Path

    def exported(self, study: str, layout: str, *options: str) -> Path:
        """A folder with contacts/, cells.tsv and chrom.sizes."""

        def export(folder: Path) -> None:
            command = [self.exporter, self.data / study, folder, "--layout", layout, *options]
            subprocess.run([sys.executable, *command], check=True)

        return self.once("".join([study, "-", layout, *options]), export)

    def draws(self, count: int) -> tuple[list[Path], Path]:
        """Folders that each hold every cell of ramani2017 thinned anew, and their cell table."""
        folders = [self.once(f"draw-{n}", self._draw) for n in range(count)]
        cells = pd.read_csv(self.data / "ramani2017/cells.tsv", sep="\t", dtype=str)
        table = self.work / f"draws-{count}.tsv"
        named = [cells.assign(cell=f"{folder.name}-" + cells.cell) for folder in folders]
        pd.concat(named).to_csv(table, sep="\t", index=False)
        return folders, table

    def once(self, name: str, write: Callable[[Path], None]) -> Path:
        folder, done = self.work / name, self.work / f"{name}.done"
        if not done.exists():
            folder.mkdir(parents=True, exist_ok=True)
            write(folder)
            done.touch()
        return folder

    def _draw(self, folder: Path) -> None:
        rows = pd.read_parquet(self.data / "ramani2017/contacts.parquet", read_dictionary=["cell"])
        random = np.random.default_rng(list(folder.name.encode()))
        rows["count"] = random.binomial(rows["count"], DRAW_SHARE)
        rows = rows[rows["count"] > 0]
        table = pa.Table.from_pandas(rows.drop(columns="cell"), preserve_index=False)
        for cell, own in rows.groupby("cell", observed=True).indices.items():
            pyarrow.csv.write_csv(table.take(own), folder / f"{folder.name}-{cell}.txt", _TSV)
