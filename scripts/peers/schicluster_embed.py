"""Time scHiCluster's `hicluster_cpu`: imputation, binarization, two-stage PCA and k-means.

DATA holds cells.tsv, chrom.sizes and contacts/<cell>_<chrom>.txt. Prints one line of JSON, in
which `seconds` is the whole call and `kmeans_seconds` the part that hiczarr's `embed` lacks.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from schicluster.schicluster import hicluster_cpu
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

kmeans_seconds = []
fit_kmeans = KMeans.fit


def timed_fit(*arguments: Any) -> KMeans:
    started = time.perf_counter()
    fitted = fit_kmeans(*arguments)
    kmeans_seconds.append(time.perf_counter() - started)
    return fitted


def stage(source: Path, target: Path) -> None:
    """The peer fails on a file of under two rows, so those get rows of no contacts."""
    rows = source.read_text() if source.exists() else ""
    if rows.count("\n") < 2:
        target.write_text(rows + "0\t0\t0\n" * 2)
    else:
        target.symlink_to(source.resolve())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cells", type=int, help="only the first so many; at least 10")
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    table = pd.read_csv(args.data / "cells.tsv", sep="\t", dtype=str)
    cells = table.iloc[: args.cells, 0]
    sizes = pd.read_csv(args.data / "chrom.sizes", sep="\t", header=None, index_col=0)[1]
    sizes = sizes.drop(["chrY", "chrM"], errors="ignore")
    KMeans.fit = timed_fit
    # Left alone, its workers' BLAS threads fight for the cores and it runs several times slower.
    os.register_at_fork(after_in_child=lambda: threadpool_limits(1))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        for name in (f"{cell}_{chromosome}.txt" for cell in cells for chromosome in sizes.index):
            stage(args.data / "contacts" / name, Path(folder, name))
        prefixes = [f"{folder}/{cell}" for cell in cells]
        lengths = {name.removeprefix("chr"): length for name, length in sizes.items()}
        started = time.perf_counter()
        hicluster_cpu(prefixes, lengths, nc=table["label"].nunique(), ncpus=args.cores)
        seconds = time.perf_counter() - started
    timings = {"seconds": seconds, "kmeans_seconds": sum(kmeans_seconds)}
    print(json.dumps({"peer": "scHiCluster", "cells": len(cells), **timings}))


if __name__ == "__main__":
    main()
