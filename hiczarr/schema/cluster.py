"""What `cluster` is told, and what it says about its clusters."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.evaluation import Metrics
from hiczarr.schema.methods import CLUSTERINGS

MAX_CLUSTERS = 500
IMPLIED_SAMPLE = 20_000
"""A run with no `sample` had at most this many cells clustered. So where there are more, the
`sample` is filled in before the run is named."""
_COUNT_VERSION = 1
"""Raised whenever Leiden's partitions, or the choice among them, change."""


class ClusterParameters(Parameters):
    step: ClassVar[str] = "cluster"
    first_fields: ClassVar[str] = (
        "method clusters leiden_resolution max_overlap neighbours components batch label sample "
        "seed"
    )

    method: Literal[tuple(CLUSTERINGS)] = "leiden"  # type: ignore[valid-type]
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    """None takes the most clusters that are distinct."""
    leiden_resolution: float | None = Field(None, gt=0, le=100)
    """Run plain Leiden at this resolution of modularity, and choose nothing."""
    max_overlap: float | None = Field(None, ge=0, le=1)
    """Clusters that overlap no more than this are distinct. None decides that by a test."""
    neighbours: int | None = Field(None, ge=2, le=200)
    """None is the square root of the number of cells, up to 20."""
    components: int | None = Field(None, ge=1)
    """Use the embedding's first so many. None is all of them."""
    batch: tuple[str, ...] = ()
    """The columns that Harmony corrects for."""
    label: str | None = None
    """The column to score the clusters against. It has no part in finding them."""
    sample: int | None = Field(None, ge=10)
    """Cluster at most this many cells; the others join their nearest. None suits the method."""
    seed: int = Field(0, ge=0, lt=2**31)

    @property
    def algorithm(self) -> int:
        return CLUSTERINGS[self.method].version + _COUNT_VERSION * self.compares_counts

    @property
    def compares_counts(self) -> bool:
        """Whether it looks at Leiden's partitions of several counts."""
        return self.leiden_resolution is None and (self.method == "leiden" or not self.clusters)

    @property
    def most_cells(self) -> int | None:
        return self.sample or CLUSTERINGS[self.method].most_cells

    def recorded(self) -> dict[str, Any]:
        """Where `max_overlap` has no effect, the name of a run has its first default."""
        return super().recorded() | ({} if self.compares_counts else {"max_overlap": 0.03})

    @model_validator(mode="after")
    def _one_way_to_set_the_count(self) -> Self:
        if self.leiden_resolution is not None and self.method != "leiden":
            raise ValueError(f"--leiden-resolution has no meaning for the method {self.method}.")
        if self.leiden_resolution is not None and self.clusters is not None:
            raise ValueError("Give --clusters or --leiden-resolution, not both.")
        return self


class Choice(Model):
    """Leiden's best partition into so many clusters: what `--clusters` would give."""

    clusters: int
    overlap: float
    """Of the two clusters that touch most: the share of the smaller's edges that join them."""
    p_value: float | None = None
    """Of the test for a gap between the two least distinct clusters. It is approximate."""
    sizes: list[int]
    """Among the cells that were clustered directly, largest first."""


class Influence(Model):
    """How far the embedding and the clusters follow depth, the cell cycle or a batch column."""

    source: str
    """`depth` (the logarithm of a cell's cis contacts), `cell cycle` (its phase), `ingest` (the
    batches), or a column."""
    components: list[float]
    """The share of each component's variance that it explains."""
    overall: float
    """The share of all components' variance together."""
    clusters: float
    """From 0 to 1: how well some grouping of the clusters matches some grouping of its values
    (their squared canonical correlation). For depth, the share that the clusters explain."""
    unmixed: int = 0
    """How many clusters have nearly all their cells from one value, beyond chance."""


class Clusters(Document):
    """Describes these arrays: `clusters`, each cell's cluster from 1 by size, or 0 for none;
    `rows`, the cells clustered directly; `scores`, theirs after any batch correction; and, where
    the run has them, every cell's `corrected` scores and its UMAP `layout`."""

    step: ClassVar[str] = "cluster"
    key: ClassVar[str] = "description"

    sizes: list[int]
    fitted: int
    """The cells that were clustered directly. The others took their neighbours' cluster."""
    components: int
    choices: list[Choice]
    """The partitions around the one taken, if counts were compared."""
    metrics: Metrics | None
    """Against the label, through the best one-to-one matching."""
    scored: int
    notes: list[str]
    """Limits of these clusters that a reader should know."""
