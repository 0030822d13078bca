"""Start-up, prediction and buckets."""

import os
import uuid
from collections.abc import Iterator

from benchmarks.bench import LABELS, Bench, Row, speed, within
from benchmarks.measure import Cost, hiczarr


def _median(*arguments: object) -> str:
    return str(Cost(sorted(hiczarr(*arguments).seconds for _ in range(5))[2], 0))


@speed("Starting up")
def startup(bench: Bench) -> Iterator[Row]:
    import hiczarr as api

    yield Row("`--help`", _median("--help"))
    store, cells = bench.new("pairs.zarr"), bench.inputs.files("ramani2017", "pairs")
    for line in (
        ["ingest", store, cells / "contacts", "--genome", "hg19", "--cells", cells / "cells.tsv"],
        ["impute", store, "--bits-only"],
        ["embed", store],
        ["classify", store, *LABELS],
    ):
        hiczarr(*line)
        yield Row(f"`{line[0]}` again, with nothing to do", _median(*line))

    for minimum in range(500):  # A run for the rule, and one for the table.
        api.qc(store, min_contacts=minimum)
        api.cells(store, cells=api.cells(store)[["cell"]].head(5).assign(note=str(minimum)))
    yield Row("`info`, a store of 1,000 runs", _median("info", store))


@speed("Labelling new cells")
def predict(bench: Bench) -> Iterator[Row]:
    atlas, model = bench.ingested("ramani2017"), bench.scratch / "model.zip"
    hiczarr("classify", atlas, *LABELS)
    hiczarr("tag", atlas, "v1")
    hiczarr("copy", f"{atlas}@v1", model)
    yield Row("The default model as a zip", f"{model.stat().st_size / 1e6:.1f} MB")
    for count in (10, None):
        query = bench.new("query.zarr")
        bench.ingest(query, bench.inputs.files("ramani2017", cells=count))
        count = len(bench.inputs.table("ramani2017", count))
        cost = hiczarr("predict", query, "--reference", model, "--out", bench.scratch / "out.tsv")
        rate = f"{count / cost.seconds:.0f} cells a second"
        yield Row(f"`predict`, {count:,} cells", str(cost), ratio=rate)


@speed("A store in a bucket")
def bucket(bench: Bench) -> Iterator[Row]:
    if "HICZARR_TEST_S3" not in os.environ:
        print("Left out: the bucket needs scripts/with-s3.")
        return
    os.environ["AWS_ENDPOINT_URL"] = os.environ["HICZARR_TEST_S3"]
    os.environ.update(AWS_ACCESS_KEY_ID="dummy-key", AWS_SECRET_ACCESS_KEY="dummy-secret")

    def job(store: object) -> Cost:
        return (
            bench.ingest(store, bench.inputs.files("ramani2017", "pairs"))
            + hiczarr("impute", store, "--method", "schicstackl")
            + hiczarr("classify", store, *LABELS, "--model", "stack")
        )

    # A new server stalls for many seconds on its first request.
    few = bench.inputs.files("ramani2017", cells=10)
    bench.ingest(f"s3://tests/{uuid.uuid4().hex}", few)
    far, near = job(f"s3://tests/{uuid.uuid4().hex}"), job(bench.new("near.zarr"))
    work = "`ingest`, `impute` and `classify --model stack` on loopback S3"
    yield within(work, far, "a folder", near)
