"""Archive a small store of the present format, and what is read from it."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hiczarr
from hiczarr.schema.store import FORMAT_VERSION
from tests.archives.reading import everything

SIZES = {"chr1": 21_500_000, "chrX": 12_000_000}


def write_contacts(path, cells, seed):
    """One barcoded file, in which the two types differ in how far their contacts reach."""
    random, rows = np.random.default_rng(seed), []
    for number, cell in enumerate(cells):
        for chrom, length in SIZES.items():
            first = random.integers(length, size=400)
            reach = random.exponential(2e6 + 3e6 * (number % 2), len(first)).astype(int)
            ends = {"pos1": first, "pos2": (first + reach) % length}
            rows.append(pd.DataFrame({"cell": cell, "chrom1": chrom, "chrom2": chrom, **ends}))
    pd.concat(rows).to_csv(path, sep="\t", index=False)


def analyse(store):
    cells = pd.DataFrame({"cell": [f"c{n}" for n in range(14)], "label": ["near", "fär"] * 7})
    Path("toy.sizes").write_text("".join(f"{name}\t{size}\n" for name, size in SIZES.items()))
    write_contacts("first.tsv", cells.cell[:12], 0)
    write_contacts("second.tsv", cells.cell[12:], 1)
    hiczarr.ingest(store, "first.tsv", genome="toy.sizes", cells=cells[:12].assign(label="near"))
    study = hiczarr.open(store)
    study.ingest("second.tsv")
    study.cells(cells=cells[:13])
    study.qc(min_contacts=100)
    study.gc(drop=[study.impute(pad=2).run.id], yes=True)
    for method in ("schicluster", "schicstackl", "bandnorm", "none"):
        study.impute(method=method)
    study.impute(method="gaussian", max_distance="5Mb")
    for method in ("multiview", "pca", "kpca", "raw-pca", "decay", "hicrep-mds"):
        study.embed(method=method, components=3)
    study.embed(method="kpca", landmarks=8, components=3)
    study.embed(scores=study.embedding().frame())
    for model, options in {"stack": {}, "scann": {"width": 8}, "multiview": {}}.items():
        study.tag(model, study.classify(label="label", model=model, folds=2, **options).run)
        study.tag(f"by-{model}", study.predict(reference=f"{store}@{model}").run)
    study.embed(method="decay", components=3)  # Asked for again.
    study.cluster(clusters=2)
    study.compare(label="label", folds=2, methods="ridge,decay")


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")
    os.environ["LOGNAME"] = "analyst"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        analyse("study.zarr")
        hiczarr.copy("study.zarr", archive)
    archive.with_suffix(".json").write_text(json.dumps(everything(archive), indent=0) + "\n")
