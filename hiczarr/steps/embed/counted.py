"""What the embeddings of raw counts share: learn from a bounded sample, and project the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import format_size
from hiczarr.numerics import device as devices
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EXACT_CELLS, CountedGenome, EmbedParameters
from hiczarr.steps.embed.protocol import Fit, Problem
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

Arrays = dict[str, np.ndarray]

_BLOCK_CELLS = 64
_TASK_CELLS = 1024
_GRAM_FEATURES = 6000
_READING_BYTES = 200 * 10**6


@dataclass(frozen=True)
class Learned:
    model: Arrays
    scores: np.ndarray
    own: np.ndarray | float = 0.0
    """The part of the scores that these cells would lack if they were new."""
    shown: Arrays = field(default_factory=dict)
    """Stored for users to read."""


@dataclass(frozen=True)
class CountEmbedder:
    """A method's three parts, which give it the functions of `protocol.Embedder`."""

    pool: Callable[[EmbedParameters, np.ndarray, Contacts], Arrays]
    """Arrays with a row for each cell, given the number of bins of each chromosome."""
    learn: Callable[[Job, EmbedParameters, Arrays], Learned]
    project: Callable[[EmbedParameters, Arrays, Arrays], np.ndarray]
    """The scores that a model gives to pooled cells."""
    keeps_model: bool = True

    def fit(self, job: Job, problem: Problem, training: np.ndarray, draft: Draft) -> Fit:
        learned, sample, corrected = self._fit(job, problem, training)
        draft.write_array("sample", sample)
        for name, values in learned.shown.items():
            draft.write_array(name, values)
        if self.keeps_model:
            draft.write_document(CountedGenome(genome=problem.chosen))
            draft.write_arrays("model", learned.model)
        # With a sample, its cells must not stand apart from the rest by their own part.
        if len(sample) < len(training) or not np.any(learned.own):
            return Fit(corrected)
        scores = corrected.copy()
        scores[sample] = learned.scores
        return Fit(scores, corrected)

    def refit(
        self, job: Job, problem: Problem, trainings: Sequence[np.ndarray], stored: RunData
    ) -> list[np.ndarray]:
        return [self._fit(job, problem, training)[2] for training in trainings]

    def transform(
        self, job: Job, problem: Problem, stored: RunData, chromosomes: Mapping[str, str]
    ) -> np.ndarray:
        parameters, genome = problem.parameters, stored.document(CountedGenome).genome
        source = ContactSource.of(
            job.store, parameters.resolution, parameters.max_distance, genome, chromosomes
        )
        model, rows = stored.arrays("model"), np.arange(len(problem.cells))
        try:
            self._project(parameters, source, model, rows[:1])
        except (KeyError, ValueError) as error:
            fault = f"does not fit its genome: {error}"
            raise stored.location.damaged(f"{stored.path}/model", fault) from None
        return self._project_all(job, parameters, source, model, rows)

    def learn_from(
        self, job: Job, parameters: EmbedParameters, source: ContactSource, rows: np.ndarray
    ) -> Learned:
        """Learn from these cells alone, in memory."""
        if min(source.bins.max(initial=0) - 1, _reach(parameters)) < 1:
            raise InputError(
                f"No pixel off the diagonal is left at {format_size(source.counts.resolution)}. "
                "Give a finer --resolution or a longer --max-distance."
            )
        shapes = self._pool(parameters, source, rows[:0])
        each = 4 * sum(int(np.prod(empty.shape[1:])) for empty in shapes.values())
        job.require(
            memory=len(rows) * (3 * each // 2 + 24 * len(rows)),
            remedy="Raise --memory, or give fewer --landmarks or a coarser --resolution.",
        )
        pooled = {name: np.empty((len(rows), *x.shape[1:]), x.dtype) for name, x in shapes.items()}
        blocks = job.stream(
            partial(self._pool, parameters, source),
            in_blocks(rows, _BLOCK_CELLS),
            label="Reading the cells",
            memory=_READING_BYTES + _BLOCK_CELLS * each,
        )
        for number, block in enumerate(blocks):
            for name, values in block.items():
                pooled[name][number * _BLOCK_CELLS :][: len(values)] = values
        return self.learn(job, parameters, pooled)

    def _fit(
        self, job: Job, problem: Problem, training: np.ndarray
    ) -> tuple[Learned, np.ndarray, np.ndarray]:
        """What was learnt, from which cells, and every cell's scores as if it were new."""
        parameters, cells = problem.parameters, problem.cells
        source = ContactSource.of(
            job.store, parameters.resolution, parameters.max_distance, problem.chosen
        )
        sample = landmarks(
            cells.names, training, parameters.landmarks or EXACT_CELLS, parameters.seed
        )
        learned = self.learn_from(job, parameters, source, sample)
        scores = np.empty((len(cells), learned.scores.shape[1]), np.float32)
        scores[sample] = learned.scores - learned.own
        if len(others := np.setdiff1d(np.arange(len(cells)), sample)):
            scores[others] = self._project_all(job, parameters, source, learned.model, others)
        return learned, sample, scores

    def _project_all(
        self,
        job: Job,
        parameters: EmbedParameters,
        source: ContactSource,
        model: Arrays,
        rows: np.ndarray,
    ) -> np.ndarray:
        task = partial(self._project, parameters, source, model)
        memory = _READING_BYTES + sum(array.nbytes for array in model.values())
        blocks = in_blocks(rows, _TASK_CELLS)
        return np.concatenate(job.map(task, blocks, label="Placing cells", memory=memory))

    def _project(
        self, parameters: EmbedParameters, source: ContactSource, model: Arrays, rows: np.ndarray
    ) -> np.ndarray:
        pooled = (self._pool(parameters, source, block) for block in in_blocks(rows, _BLOCK_CELLS))
        return np.concatenate([self.project(parameters, model, block) for block in pooled])

    def _pool(self, parameters: EmbedParameters, source: ContactSource, rows: np.ndarray) -> Arrays:
        return self.pool(parameters, source.bins, source.read(rows))


def gram(job: Job, features: Sequence[np.ndarray]) -> np.ndarray:
    """The inner products between cells whose features are these matrices side by side."""
    parts = [
        part
        for matrix in features
        for part in np.array_split(matrix, -(-matrix.shape[1] // _GRAM_FEATURES), axis=1)
    ]
    return summed(job, partial(_products, job.device), parts, "Comparing the cells")


def summed(
    job: Job, task: Callable[[np.ndarray], np.ndarray], parts: Sequence[np.ndarray], label: str
) -> np.ndarray:
    """The sum of the cells x cells matrices that a task makes of each part."""
    total = np.zeros((len(parts[0]),) * 2, np.float32)
    for matrix in job.stream(task, parts, label=label, memory=5 * total.nbytes):
        total += matrix
    return total


def _products(device: str, features: np.ndarray) -> np.ndarray:
    return devices.matmul(features, features.T, device)


def _reach(parameters: EmbedParameters) -> float:
    return (parameters.max_distance or np.inf) / (parameters.resolution or 1)
