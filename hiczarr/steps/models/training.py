"""Building a model's run: fit every split, calibrate each by its own validation, evaluate."""

import numpy as np

from hiczarr.classifiers.answers import Answers, answer
from hiczarr.classifiers.calibration import calibrate
from hiczarr.schema.classify import ClassifyParameters, ModelCard
from hiczarr.schema.store import Summary
from hiczarr.steps.cells import Cells
from hiczarr.steps.job import Job
from hiczarr.steps.models.chromosomes import Presence
from hiczarr.steps.models.evaluation import evaluate
from hiczarr.steps.models.protocol import Problem, Source
from hiczarr.steps.models.results import write_answers
from hiczarr.steps.models.splits import Plan
from hiczarr.steps.models.table import method
from hiczarr.store.draft import Draft


def train(
    job: Job, draft: Draft, parameters: ClassifyParameters, source: Source, cells: Cells, plan: Plan
) -> Summary:
    folds, count = list(plan.folds.values()), len(plan.classes)
    problem = Problem(parameters, source, cells, count, plan.labels, folds, plan.final)
    fits = method(parameters.model.name).fit(job, problem)

    genome = job.store.genome
    presence = Presence.of(cells, genome)
    answers = Answers(np.empty((len(cells), count), np.float32), np.empty(len(cells), np.uint8))
    for split, fit in zip([*folds, plan.final], fits, strict=True):
        card = ModelCard(
            classes=plan.classes,
            training_cells=len(split.train),
            genome=genome,
            chromosomes=presence.usual(genome, split.train),
            resolution=source.resolution,
            calibration=calibrate(
                fit.validation,
                outlier_rate=parameters.outlier_rate,
                min_probability=parameters.min_probability,
            ),
        )
        lacking = presence.lacking(genome, card.chromosomes)
        own = answer(card.calibration, fit.test, cells.cis[split.test], lacking[split.test])
        answers.probabilities[split.test] = own.probabilities
        answers.reasons[split.test] = own.reasons

    # The last card and fit are the final model's.
    evaluation = evaluate(plan, answers, cells.contacts, parameters, fit.curves)
    draft.write_document(card)
    draft.write_document(evaluation)
    draft.write_arrays("weights", fit.weights)
    write_answers(draft, answers)
    return {
        "label": parameters.label,
        "cells": evaluation.cells,
        "types": count,
        "accuracy": round(evaluation.metrics.accuracy.value, 4),
        "balanced_accuracy": round(evaluation.metrics.balanced_accuracy.value, 4),
    }
