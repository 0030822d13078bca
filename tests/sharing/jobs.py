"""The whole job as command lines, and what it leaves."""

import numpy as np

from hiczarr.dataset.counts import Counts
from hiczarr.store.store import Store


def analysis(store, cells):
    inputs = [cells / "contacts", "--genome", cells / "chrom.sizes", "--cells", cells / "cells.tsv"]
    return [
        ["ingest", store, *inputs, "--no-qc"],
        ["impute", store, "--method", "schicstackl"],
        ["embed", store, "--method", "kpca"],
        ["classify", store, "--label", "label", "--model", "stack", "--folds", "2"],
    ]


def contents(where):
    """The checksum of every file of every run, by run id."""
    store = Store.open(where)
    return {run.id: store.read(run).files for run in store.runs()}


def overwrite(path, data):
    """Also a file that is read-only."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    overwrite(path, data)


def same_cells(first, second, rows=slice(None)):
    """Whether the second store's cells have the pixels of these rows of the first."""
    pairs = zip(
        Counts.of(Store.open(first)).pixels(rows),
        Counts.of(Store.open(second)).pixels(),
        strict=True,
    )
    return all(
        np.array_equal(a.keys, b.keys) and np.array_equal(a.count, b.count) for a, b in pairs
    )
