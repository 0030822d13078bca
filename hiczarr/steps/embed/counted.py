"""What the embeddings of counts and scores share: reading in blocks, fitting and projecting."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks, pixel_blocks
from hiczarr.errors import InputError
from hiczarr.execution.executor import PROCESS_BYTES
from hiczarr.execution.job import Job
from hiczarr.genome import Genome, format_size
from hiczarr.numerics import device as devices
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EXACT_CELLS, CountedGenome, EmbedParameters
from hiczarr.steps.embed.kernel_pca import SPARE, principal_rotation, solve_kernel
from hiczarr.steps.embed.protocol import Fit, Problem
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

Arrays = dict[str, np.ndarray]

_READ_PIXELS = 2**19
_PIXEL_BYTES = 64
_BLOCK_BYTES = 2**24
_TASK_CELLS = 256
_TASK_PIXELS = 2**24
_GRAM_FEATURES = 6000
_FEWER = 2048, 1024, 512, 256, 128, 64
"""The numbers of landmarks that a refusal may suggest."""


@dataclass(frozen=True, eq=False)
class Pooler:
    """Reads cells into a method's arrays, a few pixels at a time. Picklable, for tasks to carry."""

    read: Callable[[np.ndarray], Arrays]
    pixels: np.ndarray
    """The most that each of the store's cells can have."""
    reserve: int = 0
    """The bytes that reading may take, if that is more than those pixels do."""

    def __call__(self, rows: np.ndarray) -> Arrays:
        blocks = pixel_blocks(rows, self.pixels, self._block_cells, _READ_PIXELS)
        return self._stacked(len(rows), map(self.read, blocks))

    def blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Some of the rows and their arrays, in pieces of bounded size."""
        return ((block, self(block)) for block in in_blocks(rows, self._block_cells))

    def tasks(self, rows: np.ndarray, cells: int = _TASK_CELLS) -> list[np.ndarray]:
        return pixel_blocks(rows, self.pixels, cells, _TASK_PIXELS)

    def gather(self, job: Job, rows: np.ndarray) -> Arrays:
        """These cells' arrays in this process, with room left to compare all of them."""

        def needed(cells: int) -> int:
            return cells * (3 * self.cell_bytes // 2 + 24 * cells)

        fitting = [
            n for n in _FEWER if needed(n) + self.memory + PROCESS_BYTES <= job.executor.memory
        ]
        less = "give a coarser --resolution."
        if fitting:
            less = (
                f"run `hiczarr embed` with this --method and `--solver streamed --landmarks "
                f"{fitting[0]}`. Other commands take that run by --embedding."
            )
        job.require(memory=needed(len(rows)), remedy=f"Raise --memory, or {less}")
        tasks, label = self.tasks(rows, self._block_cells), "Reading the cells"
        with job.executor.holding(len(rows) * self.cell_bytes):
            blocks = job.stream(self, tasks, label=label, memory=self.memory)
            return self._stacked(len(rows), blocks)

    @property
    def cell_bytes(self) -> int:
        return 4 * sum(int(np.prod(empty.shape[1:])) for empty in self._shapes.values())

    @property
    def memory(self) -> int:
        """The peak of a task that goes through `blocks`."""
        reading = _PIXEL_BYTES * max(_READ_PIXELS, int(self.pixels.max()))
        return max(reading, self.reserve) + 5 * self._block_cells * self.cell_bytes

    @property
    def _block_cells(self) -> int:
        return min(max(1, _BLOCK_BYTES // max(1, self.cell_bytes)), _TASK_CELLS)

    @cached_property
    def _shapes(self) -> Arrays:
        return self.read(np.empty(0, np.intp))

    def _stacked(self, cells: int, blocks: Iterator[Arrays]) -> Arrays:
        pooled = {
            name: np.empty((cells, *x.shape[1:]), x.dtype) for name, x in self._shapes.items()
        }
        done = 0
        for block in blocks:
            for name, values in block.items():
                pooled[name][done : done + len(values)] = values
            done += len(values)
        return pooled


@dataclass(frozen=True)
class Learned:
    model: Arrays
    scores: np.ndarray
    self_term: np.ndarray | float = 0.0
    """The part of the scores that these cells would lack if they were new."""
    shown: Arrays = field(default_factory=dict)
    """Stored for users to read."""


Stream = Callable[[Job, EmbedParameters, Pooler, np.ndarray, np.ndarray], Learned]
"""Fits all of some rows, given a sample of them and then the rows. It scores every cell."""


@dataclass(frozen=True)
class Solver:
    """How a method is fitted to pooled cells, and applied to them."""

    learn: Callable[[Job, EmbedParameters, Arrays], Learned]
    """Fits cells that are in memory."""
    project: Callable[[Arrays, Arrays], np.ndarray]
    """The scores that a model gives to pooled cells."""
    stream: Stream | None = None
    """The method's own streamed solver, in place of the Nyström extension."""

    def solve(
        self, job: Job, problem: Problem, pooler: Pooler, training: np.ndarray
    ) -> tuple[Learned, np.ndarray, Fit]:
        """What was learnt, the cells that were in memory for it, and every cell's scores."""
        parameters, most = problem.parameters, problem.parameters.landmarks or EXACT_CELLS
        sample = landmarks(problem.cells.names, training, most, parameters.seed)
        if parameters.solver == "streamed":
            learned = (self.stream or self._nystrom)(job, parameters, pooler, sample, training)
            return learned, sample, Fit(learned.scores)
        learned = self.learn(job, parameters, pooler.gather(job, sample))
        corrected = self._extended(job, pooler, learned, sample)
        # With a sample, its cells must not stand apart from the rest by their self term.
        if len(sample) < len(training) or not np.any(learned.self_term):
            return learned, sample, Fit(corrected, fitted=sample)
        scores = corrected.copy()
        scores[sample] = learned.scores
        return learned, sample, Fit(scores, corrected)

    def transform(self, job: Job, pooler: Pooler, stored: RunData) -> np.ndarray:
        """Every cell's scores under the `model` that a run keeps."""
        model, rows = stored.arrays("model"), np.arange(len(pooler.pixels))
        try:
            self._scores(model, pooler(rows[:1]))
        except (KeyError, ValueError) as error:
            fault = f"does not fit its genome: {error}"
            raise stored.location.damaged(f"{stored.path}/model", fault) from None
        return project_rows(job, pooler, self._scores, model, rows)

    def _nystrom(
        self,
        job: Job,
        parameters: EmbedParameters,
        pooler: Pooler,
        sample: np.ndarray,
        training: np.ndarray,
    ) -> Learned:
        """The landmarks give spare components, and a PCA of all the cells chooses among them."""
        wider = parameters.model_copy(update={"components": SPARE * parameters.components})
        learned = self.learn(job, wider, pooler.gather(job, sample))
        scores = self._extended(job, pooler, learned, sample)
        mean, axes = principal_rotation(scores[training], parameters.components)
        model = learned.model | {"rotation/mean": mean, "rotation/axes": axes}
        return Learned(model, (scores - mean) @ axes, shown=learned.shown)

    def _extended(
        self, job: Job, pooler: Pooler, learned: Learned, sample: np.ndarray
    ) -> np.ndarray:
        """Every cell's scores as if it were new."""
        scores = np.empty((len(pooler.pixels), learned.scores.shape[1]), np.float32)
        scores[sample] = learned.scores - learned.self_term
        if len(others := np.setdiff1d(np.arange(len(scores)), sample)):
            scores[others] = project_rows(job, pooler, self.project, learned.model, others)
        return scores

    def _scores(self, model: Arrays, pooled: Arrays) -> np.ndarray:
        scores = self.project(model, pooled)
        if "rotation/axes" in model:
            return (scores - model["rotation/mean"]) @ model["rotation/axes"]
        return scores


@dataclass(frozen=True)
class CountEmbedder:
    """Gives a method that reads the counts the functions of `protocol.Embedder`."""

    pool: Callable[[EmbedParameters, np.ndarray, Contacts], Arrays]
    """Arrays with a row for each cell, given the number of bins of each chromosome."""
    solver: Solver
    keeps_model: bool = True

    def fit(self, job: Job, problem: Problem, training: np.ndarray, draft: Draft) -> Fit:
        pooler = self._pooler_of(job, problem, problem.chosen)
        learned, sample, fit = self.solver.solve(job, problem, pooler, training)
        draft.write_array("sample", sample)
        for name, values in learned.shown.items():
            draft.write_array(name, values)
        if self.keeps_model:
            draft.write_document(CountedGenome(genome=problem.chosen))
            draft.write_arrays("model", learned.model)
        return fit

    def refit(
        self, job: Job, problem: Problem, trainings: Sequence[np.ndarray], stored: RunData
    ) -> list[np.ndarray]:
        pooler = self._pooler_of(job, problem, problem.chosen)
        return [self.solver.solve(job, problem, pooler, rows)[2].as_if_new for rows in trainings]

    def transform(
        self, job: Job, problem: Problem, stored: RunData, chromosomes: Mapping[str, str]
    ) -> np.ndarray:
        pooler = self._pooler_of(job, problem, stored.document(CountedGenome).genome, chromosomes)
        return self.solver.transform(job, pooler, stored)

    def pooler(self, parameters: EmbedParameters, source: ContactSource, cells: Cells) -> Pooler:
        reach = (parameters.max_distance or np.inf) / (parameters.resolution or 1)
        if min(source.bins.max(initial=0) - 1, reach) < 1:
            raise InputError(
                f"No pixel off the diagonal is left at {format_size(source.counts.resolution)}. "
                "Give a finer --resolution or a longer --max-distance."
            )
        bins = source.counts.genome.offsets(source.counts.stored_resolution)[-1]
        pixels = np.minimum(cells.contacts, bins * (bins + 1) // 2)
        return Pooler(partial(self._read, parameters, source), pixels)

    def _pooler_of(
        self, job: Job, problem: Problem, genome: Genome, names: Mapping[str, str] | None = None
    ) -> Pooler:
        given = problem.parameters
        source = ContactSource.of(job.store, given.resolution, given.max_distance, genome, names)
        return self.pooler(given, source, problem.cells)

    def _read(self, parameters: EmbedParameters, source: ContactSource, rows: np.ndarray) -> Arrays:
        return self.pool(parameters, source.bins, source.read(rows))


def learn_pca(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    """Plain PCA of a method's one array."""
    (features,) = pooled.values()
    mean = features.mean(axis=0)
    features -= mean
    found = solve_kernel(job, gram(job, [features]), parameters.components)
    loadings = features.T @ found.coefficients.astype(np.float32)
    return Learned({"mean": mean, "loadings": loadings}, found.scores, found.self_term)


def _project_pca(model: Arrays, pooled: Arrays) -> np.ndarray:
    (features,) = pooled.values()
    return (features - model["mean"]) @ model["loadings"]


PLAIN_PCA = Solver(learn_pca, _project_pca)


def project_rows(
    job: Job,
    pooler: Pooler,
    project: Callable[[Arrays, Arrays], np.ndarray],
    model: Arrays,
    rows: np.ndarray,
) -> np.ndarray:
    task = partial(_project, pooler, project, model)
    memory = pooler.memory + sum(array.nbytes for array in model.values())
    return np.concatenate(job.map(task, pooler.tasks(rows), label="Scoring cells", memory=memory))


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
    with job.executor.holding(sum(part.nbytes for part in parts)):
        return job.reduce(task, operator.add, parts, label=label, memory=20 * len(parts[0]) ** 2)


def _project(
    pooler: Pooler, project: Callable[[Arrays, Arrays], np.ndarray], model: Arrays, rows: np.ndarray
) -> np.ndarray:
    scores = [project(model, pooled) for _, pooled in pooler.blocks(rows)]
    return np.concatenate(scores, dtype=np.float32)


def _products(device: str, features: np.ndarray) -> np.ndarray:
    return devices.matmul(features, features.T, device)
