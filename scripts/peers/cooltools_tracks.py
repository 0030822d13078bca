"""cooltools' first eigenvector and insulation of a pseudobulk, with its default options.

Writes a table of bins with `E1` and, given a window, `insulation` and `boundary`. Prints one line
of JSON with the wall time.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import cooler
import cooltools


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cool")
    parser.add_argument("out", type=Path)
    parser.add_argument("--window", type=int)
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    started, bulk = time.perf_counter(), cooler.Cooler(args.cool)
    table = cooltools.eigs_cis(bulk)[1][["chrom", "start", "end", "E1"]]
    if args.window:
        found = cooltools.insulation(bulk, [args.window])
        table["insulation"] = found[f"log2_insulation_score_{args.window}"]
        table["boundary"] = found[f"is_boundary_{args.window}"]
    table.to_csv(args.out, sep="\t", index=False)
    print(json.dumps({"peer": "cooltools", "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
