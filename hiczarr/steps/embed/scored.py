"""`compartments`, `insulation` and `genes`: PCA of the cells' stored scores of that kind."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import Genome
from hiczarr.schema.embed import ScoreSource
from hiczarr.steps.embed.counted import PLAIN_PCA, Arrays, Pooler
from hiczarr.steps.embed.protocol import Fit, Problem
from hiczarr.steps.score.annotation import Annotation
from hiczarr.steps.score.result import Scores
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData


def fit(job: Job, problem: Problem, training: np.ndarray, draft: Draft) -> Fit:
    scores = problem.scores
    assert scores is not None
    learned, sample, found = PLAIN_PCA.solve(
        job, problem, _pooler(scores, problem.chosen), training
    )
    draft.write_array("sample", sample)
    draft.write_arrays("model", learned.model)
    draft.write_document(ScoreSource(genome=problem.genome, parameters=scores.parameters))
    scores.annotation.write(draft)
    return found


def refit(
    job: Job, problem: Problem, trainings: Sequence[np.ndarray], stored: RunData
) -> list[np.ndarray]:
    """A track that came from the pooled map is made again, from each fold's training cells."""
    scores = problem.scores
    assert scores is not None
    poolers = ((_pooler(scores.refitted(job, rows), problem.chosen), rows) for rows in trainings)
    return [PLAIN_PCA.solve(job, problem, *fold)[2].as_if_new for fold in poolers]


def transform(
    job: Job, problem: Problem, stored: RunData, chromosomes: Mapping[str, str]
) -> np.ndarray:
    """The cells are scored with the run's own track or genes."""
    source, genome = stored.document(ScoreSource), problem.genome
    renamed = [chromosomes.get(c.name) for c in source.genome.chromosomes]
    if renamed != [c.name for c in genome.chromosomes]:
        raise InputError(
            f"A model of {source.parameters.kind} scores needs the reference's chromosomes, in the "
            "same order. Ingest these cells with the --genome that the reference had."
        )
    names = [
        chromosomes[c.name]
        for c in source.genome.choose(problem.parameters.chromosomes).chromosomes
    ]
    scores = Scores.of(job.store, source.parameters, Annotation.load(stored), ())
    return PLAIN_PCA.transform(job, _pooler(scores, genome.choose(names)), stored)


def _pooler(scores: Scores, chosen: Genome) -> Pooler:
    kept = scores.features["chrom"].isin([c.name for c in chosen.chromosomes]).to_numpy()
    if not kept.any():
        raise InputError("No score lies on these chromosomes. Give `embed --chromosomes all`.")
    sizes = np.full(len(scores), max(1, scores.width // 4))  # A score takes less than a pixel.
    return Pooler(partial(_read, scores, kept), sizes, scores.scorer.memory)


def _read(scores: Scores, kept: np.ndarray, rows: np.ndarray) -> Arrays:
    return {"scores": scores.values(rows).compress(kept, axis=1).astype(np.float32, copy=False)}
