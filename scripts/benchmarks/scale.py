"""More cells, added cells and more workers."""

import heapq
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from dask.diagnostics import Profiler

import hiczarr as api
from benchmarks.bench import LABELS, Bench, Row, Rows, faster, speed, within
from benchmarks.inputs import write_rows
from benchmarks.measure import Cost, hiczarr
from hiczarr.execution import progress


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
        store, page = bench.new("deep.zarr"), bench.scratch / "deep.html"
        bench.ingest(store, deep_cells(bench, 72), "--resolution", resolution)
        options = {
            "embed": (),
            "cluster": (),
            "classify": LABELS,
            "report": ("--out", page, "--overwrite"),
        }
        return {
            verb: hiczarr(verb, store, *given, "--memory", "1GB") for verb, given in options.items()
        }

    fine, coarse = job("10kb"), job("100kb")
    for verb, cost in fine.items():
        work = f"`{verb} --memory 1GB`, 72 simulated cells of a million pairs at 10 kb"
        yield within(work, cost, "at 100 kb", coarse[verb])


@speed("Ten times the cells")
def tenfold(bench: Bench) -> Iterator[Row]:
    small, large = bench.new("few.zarr"), bench.new("many.zarr")
    few = _ingest_draws(bench, small, 1) + hiczarr("classify", small, *LABELS)
    ingest, whole = _ingest_draws(bench, large, 10), hiczarr("classify", large, *LABELS)
    yield within("26,110 cells, `ingest` and `classify`", ingest + whole, "2,611 cells", few)
    tenth = hiczarr("classify", large, *LABELS, "--where", bench.inputs.draws(1)[1])
    yield within("`classify --where`, a tenth of them", tenth, "all", whole)


@speed("100,000 cells")
def atlas(bench: Bench) -> Iterator[Row]:
    store = bench.new("draws.zarr")
    ingest = _ingest_draws(bench, store, 39)
    default = ingest + hiczarr("classify", store, *LABELS) + hiczarr("cluster", store)
    stack = ingest + hiczarr("impute", store, "--method", "schicstackl", "--bits-only")
    stack += hiczarr("classify", store, *LABELS, "--model", "stack")
    yield Row("101,829 cells, `ingest` to `classify --model stack`, bits only", str(stack))
    yield within(
        "101,829 cells, `ingest` to default `classify` and `cluster`", default, "stack", stack
    )


@speed("Adding cells")
def incremental(bench: Bench) -> Iterator[Row]:
    draws, _ = bench.inputs.draws(11)
    grown, fresh, methods = (
        bench.new("grown.zarr"),
        bench.new("fresh.zarr"),
        ("pca", "kpca", "multiview"),
    )
    for store, inputs in (grown, draws[1:]), (fresh, draws):
        hiczarr("ingest", store, *inputs, "--genome", "hg19", "--no-qc")
    for method in methods:
        hiczarr("embed", grown, "--method", method)
    hiczarr("ingest", grown, draws[0])
    for method in methods:
        update, anew = (hiczarr("embed", store, "--method", method) for store in (grown, fresh))
        work = f"10% more cells, to 28,721: `embed --method {method}` with any imputation"
        yield within(work, update, "from scratch", anew)


@speed("Many ingests")
def batches(bench: Bench) -> Iterator[Row]:
    files = sorted((bench.inputs.files("ramani2017", cells=400) / "contacts").iterdir())

    def impute(ingests: int) -> Cost:
        store = bench.new("batches.zarr")
        for part in np.array_split(np.array(files), min(ingests, len(files))):
            api.ingest(store, list(part), genome="hg19", no_qc=True)
        return hiczarr("impute", store)

    yield within("`impute`, 400 cells from 200 ingests", impute(200), "from one", impute(1))


@speed("The critical path")
def critical_path(bench: Bench) -> Rows:
    """How busy 64 workers could be, from the tasks' times here. It leaves out moving data."""
    store = bench.new("draws.zarr")
    _ingest_draws(bench, store, 39)
    for work, method in ("`impute` and `embed --method pca`", "pca"), ("`embed`", "multiview"):
        stages, outside = _task_times(partial(api.embed, store, method=method))
        total, path = sum(map(sum, stages)), sum(_makespan(tasks, 64) for tasks in stages)
        yield {
            "work, 101,829 cells": work,
            "tasks": f"{sum(map(len, stages)):,} in {total:.0f} s",
            "critical path": f"{path:.1f} s",
            "64 workers busy": f"{total / (64 * path):.0%}",
            "counting the command's work between stages": f"{total / (64 * (path + outside)):.0%}",
        }


def _task_times(work: Callable[[], object]) -> tuple[list[list[float]], float]:
    """The seconds of each stage's tasks, and the seconds that pass outside all stages."""
    stages, inside = [], []

    @contextmanager
    def record(label: str, total: int) -> Iterator[progress.Advance]:
        with Profiler() as profiler:
            yield lambda steps: None
        tasks = sorted(profiler.results, key=lambda task: task.start_time)
        stages.append([task.end_time - task.start_time for task in tasks])
        inside.append(profiler.end_time - profiler.start_time)

    shown, started = progress.display.set(record), time.perf_counter()
    work()
    progress.display.reset(shown)
    return stages, time.perf_counter() - started - sum(inside)


def _makespan(tasks: list[float], workers: int) -> float:
    """When the last task ends, if each goes to the first worker that is free."""
    ends = [0.0] * workers
    for seconds in tasks:
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)


@speed("More workers")
def workers(bench: Bench) -> Iterator[Row]:
    from distributed import LocalCluster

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
