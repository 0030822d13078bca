"""More cells, added cells and more workers."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import LABELS, Bench, Row, faster, speed, within
from benchmarks.measure import Cost, hiczarr


def _ingest_draws(bench: Bench, store: Path, count: int) -> Cost:
    folders, table = bench.inputs.draws(count)
    return hiczarr("ingest", store, *folders, "--genome", "hg19", "--cells", table, "--no-qc")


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
