"""The whole job as command lines, and what it leaves."""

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
