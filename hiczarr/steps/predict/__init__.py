"""Give a store's cells their types from a model in another store."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.schema.predict import PredictParameters
from hiczarr.schema.store import MODEL_STEPS, SOURCE_STEPS, Recipe
from hiczarr.steps.classify.protocol import StoredModel, method
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.predict.result import Prediction
from hiczarr.steps.reference.result import BulkReference
from hiczarr.store.store import Store
from hiczarr.text import listed

logger = logging.getLogger(__name__)


def predict(
    store: Where,
    *,
    reference: Where | Classification | BulkReference,
    out: str | os.PathLike[str] | None = None,
    min_probability: float | None = None,
    chain: str | os.PathLike[str] | None = None,
    cell_by_cell: bool = False,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> Prediction:
    """Label every cell from a stored model.

    Args:
        store: The store of new cells, which records the predictions and where they came from.
        reference: `STORE` for its newest model, `STORE@TAG` or `STORE@RUN` for another, or what
            `classify` or `reference` returned. It is only read.
        out: Also write the predictions to this file.
        min_probability: A cell whose best type is less likely is `unknown`. By default, as the
            model was told.
        chain: A liftOver chain between the cells' assembly and the model's, in either direction.
        cell_by_cell: Judge each cell alone. Otherwise the default model and bulk references also
            learn from the cells taken together.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        overwrite: Replace `out` even if it is not an earlier output of this command.
    """
    from hiczarr.steps.predict.build import Request, build_prediction
    from hiczarr.steps.predict.matching import match

    if out is not None:
        check_out(out, overwrite=overwrite, by=("predict", store))
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        cells = Cells.of(job.store).required()
        model, tag = _open_model(reference)
        if min_probability is None:
            min_probability = model.card.calibration.min_probability
        pools = isinstance(model, BulkReference) or method(model.parameters.model.name).pools(model)
        parameters = PredictParameters.given(
            reference=model.run.id,
            min_probability=min_probability,
            pooled=pools and not cell_by_cell,
        )
        found = match(model, job.store, None if chain is None else Path(chain).expanduser())
        request = Request(parameters, model, tag, found, dask_scheduler, workers)
        digests = {"chain": found.chain.digest} if found.chain else {}
        run = job.make(
            Recipe.of(parameters, uses=cells.uses(qc=False), digests=digests),
            lambda draft: build_prediction(job, draft, request, cells),
        )
        job.store.prefer(run)
    result = Prediction(job.store, run)
    if out is not None:
        result.write(out)
    return result


def _open_model(
    reference: Where | Classification | BulkReference,
) -> tuple[StoredModel | BulkReference, str | None]:
    """The model, and its tag if it was named by one."""
    if isinstance(reference, Classification | BulkReference):
        store, run, name = reference.store, reference.run, None
    else:
        store, name = Store.open_reference(reference)
        found = store.resolve(name) if name else store.latest_model()
        if found is None:
            raise InputError(
                f"{store.location} holds no model. `hiczarr classify` makes one from labelled "
                "cells, and `hiczarr reference` from bulk Hi-C."
            )
        if (run := found).step not in MODEL_STEPS:
            raise InputError(f"{name!r} is a run of {run.step}; name one of classify or reference.")
        if not name and (count := sum(len(store.runs(step)) for step in MODEL_STEPS)) > 1:
            logger.info(
                "%s has %d models; using the newest, %s. Name another as STORE@TAG or STORE@RUN.",
                *(store.location, count, run.id),
            )
        later = store.runs()[store.runs().index(run) :]
        uses = run.recipe.uses if any(other.step in SOURCE_STEPS for other in later) else None
        if uses and (changes := Cells.of(store).outdated(uses)):
            logger.warning("Since the model was fitted, %s in the reference.", listed(changes))
    kind = BulkReference if run.step == "reference" else StoredModel
    return kind.open(store, run), name if name in store.tags else None
