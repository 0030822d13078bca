"""Start-up, prediction, buckets, and every command beside its Python twin."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import LABELS, Bench, Row, within
from benchmarks.measure import Cost, hiczarr, python_twin


def _median(*arguments: object) -> str:
    return str(Cost(sorted(hiczarr(*arguments).seconds for _ in range(5))[2], 0))


def startup(bench: Bench) -> Iterator[Row]:
    import hiczarr as api

    yield Row("`--help`", _median("--help"), target="0.3 s")
    store, cells = bench.new("pairs.zarr"), bench.inputs.exported("ramani2017", "pairs")
    for line in (
        ["ingest", store, cells / "contacts", "--genome", "hg19", "--cells", cells / "cells.tsv"],
        ["impute", store, "--bits-only"],
        ["embed", store],
        ["classify", store, *LABELS],
    ):
        hiczarr(*line)
        yield Row(f"`{line[0]}` again, with nothing to do", _median(*line), target="1 s")

    for minimum in range(500):  # A run for the rule, and one for the table.
        api.qc(store, min_contacts=minimum)
        api.cells(store, cells=api.cells(store)[["cell"]].head(5).assign(note=str(minimum)))
    yield Row("`info`, a store of 1,000 runs", _median("info", store), target="1 s")


def predict(bench: Bench) -> Iterator[Row]:
    atlas, model = bench.ingested("ramani2017"), bench.scratch / "model.zip"
    hiczarr("classify", atlas, *LABELS)
    hiczarr("tag", atlas, "v1")
    hiczarr("copy", f"{atlas}@v1", model)
    yield Row("The default model as a zip", f"{model.stat().st_size / 1e6:.1f} MB", target="50 MB")
    for count, target in ((10, "3 s"), (2611, "100 cells a second")):
        query = bench.new("query.zarr")
        bench.ingest(query, bench.inputs.exported("ramani2017", "binned", "--cells", str(count)))
        cost = hiczarr("predict", query, "--reference", model, "--out", bench.scratch / "out.tsv")
        rate = f"{count / cost.seconds:.0f} cells a second"
        yield Row(f"`predict`, {count:,} cells", str(cost), ratio=rate, target=target)


def bucket(bench: Bench) -> Iterator[Row]:
    if "HICZARR_TEST_S3" not in os.environ:
        print("Left out: the bucket needs scripts/with-s3.")
        return
    os.environ["AWS_ENDPOINT_URL"] = os.environ["HICZARR_TEST_S3"]
    os.environ.update(AWS_ACCESS_KEY_ID="dummy-key", AWS_SECRET_ACCESS_KEY="dummy-secret")

    def job(store: object) -> Cost:
        return (
            bench.ingest(store, bench.inputs.exported("ramani2017", "pairs"))
            + hiczarr("impute", store, "--method", "schicstackl")
            + hiczarr("classify", store, *LABELS, "--model", "stack")
        )

    # A new server stalls for many seconds on its first request.
    few = bench.inputs.exported("ramani2017", "binned", "--cells", "10")
    bench.ingest(f"s3://tests/{uuid.uuid4().hex}", few)
    far, near = job(f"s3://tests/{uuid.uuid4().hex}"), job(bench.new("near.zarr"))
    work = "`ingest`, `impute` and `classify --model stack` on loopback S3"
    yield within(work, far, "a folder", near, "2")


def twins(bench: Bench) -> Iterator[Row]:
    sizes = {
        "100 cells of `lee2019`": bench.inputs.exported("lee2019", "binned", "--cells", "100"),
        "`ramani2017`": bench.inputs.exported("ramani2017", "binned"),
    }
    for name, cells in sizes.items():
        own, twin = bench.new("cli"), bench.new("python")
        for folder in (own, twin):
            folder.mkdir()
        for (verb, arguments, options), (_, *call) in zip(
            _analysis(own, cells), _analysis(twin, cells), strict=True
        ):
            flags = [
                word
                for key, value in options.items()
                for word in (f"--{key.replace('_', '-')}", *([] if value is True else [value]))
            ]
            cost = hiczarr(verb, *arguments, *flags)
            yield within(
                f"`{verb}`, {name}", cost, "Python", python_twin(verb, *call[0], **call[1]), ""
            )


def _analysis(folder: Path, cells: Path) -> list[tuple[str, list[object], dict[str, object]]]:
    store = folder / "study.zarr"
    return [
        ("ingest", [store, cells / "contacts"], {"genome": "hg19", "cells": cells / "cells.tsv"}),
        ("qc", [store], {}),
        ("impute", [store], {}),
        ("embed", [store], {}),
        ("cluster", [store], {}),
        ("classify", [store], {"label": "label"}),
        ("predict", [store], {"reference": store}),
        ("report", [store], {"out": folder / "report.html"}),
        ("export", [store], {"to": "scool", "out": folder / "cells.scool"}),
        ("verify", [store], {"deep": True}),
        ("copy", [store, folder / "copy.zarr"], {}),
    ]
