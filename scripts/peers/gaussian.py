"""Time schicluster-rs's `impute_chromosome` on every chromosome of some cells.

COOLS is a folder with a `.cool` file for each cell at any depth below it, such as a store. They
are coarsened first, outside the timing. Prints one line of JSON, in which `seconds` is the wall
time and `kernel_seconds` what it would be if reading and writing files cost nothing.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cooler
import schicluster_rs

kernel_seconds = []
kernel = schicluster_rs._impute_inner


def timed_kernel(*arguments: Any) -> Any:
    started = time.perf_counter()
    pixels = kernel(*arguments)
    kernel_seconds.append(time.perf_counter() - started)
    return pixels


def start_worker() -> None:
    schicluster_rs.set_num_threads(1)
    schicluster_rs._impute_inner = timed_kernel


def impute(resolution: int, distance: int, folder: Path, matrix: tuple[Path, str]) -> float:
    cool, chromosome = matrix
    out = folder / f"{cool.stem}.{chromosome}.hdf"
    schicluster_rs.impute_chromosome(str(cool), chromosome, resolution, out, output_dist=distance)
    out.unlink()
    return kernel_seconds.pop()


def coarsened(cool: Path, resolution: int, folder: Path) -> Path:
    factor = resolution // cooler.Cooler(str(cool)).binsize
    if factor == 1:
        return cool
    cooler.coarsen_cooler(str(cool), str(folder / cool.name), factor, chunksize=10**7)
    return folder / cool.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cools", type=Path)
    parser.add_argument("--resolution", type=int, required=True)
    parser.add_argument("--max-distance", type=int, default=10_000_000)
    parser.add_argument("--cells", type=int, help="only the first so many")
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), sorted(args.cools.rglob("*.cool"))[: args.cells]
        cools = [coarsened(cool, args.resolution, folder) for cool in found]
        names = [c for c in cooler.Cooler(str(cools[0])).chromnames if c not in ("chrY", "chrM")]
        matrices = [(cool, chromosome) for chromosome in names for cool in cools]
        task = partial(impute, args.resolution, args.max_distance, folder)
        with ProcessPoolExecutor(args.cores, initializer=start_worker) as pool:
            started = time.perf_counter()
            in_kernel = sum(pool.map(task, matrices))
            seconds = time.perf_counter() - started
    timings = {"seconds": seconds, "kernel_seconds": in_kernel / args.cores}
    print(json.dumps({"peer": "schicluster-rs", "cells": len(cools), **timings}))


if __name__ == "__main__":
    main()
