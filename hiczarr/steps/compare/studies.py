"""The papers' studies, and the sweeps of resolution, distance and depth."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from hiczarr.classifiers.linear import ArrayClassifier
from hiczarr.classifiers.scann import ScannClassifier
from hiczarr.classifiers.stack import StackClassifier
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.genome import format_size
from hiczarr.schema.classify import working_resolution
from hiczarr.schema.compare import Point, Study, StudyName
from hiczarr.schema.embed import EmbedParameters
from hiczarr.schema.evaluation import Metrics
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.classify.splits import plan_splits
from hiczarr.steps.compare.contenders import CONTENDERS, Classifier, classifying
from hiczarr.steps.compare.trials import ThinnedSource, Trials
from hiczarr.steps.embed import ensure_embedding
from hiczarr.steps.embed.result import Embedding

_COMPONENTS = (2, 5, 10, 20, 30, 40, 50)
_STACK_COMPONENTS, _SCANN_COMPONENTS = 40, 50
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
    kpca, pca = _embedding(trials, method="kpca"), _embedding(trials, method="pca")
    counts = sorted({min(count, pca.scores.shape[1]) for count in _COMPONENTS})
    for name, estimator, embedding in (
        ("stack", StackClassifier(), kpca),
        ("scann", _network(trials), pca),
    ):
        scores = trials.fold_scores(embedding)
        for count in counts:
            yield _point(name, count, trials.estimator(estimator, scores, count))
    for count in counts:
        yield _point("kmeans", count, trials.kmeans(pca, count))


def _cells(trials: Trials) -> Iterator[Point]:
    """Fewer labelled cells train each fold and fit its embedding. The same cells are scored."""
    cells, most = Cells.of(trials.job.store), max(len(s.train) for s in trials.plan.folds.values())
    least = max(10, 3 * len(trials.plan.classes))
    kpca, pca = _embedding(trials, method="kpca"), _embedding(trials, method="pca")
    for count in [*_spread([n for n in _STEPS if least <= n < 0.8 * most]), most]:
        asked = classifying(trials.parameters, "stack").model_copy(update={"training_cells": count})
        plan = plan_splits(cells, asked, np.flatnonzero(trials.plan.labels < 0).tolist())
        fewer = replace(trials, plan=plan)
        yield _point("multiview", count, fewer.multiview(_model_source(trials)))
        yield _point("stack", count, _stack(fewer, kpca))
        scores = fewer.fold_scores(pca)
        yield _point("scann", count, fewer.estimator(_network(trials), scores, _SCANN_COMPONENTS))


def _dropout(trials: Trials) -> Iterator[Point]:
    scores = trials.fold_scores(_embedding(trials, method="pca"))
    for rate in _DROPOUT:
        network = _network(trials).set_params(dropout=rate)
        yield _point("scann", rate, trials.estimator(network, scores, _SCANN_COMPONENTS))


def _pairings(trials: Trials) -> Iterator[Point]:
    """As in scHiCStackL, KPCA takes the linear kernel to cluster and the sigmoid to classify."""
    for (smoothing, imputed), (reduction, method) in product(
        _SMOOTHINGS.items(), _REDUCTIONS.items()
    ):
        options = {"method": method, "imputation": ImputeParameters.given(method=imputed)}
        setting = f"{smoothing} + {reduction}"
        yield _point("stack", None, _stack(trials, _embedding(trials, **options)), setting)
        linear = _embedding(trials, **options, kernel="linear" if method == "kpca" else None)
        yield _point("kmeans", None, trials.kmeans(linear), setting)


def _resolution(trials: Trials) -> Iterator[Point]:
    stored = trials.job.store.resolution
    coarsest = max(stored, max(_lengths(trials)) // 20)
    for size in _spread([stored * step for step in _STEPS if stored * step <= coarsest]):
        yield from _at_size(trials, size, format_size(size), resolution=size)


def _distance(trials: Trials) -> Iterator[Point]:
    finest, longest = _model_source(trials).counts.resolution, max(_lengths(trials))
    for size in _spread([size for size in _STEPS if 2 * finest <= size < longest / 2]):
        yield from _at_size(trials, size, format_size(size), max_distance=size)
    yield from _at_size(trials, longest, "all")


def _depth(trials: Trials) -> Iterator[Point]:
    """Training and held-out cells are thinned alike, as if the study had been sequenced less."""
    store, seed = trials.job.store, trials.parameters.seed
    contacts = np.maximum(Cells.of(store).contacts, 1)
    median = int(np.median(contacts[trials.rows]))
    sources = _model_source(trials), ContactSource.of(store, None, None)
    for depth in _spread([n for n in _STEPS if _LEAST_DEPTH <= n < 0.8 * median]):
        shares = np.minimum(1, depth / contacts)
        model, embedding = (ThinnedSource.around(source, shares, seed) for source in sources)
        yield _point("multiview", depth, trials.multiview(model))
        yield _point("leiden", depth, trials.leiden(embedding))
    yield _point("multiview", median, trials.multiview(sources[0]), "all")
    yield _point("leiden", median, trials.leiden(sources[1]), "all")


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
    store = trials.job.store
    source = _model_source(trials, resolution, max_distance)
    yield _point("multiview", value, trials.multiview(source), setting)
    source = ContactSource.of(store, resolution, max_distance)
    if source.bins.sum() <= _IMPUTED_BINS:
        kpca = _embedding(trials, method="kpca", resolution=resolution, max_distance=max_distance)
        yield _point("stack", value, _stack(trials, kpca), setting)
    yield _point("leiden", value, trials.leiden(source), setting)


def _model_source(
    trials: Trials, resolution: int | None = None, max_distance: int | None = None
) -> ContactSource:
    store = trials.job.store
    working = working_resolution(_lengths(trials), resolution or store.resolution)
    return ContactSource.of(store, working, max_distance)


def _lengths(trials: Trials) -> list[int]:
    return [chromosome.length for chromosome in trials.job.store.genome.featured]


def _embedding(trials: Trials, **options: Any) -> Embedding:
    return ensure_embedding(trials.job, EmbedParameters.given(**options))


def _stack(trials: Trials, embedding: Embedding) -> Metrics:
    return trials.estimator(StackClassifier(), trials.fold_scores(embedding), _STACK_COMPONENTS)


def _network(trials: Trials) -> ArrayClassifier:
    return ScannClassifier(device=trials.job.device)


def _spread(values: list[int]) -> list[int]:
    """At most `_MOST_POINTS` of them, evenly, with both ends."""
    count = min(len(values), _MOST_POINTS)
    return [values[round(at)] for at in np.linspace(0, len(values) - 1, count)]


def _point(method: str, value: float | None, metrics: Metrics, setting: str = "") -> Point:
    return Point(
        method=method,
        supervised=isinstance(CONTENDERS[method], Classifier),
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
