"""Score cells with scHiCluster's functions, as its commands do: one task for each `.cool` file.

LIST has a `.cool` file on each line. The scores go to OUT, a `.npy` file of cells by features.
FEATURES is the `var` of hiczarr's file as a table: it has the track, or the genes. Prints one
line of JSON with the wall time.

scHiCluster 1.3.2 sums the track over a bin's contacts, where later versions take the mean. So
`--mean` divides by its result for a track of ones. It has no `gene-score` either: the slices here
are those that later versions take.
"""

import argparse
import json
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import cooler
import numpy as np
import pandas as pd
from scipy.sparse import triu

# The modules import these, and the two functions do not use them.
_R = ("rpy2", "rpy2.rinterface_lib.embedded", "rpy2.robjects", "rpy2.robjects.packages")
for unused in (*_R, "rpy2.robjects.vectors", "xarray", "anndata", "schicluster.cool.utilities"):
    sys.modules[unused] = MagicMock()

from schicluster.compartment.call_compartment import single_chrom_compartment  # noqa: E402
from schicluster.domain.call_domain import single_chrom_calculate_insulation_score  # noqa: E402


def score(kind: str, mean: bool, features: pd.DataFrame, path: str) -> np.ndarray:
    cell, parts = cooler.Cooler(path), []
    for chromosome, rows in features.groupby("chrom", sort=False):
        matrix = cell.matrix(balance=False, sparse=True).fetch(chromosome)
        if kind == "compartments":
            sums, _ = single_chrom_compartment(matrix, rows["track"].fillna(0))
            if mean:
                sums = sums / single_chrom_compartment(matrix, rows["track"].notna() * 1.0)[0]
            parts.append(sums)
        elif kind == "insulation":
            parts.append(single_chrom_calculate_insulation_score(matrix.tocsc()))
        else:
            upper = triu(matrix).tocsr()
            bins = zip(rows.start // cell.binsize, (rows.end - 1) // cell.binsize + 1, strict=True)
            parts.append([upper[first:stop, first:stop].sum() for first, stop in bins])
    return np.concatenate(parts).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["compartments", "insulation", "genes"])
    for name in ("list", "features", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--mean", action="store_true")
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    cools = args.list.read_text().splitlines()
    task = partial(score, args.kind, args.mean, pd.read_csv(args.features, sep="\t"))
    started = time.perf_counter()
    with ProcessPoolExecutor(args.cores) as pool:
        np.save(args.out, np.array(list(pool.map(task, cools))))
    seconds = time.perf_counter() - started
    print(json.dumps({"peer": "scHiCluster", "cells": len(cools), "seconds": seconds}))


if __name__ == "__main__":
    main()
