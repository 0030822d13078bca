"""Time `cooler cload pairs` on a folder of per-cell pairs, called from a pool of processes.

DATA holds contacts/*.pairs.gz and chrom.sizes. Prints one line of JSON.
"""

import argparse
import json
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from cooler.cli import cli


def load(bins: str, folder: Path, pairs: Path) -> None:
    logging.disable(logging.INFO)
    columns = ["-c1", "2", "-p1", "3", "-c2", "4", "-p2", "5"]
    files = [bins, str(pairs), str(folder / f"{pairs.name}.cool")]
    cli.main(["cload", "pairs", *columns, *files], standalone_mode=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--resolution", type=int, default=1_000_000)
    parser.add_argument("--cells", type=int, help="only the first so many")
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()

    files = sorted((args.data / "contacts").iterdir())[: args.cells]
    bins = f"{args.data / 'chrom.sizes'}:{args.resolution}"
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(args.cores) as pool:
        started = time.perf_counter()
        list(pool.map(partial(load, bins, Path(folder)), files, chunksize=4))
        seconds = time.perf_counter() - started
    print(json.dumps({"peer": "cooler cload pairs", "cells": len(files), "seconds": seconds}))


if __name__ == "__main__":
    main()
