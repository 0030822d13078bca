"""From each method's stored result to one table, and the studies asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.rows import landmarks
from hiczarr.schema.compare import Findings, Point, Row
from hiczarr.schema.embed import EXACT_CELLS
from hiczarr.schema.methods import BASELINES, MODELS
from hiczarr.schema.store import Summary
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.classify.splits import plan_splits
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.compare.studies import Trials, run_study
from hiczarr.store.draft import Draft


def build(
    trials: Trials, results: Mapping[str, Classification | Clustering], draft: Draft
) -> Summary:
    parameters, notes = trials.parameters, list(trials.plan.notes)
    studied = trials
    if parameters.studies and len(trials.rows) > EXACT_CELLS:
        studied = _sampled(trials)
        notes.append(f"The studies use a sample of {EXACT_CELLS:,} labelled cells.")
    rows = [_row(trials, name, result) for name, result in results.items()]
    studies = [run_study(studied, name) for name in parameters.studies]
    findings = Findings(
        cells=len(trials.rows),
        protocol=_protocol(
            trials, [*rows, *(point for study in studies for point in study.points)]
        ),
        rows=rows,
        studies=studies,
        notes=notes,
    )
    draft.write_document(findings)
    return {"cells": findings.cells, "methods": len(results), "studies": len(findings.studies)}


def _row(trials: Trials, name: str, result: Classification | Clustering) -> Row:
    pipeline = (MODELS[name] if name in MODELS else BASELINES[name]).pipeline
    if isinstance(result, Classification):
        metrics = result.evaluation.metrics
        pipeline += "; all cells embedded together" * result.parameters.embed_together
    else:
        metrics = trials.clusters(np.array([n or 0 for n in result.labels])[trials.rows])
        if result.parameters.clusters is None:
            pipeline += f"; it chose a count of {len(result.description.sizes)}"
    return Row(
        method=name,
        supervised=isinstance(result, Classification),
        pipeline=pipeline,
        run=result.run.id,
        metrics=metrics,
    )


def _sampled(trials: Trials) -> Trials:
    cells, parameters = Cells.of(trials.job.store), trials.parameters
    kept = landmarks(cells.names, trials.rows, EXACT_CELLS, parameters.seed)
    others = np.setdiff1d(trials.rows, kept).tolist()
    return replace(trials, plan=plan_splits(cells, parameters.classifying("stack"), others))


def _protocol(trials: Trials, scored: Sequence[Row | Point]) -> str:
    """A sentence for each kind of method that was scored."""
    parameters, folds, types = trials.parameters, len(trials.plan.folds), len(trials.plan.classes)
    held_out = f"{folds} stratified folds"
    if parameters.folds_from:
        held_out = f"each of the {folds} values of {parameters.folds_from!r} in turn"
    fitted = "; held-out cells had no part in any fit, not even the embedding's"
    if parameters.embed_together:
        fitted = (
            ", under the papers' protocol: all cells were embedded together, held-out ones too, "
            "so new cells may fare worse"
        )
    sentences = []
    if any(line.supervised for line in scored):
        sentences.append(f"Supervised methods were scored on {held_out}{fitted}.")
    if unsupervised := {line.method for line in scored if not line.supervised}:
        who = "all except leiden " * ("leiden" in unsupervised)
        told = f", but {who}were told that there are {types} types" * (unsupervised != {"leiden"})
        sentences.append(f"Unsupervised methods saw no label{told}.")
    return " ".join(sentences)
