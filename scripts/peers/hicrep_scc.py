"""Time the hicrep package on all pairs of a few cells, and give their SCC.

COOLS is a folder with a `.cool` file for each cell at any depth below it, such as a store. Prints
one line of JSON: `scc` has each pair's mean over chromosomes, in the order of `files` taken two
at a time, and `seconds_per_pair` is the wall time with all cores at work.
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import cooler
import numpy as np
from hicrep import hicrepSCC

warnings.filterwarnings("ignore", category=FutureWarning, module="hicrep")


def scc(pad: int, distance: int, pair: tuple[Path, Path]) -> float:
    first, second = (cooler.Cooler(str(path)) for path in pair)
    by_chromosome = hicrepSCC(first, second, pad, distance, False, excludeChr={"chrY", "chrM"})
    return float(np.nan_to_num(by_chromosome).mean())


def is_complete(path: Path) -> bool:
    """hicrep refuses a cell that has an empty chromosome."""
    cool = cooler.Cooler(str(path))
    pixels = cool.pixels(join=True)[:]
    return set(cool.chromnames) - {"chrY", "chrM"} <= set(
        pixels.chrom1[pixels.chrom1 == pixels.chrom2]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cools", type=Path)
    parser.add_argument("--cells", type=int, default=8, help="so many, evenly spaced")
    parser.add_argument("--pad", type=int, default=1)
    parser.add_argument("--max-distance", type=int, default=5_000_000)
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    found = sorted(args.cools.rglob("*.cool"))
    files = list(filter(is_complete, found[:: max(1, len(found) // args.cells)][: args.cells]))
    with ProcessPoolExecutor(args.cores) as pool:
        started = time.perf_counter()
        values = list(pool.map(partial(scc, args.pad, args.max_distance), combinations(files, 2)))
        seconds = time.perf_counter() - started
    timings = {"seconds": seconds, "seconds_per_pair": seconds / len(values)}
    names = [file.name for file in files]
    print(
        json.dumps(
            {"peer": "hicrep", "cells": len(files), **timings, "files": names, "scc": values}
        )
    )


if __name__ == "__main__":
    main()
