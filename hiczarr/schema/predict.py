"""What `predict` is told, where its model came from, and what it found of the query."""

from typing import ClassVar

from pydantic import Field

from hiczarr.schema.base import Document, Parameters
from hiczarr.schema.classify import ClassifyParameters, ModelCard, Share
from hiczarr.schema.reference import ReferenceParameters, Sources
from hiczarr.text import counted


class PredictParameters(Parameters):
    step: ClassVar[str] = "predict"
    first_fields: ClassVar[str] = "reference min_probability"

    reference: str
    """The id of the reference's model run, which is a hash of all that went into it."""
    min_probability: Share
    pooled: bool = False
    """Whether the model also judged the cells together. Not every model can."""


class Reference(Document):
    """Where the model behind a prediction came from."""

    step: ClassVar[str] = "predict"
    key: ClassVar[str] = "reference"

    location: str
    """Without credentials."""
    tag: str | None
    run: str
    parameters: ReferenceParameters | ClassifyParameters = Field(union_mode="left_to_right")
    card: ModelCard
    sources: Sources | None = None
    """The files of a bulk reference."""

    @property
    def kind(self) -> str:
        """The model's name, or `bulk`."""
        given = self.parameters
        return given.model.name if isinstance(given, ClassifyParameters) else "bulk"

    @property
    def learnt(self) -> str:
        """As in `'label' from 400 cells`, or `10 types from 7 tracks and 3 maps`."""
        if isinstance(self.parameters, ClassifyParameters):
            return f"{self.parameters.label!r} from {counted(self.card.training_cells, 'cell')}"
        return (
            f"{len(self.card.classes)} types from {self.sources.kinds if self.sources else 'bulk'}"
        )


class QuerySummary(Document):
    """The cells that were labelled, as a whole."""

    step: ClassVar[str] = "predict"
    key: ClassVar[str] = "query"

    difference: str
    """How they differ from the reference, in a sentence."""
    notes: list[str] = Field(default_factory=list)
    """What the model concluded from the cells taken together."""
    resolution: int = Field(gt=0)
    decay: list[float]
    """Their mean share of cis contacts at 0, 1, 2 ... bins of `resolution` apart."""
    median_depth: float
