"""Give a store's cells their types from a model in another store."""

import logging
import os

from hiczarr.classifiers.predictions import MAX_LACKING, predict_types
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.labelling import write_predictions
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.assemblies import disagreement, split_name
from hiczarr.formats.atomic import check_out
from hiczarr.genome import format_size
from hiczarr.schema.classify import ModelCard
from hiczarr.schema.predict import PredictParameters, Reference
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.steps.classify.chromosomes import Presence
from hiczarr.steps.classify.protocol import Query, StoredModel, method
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.predict.result import Prediction
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import listed

logger = logging.getLogger(__name__)


def predict(
    store: Where,
    *,
    reference: Where | Classification,
    out: str | os.PathLike[str] | None = None,
    min_probability: float | None = None,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> Prediction:
    """Label every cell from a stored model. Each cell is judged alone.

    Args:
        store: The store of new cells, which records the answers and where they came from.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        reference: `STORE` for its newest model, `STORE@TAG` or `STORE@RUN` for another, or what
            `classify` returned. It is only read.
        out: Also write the predictions to this file.
        overwrite: Replace `out` even if it is not an earlier output of this command.
        min_probability: A cell whose best type is less likely is `unknown`. By default, as the
            model was told.
    """
    if out is not None:
        check_out(out, overwrite=overwrite, by=("predict", store))
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        cells = Cells.of(job.store).required()
        model, tag = _open_model(reference)
        if min_probability is None:
            min_probability = model.card.calibration.min_probability
        parameters = PredictParameters.given(
            reference=model.run.id, min_probability=min_probability
        )
        query = Query(cells, _match_chromosomes(model.card, job.store))
        _check_resolution(model.card, job.store)
        run = job.make(
            Recipe.of(parameters, uses=cells.uses(qc=False)),
            lambda draft: _build(job, draft, parameters, model, tag, query),
        )
        job.store.prefer(run)
    result = Prediction(job.store, run)
    if out is not None:
        result.write(out)
    return result


def _build(
    job: Job,
    draft: Draft,
    parameters: PredictParameters,
    model: Classification,
    tag: str | None,
    query: Query,
) -> Summary:
    card, weights = model.card, model.store.read(model.run).arrays("weights")
    stored = StoredModel(model.store, model.run, model.parameters, card, weights)
    scores = method(model.parameters.model.name).apply(job, stored, query)
    presence = Presence.of(query.cells, job.store.genome).renamed(query.chromosomes)
    answers = predict_types(
        card.calibration.model_copy(update={"min_probability": parameters.min_probability}),
        scores,
        query.cells.cis,
        presence.lacking(card.genome, card.chromosomes),
    )
    location, tally = str(model.store.location), answers.tally(card.classes)
    write_predictions(draft, answers)
    draft.write_document(tally)
    draft.write_document(
        Reference(
            location=location, tag=tag, run=model.run.id, parameters=model.parameters, card=card
        )
    )
    return {
        "reference": f"{location}@{tag or model.run.id}",
        "cells": tally.cells,
        "unknown": sum(tally.unknown.values()),
    }


def _open_model(reference: Where | Classification) -> tuple[Classification, str | None]:
    """The model, and its tag if it was named by one."""
    if isinstance(reference, Classification):
        return reference, None
    store, name = Store.open_reference(reference)
    run = store.resolve(name, "classify") if name else _newest_model(store)
    later = store.runs()[store.runs().index(run) :]
    if run.recipe.uses and any(other.step in ("ingest", "table", "qc") for other in later):
        changes = Cells.of(store).outdated(run.recipe.uses)
        if changes:
            logger.warning("Since the model was fitted, %s in the reference.", listed(changes))
    return Classification(store, run), name if name in store.tags else None


def _newest_model(store: Store) -> Run:
    run = store.latest("classify")
    if run is None:
        raise InputError(f"{store.location} holds no model. `hiczarr classify` makes one.")
    if (count := len(store.runs("classify"))) > 1:
        logger.info(
            "%s has %d models; using the newest, %s. Name another as STORE@TAG or STORE@RUN.",
            *(store.location, count, run.id),
        )
    return run


def _check_resolution(card: ModelCard, store: Store) -> None:
    if card.resolution % store.resolution:
        wanted, own = format_size(card.resolution), format_size(store.resolution)
        problem = "are coarser" if store.resolution > card.resolution else "do not add up to those"
        raise InputError(
            f"The model has bins of {wanted}, and the {own} bins of {store.location} {problem}. "
            f"Ingest the cells into a new store with --resolution {wanted}."
        )


def _match_chromosomes(card: ModelCard, store: Store) -> dict[str, str]:
    """The store's name for each of the model's chromosomes. Another assembly is refused."""
    theirs, own = card.genome, store.genome
    by_spelling = {split_name(c.name)[1]: c for c in own.chromosomes}
    matched = {
        c.name: twin.name
        for c in theirs.chromosomes
        if (twin := by_spelling.get(split_name(c.name)[1])) and twin.length == c.length
    }
    absent = [name for name in card.chromosomes if name not in matched]
    difference = disagreement(theirs, own.chromosomes)
    if difference or len(absent) == len(card.chromosomes):
        raise InputError(
            f"The model is for the genome {theirs.name}, and {store.location} holds {own.name}: "
            f"{difference or f'it has none of {listed(absent, 4)}'}. Map the reads to the model's "
            "assembly, or use a model of this one."
        )
    if absent:
        logger.warning(
            "The genome of %s lacks %s. A cell that lacks over %.0f%% of the model's is unknown.",
            *(store.location, listed(absent), 100 * MAX_LACKING),
        )
    return matched
