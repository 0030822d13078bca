"""Bulk references and liftOver chains: their accuracy on real cells, and their speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd
from liftover import ChainFile

import hiczarr
from benchmarks import measure
from benchmarks.bench import Bench, Row, Rows, accuracy, speed
from benchmarks.inputs import write_rows
from hiczarr.classifiers.metrics import reliability
from hiczarr.formats.assemblies import assembly

LINES = ("GM12878", "HAP1", "HeLa", "K562")
_CPG = "annotation/hg19.cpg.bedgraph.gz"
_PROTOCOLS: dict[str, dict[str, Any]] = {
    "as they are": {},
    "tilt +0.25": {"tilt": 0.25},
    "tilt -0.25": {"tilt": -0.25},
    "CpG bias +0.2": {"bias": (_CPG, 0.2)},
    "CpG bias -0.2": {"bias": (_CPG, -0.2)},
}


def _tracks(bench: Bench) -> dict[str, Path]:
    files = sorted((bench.inputs.data / "bulk/compartments").iterdir())
    return {file.name.partition(".")[0]: file for file in files}


def _reference(bench: Bench, files: Any) -> Any:
    return hiczarr.reference(bench.scratch / "references.zarr", files, genome="hg19")


def _predicted(store: Path, model: Any, **options: Any) -> pd.DataFrame:
    frame = hiczarr.predict(store, reference=model, **options).predictions
    label = hiczarr.cells(store)["label"].reindex(frame.index)
    return frame.assign(label=label, known=label.isin(model.card.classes))


def _measures(frames: Sequence[pd.DataFrame]) -> dict[str, object]:
    """Means over the frames. Each type counts equally, except in the calibration error."""

    def of(frame: pd.DataFrame) -> dict[str, float]:
        known, others = frame[frame.known], frame[~frame.known]
        right, probability = known.best == known.label, known.probability.fillna(0)
        return {
            "balanced accuracy": right.groupby(known.label).mean().mean(),
            "named": (known.predicted == known.label).groupby(known.label).mean().mean(),
            "calibration error": reliability(probability.to_numpy(), right.to_numpy()).error,
            "other types `unknown`": (others.predicted == "unknown")
            .groupby(others.label)
            .mean()
            .mean(),
        }

    means = pd.DataFrame(map(of, frames)).mean()
    return {name: "" if np.isnan(value) else value for name, value in means.items()}


@accuracy("Bulk references")
def bulk_references(bench: Bench) -> Rows:
    tracks, whole = _tracks(bench), [bench.store("ramani2017")]
    thinned = [bench.store("ramani2017", depth=2000, seed=seed) for seed in bench.seeds]
    maps = bench.inputs.data / "bulk/maps"
    cases = [
        ("the 4 lines' tracks", "all", [[tracks[name] for name in LINES]], whole),
        ("10 tracks", "all", [tracks.values()], whole),
        ("10 tracks", "2,000", [tracks.values()], thinned),
        *(
            (f"9 tracks, without {name}", "all", [{*tracks.values()} - {tracks[name]}], whole)
            for name in LINES
        ),
        ("maps of GM12878, HMEC and H1", "all", [maps], whole),
        ("those maps and 3 lines' tracks", "all", [[maps, *map(tracks.get, LINES[1:])]], whole),
    ]
    for name, contacts, references, stores in cases:
        models = [_reference(bench, files) for files in references]
        for alone in (False, True):
            frames = [_predicted(s, model, cell_by_cell=alone) for model in models for s in stores]
            judged = "alone" if alone else "together"
            yield {"reference": name, "contacts": contacts, "judged": judged} | _measures(frames)


@accuracy("Maps pooled from other cells")
def pooled_references(bench: Bench) -> Rows:
    """Each fold's cells, at 10,000 contacts, against maps of the other folds' cells."""
    table, ends = bench.inputs.table("lee2019"), ["chrom1", "pos1", "chrom2", "pos2"]
    parts: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for key, (_, rows) in zip(
        table[["fold", "label"]].itertuples(index=False),
        bench.inputs.contacts("lee2019"),
        strict=True,
    ):
        parts.setdefault(tuple(key), []).append(rows)
    for fold, label in parts:
        (bench.scratch / fold).mkdir(exist_ok=True)
        pooled = pd.concat(parts[fold, label]).groupby(ends, observed=True, as_index=False).sum()
        write_rows(pooled, bench.scratch / fold / f"{label}.txt")
    folds = sorted(set(table.fold))
    models = {f: _reference(bench, [bench.scratch / g for g in folds if g != f]) for f in folds}
    for name, protocol in _PROTOCOLS.items():
        stores = [bench.store("lee2019", depth=10_000, seed=s, **protocol) for s in bench.seeds]
        frames = [
            pd.concat(_predicted(store, models[fold], where=f"fold={fold}") for fold in folds)
            for store in stores
        ]
        measures = _measures(frames)
        del measures["other types `unknown`"]
        yield {"cells": name} | measures


def _lifted_to_hg38(bench: Bench) -> Path:
    """The read pairs of ramani2017_pairs, each end lifted by itself."""

    def write(folder: Path) -> None:
        chain = ChainFile(str(bench.inputs.data / "annotation/hg19ToHg38.over.chain.gz"))
        names = {chromosome.name for chromosome in assembly("hg38").chromosomes}
        for cell, rows in bench.inputs.contacts("ramani2017_pairs"):
            ends = (map(chain.query, rows[f"chrom{e}"], rows[f"pos{e}"]) for e in "12")
            pairs = [(*a[0][:2], *b[0][:2]) for a, b in zip(*ends, strict=True) if a and b]
            lifted = pd.DataFrame(pairs, columns=["chrom1", "pos1", "chrom2", "pos2"])
            lifted = lifted[lifted.chrom1.isin(names) & lifted.chrom2.isin(names)]
            write_rows(lifted, folder / f"{cell}.txt")

    return bench.inputs.once(f"ramani2017_pairs-hg38-{bench.inputs.most_cells}", write)


@accuracy("Another assembly")
def another_assembly(bench: Bench) -> Rows:
    table, atlas = bench.inputs.table("ramani2017_pairs"), bench.store("ramani2017")
    others = ~hiczarr.cells(atlas)["cell"].isin(table.cell).to_numpy()
    models = {
        "the default, of the other cells": hiczarr.classify(atlas, label="label", where=others),
        "10 tracks": _reference(bench, _tracks(bench).values()),
    }
    chains = sorted((bench.inputs.data / "annotation").glob("*.over.chain.gz"))
    for resolution in ("1Mb", "100kb"):
        store, lifted = bench.store("ramani2017_pairs", resolution), bench.new("hg38.zarr")
        options = {"resolution": resolution, "cells": table, "no_qc": True}
        hiczarr.ingest(lifted, _lifted_to_hg38(bench), genome="hg38", **options)
        for name, model in models.items():
            frames = {"hg19": _predicted(store, model)} | {
                f"hg38, `{c.name.partition('.')[0]}`": _predicted(lifted, model, chain=c)
                for c in chains
            }
            named = {where: np.mean(f.predicted == f.label) for where, f in frames.items()}
            yield {"model": name, "bins": resolution} | named


@speed("Bulk references")
def bulk_speed(bench: Bench) -> Rows:
    small = bench.inputs.most_cells is not None

    def many_tracks(folder: Path) -> None:
        """Each published track ten times, with noise of its own."""
        random = np.random.default_rng(0)
        for name, path in _tracks(bench).items():
            track = pd.read_csv(path, sep="\t", names=["chrom", "start", "end", "value"])
            for copy in range(10):
                noise = random.normal(0, track.value.std(), len(track) // 20 + 1).repeat(20)
                values = (track.value + noise[: len(track)] / 2).round(5)
                write_rows(track.assign(value=values), folder / f"{name}-{copy}.bedgraph.gz")

    def large_map(folder: Path) -> None:
        """GM12878's counts in 1 Mb bins, shared at random among bins of 10 kb."""
        source, random = (
            cooler.Cooler(str(bench.inputs.data / "bulk/maps/GM12878.cool")),
            np.random.default_rng(0),
        )
        bins, pixels = cooler.binnify(source.chromsizes, 10_000), source.pixels()[:]
        firsts = np.append(np.flatnonzero(bins.start % 10**6 == 0), len(bins))

        def chunks() -> Any:
            for row, found in pixels.groupby("bin1_id"):
                if small and row % 50:
                    continue
                counts = np.minimum(found["count"], 200)
                share = np.repeat(found["count"] / counts, counts).to_numpy()
                ends = np.repeat(found[["bin1_id", "bin2_id"]].to_numpy(), counts, axis=0)
                ends = np.sort(random.integers(firsts[ends], firsts[ends + 1]), axis=1)
                keys, places = np.unique(ends @ [len(bins), 1], return_inverse=True)
                totals = np.bincount(places, share).round().astype(np.int32)
                yield {"bin1_id": keys // len(bins), "bin2_id": keys % len(bins), "count": totals}

        options = {"ordered": True, "dupcheck": False, "h5opts": {"compression_opts": 1}}
        cooler.create_cooler(str(folder / "GM12878.cool"), bins, chunks(), **options)

    tracks, store = bench.inputs.once("100-tracks", many_tracks), bench.new("tracks.zarr")
    cost = measure.hiczarr("reference", store, tracks, "--genome", "hg19")
    yield Row("`reference` of 100 tracks at 100 kb and 500 kb", str(cost))
    cells = bench.ingested("ramani2017")
    cost, count = measure.hiczarr("predict", cells, "--reference", store), len(hiczarr.cells(cells))
    rate = f"{count / cost.seconds:,.0f} cells a second"
    yield Row(f"`predict` of `ramani2017`, {count:,} cells, against them", str(cost), ratio=rate)

    path = bench.inputs.once(f"large-map-{small}", large_map) / "GM12878.cool"
    other, info = bench.inputs.data / "bulk/maps/HMEC.cool", cooler.Cooler(str(path)).info
    cost = measure.hiczarr("reference", bench.new("maps.zarr"), path, other, "--memory", "800MB")
    size = f"{info['sum'] / 1e9:.1f} billion contacts in {info['nnz'] / 1e6:.0f} million pixels"
    yield Row(f"`reference --memory 800MB` with a map of {size} of 10 kb", str(cost))
