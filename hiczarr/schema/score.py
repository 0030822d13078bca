"""What a score is told, and what it records."""

from typing import ClassVar, Literal

from pydantic import Field

from hiczarr.schema.base import Document, Parameters
from hiczarr.schema.impute import BinSize, ImputeParameters, Size

Kind = Literal["compartments", "insulation", "genes", "cycle"]
TrackSource = Literal["file", "cpg", "genes", "pooled"]


class ScoreParameters(Parameters):
    """A run holds `values`, cells by features, and under `shared/` the annotation that it used."""

    step: ClassVar[str] = "score"
    first_fields: ClassVar[str] = "kind resolution track_source imputation window min_distance"

    kind: Kind
    resolution: BinSize
    track_source: TrackSource | None = None
    """A user's track, CpG density from a FASTA file, gene density, or the cells' pooled map."""
    imputation: ImputeParameters | None = None
    """None scores the raw counts."""
    window: Size | None = None
    """For insulation, the base pairs on each side of a bin's start."""
    min_distance: Size | None = None
    """For compartments, contacts between nearer bins are left out. None is one bin."""

    @property
    def algorithm(self) -> int:
        return self.imputation.algorithm if self.imputation else 1


class GeneNames(Document):
    """The genes of an annotation, in the order of the array `shared/genes`.

    That array has each gene's chromosome (its position in the genome), start and end.
    """

    step: ClassVar[str] = "score"
    key: ClassVar[str] = "genes"

    names: list[str] = Field(min_length=1)
