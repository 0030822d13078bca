"""Time bandnorm-rs and scikit-learn's PCA of its result, off the diagonal, as a sparse matrix.

DATA holds contacts/<cell>.txt, five-column binned tables. Prints one line of JSON, in which
`seconds` leaves out `reading_seconds`.
"""

import argparse
import json
import time
from pathlib import Path

import bandnorm_rs
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.decomposition import PCA


def read(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, sep="\t", names=["chrom", "binA", "other", "binB", "count"])
    rows = rows[(rows.chrom == rows.other) & ~rows.chrom.isin(["chrY", "chrM"])]
    return rows.drop(columns="other").assign(cell=path.stem)


def features(rows: pd.DataFrame) -> csr_array:
    """Cells x the pixels that any cell has."""
    rows = rows[rows.diag > 0]
    bins = int(rows.binB.max()) + 1
    pixel, _ = pd.factorize((pd.factorize(rows.chrom)[0] * bins + rows.binA) * bins + rows.binB)
    return csr_array((rows.BandNorm.to_numpy(np.float32), (pd.factorize(rows.cell)[0], pixel)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--resolution", type=int, default=1_000_000)
    parser.add_argument("--components", type=int, default=50)
    parser.add_argument("--cells", type=int, help="only the first so many")
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    files = sorted((args.data / "contacts").iterdir())[: args.cells]
    bandnorm_rs.set_num_threads(args.cores)
    started = time.perf_counter()
    rows = pd.concat(map(read, files), ignore_index=True)
    rows[["binA", "binB"]] //= args.resolution
    loaded = time.perf_counter()
    rows = bandnorm_rs.bandnorm(rows)
    PCA(args.components, random_state=0).fit_transform(features(rows))
    timings = {"seconds": time.perf_counter() - loaded, "reading_seconds": loaded - started}
    print(json.dumps({"peer": "bandnorm-rs and scikit-learn", "cells": len(files), **timings}))


if __name__ == "__main__":
    main()
