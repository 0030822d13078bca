"""What a model is. To add one, write a module with these three functions and list it in `MODELS`.

A model gives raw scores. Folds, calibration, `unknown` and evaluation are the same for all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from hiczarr.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from hiczarr.classifiers.predictions import Scores, Validation
    from hiczarr.dataset.cells import Cells
    from hiczarr.execution.job import Job
    from hiczarr.schema.classify import ClassifyParameters, ModelCard
    from hiczarr.schema.evaluation import LearningCurves
    from hiczarr.schema.store import Run
    from hiczarr.store.store import Store

    Inputs = Mapping[str, Sequence[Run]]


MODELS = {
    "multiview": "multiview",
    "stack": "embedded",
    "scann": "embedded",
    "ridge": "embedded",
    "logistic": "embedded",
}


@dataclass(frozen=True)
class Upstream:
    """What the user said about a model's features. None leaves the choice to the model."""

    embedding: str | None = None
    imputation: str | None = None
    kernel: str | None = None
    components: int | None = None
    resolution: int | None = None
    max_distance: int | None = None

    def refuse(self, whom: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise InputError(f"--{option.replace('_', '-')} has no meaning for {whom}.")


@dataclass(frozen=True)
class Source:
    """Where a model's features come from."""

    inputs: Inputs
    """Runs by role, beyond the cells. Those under "projection" are copied with the model."""
    resolution: int
    max_distance: int | None = None
    components: int | None = None
    missing: Sequence[int] = ()
    """The rows of cells that it has no features for."""
    notes: Sequence[str] = ()
    """What a reader of the evaluation should know about them."""


@dataclass(frozen=True)
class Split:
    """Rows of cells. Nothing fitted for a split may see its test cells."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Problem:
    parameters: ClassifyParameters
    source: Source
    cells: Cells
    classes: int
    labels: np.ndarray
    """Every cell's class number; -1 for one that is neither fitted nor scored."""
    folds: Sequence[Split]
    """A fold's training cells may lack classes, even all but one."""
    final: Split
    """The stored model's. Its test cells, perhaps none, are those of no fold."""


@dataclass(frozen=True)
class Fit:
    test: Scores
    validation: Validation
    """From the split's training cells alone: it calibrates the test cells' answers."""
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Stored from the final fit, as are the curves."""
    curves: LearningCurves | None = None


@dataclass(frozen=True)
class StoredModel:
    """A model in a reference store, which is only read and may hold no cells."""

    store: Store
    run: Run
    parameters: ClassifyParameters
    card: ModelCard
    weights: Mapping[str, np.ndarray]

    @contextmanager
    def reading_weights(self) -> Iterator[None]:
        """Checksums pass on arrays that were wrong when written, so a misfit is reported too."""
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            problem = f"holds arrays that do not make a model ({error})"
            raise self.store.location.damaged(f"{self.run.path}/weights", problem) from None


@dataclass(frozen=True)
class Query:
    """The cells of the job's store, whose resolution divides the model's."""

    cells: Cells
    chromosomes: Mapping[str, str]
    """This store's name for each of the model's chromosomes that its genome has."""


class Method(Protocol):
    """A model's module. It imports nothing heavy at the top: a repeated command calls `prepare`."""

    def prepare(self, job: Job, parameters: ClassifyParameters, upstream: Upstream) -> Source:
        """Make or find the runs that the model stands on, and refuse options it cannot use."""

    def fit(self, job: Job, problem: Problem) -> Sequence[Fit]:
        """One fit for each fold, then the final one."""

    def apply(self, job: Job, model: StoredModel, query: Query) -> Scores:
        """Score every query cell, each by itself, without scikit-learn or Keras."""


DEFAULT_MODEL = next(iter(MODELS))


def method(model: str) -> Method:
    return cast(Method, import_module(f"hiczarr.steps.classify.{MODELS[model]}"))
