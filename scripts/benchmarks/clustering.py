"""Clustering against the studies' own labels, and every method side by side."""

import shutil
import time
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hiczarr
from benchmarks import measure
from benchmarks.bench import LABELS, Bench, Row, Rows, accuracy, speed
from benchmarks.inputs import write_rows

_LIBRARIES = "batch=ML1,ML3"


def _clustered(cells: str, stores: Iterable[Path], **options: Any) -> dict[str, object]:
    found = [hiczarr.cluster(store, label="label", **options).description for store in stores]
    flags = " ".join(f"--{name} {value}" for name, value in options.items() if name != "where")
    return {
        "cells": cells,
        "options": flags and f"`{flags}`",
        "clusters": [len(result.sizes) for result in found],
        "ARI": [result.metrics.ari.value for result in found],
    }


def _mixed_depths(bench: Bench, seed: int) -> Path:
    table, store = bench.inputs.table("lee2019"), bench.new(f"depths-{seed}.zarr")
    shallow = set(table.sample(frac=0.5, random_state=seed).cell)
    folders = [bench.inputs.files("lee2019", depth=depth, seed=seed) for depth in (None, 50_000)]
    files = [folders[cell in shallow] / f"contacts/{cell}.txt" for cell in sorted(table.cell)]
    hiczarr.ingest(store, files, genome="hg19", cells=table, no_qc=True)
    return store


def _mixed_sexes(bench: Bench, seed: int) -> Path:
    """The donors are men. A woman's cell is imitated by twice the contacts on X."""
    source = bench.inputs.files("lee2019", cells=200, depth=50_000, seed=seed)
    folder, store = bench.new("sexes"), bench.new(f"sexes-{seed}.zarr")
    shutil.copytree(source, folder)
    for file in sorted(folder.glob("contacts/*"))[::2]:
        rows = pd.read_csv(file, sep="\t", header=None)
        rows.loc[rows[0] == "chrX", 4] *= 2
        write_rows(rows, file)
    bench.ingest(store, folder)
    return store


@accuracy("Clustering")
def clustering(bench: Bench) -> Rows:
    ramani, seeds = [bench.store("ramani2017")], bench.seeds
    yield _clustered("`ramani2017`", ramani)
    yield _clustered("`ramani2017`", ramani, clusters=4)
    yield _clustered("`ramani2017`", ramani, embedding="pca", method="kmeans", clusters=4)
    yield _clustered("`ramani2017`, libraries ML1 and ML3", ramani, where=_LIBRARIES)
    yield _clustered("`lee2019`", [bench.store("lee2019")])
    stores = (_mixed_depths(bench, seed) for seed in seeds)
    yield _clustered("`lee2019`, a random half thinned to 50,000", stores)
    stores = (bench.store("lee2019", cells=200, depth=50_000, seed=seed) for seed in seeds)
    yield _clustered("200 cells of `lee2019`, thinned to 50,000", stores)
    stores = (_mixed_sexes(bench, seed) for seed in seeds)
    yield _clustered("the same, half with twice the contacts on X", stores)
    shallow = [bench.store("lee2019", depth=5000, seed=seed) for seed in seeds]
    yield _clustered("`lee2019` thinned to 5,000", shallow)
    yield _clustered("`lee2019` thinned to 5,000", shallow, clusters=4)
    store, types = bench.store("lee2019"), sorted(set(bench.inputs.table("lee2019").label))
    alone = [hiczarr.cluster(store, where=f"label={name}").description for name in types]
    yield {"cells": "each type of `lee2019` alone", "clusters": [len(d.sizes) for d in alone]}


@accuracy("SCC beside the hicrep package")
def scc(bench: Bench) -> Rows:
    from hiczarr.dataset.cells import Cells
    from hiczarr.store.store import Store

    for study in ("ramani2017", "lee2019"):
        store = bench.store(study)
        peer, data = (
            bench.peer("hicrep_scc", store).json,
            hiczarr.embed(store, method="hicrep-mds").data,
        )
        files = [Path(f).name for b in Cells.of(Store.open(store)).batches for f in b.cells.files]
        rows = np.searchsorted(data.load("sample"), [files.index(file) for file in peer["files"]])
        ours = data.load("scc")[tuple(zip(*combinations(rows, 2), strict=True))]
        difference = f"{np.abs(ours - peer['scc']).max():.0e}"
        yield {
            "cells": f"`{study}`",
            "pairs": len(ours),
            "largest difference from `hicrep`": difference,
        }


def _compared(store: Path, **options: Any) -> Rows:
    """Every method, and the papers' two under their own protocol as well."""
    options |= {"label": "label", "folds_from": "fold"}
    papers = hiczarr.compare(store, methods="stack,scann", embed_together=True, **options)
    for row in (*papers.findings.rows, *hiczarr.compare(store, **options).findings.rows):
        yield {
            "method": f"`{row.method}`",
            "pipeline": row.pipeline,
            "accuracy": row.metrics.accuracy.value,
            "balanced accuracy": row.metrics.balanced_accuracy.value,
            "ARI": row.metrics.ari.value,
            "NMI": row.metrics.nmi.value,
        }


@accuracy("Every method on `ramani2017`")
def ramani(bench: Bench) -> Rows:
    return _compared(bench.store("ramani2017"))


@accuracy("Every method on the libraries ML1 and ML3")
def libraries(bench: Bench) -> Rows:
    return _compared(bench.store("ramani2017"), where=_LIBRARIES)


@speed("Clustering and comparing")
def compare(bench: Bench) -> Rows:
    cost = measure.hiczarr("cluster", bench.ingested("ramani2017"))
    yield Row("`cluster`, from an ingested store", str(cost))
    cost = measure.hiczarr("compare", bench.ingested("ramani2017"), *LABELS)
    yield Row("`compare`, from an ingested store", str(cost))


@speed("Clustering many cells")
def rare_types(bench: Bench) -> Rows:
    """Clusters and a layout of made-up scores, in this process: three common types and a rare."""
    from hiczarr.numerics.layout import umap_layout
    from hiczarr.schema.cluster import ClusterParameters
    from hiczarr.steps.cluster.partitions import divide

    for cells, rare in ((20_000, 40), (100_000, 100)):
        cells = 10 * bench.inputs.most_cells if bench.inputs.most_cells else cells
        types = np.where(np.arange(cells) < rare, 3, np.arange(cells) % 3)
        scores = 6 * np.eye(50)[types] + np.random.default_rng(0).normal(size=(cells, 50))
        started = time.process_time()
        labels = divide(scores, ClusterParameters()).labels
        umap_layout(scores)
        found = labels == np.bincount(labels[:rare]).argmax()
        yield {
            "cells": f"{cells:,}",
            "processor time": f"{time.process_time() - started:.0f} s",
            "clusters": labels.max() + 1,
            "rare cells in one cluster": f"{found[:rare].sum()} of {rare}",
            "other cells in it": found[rare:].sum(),
        }
