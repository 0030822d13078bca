"""Scores of single cells, tracks of groups, and naming clusters: speed and agreement."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import issparse

import hiczarr as api
from benchmarks.bench import Bench, Row, Rows, accuracy, faster, speed
from benchmarks.measure import Cost, hiczarr
from hiczarr.formats.tracks import read_track

_CPG, _GENES = "annotation/hg19.cpg.bedgraph.gz", "annotation/hg19.genes.bed.gz"
_MARKERS = Path(__file__).with_name("cortex_markers.gmt")
_CORTEX = {
    "Astro": "astrocyte",
    "MG": "microglia",
    "ODC": "oligodendrocyte",
    "Sst": "inhibitory neuron",
}
_SHUFFLES = 5


def _beside_schicluster(
    bench: Bench, kind: str, scored: Path, cools: dict[str, Path], *options: str
) -> tuple[Cost, float]:
    """The peer's cost for these cells, and its largest difference from hiczarr's file."""
    data = anndata.read_h5ad(scored)[list(cools)]
    listing, features, out = (bench.scratch / name for name in ("list", "var.tsv", "peer.npy"))
    listing.write_text("\n".join(map(str, cools.values())))
    data.var.to_csv(features, sep="\t")
    cost = bench.peer("schicluster_scores", kind, listing, features, out, *options)
    ours, theirs = data.X.toarray() if issparse(data.X) else data.X, np.load(out)
    return cost, float(np.nanmax(np.abs(ours - theirs)))


def _stored(store: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(store.rglob("*.cool"))}


def _imputed(bench: Bench, store: Path, cells: int) -> dict[str, Path]:
    names = api.cells(store)["cell"].tolist()[:cells]
    files = api.export(store, to="cool", cell=names, out=bench.new("imputed")).files
    return dict(zip(names, files, strict=True))


@speed("Scores")
def scores_speed(bench: Bench) -> Rows:
    """The peer scores a sample of the cells, and its time is scaled to all: it is linear."""
    data, out = bench.inputs.data, bench.scratch / "scores.h5ad"

    def row(work: str, store: Path, kind: str, cools: dict[str, Path], *options: object) -> Row:
        ours = hiczarr("score", store, "--kind", kind, *options, "--out", out, "--overwrite")
        theirs, _ = _beside_schicluster(bench, kind, out, cools)
        cells = len(api.cells(store))
        scaled = Cost(theirs.seconds * cells / len(cools), theirs.memory)
        return faster(f"{work}, {cells:,} cells", ours, f"scHiCluster, from {len(cools)}", scaled)

    store = bench.ingested("ramani2017")
    cools = dict(list(_stored(store).items())[::20][:130])
    yield row("compartments at 1 Mb", store, "compartments", cools, "--track", data / _CPG)
    store = bench.ingested("ramani2017_pairs", "--resolution", "100kb")
    cools = dict(list(_stored(store).items())[::13])
    yield row("genes at 100 kb", store, "genes", cools, "--genes", data / _GENES)
    fresh = shutil.copytree(store, bench.new("fresh.zarr"))
    streamed = hiczarr("score", fresh, "--kind", "insulation")
    api.impute(store, method="gaussian", max_distance="10Mb")
    yield row(
        "insulation of imputed cells at 100 kb", store, "insulation", _imputed(bench, store, 2)
    )
    yield Row("the same, imputing as it goes", str(streamed))


@accuracy("Scores beside other tools")
def scores_agreement(bench: Bench) -> Rows:
    data, out = bench.inputs.data, bench.scratch / "scores.h5ad"
    store = bench.ingested("ramani2017_pairs", "--resolution", "100kb")
    cools, few = dict(list(_stored(store).items())[:4]), api.cells(store)["cell"].tolist()[:4]
    for kind, options in (
        ("compartments", {"track": data / _CPG}),
        ("genes", {"genes": data / _GENES}),
    ):
        api.score(store, kind=kind, out=out, overwrite=True, **options)
        _, difference = _beside_schicluster(bench, kind, out, cools, "--mean")
        yield {"result": kind, "beside": "scHiCluster", "agreement": f"within {difference:.1g}"}
    api.score(store, kind="insulation", where=few, out=out, overwrite=True)
    exported = api.export(
        store, to="cool", where=few, imputation="gaussian", max_distance="3Mb", out=bench.new("few")
    )
    _, difference = _beside_schicluster(
        bench, "insulation", out, dict(zip(few, exported.files, strict=True))
    )
    yield {"result": "insulation", "beside": "scHiCluster", "agreement": f"within {difference:.1g}"}

    bulk, tracks, table = bench.new("bulk"), bench.new("tracks"), bench.scratch / "cooltools.tsv"
    api.export(store, to="pseudobulk", by="label", out=bulk)
    api.export(store, to="tracks", by="label", out=tracks)
    found: dict[str, list[float]] = {"compartments": [], "insulation": []}
    for cool in sorted(bulk.glob("*.cool")):
        bench.peer("cooltools_tracks", cool, table, "--window", 10**6)
        theirs = pd.read_csv(table, sep="\t").rename(columns={"E1": "compartments"})
        for kind, correlations in found.items():
            file = tracks / f"{cool.stem}.{kind}.bedgraph"
            ours = pd.read_csv(file, sep="\t", names=["chrom", "start", "end", "ours"])
            for _, rows in theirs.merge(ours).groupby("chrom"):
                correlations.append(abs(rows[kind].corr(rows["ours"])))
    for kind, correlations in found.items():
        agreement = f"r ≥ {np.nanmin(correlations):.4f} on every chromosome"
        yield {"result": f"{kind} of groups", "beside": "cooltools", "agreement": agreement}


@accuracy("Compartments beside bulk tracks")
def scores_departures(bench: Bench) -> Rows:
    data, store = bench.inputs.data, bench.store("ramani2017_pairs")
    labels = api.cells(store)["label"]
    for name, options in {
        "CpG density": {"track": data / _CPG},
        "CpG density, `--min-distance 2Mb`": {"track": data / _CPG, "min_distance": "2Mb"},
        "gene density": {"genes": data / _GENES},
        "the pooled map": {},
    }.items():
        scores = api.score(store, kind="compartments", **options)
        means = scores.frame().groupby(labels).mean().T
        files = {label: data / f"bulk/compartments/{label}.bedgraph.gz" for label in means}
        tracks = {label: read_track(file, scores.scorer.genome) for label, file in files.items()}
        bulk = pd.DataFrame({k: t.binned(10**6)[scores.scorer.bins] for k, t in tracks.items()})
        bulk = ((bulk - bulk.mean()) / bulk.std()).set_axis(means.index)
        ours, theirs = (t.sub(t.mean(axis=1, skipna=False), axis=0) for t in (means, bulk))
        yield {"track": name, **ours.corrwith(theirs).to_dict()}


@accuracy("The cell cycle")
def scores_cycle(bench: Bench) -> Rows:
    store, paper = bench.store("nagano2017_cycle"), bench.inputs.table("nagano2017_cycle")
    timing = bench.inputs.data / "annotation/mm9.es_replication.bedgraph.gz"
    ours = api.score(store, kind="cycle", track=timing).frame().loc[paper["cell"]]
    paper = paper.set_index("cell")
    yield {
        "cells": len(ours),
        "in the paper's phase": int((ours["phase"] == paper["phase"]).sum()),
        "order, rank correlation": ours["cycle_order"].corr(
            paper["order"].astype(float), "spearman"
        ),
        "replication score, r": ours["replication_score"].corr(paper["repli_score"].astype(float)),
    }


@accuracy("Naming clusters")
def scores_naming(bench: Bench) -> Rows:
    files = {"genes": bench.inputs.data / _GENES, "marker_genes": _MARKERS}
    for depth in (None, 50_000, 10_000):
        store = shutil.copytree(bench.store("lee2019", depth=depth), bench.new("cortex.zarr"))
        api.cluster(store)
        cells, out = api.cells(store), bench.new("markers")
        if cells["cluster"].nunique() < 2:  # As in a trial on few cells.
            continue
        names = api.export(store, to="markers", by="cluster", out=out, **files).names
        truth = cells.groupby("cluster")["label"].agg(lambda labels: _CORTEX[labels.mode()[0]])
        right = sum(name == truth[cluster] for cluster, name in names.items())
        named = sum(name is not None for name in names.values())
        row = {"clusters": len(names), "named rightly": right, "named wrongly": named - right}
        yield {"contacts a cell": f"{depth:,}" if depth else "all", **row, "markers": _markers(out)}
    store = shutil.copytree(bench.store("lee2019"), bench.new("cortex.zarr"))
    cells, named, markers = api.cells(store)[["cell", "label"]], 0, 0
    for seed in range(_SHUFFLES):
        shuffled = np.random.default_rng(seed).permutation(cells["label"])
        api.cells(store, cells=cells[["cell"]].assign(**{f"shuffle{seed}": shuffled}))
        out = bench.new("markers")
        names = api.export(store, to="markers", by=f"shuffle{seed}", out=out, **files).names
        named, markers = named + sum(map(bool, names.values())), markers + _markers(out)
    row = {"clusters": _SHUFFLES * len(names), "named rightly": "", "named wrongly": named}
    yield {"contacts a cell": f"all; labels shuffled {_SHUFFLES} times", **row, "markers": markers}


def _markers(folder: Path) -> int:
    files = ("markers.bedpe", "markers.bed", "compartments.tsv", "genes.tsv")
    return sum(len((folder / name).read_text().splitlines()) - 1 for name in files)
