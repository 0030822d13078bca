"""What the embeddings of raw counts record."""

from typing import ClassVar

from hiczarr.genome import Genome
from hiczarr.schema.base import Document


class CountedGenome(Document):
    """The genome whose bins the arrays in the group `model` stand on."""

    step: ClassVar[str] = "embed"
    key: ClassVar[str] = "genome"

    genome: Genome
