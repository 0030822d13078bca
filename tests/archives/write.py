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


def write_annotation():
    """A track for each of two bulk types, and some genes."""
    random = np.random.default_rng(3)
    bins = [
        (name, at, min(at + 10**6, size))
        for name, size in SIZES.items()
        for at in range(0, size, 10**6)
    ]
    table, shared = pd.DataFrame(bins), random.normal(size=len(bins))
    for name in ("liver", "lung"):
        values = (shared + random.normal(size=len(bins))).round(3)
        table.assign(value=values).to_csv(f"{name}.bedgraph", sep="\t", header=False, index=False)
    genes = table.assign(name=[f"gene{number}" for number in range(len(bins))])
    genes.to_csv("genes.bed", sep="\t", header=False, index=False)


def gather(store):
    """Cells from two ingests and another store. One is replaced, and one excluded."""
    cells = pd.DataFrame({"cell": [f"c{n}" for n in range(16)], "label": ["near", "fär"] * 8})
    cells["subtype"] = cells.label + np.tile(["-1", "-1", "-2", "-2"], 4)
    Path("toy.sizes").write_text("".join(f"{name}\t{size}\n" for name, size in SIZES.items()))
    Path("gap.bed").write_text("chr1\t0\t50000\n")
    options = {"genome": "toy.sizes", "blacklist": "gap.bed", "resolution": "100kb"}
    for seed, (name, names) in enumerate(
        {"first": cells.cell[:12], "second": cells.cell[12:14], "third": cells.cell[14:]}.items()
    ):
        write_contacts(f"{name}.tsv", names, seed)
    hiczarr.ingest(store, "first.tsv", cells=cells[:12].assign(label="near"), **options)
    study = hiczarr.open(store)
    study.ingest("second.tsv")
    hiczarr.ingest("other.zarr", "third.tsv", **options | {"resolution": "50kb"})
    study.ingest("other.zarr")
    write_contacts("second.tsv", cells.cell[12:13], 9)
    study.ingest("second.tsv", replace=True)
    study.cells(
        cells=cells.assign(cell=study.cells().cell.sort_values(key=number_of).to_numpy())[:15]
    )
    study.qc(min_contacts=100, exclude="source=other", reason="another lab")
    return study


def number_of(names):
    return names.str.extract(r"(\d+)$")[0].astype(int)


def analyse(store):
    study, coarse = gather(store), {"resolution": "1Mb"}
    write_annotation()
    study.gc(drop=[study.impute(pad=2, **coarse).run.id], yes=True)
    for method in ("schicluster", "schicstackl", "bandnorm", "none"):
        study.impute(method=method, **coarse)
    study.impute(method="gaussian", max_distance="5Mb", **coarse)
    study.score(kind="compartments", **coarse)
    study.score(kind="compartments", track="liver.bedgraph", **coarse)
    study.score(kind="insulation", window="1Mb")
    study.score(kind="genes", genes="genes.bed")
    study.score(kind="cycle")
    for method in ("multiview", "pca", "kpca", "raw-pca", "decay", "hicrep-mds"):
        study.embed(method=method, components=3, **coarse)
    study.embed(method="compartments", components=3)
    study.embed(method="kpca", landmarks=8, components=3, **coarse)
    study.embed(scores=study.embedding().frame())
    models = {
        "stack": {"model": "stack"},
        "scann": {"model": "scann", "width": 8},
        "subtypes": {"sublabel": "subtype"},
        "multiview": {},
    }
    for name, options in models.items():
        study.tag(name, study.classify(label="label", folds=2, **coarse, **options).run)
    study.tag("bulk", hiczarr.reference(store, ["liver.bedgraph", "lung.bedgraph"]).run)
    for name in (*models, "bulk"):
        study.tag(f"by-{name}", study.predict(reference=f"{store}@{name}").run)
    study.embed(method="decay", components=3, **coarse)  # Asked for again.
    study.cluster(clusters=2, embedding="decay")
    study.cluster(clusters=2, embedding="decay", where="cluster=1")
    study.compare(label="label", folds=2, methods="ridge,decay")


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")
    os.environ["LOGNAME"] = "analyst"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        analyse("study.zarr")
        hiczarr.copy("study.zarr", archive)
    archive.with_suffix(".json").write_text(json.dumps(everything(archive), indent=0) + "\n")
