"""How a case is declared, what it is given, and what it reports."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import hiczarr as api
from benchmarks.inputs import Inputs
from benchmarks.measure import Cost, hiczarr, measure

LABELS = ("--label", "label", "--folds-from", "fold")
PAGES = {"speed": "benchmarks.md", "accuracy": "accuracy.md"}


class Row(NamedTuple):
    """A timing. A case may also yield any mapping from a column's heading to its value."""

    work: str
    hiczarr: str
    beside: str = ""
    ratio: str = ""


Rows = Iterator[Row | Mapping[str, object]]


class Case(NamedTuple):
    kind: str
    title: str
    rows: Callable[["Bench"], Rows]


CASES: dict[str, Case] = {}


def _declare(kind: str) -> Callable[[str], Callable[[Any], Any]]:
    def titled(title: str) -> Callable[[Any], Any]:
        def register(rows: Any) -> Any:
            assert rows.__name__ not in CASES, f"two cases are named {rows.__name__}"
            CASES[rows.__name__] = Case(kind, title, rows)
            return rows

        return register

    return titled


speed, accuracy = _declare("speed"), _declare("accuracy")


def faster(work: str, ours: Cost, peer: str, theirs: Cost) -> Row:
    ratio = f"{theirs.seconds / ours.seconds:.1f} times faster"
    return Row(work, str(ours), f"{peer}: {theirs}", ratio)


def within(work: str, ours: Cost, other: str, theirs: Cost) -> Row:
    ratio = f"{ours.seconds / theirs.seconds:.2f} of its time"
    return Row(work, str(ours), f"{other}: {theirs}", ratio)


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    peers: Path | None
    scratch: Path
    """This case's own folder."""
    stores: Path
    """Shared by the cases of one call, and removed after it."""
    seeds: Sequence[int]

    def peer(self, name: str, *arguments: object, seconds: str = "seconds") -> Cost:
        """A peer, by its own clock: its imports and the staging of its files are left out."""
        if self.peers is None:
            raise ValueError("This case needs --peers.")
        cost = measure(self.peers, Path(__file__).parents[1] / f"peers/{name}.py", *arguments)
        return Cost(cost.json[seconds], cost.memory, cost.output)

    def new(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    def ingest(self, store: object, folder: Path, *options: object) -> Cost:
        """Time the ingest of a folder that `inputs.files` gave."""
        tables = "--genome", folder / "chrom.sizes", "--cells", folder / "cells.tsv"
        return hiczarr("ingest", store, folder / "contacts", *tables, "--no-qc", *options)

    def ingested(self, study: str, *options: object) -> Path:
        """A new store of a whole study, with no results in it: for timings."""
        store = self.new(f"{study}.zarr")
        self.ingest(store, self.inputs.files(study), *options)
        return store

    def store(self, study: str, resolution: str = "1Mb", **variant: Any) -> Path:
        """A store of `inputs.files(study, **variant)` whose results cases share: for accuracy."""
        folder = self.inputs.files(study, **variant)
        store = self.stores / f"{folder.name}-{resolution}.zarr"
        if not store.exists():
            tables = {"genome": folder / "chrom.sizes", "cells": folder / "cells.tsv"}
            api.ingest(store, folder / "contacts", resolution=resolution, no_qc=True, **tables)
        return store
