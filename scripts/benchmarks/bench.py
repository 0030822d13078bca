"""What every case is given, and what it reports."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import Inputs
from benchmarks.measure import Cost, hiczarr, measure

LABELS = ("--label", "label", "--folds-from", "fold")


class Row(NamedTuple):
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""


def faster(work: str, ours: Cost, peer: str, theirs: Cost, target: str) -> Row:
    ratio = f"{theirs.seconds / ours.seconds:.1f} times faster"
    return Row(work, str(ours), f"{peer}: {theirs}", ratio, target)


def within(work: str, ours: Cost, other: str, theirs: Cost, target: str) -> Row:
    ratio = f"{ours.seconds / theirs.seconds:.2f} of its time"
    return Row(work, str(ours), f"{other}: {theirs}", ratio, target)


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    peers: Path
    scratch: Path

    def peer(self, name: str, *arguments: object, seconds: str = "seconds") -> Cost:
        """A peer, by its own clock: its imports and the staging of its files are left out."""
        cost = measure(self.peers, Path(__file__).parents[1] / f"peers/{name}.py", *arguments)
        return Cost(cost.json[seconds], cost.memory, cost.output)

    def new(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    def ingest(self, store: object, cells: Path, *options: object) -> Cost:
        files = (
            cells / "contacts",
            "--genome",
            cells / "chrom.sizes",
            "--cells",
            cells / "cells.tsv",
        )
        return hiczarr("ingest", store, *files, "--no-qc", *options)

    def ingested(self, study: str, *options: object) -> Path:
        store = self.new(f"{study}.zarr")
        self.ingest(store, self.inputs.exported(study, "binned"), *options)
        return store
