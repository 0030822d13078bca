"""More cells, added cells and more workers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bench import LABELS, Bench, Row, faster, speed, within
from benchmarks.inputs import write_rows
from benchmarks.measure import Cost, hiczarr


def _ingest_draws(bench: Bench, store: Path, count: int) -> Cost:
    folders, table = bench.inputs.draws(count)
    return hiczarr("ingest", store, *folders, "--genome", "hg19", "--cells", table, "--no-qc")


def deep_cells(bench: Bench, cells: int, chromosomes: slice = slice(23)) -> Path:
    """Simulated human cells of three types, as deep as a million pairs over the whole genome."""
    every = bench.inputs.sizes("lee2019").iloc[:23]
    sizes, cells = every.iloc[chromosomes], min(cells, bench.inputs.most_cells or cells)
    names, lengths, pairs = sizes.index, sizes.to_numpy(), int(1e6 * sizes.sum() / every.sum())

    def write(folder: Path) -> None:
        random = np.random.default_rng(0)
        (folder / "contacts").mkdir()
        for cell in range(cells):
            chromosome = random.choice(len(names), 3 * pairs, p=lengths / lengths.sum())
            start = random.integers(lengths[chromosome])
            end = start + (10 ** random.uniform(3, 8, len(start))).astype(int)
            period = 1e6 * (1 + cell % 3 / 3)
            alike = np.sin(start / period) * np.sin(end / period) > random.uniform(-3, 1, len(end))
            kept = np.flatnonzero(alike & (end < lengths[chromosome]))[:pairs]
            side = pd.Categorical.from_codes(chromosome[kept], names)
            rows = pd.DataFrame({"a": side, "start": start[kept], "b": side, "end": end[kept]})
            write_rows(rows, folder / f"contacts/cell{cell}.txt.gz")
        table = [(f"cell{n}", f"type{n % 3}", n // 3 % 4) for n in range(cells)]
        pd.DataFrame(table, columns=["cell", "label", "fold"]).to_csv(
            folder / "cells.tsv", sep="\t", index=False
        )
        sizes.to_csv(folder / "chrom.sizes", sep="\t", header=False)

    return bench.inputs.once(f"deep-{cells}-{names[0]}-{names[-1]}", write)


@speed("Deep cells at fine resolution")
def deep(bench: Bench) -> Iterator[Row]:
    def job(resolution: str) -> dict[str, Cost]:
        store, memory = bench.new("deep.zarr"), ("--memory", "800MB")
        bench.ingest(store, deep_cells(bench, 72), "--resolution", resolution)
        options = {
            "classify": LABELS,
            "report": ("--out", bench.scratch / "deep.html", "--overwrite"),
        }
        verbs = "embed", "cluster", "classify", "report"
        return {verb: hiczarr(verb, store, *options.get(verb, ()), *memory) for verb in verbs}

    fine, coarse = job("10kb"), job("100kb")
    for verb, cost in fine.items():
        work = f"`{verb} --memory 800MB`, 72 simulated cells of a million pairs at 10 kb"
        yield within(work, cost, "at 100 kb", coarse[verb])


@speed("Ten times the cells")
def tenfold(bench: Bench) -> Iterator[Row]:
    def job(count: int) -> Cost:
        store = bench.new("draws.zarr")
        return _ingest_draws(bench, store, count) + hiczarr("classify", store, *LABELS)

    few, many = job(1), job(10)
    yield within("26,110 cells, `ingest` and `classify`", many, "2,611 cells", few)


@speed("100,000 cells")
def atlas(bench: Bench) -> Iterator[Row]:
    def job(count: int) -> Cost:
        store = bench.new("draws.zarr")
        return (
            _ingest_draws(bench, store, count)
            + hiczarr("impute", store, "--method", "schicstackl", "--bits-only")
            + hiczarr("classify", store, *LABELS, "--model", "stack")
        )

    few, many = job(1), job(39)
    work = "101,829 cells, bits only, `ingest` to `classify --model stack`"
    yield within(work, many, "2,611 cells", few)


@speed("Adding cells")
def incremental(bench: Bench) -> Iterator[Row]:
    def embed(store: Path, *options: str) -> Cost:
        imputed = hiczarr("impute", store, "--method", "schicstackl", *options)
        return imputed + hiczarr("embed", store, "--method", "kpca")

    files = sorted((bench.inputs.files("ramani2017") / "contacts").iterdir())
    draws, _ = bench.inputs.draws(11)
    for cells, inputs, options in (("2,611", files, []), ("28,721", draws, ["--bits-only"])):
        store, added = bench.new("growing.zarr"), inputs[::11]
        hiczarr("ingest", store, *sorted({*inputs} - {*added}), "--genome", "hg19", "--no-qc")
        embed(store, *options)
        hiczarr("ingest", store, *added)
        update = embed(store, *options)
        hiczarr("ingest", bench.new("growing.zarr"), *inputs, "--genome", "hg19", "--no-qc")
        work = f"10% more cells, to {cells}: `{' '.join(['impute', *options])}` and `kpca`"
        yield within(work, update, "from scratch", embed(store, *options))


@speed("More workers")
def workers(bench: Bench) -> Iterator[Row]:
    from distributed import LocalCluster

    import hiczarr as api

    def job(count: int) -> tuple[Cost, object]:
        store = bench.ingested("ramani2017")
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as cluster:
            where = ("--dask-scheduler", cluster.scheduler_address)
            cost = hiczarr("embed", store, "--method", "pca", *where)
        return Cost(cost.seconds, 0), api.open(store).embedding().scores.tobytes()

    (one, answer), (two, again) = job(1), job(2)
    row = faster("`impute` and `pca` on two distributed workers", two, "one", one)
    yield row._replace(ratio=f"{row.ratio}; {'same' if answer == again else 'OTHER'} scores")
