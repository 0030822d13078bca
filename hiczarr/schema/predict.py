"""What `predict` is told, and where its model came from."""

from typing import ClassVar

from hiczarr.schema.base import Document, Parameters
from hiczarr.schema.classify import ClassifyParameters, ModelCard, Share


class PredictParameters(Parameters):
    step: ClassVar[str] = "predict"
    first_fields: ClassVar[str] = "reference min_probability"

    reference: str
    """The id of the reference's model run, which is a hash of all that went into it."""
    min_probability: Share


class Reference(Document):
    """Where the model behind a prediction came from."""

    step: ClassVar[str] = "predict"
    key: ClassVar[str] = "reference"

    location: str
    """Without credentials."""
    tag: str | None
    run: str
    parameters: ClassifyParameters
    card: ModelCard
