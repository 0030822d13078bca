"""Scoring one pipeline on a comparison's cells and folds, without storing a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import clone

from hiczarr.classifiers.linear import ArrayClassifier
from hiczarr.classifiers.metrics import classification_metrics, clustering_metrics
from hiczarr.classifiers.weights import softmax
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks
from hiczarr.execution.job import Job
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.compare import CompareParameters
from hiczarr.schema.evaluation import Metrics
from hiczarr.steps.classify.multiview.coefficients import BLOCK_CELLS
from hiczarr.steps.classify.multiview.training import TrainingCells, fit_multiview, peak_bytes
from hiczarr.steps.classify.protocol import Split
from hiczarr.steps.classify.splits import Plan
from hiczarr.steps.cluster.partitions import divide
from hiczarr.steps.embed.residual_pca import embed_rows
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.embed.transform import refit


@dataclass(frozen=True)
class ThinnedSource(ContactSource):
    """Cells as shallower sequencing would have given them: the same at every reading."""

    shares: np.ndarray
    seed: int

    @classmethod
    def around(cls, source: ContactSource, shares: np.ndarray, seed: int) -> Self:
        return cls(**vars(source), shares=shares, seed=seed)

    def read(self, rows: np.ndarray) -> Contacts:
        whole = super().read(rows)
        count = whole.count.astype(np.int64)
        cells = np.split(count, np.searchsorted(whole.cell, np.arange(1, len(rows))))
        for row, own in zip(rows, cells, strict=False):
            own[:] = np.random.default_rng([self.seed, row]).binomial(own, self.shares[row])
        kept = np.flatnonzero(count)
        pixels = whole.cell[kept], whole.bin1[kept], whole.bin2[kept]
        return Contacts(len(rows), *pixels, count[kept].astype(np.float32))


@dataclass(frozen=True)
class Trials:
    job: Job
    parameters: CompareParameters
    plan: Plan

    @property
    def rows(self) -> np.ndarray:
        """The cells that are scored."""
        return np.flatnonzero(self.plan.labels >= 0)

    def fold_scores(self, embedding: Embedding) -> list[np.ndarray]:
        """Every cell's scores for each fold, from a fit without the labelled cells it lacks."""
        labelled = self.rows[: 0 if self.parameters.embed_together else None]
        return refit(self.job, embedding, [np.setdiff1d(labelled, s.train) for s in self._splits])

    def estimator(
        self, estimator: ArrayClassifier, fold_scores: Sequence[np.ndarray], components: int
    ) -> Metrics:
        labels = self.plan.labels
        tasks = [
            (scores[split.train, :components], labels[split.train], scores[split.test, :components])
            for split, scores in zip(self._splits, fold_scores, strict=True)
        ]
        estimator.set_params(random_state=self.parameters.seed)
        task = partial(_estimate, estimator, len(self.plan.classes))
        return self._out_of_fold(self.job.map(task, tasks, label="Cross-validating"))

    def multiview(self, source: ContactSource) -> Metrics:
        labels, seed = self.plan.labels, self.parameters.seed
        task = partial(_multiview, source, labels, len(self.plan.classes), seed)
        memory = peak_bytes(source.bins, labels[self.rows], MultiviewSettings())
        return self._out_of_fold(
            self.job.map(task, self._splits, label="Cross-validating", memory=memory)
        )

    def kmeans(self, embedding: Embedding, components: int | None = None) -> Metrics:
        count, seed = len(self.plan.classes), self.parameters.seed
        asked = ClusterParameters(method="kmeans", clusters=count, seed=seed)
        return self.clusters(divide(embedding.scores[self.rows, :components], asked).labels)

    def leiden(self, source: ContactSource) -> Metrics:
        scores = embed_rows(self.job, self.rows, source)
        return self.clusters(divide(scores, ClusterParameters(seed=self.parameters.seed)).labels)

    def clusters(self, clusters: np.ndarray) -> Metrics:
        """`clusters` has those of the scored cells."""
        return self._scored(clustering_metrics)(self.plan.labels[self.rows], clusters)

    @property
    def _splits(self) -> list[Split]:
        return list(self.plan.folds.values())

    def _scored(self, metrics: Callable[..., Metrics]) -> Callable[..., Metrics]:
        return partial(metrics, confidence=self.parameters.confidence, seed=self.parameters.seed)

    def _out_of_fold(self, folds: Sequence[np.ndarray]) -> Metrics:
        labels = self.plan.labels[np.concatenate([split.test for split in self._splits])]
        probabilities = np.concatenate(folds)
        return self._scored(classification_metrics)(labels, probabilities.argmax(1), probabilities)


def _estimate(
    estimator: ArrayClassifier, classes: int, task: tuple[np.ndarray, np.ndarray, np.ndarray]
) -> np.ndarray:
    training, labels, test = task
    seen, probabilities = np.unique(labels), np.zeros((len(test), classes))
    fresh = clone(estimator)
    probabilities[:, seen] = fresh.fit(training, labels).predict_proba(test) if len(seen) > 1 else 1
    return probabilities


def _multiview(
    source: ContactSource, labels: np.ndarray, classes: int, seed: int, split: Split
) -> np.ndarray:
    train = np.random.default_rng(seed).permutation(split.train)
    cells = TrainingCells(lambda at: source.read(train[at]), labels[train], classes, source.bins)
    model, _ = fit_multiview(cells, MultiviewSettings(), seed)
    blocks = in_blocks(split.test, BLOCK_CELLS)
    return softmax(np.concatenate([model.scores(source.read(rows)).logits for rows in blocks]))
