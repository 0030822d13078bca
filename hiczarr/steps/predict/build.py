"""Building a prediction's run: score the cells, give them types, and compare them as a whole."""

from dataclasses import dataclass

import numpy as np

from hiczarr.classifiers.predictions import Predictions, predict_cells
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.labelling import write_predictions
from hiczarr.execution.job import Job, Scheduler, Workers
from hiczarr.genome import genome_name, spaced_size
from hiczarr.schema.classify import ModelCard
from hiczarr.schema.predict import PredictParameters, QuerySummary, Reference
from hiczarr.schema.store import Summary
from hiczarr.steps.classify.chromosomes import Presence, mean_decay
from hiczarr.steps.classify.protocol import Query, StoredModel, method
from hiczarr.steps.predict.matching import Match, lifted
from hiczarr.steps.reference.result import BulkReference
from hiczarr.store.draft import Draft
from hiczarr.text import listed

_FAR_BINS = 10
_DECAY_CELLS = 128
_DEPTH_RATIO, _ODDS_RATIO = 1.5, 1.25
"""Smaller differences from the reference are not mentioned."""


@dataclass(frozen=True)
class Request:
    parameters: PredictParameters
    model: StoredModel | BulkReference
    tag: str | None
    match: Match
    scheduler: Scheduler
    workers: Workers


def build_prediction(job: Job, draft: Draft, request: Request, cells: Cells) -> Summary:
    model, found = request.model, request.match
    if found.chain:
        options = found.chain, found.resolution, request.scheduler, request.workers
        with lifted(job, cells, *options) as (inner, rows):
            predictions = _predict(inner, draft, request, Cells.of(inner.store))[rows]
    else:
        predictions = _predict(job, draft, request, cells)
    location, tally = str(model.store.location), predictions.tally(model.card.classes)
    write_predictions(draft, predictions)
    draft.write_document(tally)
    draft.write_document(
        Reference(
            location=location,
            tag=request.tag,
            run=model.run.id,
            parameters=model.parameters,
            card=model.card,
            sources=model.sources if isinstance(model, BulkReference) else None,
        )
    )
    return {
        "reference": f"{location}@{request.tag or model.run.id}",
        "cells": tally.cells,
        "unknown": sum(tally.unknown.values()),
    }


def _predict(job: Job, draft: Draft, request: Request, cells: Cells) -> Predictions:
    """Also writes what is known of the query as a whole, and where the reference's types lie."""
    model, card, resolution = request.model, request.model.card, request.match.resolution
    query = Query(cells, request.match.chromosomes, request.parameters.pooled)
    if isinstance(model, BulkReference):
        from hiczarr.steps.reference.scoring import score_query

        scores, centres = score_query(job, model, query, resolution)
    else:
        scores = method(model.parameters.model.name).apply(job, model, query)
        centres = tuple(
            model.weights[n] for n in ("type_centres", "type_spread") if n in model.weights
        )
    for name, values in zip(("type_centres", "type_spread"), centres, strict=False):
        draft.write_array(name, values)

    genome, rows = card.genome.choose(card.chromosomes), np.flatnonzero(cells.cis)
    source = ContactSource.of(job.store, resolution, None, genome, query.chromosomes)
    decay, depth = (
        mean_decay(source, rows[:: len(rows) // _DECAY_CELLS + 1]),
        float(np.median(cells.cis[rows]) if len(rows) else 0),
    )
    draft.write_document(
        QuerySummary(
            difference=_difference(card, request.match, decay, depth),
            notes=list(scores.notes),
            resolution=resolution,
            decay=decay,
            median_depth=depth,
        )
    )
    presence = Presence.of(cells, job.store.genome).renamed(query.chromosomes)
    lacking = presence.lacking(card.genome, card.chromosomes)
    return predict_cells(card, scores, cells.cis, lacking, request.parameters.min_probability)


def _difference(card: ModelCard, found: Match, decay: list[float], depth: float) -> str:
    """How the query differs from the reference in assembly, bins, depth and decay curve."""
    differences, alike = [], []
    if found.chain:
        ends = genome_name(found.chain.source), genome_name(found.chain.target)
        differences.append(f"another assembly ({ends[0]}, lifted to {ends[1]})")
    if found.resolution != card.resolution:
        sizes = spaced_size(found.resolution), spaced_size(card.resolution)
        differences.append(f"other bins ({sizes[0]} against {sizes[1]})")
    if not card.training_cells:
        differences.append(
            f"single cells in place of bulk data (a median of {depth:,.0f} cis contacts)"
        )
    elif card.median_depth and depth:
        numbers = f"a median of {depth:,.0f} against {card.median_depth:,.0f}"
        if word := _more_or_fewer(depth / card.median_depth, _DEPTH_RATIO):
            differences.append(f"{word} cis contacts a cell ({numbers})")
        else:
            alike.append("depth")
    if card.decay and depth and found.resolution == card.resolution:
        distance = spaced_size(_FAR_BINS * card.resolution)
        far = f"contacts over {distance} apart ({{}} of those between bins)"
        measures = {
            "contacts within one bin ({})": [curve[0] for curve in (decay, card.decay)],
            far: [sum(c[_FAR_BINS + 1 :]) / (sum(c[1:]) or 1) for c in (decay, card.decay)],
        }
        before = len(differences)
        for text, shares in measures.items():
            odds = [(share + 0.01) / (1.01 - share) for share in shares]
            if word := _more_or_fewer(odds[0] / odds[1], _ODDS_RATIO):
                differences.append(
                    f"{word} {text.format(f'{shares[0]:.0%} against {shares[1]:.0%}')}"
                )
        alike += ["decay curve"] * (len(differences) == before)
    if differences:
        return f"Compared with the reference, the query has {listed(differences)}."
    if alike:
        return f"The query is like the reference in {listed(alike)}."
    return (
        f"The query has a median of {depth:,.0f} cis contacts a cell; this model records no depth "
        "or decay curve to compare it with."
    )


def _more_or_fewer(ratio: float, least: float) -> str:
    return "more" if ratio >= least else "fewer" if ratio <= 1 / least else ""
