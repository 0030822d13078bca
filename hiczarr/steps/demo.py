"""The whole job, on simulated cells."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hiczarr.errors import InputError
from hiczarr.execution.job import Scheduler

if TYPE_CHECKING:
    from hiczarr.steps.classify.result import Classification

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    store: Path
    predictions: Path
    report: Path
    classification: Classification
    hidden: int
    """How many cells had their labels withheld."""
    recovered: int
    """How many of those were given their true type."""


def demo(
    directory: str | os.PathLike[str] = "hiczarr-demo",
    *,
    model: str | None = None,
    dask_scheduler: Scheduler = None,
) -> Demo:
    """Simulate cells, ingest, impute and classify them, and write predictions and a report.

    Args:
        directory: A new or empty folder, or that of an earlier demo, whose work is then reused.
        model: The classifier, as in `classify`.
        dask_scheduler: Where the work runs.
    """
    from hiczarr.dataset.cells import Cells
    from hiczarr.formats.tables import read_rows
    from hiczarr.steps.classify import classify
    from hiczarr.steps.impute import impute
    from hiczarr.steps.ingest import ingest
    from hiczarr.steps.report import report

    directory = Path(directory).expanduser()
    inputs = _simulated(directory)
    store, predictions = directory / "study.zarr", directory / "predictions.tsv"
    sizes, table = inputs / "chrom.sizes", inputs / "cells.tsv"
    ingest(store, inputs / "contacts", genome=sizes, cells=table, dask_scheduler=dask_scheduler)
    impute(store, dask_scheduler=dask_scheduler)
    result = classify(
        store,
        label="label",
        model=model,
        out=predictions,
        overwrite=True,
        dask_scheduler=dask_scheduler,
    )
    page = directory / "report.html"
    report(store, out=page, title="Simulated cells", overwrite=True, dask_scheduler=dask_scheduler)

    truth = dict(row.fields for row in read_rows(inputs / "truth.tsv"))
    unlabelled = result.predictions.iloc[Cells.of(result.store).groups("label").get(None, [])]
    recovered = unlabelled["predicted"] == unlabelled["cell"].map(truth)
    return Demo(store, predictions, page, result, len(unlabelled), int(recovered.sum()))


def _simulated(directory: Path) -> Path:
    """The simulated inputs. Their folder appears whole, and marks the directory as a demo's."""
    from shutil import rmtree

    from hiczarr.steps.simulate import simulate

    inputs, unfinished = directory / "simulated", directory / ".simulated.partial"
    if not (inputs / "truth.tsv").is_file():
        if directory.exists() and (directory.is_file() or set(directory.iterdir()) - {unfinished}):
            raise InputError(f"{directory} holds other files. Give the demo a new folder.")
        logger.info("Simulating cells in %s.", inputs)
        rmtree(unfinished, ignore_errors=True)
        simulate(unfinished, cells=200, types=4, unlabelled=0.2)
        unfinished.rename(inputs)
    return inputs
