"""Fit every split, calibrate each by its own validation, and evaluate the predictions."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from hiczarr.classifiers import metrics
from hiczarr.classifiers.calibration import calibrate
from hiczarr.classifiers.predictions import Predictions, Reason, parent_numbers, predict_cells
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.labelling import write_predictions
from hiczarr.execution.job import Job
from hiczarr.genome import Genome
from hiczarr.schema.classify import ClassifyParameters, ModelCard
from hiczarr.schema.evaluation import ClassResult, Evaluation, FoldResult, LearningCurves, Metrics
from hiczarr.schema.store import Summary
from hiczarr.steps.classify.chromosomes import Presence, mean_decay
from hiczarr.steps.classify.protocol import Fit, Problem, Source, Split, Upstream, method
from hiczarr.steps.classify.splits import Plan, plan_model
from hiczarr.store.draft import Draft
from hiczarr.text import listed

_DEPTH_ACCOUNTS_FOR = 0.5
_UNEQUAL_DEPTHS = 1.25
"""Types whose quartiles of depth are all within this factor were sequenced equally deeply."""


def train(
    job: Job,
    draft: Draft,
    parameters: ClassifyParameters,
    source: Source,
    cells: Cells,
    plan: Plan,
    cache: dict[Any, Any],
) -> Summary:
    """Fill a model's run."""
    problem = replace(_problem(parameters, source, cells, plan), cache=cache)
    fits, card, predictions = _fit_and_predict(job, problem, plan)
    evaluation = evaluate(plan, predictions, cells.contacts, parameters, fits[-1].curves)
    if plan.subtypes:
        subtypes = _evaluate_subtypes(plan, predictions, cells.contacts, parameters)
        evaluation = evaluation.model_copy(update={"subtypes": subtypes})
    contacts = ContactSource.of(job.store, source.resolution, None, _genome(job, source))
    profile = {
        "decay": mean_decay(contacts, plan.final.train),
        "median_depth": float(np.median(cells.cis[plan.final.train])),
    }
    centres, spread = predictions.centres(plan.labels)
    draft.write_document(card.model_copy(update=profile))
    draft.write_document(evaluation)
    draft.write_arrays(
        "weights", {**fits[-1].weights, "type_centres": centres, "type_spread": spread}
    )
    write_predictions(draft, predictions)
    return {
        "label": parameters.label,
        "cells": evaluation.cells,
        "types": len(plan.classes),
        "accuracy": round(evaluation.metrics.accuracy.value, 4),
        "balanced_accuracy": round(evaluation.metrics.balanced_accuracy.value, 4),
    }


@dataclass(frozen=True)
class CrossValidation:
    """Scores models without storing them. Models on one embedding share its refits."""

    job: Job
    _cache: dict[Any, Any] = field(default_factory=dict)

    def metrics(
        self,
        parameters: ClassifyParameters,
        upstream: Upstream | None = None,
        *,
        depth: int | None = None,
        missing: Sequence[int] = (),
    ) -> Metrics:
        """The metrics that `classify` would report.

        Every cell is first thinned to `depth` contacts, and the `missing` rows are left out.
        """
        cells = Cells.of(self.job.store)
        upstream = upstream or Upstream()
        upstream = replace(upstream, components=upstream.components or parameters.components)
        parameters, source, plan = plan_model(self.job, cells, parameters, upstream, missing)
        problem = _problem(parameters, source, cells, plan)
        problem = replace(problem, final=None, depth=depth, cache=self._cache)
        predictions, scored = _fit_and_predict(self.job, problem, plan)[2], plan.labels >= 0
        labels = plan.labels[scored]
        return _metrics(labels, *_best_and_probabilities(labels, predictions[scored]), parameters)


def _problem(parameters: ClassifyParameters, source: Source, cells: Cells, plan: Plan) -> Problem:
    classes, folds = len(plan.subtypes or plan.classes), list(plan.folds.values())
    return Problem(parameters, source, cells, classes, plan.targets, folds, plan.final)


def _genome(job: Job, source: Source) -> Genome:
    """The chromosomes that the model's features come from."""
    return job.store.genome.choose(source.chromosomes)


def _fit_and_predict(
    job: Job, problem: Problem, plan: Plan
) -> tuple[Sequence[Fit], ModelCard, Predictions]:
    """The fits, the last one's card, and each cell's prediction by the split that holds it out."""
    cells, parameters, genome = problem.cells, problem.parameters, job.store.genome
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a regression. The plan's notes name them.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fits = method(parameters.model.name).fit(job, problem)
    presence, depths = Presence.of(cells, genome), cells.cis * problem.kept_shares
    parents = parent_numbers(plan.classes, plan.subtypes) if plan.subtypes else None
    probabilities = np.full((len(cells), len(plan.classes)), np.nan, np.float32)
    subtypes = np.full((len(cells), len(plan.subtypes)), np.nan, np.float32)
    reasons = np.zeros(len(cells), np.uint8)
    for split, fit in zip(problem.splits, fits, strict=True):
        card = ModelCard(
            classes=plan.classes,
            subtypes=plan.subtypes,
            training_cells=fit.cells or len(split.train),
            genome=genome,
            chromosomes=presence.usual(_genome(job, problem.source), split.train),
            resolution=problem.source.resolution,
            calibration=calibrate(
                fit.validation,
                outlier_rate=parameters.outlier_rate,
                min_probability=parameters.min_probability,
                parents=parents,
            ),
        )
        lacking = presence.lacking(genome, card.chromosomes)
        found = predict_cells(card, fit.test, depths[split.test], lacking[split.test])
        probabilities[split.test], reasons[split.test] = found.probabilities, found.reasons
        if found.subtypes is not None:
            subtypes[split.test] = found.subtypes
    return fits, card, Predictions(probabilities, reasons, subtypes if plan.subtypes else None)


def evaluate(
    plan: Plan,
    predictions: Predictions,
    contacts: np.ndarray,
    parameters: ClassifyParameters,
    curves: LearningCurves | None,
) -> Evaluation:
    """`predictions` and `contacts` have a row for every cell."""
    scored, count = plan.labels >= 0, len(plan.classes)
    labels, given = plan.labels[scored], predictions[scored]
    best, probabilities = _best_and_probabilities(labels, given)
    correct, typed = best == labels, given.reasons == 0
    confusion = metrics.contingency(labels, best, count, count)
    by_depth, commonest = (guess[scored] for guess in _baselines(plan, contacts))
    model = _metrics(labels, best, probabilities, parameters)
    depth = _metrics(labels, by_depth.argmax(axis=1), by_depth, parameters)
    folds, unequal = _fold_results(plan, predictions.best), _unequal(labels, contacts[scored])
    return Evaluation(
        cells=len(labels),
        confidence=parameters.confidence,
        metrics=model,
        depth_baseline=depth,
        majority_baseline=_metrics(labels, commonest, None, parameters),
        classes=[
            ClassResult(
                name=name,
                cells=confusion[k].sum(),
                recall=metrics.proportion(
                    confusion[k, k], confusion[k].sum(), parameters.confidence
                ),
                precision=confusion[k, k] / max(1, confusion[:, k].sum()),
                unknown=np.sum(~typed[labels == k]),
                roc=metrics.roc(labels == k, probabilities[:, k]),
            )
            for k, name in enumerate(plan.classes)
        ],
        confusion=confusion.tolist(),
        reliability=metrics.reliability(probabilities[np.arange(len(best)), best], correct),
        folds=folds,
        unknown=given.unknown,
        accuracy_when_typed=correct[typed].mean() if typed.any() else None,
        unscored=predictions[~scored].tally(plan.classes),
        curves=curves,
        notes=[*plan.notes, *_cautions(model, depth if unequal else None, folds, parameters)],
    )


def _evaluate_subtypes(
    plan: Plan, predictions: Predictions, contacts: np.ndarray, parameters: ClassifyParameters
) -> Evaluation:
    """On the cells that have a subtype. A cell's subtype is always one of its `best` type."""
    assert predictions.subtypes is not None
    names = [subtype.name for subtype in plan.subtypes]
    named = np.array([name is not None for name in names])
    labels = np.append(np.where(named, np.cumsum(named) - 1, -1), -1)[plan.targets]
    parents = parent_numbers(plan.classes, plan.subtypes)
    within = predictions.subtypes * (parents == predictions.best[:, None])
    uncertain = (predictions.reasons == 0) & (within.max(axis=1) < parameters.min_probability)
    reasons = np.where(uncertain, np.uint8(Reason.UNCERTAIN), predictions.reasons)
    folds = {
        name: Split(*(rows[labels[rows] >= 0] for rows in (fold.train, fold.test)))
        for name, fold in plan.folds.items()
        if (labels[fold.test] >= 0).any()
    }
    finer = replace(plan, classes=[*filter(None, names)], labels=labels, folds=folds, notes=[])
    return evaluate(finer, Predictions(within[:, named], reasons), contacts, parameters, None)


def _best_and_probabilities(
    labels: np.ndarray, predictions: Predictions
) -> tuple[np.ndarray, np.ndarray]:
    """A cell of which nothing could be said counts as a mistake."""
    count = predictions.probabilities.shape[1]
    best = np.where(predictions.best < 0, (labels + 1) % count, predictions.best)
    return best, np.nan_to_num(predictions.probabilities, nan=1 / count)


def _metrics(
    labels: np.ndarray,
    best: np.ndarray,
    probabilities: np.ndarray | None,
    parameters: ClassifyParameters,
) -> Metrics:
    return metrics.classification_metrics(
        labels, best, probabilities, confidence=parameters.confidence, seed=parameters.seed
    )


def _baselines(plan: Plan, contacts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out of fold: class probabilities from the number of contacts, and the commonest class."""
    by_depth = np.zeros((len(contacts), len(plan.classes)), np.float32)
    commonest = np.zeros(len(contacts), np.intp)
    for fold in (fold for fold in plan.folds.values() if len(fold.train)):
        labels = plan.labels[fold.train]
        tree = DecisionTreeClassifier(min_samples_leaf=round(len(labels) ** 0.5), random_state=0)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Many small classes.
            tree.fit(contacts[fold.train, None], labels)
        by_depth[np.ix_(fold.test, tree.classes_)] = tree.predict_proba(contacts[fold.test, None])
        commonest[fold.test] = np.bincount(labels).argmax()
    return by_depth, commonest


def _unequal(labels: np.ndarray, contacts: np.ndarray) -> bool:
    """Whether the types differ in depth by enough to matter to a model."""
    quartiles = [np.quantile(contacts[labels == k], [0.25, 0.5, 0.75]) for k in np.unique(labels)]
    return bool((np.max(quartiles, axis=0) > _UNEQUAL_DEPTHS * np.min(quartiles, axis=0)).any())


def _fold_results(plan: Plan, best: np.ndarray) -> list[FoldResult]:
    return [
        FoldResult(
            name=name,
            cells=len(fold.test),
            accuracy=np.mean(best[fold.test] == plan.labels[fold.test]),
            absent=[
                plan.classes[k]
                for k in np.setdiff1d(plan.labels[fold.test], plan.labels[fold.train])
            ],
        )
        for name, fold in plan.folds.items()
    ]


def _cautions(
    model: Metrics,
    depth: Metrics | None,
    folds: Sequence[FoldResult],
    parameters: ClassifyParameters,
) -> list[str]:
    """`depth` scores a guess from the number of contacts; None if the types are equally deep."""
    cautions = []
    if absent := [f"{name} (fold {fold.name})" for fold in folds for name in fold.absent]:
        cautions.append(
            f"One fold holds every cell of {listed(absent)}. Its model never saw the type, so "
            "those cells count as mistakes; the stored model has learnt from them."
        )
    if model.mcc.low <= 0:
        cautions.append("The model does no better than chance on these labels.")
    elif depth and depth.mcc.value >= _DEPTH_ACCOUNTS_FOR * model.mcc.value and depth.mcc.low > 0:
        cautions.append(
            f"The number of contacts alone gives accuracy {depth.accuracy.value:.3f}: the types "
            "were sequenced to different depths, and the model may rely on that."
        )
    if parameters.embed_together:
        cautions.append(
            "Held-out cells took part in the embedding, as in the papers, so these scores may be "
            "higher than new cells should expect."
        )
    return cautions
