"""What an embedding is. To add one, write such a module and list it in `schema.methods`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from hiczarr.schema.embed import METHODS, EmbedParameters

if TYPE_CHECKING:
    import numpy as np

    from hiczarr.dataset.cells import Cells
    from hiczarr.execution.job import Job
    from hiczarr.genome import Genome
    from hiczarr.steps.impute.result import Imputation
    from hiczarr.steps.score.result import Scores
    from hiczarr.store.draft import Draft
    from hiczarr.store.reader import RunData


@dataclass(frozen=True)
class Problem:
    parameters: EmbedParameters
    """Resolved: the resolution is a number."""
    cells: Cells
    imputation: Imputation | None
    """None for a method that implies none."""
    genome: Genome
    """The store's."""
    scores: Scores | None = None
    """For a method that embeds them."""

    @property
    def chosen(self) -> Genome:
        """Only the chromosomes that are fitted."""
        return self.genome.choose(self.parameters.chromosomes)


@dataclass(frozen=True)
class Fit:
    scores: np.ndarray
    """A row for every cell, fitted or not."""
    corrected: np.ndarray | None = None
    """What a classifier trains on, if new cells would score nearer zero than fitted ones do."""
    fitted: np.ndarray | None = None
    """The rows that were fitted, if they are only a sample of those that could have been."""

    @property
    def as_if_new(self) -> np.ndarray:
        return self.scores if self.corrected is None else self.corrected


class Embedder(Protocol):
    """A method's module, imported only when there is work to do.

    One that cannot project new cells, or be fitted without some, omits `transform` or `refit`.
    """

    def fit(self, job: Job, problem: Problem, training: np.ndarray, draft: Draft) -> Fit:
        """Fit the `training` rows, project the others, and write all that `transform` needs."""

    def refit(
        self, job: Job, problem: Problem, trainings: Sequence[np.ndarray], stored: RunData
    ) -> Sequence[np.ndarray]:
        """Every cell's corrected scores under a fit to each set of rows. Nothing is written."""

    def transform(
        self, job: Job, problem: Problem, stored: RunData, chromosomes: Mapping[str, str]
    ) -> np.ndarray:
        """Score each cell of the job's store by itself, from another store's run alone.

        `problem` has that run's parameters and this store's cells. `chromosomes` gives this
        store's name for each of the other's; one that is absent counts as having no contacts.
        """


def embedder(method: str) -> Embedder:
    return cast(Embedder, import_module(f"{__package__}.{METHODS[method].module}"))
