"""Building a model's run: fit every split, calibrate each by its own validation, evaluate."""

import warnings
from collections.abc import Sequence

import numpy as np

from hiczarr.classifiers.answers import Answers, answer
from hiczarr.classifiers.calibration import calibrate
from hiczarr.genome import Genome
from hiczarr.schema.classify import ClassifyParameters, ModelCard
from hiczarr.schema.store import Summary
from hiczarr.steps.cells import Cells
from hiczarr.steps.job import Job
from hiczarr.steps.models.chromosomes import Presence
from hiczarr.steps.models.evaluation import evaluate
from hiczarr.steps.models.protocol import Fit, Problem, Source
from hiczarr.steps.models.results import write_answers
from hiczarr.steps.models.splits import Plan
from hiczarr.steps.models.table import method
from hiczarr.store.draft import Draft


def train(
    job: Job, draft: Draft, parameters: ClassifyParameters, source: Source, cells: Cells, plan: Plan
) -> Summary:
    folds, count = list(plan.folds.values()), len(plan.classes)
    problem = Problem(parameters, source, cells, count, plan.labels, folds, plan.final)
    with warnings.catch_warnings():
        # scikit-learn takes many small classes for a regression. The plan's notes name them.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fits = method(parameters.model.name).fit(job, problem)
        cards, answers = _answer_splits(problem, fits, plan.classes, job.store.genome)
        evaluation = evaluate(plan, answers, cells.contacts, parameters, fits[-1].curves)
    draft.write_document(cards[-1])
    draft.write_document(evaluation)
    draft.write_arrays("weights", fits[-1].weights)
    write_answers(draft, answers)
    return {
        "label": parameters.label,
        "cells": evaluation.cells,
        "types": count,
        "accuracy": round(evaluation.metrics.accuracy.value, 4),
        "balanced_accuracy": round(evaluation.metrics.balanced_accuracy.value, 4),
    }


def _answer_splits(
    problem: Problem, fits: Sequence[Fit], classes: list[str], genome: Genome
) -> tuple[list[ModelCard], Answers]:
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
        own = answer(card.calibration, fit.test, cells.cis[split.test], lacking[split.test])
        probabilities[split.test], reasons[split.test] = own.probabilities, own.reasons
        cards.append(card)
    return cards, Answers(probabilities, reasons)
