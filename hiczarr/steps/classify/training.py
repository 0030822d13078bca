"""Building a model's run: fit every split, calibrate each by its own validation, evaluate."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from hiczarr.classifiers import metrics
from hiczarr.classifiers.calibration import calibrate
from hiczarr.classifiers.predictions import Predictions, predict_types
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.labelling import write_predictions
from hiczarr.execution.job import Job
from hiczarr.genome import Genome
from hiczarr.schema.classify import ClassifyParameters, ModelCard
from hiczarr.schema.evaluation import ClassResult, Evaluation, FoldResult, LearningCurves, Metrics
from hiczarr.schema.store import Summary
from hiczarr.steps.classify.chromosomes import Presence
from hiczarr.steps.classify.protocol import Fit, Problem, Source, method
from hiczarr.steps.classify.splits import Plan
from hiczarr.store.draft import Draft
from hiczarr.text import listed

_DEPTH_ACCOUNTS_FOR = 0.5


def train(
    job: Job, draft: Draft, parameters: ClassifyParameters, source: Source, cells: Cells, plan: Plan
) -> Summary:
    folds, count = list(plan.folds.values()), len(plan.classes)
    problem = Problem(parameters, source, cells, count, plan.labels, folds, plan.final)
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a regression. The plan's notes name them.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fits = method(parameters.model.name).fit(job, problem)
        cards, answers = _predict_splits(problem, fits, plan.classes, job.store.genome)
        evaluation = evaluate(plan, answers, cells.contacts, parameters, fits[-1].curves)
    draft.write_document(cards[-1])
    draft.write_document(evaluation)
    draft.write_arrays("weights", fits[-1].weights)
    write_predictions(draft, answers)
    return {
        "label": parameters.label,
        "cells": evaluation.cells,
        "types": count,
        "accuracy": round(evaluation.metrics.accuracy.value, 4),
        "balanced_accuracy": round(evaluation.metrics.balanced_accuracy.value, 4),
    }


def _predict_splits(
    problem: Problem, fits: Sequence[Fit], classes: list[str], genome: Genome
) -> tuple[list[ModelCard], Predictions]:
    """Each split's card, and every cell's answer from the split that holds it out."""
    cells, parameters, cards = problem.cells, problem.parameters, []
    presence = Presence.of(cells, genome)
    probabilities = np.empty((len(cells), len(classes)), np.float32)
    reasons = np.empty(len(cells), np.uint8)
    for split, fit in zip([*problem.folds, problem.final], fits, strict=True):
        card = ModelCard(
            classes=classes,
            training_cells=len(split.train),
            genome=genome,
            chromosomes=presence.usual(genome, split.train),
            resolution=problem.source.resolution,
            calibration=calibrate(
                fit.validation,
                outlier_rate=parameters.outlier_rate,
                min_probability=parameters.min_probability,
            ),
        )
        lacking = presence.lacking(genome, card.chromosomes)
        own = predict_types(card.calibration, fit.test, cells.cis[split.test], lacking[split.test])
        probabilities[split.test], reasons[split.test] = own.probabilities, own.reasons
        cards.append(card)
    return cards, Predictions(probabilities, reasons)


def evaluate(
    plan: Plan,
    answers: Predictions,
    contacts: np.ndarray,
    parameters: ClassifyParameters,
    curves: LearningCurves | None,
) -> Evaluation:
    """`answers` and `contacts` have a row for every cell."""
    scored, count = plan.labels >= 0, len(plan.classes)
    labels, given = plan.labels[scored], answers[scored]
    # A cell of which nothing could be said counts as a mistake.
    best = np.where(given.best < 0, (labels + 1) % count, given.best)
    probabilities = np.nan_to_num(given.probabilities, nan=1 / count)
    correct, typed = best == labels, given.reasons == 0
    confusion = metrics.contingency(labels, best, count, count)

    def judge(chosen: np.ndarray, odds: np.ndarray | None) -> Metrics:
        return metrics.classification_metrics(
            labels, chosen, odds, confidence=parameters.confidence, seed=parameters.seed
        )

    by_depth, commonest = (guess[scored] for guess in _baselines(plan, contacts))
    model, depth = judge(best, probabilities), judge(by_depth.argmax(axis=1), by_depth)
    folds = _fold_results(plan, answers.best)
    return Evaluation(
        cells=len(labels),
        confidence=parameters.confidence,
        metrics=model,
        depth_baseline=depth,
        majority_baseline=judge(commonest, None),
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
        reliability=metrics.reliability(probabilities.max(axis=1), correct),
        folds=folds,
        unknown=given.unknown,
        accuracy_when_typed=correct[typed].mean() if typed.any() else None,
        unscored=answers[~scored].tally(plan.classes),
        curves=curves,
        notes=[*plan.notes, *_cautions(model, depth, folds, parameters)],
    )


def _baselines(plan: Plan, contacts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out of fold: class probabilities from the number of contacts, and the commonest class."""
    by_depth = np.zeros((len(contacts), len(plan.classes)), np.float32)
    commonest = np.zeros(len(contacts), np.intp)
    for fold in plan.folds.values():
        labels = plan.labels[fold.train]
        tree = DecisionTreeClassifier(min_samples_leaf=round(len(labels) ** 0.5), random_state=0)
        tree.fit(contacts[fold.train, None], labels)
        by_depth[np.ix_(fold.test, tree.classes_)] = tree.predict_proba(contacts[fold.test, None])
        commonest[fold.test] = np.bincount(labels).argmax()
    return by_depth, commonest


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
    model: Metrics, depth: Metrics, folds: Sequence[FoldResult], parameters: ClassifyParameters
) -> list[str]:
    cautions = []
    if absent := [f"{name} (fold {fold.name})" for fold in folds for name in fold.absent]:
        cautions.append(
            f"One fold holds every cell of {listed(absent)}. Its model never saw the type, so "
            "those cells count as mistakes; the stored model has learnt from them."
        )
    if model.mcc.low <= 0:
        cautions.append("The model does no better than chance on these labels.")
    elif depth.mcc.value >= _DEPTH_ACCOUNTS_FOR * model.mcc.value and depth.mcc.low > 0:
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
