"""The papers' studies, and the sweeps of resolution, distance and depth."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from hiczarr.classifiers.metrics import clustering_metrics
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.execution.job import Job
from hiczarr.genome import AUTOSOMES, format_size
from hiczarr.schema.classify import working_resolution
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.compare import CompareParameters, Point, Study, StudyName
from hiczarr.schema.embed import EmbedParameters
from hiczarr.schema.evaluation import Metrics
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.methods import MODELS
from hiczarr.steps.classify.protocol import Upstream
from hiczarr.steps.classify.splits import Plan
from hiczarr.steps.classify.training import CrossValidation
from hiczarr.steps.cluster.build import read_decay_curves
from hiczarr.steps.cluster.partitions import divide
from hiczarr.steps.embed import ensure_embedding
from hiczarr.steps.embed.residual_pca import embed_rows
from hiczarr.steps.embed.result import Embedding

_COMPONENTS = (2, 5, 10, 20, 30, 40, 50)
_DROPOUT = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_SMOOTHINGS = {"convolution": "schicluster", "neighbours": "schicstackl"}
_REDUCTIONS = {"two-stage PCA": "pca", "KPCA": "kpca"}
_STEPS = [digit * 10**power for power in range(10) for digit in (1, 2, 5)]
_MOST_POINTS = 7
_LEAST_DEPTH = 200
_IMPUTED_BINS = 6600
"""Sweeps leave out the stack on a genome of more bins: each point would impute it whole."""
_AS_GOOD = 0.01

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trials:
    """Scores pipelines on a comparison's cells and folds, and stores no model or clustering."""

    job: Job
    parameters: CompareParameters
    plan: Plan

    @property
    def rows(self) -> np.ndarray:
        """The cells that are scored."""
        return np.flatnonzero(self.plan.labels >= 0)

    def model(
        self,
        name: str,
        upstream: Upstream | None = None,
        *,
        depth: int | None = None,
        training_cells: int | None = None,
        **settings: Any,
    ) -> Metrics:
        asked = self.parameters.classifying(name, **settings)
        asked = asked.model_copy(update={"training_cells": training_cells})
        missing = np.flatnonzero(self.plan.labels < 0).tolist()
        return self._validation.metrics(asked, upstream, depth=depth, missing=missing)

    def kmeans(self, embedding: Embedding, components: int | None = None) -> Metrics:
        count, seed = len(self.plan.classes), self.parameters.seed
        asked = ClusterParameters(method="kmeans", clusters=count, seed=seed)
        return self.clusters(divide(embedding.scores[self.rows, :components], asked).labels)

    def leiden(self, source: ContactSource, depth: float = np.inf) -> Metrics:
        scores = embed_rows(self.job, self.rows, source)
        decay = read_decay_curves(self.job, source, self.rows)
        asked = ClusterParameters(seed=self.parameters.seed)
        depth = min(depth, np.median(Cells.of(self.job.store).cis[self.rows]))
        return self.clusters(divide(scores, asked, decay, depth).labels)

    def clusters(self, clusters: np.ndarray) -> Metrics:
        """`clusters` has those of the scored cells."""
        labels, asked = self.plan.labels[self.rows], self.parameters
        return clustering_metrics(labels, clusters, confidence=asked.confidence, seed=asked.seed)

    @cached_property
    def _validation(self) -> CrossValidation:
        return CrossValidation(self.job)


def run_study(trials: Trials, name: StudyName) -> Study:
    logger.info("Studying %s.", name)
    kind = _KINDS[name]
    points = list(kind.points(trials))
    methods = list(dict.fromkeys(point.method for point in points))
    points.sort(key=lambda point: methods.index(point.method))
    finding = _depth_needed(points) if name == "depth" else None
    return Study(
        name=name, varies=kind.varies, logarithmic=kind.logarithmic, points=points, finding=finding
    )


def _components(trials: Trials) -> Iterator[Point]:
    pca = _embedding(trials, method="pca")
    for count in sorted({min(count, pca.scores.shape[1]) for count in _COMPONENTS}):
        for name in ("stack", "scann"):
            yield _point(name, count, trials.model(name, Upstream(components=count)))
        yield _point("kmeans", count, trials.kmeans(pca, count))


def _cells(trials: Trials) -> Iterator[Point]:
    """Fewer labelled cells train each fold and fit its embedding. The same cells are scored."""
    most = max(len(split.train) for split in trials.plan.folds.values())
    least = max(10, 3 * len(trials.plan.classes))
    for count in [*_spread([n for n in _STEPS if least <= n < 0.8 * most]), most]:
        for name in ("multiview", "stack", "scann"):
            yield _point(name, count, trials.model(name, training_cells=max(count, least)))


def _dropout(trials: Trials) -> Iterator[Point]:
    for rate in _DROPOUT:
        yield _point("scann", rate, trials.model("scann", dropout=rate))


def _pairings(trials: Trials) -> Iterator[Point]:
    """As in scHiCStackL, KPCA takes the linear kernel to cluster and the sigmoid to classify."""
    for (smoothing, imputed), (reduction, method) in product(
        _SMOOTHINGS.items(), _REDUCTIONS.items()
    ):
        options = {"method": method, "imputation": ImputeParameters.given(method=imputed)}
        setting = f"{smoothing} + {reduction}"
        embedding = Upstream(embedding=_embedding(trials, **options).run.id)
        yield _point("stack", None, trials.model("stack", embedding), setting)
        linear = _embedding(trials, **options, kernel="linear" if method == "kpca" else None)
        yield _point("kmeans", None, trials.kmeans(linear), setting)


def _resolution(trials: Trials) -> Iterator[Point]:
    stored = trials.job.store.resolution
    coarsest = max(stored, max(_lengths(trials)) // 20)
    for size in _spread([stored * step for step in _STEPS if stored * step <= coarsest]):
        yield from _at_size(trials, size, format_size(size), resolution=size)


def _distance(trials: Trials) -> Iterator[Point]:
    lengths = _lengths(trials)
    finest, longest = working_resolution(lengths, trials.job.store.resolution), max(lengths)
    for size in _spread([size for size in _STEPS if 2 * finest <= size < longest / 2]):
        yield from _at_size(trials, size, format_size(size), max_distance=size)
    yield from _at_size(trials, longest, "all")


def _depth(trials: Trials) -> Iterator[Point]:
    """Training and held-out cells are thinned alike, as if the study had been sequenced less."""
    contacts, source = np.maximum(Cells.of(trials.job.store).contacts, 1), _source(trials)
    median = int(np.median(contacts[trials.rows]))
    for depth in _spread([n for n in _STEPS if _LEAST_DEPTH <= n < 0.8 * median]):
        thinned = source.thinned(np.minimum(1, depth / contacts), trials.parameters.seed)
        yield _point("multiview", depth, trials.model("multiview", depth=depth))
        yield _point("leiden", depth, trials.leiden(thinned, depth))
    yield _point("multiview", median, trials.model("multiview"), "all")
    yield _point("leiden", median, trials.leiden(source), "all")


def _depth_needed(points: list[Point]) -> str:
    *thinned, whole = [point for point in points if point.supervised]
    best, enough = whole.metrics.balanced_accuracy.value, None
    for point in reversed(thinned):
        if point.metrics.balanced_accuracy.value < best - _AS_GOOD:
            break
        enough = point
    found = (
        f"multiview's balanced accuracy is {best:.3f} at the median of {whole.value:,.0f} contacts"
    )
    if enough:
        return f"{found}, and stays within {_AS_GOOD} of that down to {enough.setting} a cell."
    if thinned:
        return f"{found}, and lower at {thinned[-1].setting}: deeper sequencing may still help."
    return f"{found}, which is too few to thin."


def _at_size(
    trials: Trials,
    value: int,
    setting: str,
    resolution: int | None = None,
    max_distance: int | None = None,
) -> Iterator[Point]:
    sizes = Upstream(resolution=resolution, max_distance=max_distance)
    source = _source(trials, resolution, max_distance)
    for name in ("multiview", "stack") if source.bins.sum() <= _IMPUTED_BINS else ("multiview",):
        yield _point(name, value, trials.model(name, sizes), setting)
    yield _point("leiden", value, trials.leiden(source), setting)


def _source(
    trials: Trials, resolution: int | None = None, max_distance: int | None = None
) -> ContactSource:
    """The contacts that the default embedding reads."""
    store = trials.job.store
    return ContactSource.of(store, resolution, max_distance, store.genome.choose(AUTOSOMES))


def _lengths(trials: Trials) -> list[int]:
    return [chromosome.length for chromosome in trials.job.store.genome.featured]


def _embedding(trials: Trials, **options: Any) -> Embedding:
    return ensure_embedding(trials.job, EmbedParameters.given(**options))


def _spread(values: list[int]) -> list[int]:
    """At most `_MOST_POINTS` of them, evenly, with both ends."""
    count = min(len(values), _MOST_POINTS)
    return [values[round(at)] for at in np.linspace(0, len(values) - 1, count)]


def _point(method: str, value: float | None, metrics: Metrics, setting: str = "") -> Point:
    return Point(
        method=method,
        supervised=method in MODELS,
        setting=setting or f"{value:,}",
        value=value,
        metrics=metrics,
    )


@dataclass(frozen=True)
class _Kind:
    points: Callable[[Trials], Iterator[Point]]
    varies: str
    logarithmic: bool = True


_KINDS: dict[StudyName, _Kind] = {
    "components": _Kind(_components, "components", logarithmic=False),
    "cells": _Kind(_cells, "training cells"),
    "dropout": _Kind(_dropout, "dropout rate", logarithmic=False),
    "pairings": _Kind(_pairings, "smoothing and reduction", logarithmic=False),
    "resolution": _Kind(_resolution, "bin size"),
    "distance": _Kind(_distance, "longest distance"),
    "depth": _Kind(_depth, "contacts a cell"),
}
