"""What `cluster` is told, and what it says about its clusters."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.evaluation import Metrics

Method = Literal["leiden", "kmeans", "spectral", "gmm", "hierarchical"]

MAX_CLUSTERS = 500
LOOSE_OVERLAP = 0.1
"""Where no split is distinct, the most overlap that is still taken for one."""


class ClusterParameters(Parameters):
    step: ClassVar[str] = "cluster"
    first_fields: ClassVar[str] = (
        "method clusters leiden_resolution max_overlap neighbours components batch label sample "
        "seed"
    )

    method: Method = "leiden"
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    """None takes the count that the ladder of Leiden partitions suggests."""
    leiden_resolution: float | None = Field(None, gt=0, le=100)
    """Run plain Leiden at this resolution of modularity, and choose nothing."""
    max_overlap: float = Field(0.03, ge=0, le=1)
    """Clusters that overlap no more than this are distinct."""
    neighbours: int | None = Field(None, ge=2, le=200)
    """None is the square root of the number of cells, up to 20."""
    components: int | None = Field(None, ge=1)
    """Use the embedding's first so many. None is all of them."""
    batch: tuple[str, ...] = ()
    """The columns that Harmony corrects for."""
    label: str | None = None
    """The column to score the clusters against. It has no part in finding them."""
    sample: int | None = Field(None, ge=10, le=200_000)
    """Cluster at most this many cells; the others join their nearest. None suits the method."""
    seed: int = Field(0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _one_way_to_set_the_count(self) -> Self:
        if self.leiden_resolution is not None and self.method != "leiden":
            raise ValueError(f"--leiden-resolution has no meaning for the method {self.method}.")
        if self.leiden_resolution is not None and self.clusters is not None:
            raise ValueError("Give --clusters or --leiden-resolution, not both.")
        return self

    @property
    def most_cells(self) -> int:
        return self.sample or (10_000 if self.method in ("spectral", "hierarchical") else 20_000)


class Choice(Model):
    """One rung of the ladder of Leiden partitions: what `--clusters` would give."""

    clusters: int
    overlap: float
    """Of the two clusters that touch most: the share of the smaller's edges that join them."""
    sizes: list[int]
    """Among the cells that were clustered directly, largest first."""


class Influence(Model):
    """How far the embedding and the clusters follow depth, or a batch column."""

    source: str
    """`depth` (the logarithm of a cell's cis contacts), `ingest` (the batches), or a column."""
    components: list[float]
    """The share of each component's variance that it explains."""
    overall: float
    """The share of all components' variance together."""
    clusters: float
    """The share of the variance of membership that a column explains, or of depth that
    membership explains. Near 1, the clusters are little else."""


class Clusters(Document):
    """Describes three arrays: `clusters`, each cell's cluster from 1 by size, or 0 for none;
    `rows`, the cells clustered directly; and `scores`, theirs after any batch correction."""

    step: ClassVar[str] = "cluster"
    key: ClassVar[str] = "description"

    sizes: list[int]
    fitted: int
    """The cells that were clustered directly. The others took their neighbours' cluster."""
    components: int
    choices: list[Choice]
    """The partitions around the one taken, if Leiden's ladder was consulted."""
    metrics: Metrics | None
    """Against the label, through the best one-to-one matching."""
    scored: int
    notes: list[str]
    """Limits of these clusters that a reader should know."""
