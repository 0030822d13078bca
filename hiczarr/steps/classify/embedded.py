"""Models that classify an embedding's scores: the stack, its base classifiers, and SCANN."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name

import numpy as np

from hiczarr.classifiers.predictions import Scores, Validation
from hiczarr.classifiers.weights import Centroids, Layer, NetworkWeights, StackWeights, Weights
from hiczarr.dataset.rows import in_blocks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.device import load_jax
from hiczarr.reporting import citations
from hiczarr.schema.classify import ClassifyParameters, ScannSettings, StackSettings
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.classify.protocol import (
    Fit,
    Problem,
    Query,
    Source,
    Split,
    StoredModel,
    Upstream,
)
from hiczarr.steps.embed import ensure_embedding, named_embedding
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.embed.transform import refit, transform
from hiczarr.steps.impute import named_imputation

logger = logging.getLogger(__name__)

_NOBODY = np.empty(0, np.intp)
_SAME_CELL = 0.05
"""A query cell is a fitted one if their scores differ by under this share of their length."""


@dataclass(frozen=True)
class _Task:
    training: np.ndarray
    labels: np.ndarray
    depths: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class EmbeddedModel:
    """The `protocol.Method` of any `ArrayClassifier` whose arguments are the model's settings."""

    estimator: str
    """Its `module:Class`, which is imported only to fit."""
    weights: type[Weights]
    description: str | Callable[..., str]
    """Words for the methods paragraph, or a function of the settings that gives them."""
    embedding: str = "kpca"
    components: int = 40
    needs_jax: bool = False

    def prepare(self, job: Job, parameters: ClassifyParameters, upstream: Upstream) -> Source:
        if self.needs_jax and find_spec("jax") is None:  # Say so before any imputation.
            load_jax(parameters.model.name)
        if upstream.embedding is not None:
            return _named_source(job, upstream)
        embedding = ensure_embedding(job, self._implied_embedding(job, upstream))
        return _source(job, embedding, upstream.components or self.components)

    def fit(self, job: Job, problem: Problem) -> Sequence[Fit]:
        parameters = problem.parameters
        if problem.depth is not None:
            raise InputError(f"{parameters.model.name} reads an embedding, and cannot thin cells.")
        embedding = Embedding.of(job.store, problem.source.inputs["projection"][0])
        held_out = [_unseen(problem, split) for split in problem.splits]
        key = embedding.run.id, *(rows.tobytes() for rows in held_out)
        if key not in problem.cache:
            problem.cache[key] = refit(job, embedding, held_out)
        tasks = [
            _Task(
                scores[split.train, : parameters.components],
                problem.labels[split.train],
                problem.cells.cis[split.train],
                scores[split.test, : parameters.components],
            )
            for split, scores in zip(problem.splits, problem.cache[key], strict=True)
        ]
        return job.map(
            partial(self._fit_split, parameters, problem.classes, job.device),
            tasks,
            label=f"Fitting {parameters.model.name}",
            memory=16 * (tasks[-1].training.nbytes + 4 * len(problem.labels) * problem.classes),
        )

    def apply(self, job: Job, model: StoredModel, query: Query) -> Scores:
        reference = Embedding.of(model.store, model.store.inputs(model.run, "projection")[0])
        scores, leading = transform(job, reference, query.chromosomes), model.parameters.components
        features, as_trained = scores[:, :leading], _as_trained(reference, scores)[:, :leading]
        with model.reading_weights():
            logits = self.weights.from_arrays(model.weights).logits(features)
            novelty = Centroids.from_arrays(model.weights).novelty(as_trained)
            return Scores(logits.reshape(len(features), model.card.scored_classes), novelty)

    def pools(self, model: StoredModel) -> bool:
        return False

    def describe(self, parameters: ClassifyParameters) -> str:
        words = self.description
        return words if isinstance(words, str) else words(parameters.model)

    def _implied_embedding(self, job: Job, upstream: Upstream) -> EmbedParameters:
        """With no options, the run that `embed --method` makes. Its leading components serve."""
        name, sizes = upstream.imputation, (upstream.resolution, upstream.max_distance)
        chosen = upstream.chromosomes and job.store.genome.choice(upstream.chromosomes)
        parameters = EmbedParameters.given(
            method="kpca" if upstream.kernel else self.embedding,
            components=upstream.components,
            kernel=upstream.kernel,
            imputation=named_imputation(job.store, name, *sizes) if name else None,
            resolution=upstream.resolution,
            max_distance=upstream.max_distance,
            chromosomes=chosen,
        )
        usual = EmbedParameters.model_fields["components"].default
        return parameters.model_copy(update={"components": max(usual, parameters.components)})

    def _fit_split(
        self, parameters: ClassifyParameters, classes: int, device: str, task: _Task
    ) -> Fit:
        seen, labels = np.unique(task.labels, return_inverse=True)
        centroids = Centroids.fit(task.training, labels)

        def scores(features: np.ndarray, logits: np.ndarray | float) -> Scores:
            widened = np.full((len(features), classes), -np.inf)
            widened[:, seen] = logits
            return Scores(widened, centroids.novelty(features))

        if len(seen) == 1:
            validation = Validation(scores(task.training, 0), task.labels, task.depths)
            return Fit(scores(task.test, 0), validation)
        settings = parameters.model.model_dump(exclude={"name"})
        estimator = resolve_name(self.estimator)(**settings, random_state=parameters.seed)
        if "device" in estimator.get_params():
            estimator.set_params(device=device)
        weights, held = estimator.fit(task.training, labels).weights_, estimator.held_out_
        return Fit(
            scores(task.test, weights.logits(task.test)),
            Validation(
                scores(task.training[held.rows], held.logits),
                task.labels[held.rows],
                task.depths[held.rows],
            ),
            weights.arrays() | centroids.arrays(),
            getattr(estimator, "curves_", None),
        )


def _describe_stack(settings: StackSettings) -> str:
    return (
        f"scHiCStackL's stack ({citations.SCHICSTACKL}), a Gaussian naive Bayes on the "
        f"{'votes' if settings.vote else 'scores'} of a ridge classifier and a logistic regression"
    )


def _describe_scann(settings: ScannSettings) -> str:
    return (
        f"a neural network after SCANN ({citations.SCANN}) with {settings.layers} × "
        f"{settings.width} hidden ReLU units and dropout {settings.dropout:g}"
    )


STACK = EmbeddedModel("hiczarr.classifiers.stack:StackClassifier", StackWeights, _describe_stack)
SCANN = EmbeddedModel(
    "hiczarr.classifiers.scann:ScannClassifier", NetworkWeights, _describe_scann, "pca", 50, True
)
RIDGE = EmbeddedModel("hiczarr.classifiers.linear:RidgeBaseClassifier", Layer, "a ridge classifier")
LOGISTIC = EmbeddedModel(
    "hiczarr.classifiers.linear:LogisticBaseClassifier", Layer, "a logistic regression"
)


def _as_trained(reference: Embedding, scores: np.ndarray) -> np.ndarray:
    """Give each query cell that the embedding was fitted on the scores that the model learnt from.

    A fitted cell's scores include its similarity to itself. Training leaves that out, since no new
    cell has it, so with it a training cell would look unlike its own type.
    """
    if not (reference.data.has("corrected") and reference.data.has("scores")):
        return scores
    stored, corrected = reference.scores.astype(np.float64), reference.data.load("corrected")
    squares, result = np.square(stored).sum(axis=1), scores.copy()
    for rows in in_blocks(np.arange(len(scores)), 256):
        nearest = (squares - 2 * scores[rows] @ stored.T).argmin(axis=1)
        gaps = np.square(scores[rows] - stored[nearest]).sum(axis=1)
        same = gaps < _SAME_CELL**2 * squares[nearest]
        result[rows[same]] = corrected[nearest[same]]
    return result


def _unseen(problem: Problem, split: Split) -> np.ndarray:
    """The cells that a split's embedding is fitted without: a donor's unlabelled ones too."""
    cells, column = problem.cells, problem.parameters.folds_from
    if problem.parameters.embed_together or split is problem.final:
        return _NOBODY
    if column is None:
        return split.test
    return cells.groups(column)[cells.column(column)[split.test[0]]]


def _source(job: Job, embedding: Embedding, components: int | None) -> Source:
    given = embedding.parameters
    resolution, inputs = given.resolution or job.store.resolution, {"projection": [embedding.run]}
    return Source(inputs, resolution, given.max_distance, components, given.chromosomes)


def _named_source(job: Job, upstream: Upstream) -> Source:
    upstream.refuse("a named --embedding", "imputation", "kernel")
    embedding = named_embedding(
        job,
        upstream.embedding,
        resolution=upstream.resolution,
        max_distance=upstream.max_distance,
        chromosomes=upstream.chromosomes,
    )
    available = embedding.scores.shape[1]
    if (upstream.components or 0) > available:
        logger.info("The embedding has only %d components; using them all.", available)
    source = _source(job, embedding, min(upstream.components or available, available))
    if embedding.can_refit:
        return source
    (scores,) = refit(job, embedding, [_NOBODY])
    note = (
        f"The {embedding.parameters.method} embedding cannot be refitted without the held-out "
        "cells, so these scores may be higher than new cells should expect."
    )
    missing = np.flatnonzero(np.isnan(scores).any(axis=1)).tolist()
    return replace(source, missing=missing, notes=[note])
