"""What a model is. To add one, write a `Method` and list it in `schema.methods.MODELS`.

A model gives raw scores. Folds, calibration, `unknown` and evaluation are the same for all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

from hiczarr.errors import InputError, StoreError
from hiczarr.schema.classify import ClassifyParameters, ModelCard
from hiczarr.schema.methods import MODELS

if TYPE_CHECKING:
    import numpy as np

    from hiczarr.classifiers.predictions import Scores, Validation
    from hiczarr.dataset.cells import Cells
    from hiczarr.execution.job import Job
    from hiczarr.genome import ChromosomeChoice
    from hiczarr.schema.evaluation import LearningCurves
    from hiczarr.schema.store import Run
    from hiczarr.store.store import Store

    Inputs = Mapping[str, Sequence[Run]]


@dataclass(frozen=True)
class Upstream:
    """What the user said about a model's features. None leaves the choice to the model."""

    embedding: str | None = None
    imputation: str | None = None
    kernel: str | None = None
    components: int | None = None
    resolution: int | None = None
    max_distance: int | None = None
    chromosomes: ChromosomeChoice = None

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
    chromosomes: str | None = None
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
    final: Split | None
    """The stored model's, if one is wanted. Its test cells, perhaps none, are those of no fold."""
    depth: int | None = None
    """Thin every cell to this many contacts first. Only a model on raw counts can."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """For work that later problems on the same cells can use again."""

    @property
    def splits(self) -> list[Split]:
        return [*self.folds, *([self.final] if self.final else [])]

    @property
    def kept_shares(self) -> np.ndarray:
        """The share of each cell's contacts that thinning to `depth` keeps."""
        contacts = self.cells.contacts.clip(1)
        return ((self.depth or contacts) / contacts).clip(max=1)


@dataclass(frozen=True)
class Fit:
    test: Scores
    validation: Validation
    """From the split's training cells alone: it calibrates the test cells' predictions."""
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Stored from the final fit, as are the curves."""
    curves: LearningCurves | None = None
    cells: int | None = None
    """How many training cells were read, if not all."""


@dataclass(frozen=True)
class StoredModel:
    """A model in a reference store, which is only read and may hold no cells."""

    store: Store
    run: Run
    parameters: ClassifyParameters
    card: ModelCard
    weights: Mapping[str, np.ndarray]

    @classmethod
    def open(cls, store: Store, run: Run) -> Self:
        """Refuse a model whose forward pass this hiczarr does not know."""
        parameters, data = run.parameters(ClassifyParameters), store.read(run)
        if run.recipe.algorithm > parameters.algorithm:
            raise StoreError(
                f"Model {run.id} was made by a newer hiczarr: it is version "
                f"{run.recipe.algorithm} of {parameters.model.name}, and this hiczarr knows "
                f"versions up to {parameters.algorithm}. Upgrade hiczarr to use it."
            )
        return cls(store, run, parameters, data.document(ModelCard), data.arrays("weights"))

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
    pooled: bool = True
    """Whether a model that can may draw conclusions from the cells taken together."""


class Method(Protocol):
    """A module or an object. Its import is light, since a repeated command calls `prepare`."""

    def prepare(self, job: Job, parameters: ClassifyParameters, upstream: Upstream) -> Source:
        """Make or find the runs that the model stands on, and refuse options it cannot use."""

    def fit(self, job: Job, problem: Problem) -> Sequence[Fit]:
        """One fit for each of the problem's `splits`."""

    def apply(self, job: Job, model: StoredModel, query: Query) -> Scores:
        """Score every query cell, without scikit-learn or Keras.

        A model stored by an earlier version gets the scores that it got then.
        """

    def pools(self, model: StoredModel) -> bool:
        """Whether `Query.pooled` can change this model's scores."""

    def describe(self, parameters: ClassifyParameters) -> str:
        """The model as a methods paragraph names it, such as `a ridge classifier`."""


def method(model: str) -> Method:
    return cast(Method, resolve_name(f"{__package__}.{MODELS[model].method}"))
