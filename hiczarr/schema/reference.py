"""What `reference` is told, and the files that a bulk reference was made from."""

from collections import Counter
from typing import ClassVar, Literal

from pydantic import Field

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.classify import Share
from hiczarr.text import counted, listed


class ReferenceParameters(Parameters):
    step: ClassVar[str] = "reference"
    first_fields: ClassVar[str] = "genome resolution chromosomes min_probability"

    genome: str
    resolution: int = Field(gt=0)
    chromosomes: str = "autosomes"
    min_probability: Share = 0.6
    """A cell whose best type is less likely than this is uncertain."""
    format: str | None = None
    input_resolution: int | None = Field(None, gt=0)


class BulkFile(Model):
    """One sample of a type."""

    name: str
    """The file's name, without its folder."""
    type: str
    kind: Literal["map", "track"]
    digest: str
    """SHA-256 of the file."""
    resolution: int
    """The size of a track's intervals, or of the bins that a map was read in."""
    contacts: float | None = None
    """A map's contacts within chromosomes, off the diagonal."""
    missing: list[str] = Field(default_factory=list)
    """The chromosomes that it has too few values for."""
    rejected: list[str] = Field(default_factory=list)
    """Those of a track that show arms, or are unlike every other track's."""


class Sources(Document):
    """The files behind a bulk reference, and how alike its types are."""

    step: ClassVar[str] = "reference"
    key: ClassVar[str] = "sources"

    files: list[BulkFile]
    similarity: list[list[float]]
    """Types by types, in the card's order: the correlation of the contacts that they predict."""
    too_alike: list[tuple[str, str]]
    """The pairs of types that a cell of ordinary depth cannot tell apart."""
    notes: list[str] = Field(default_factory=list)

    @property
    def kinds(self) -> str:
        """As in `7 tracks and 3 maps`."""
        counts = Counter(file.kind for file in self.files)
        return listed(counted(count, kind) for kind, count in counts.most_common())
