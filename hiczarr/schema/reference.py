"""What `reference` is told, and the files that a bulk reference was made from."""

from typing import ClassVar, Literal

from pydantic import Field

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.classify import Share


class ReferenceParameters(Parameters):
    step: ClassVar[str] = "reference"
    first_fields: ClassVar[str] = "resolution chromosomes min_probability"

    resolution: int = Field(gt=0)
    chromosomes: str = "autosomes"
    min_probability: Share = 0.6
    """A cell whose best type is less likely than this is uncertain."""


class BulkFile(Model):
    """One sample of a type."""

    name: str
    """The file's name, without its folder."""
    type: str
    kind: Literal["map", "track"]
    digest: str
    contacts: float | None = None
    """A map's contacts within chromosomes, off the diagonal."""
    missing: list[str] = Field(default_factory=list)
    """The chromosomes that it has no usable values for."""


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
