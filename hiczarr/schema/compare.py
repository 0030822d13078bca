"""What `compare` is told, and the table and studies that it makes."""

from typing import Any, ClassVar, Literal, get_args

from pydantic import Field, field_validator

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.classify import MAX_FOLDS, ClassifyParameters
from hiczarr.schema.evaluation import Metrics
from hiczarr.schema.methods import BASELINES, MODELS
from hiczarr.schema.store import RunId

StudyName = Literal["components", "cells", "dropout", "pairings", "resolution", "distance", "depth"]

METHODS = (*MODELS, *BASELINES)
STUDIES: tuple[StudyName, ...] = get_args(StudyName)


def short_score(score: float) -> str:
    """The end of an interval, in a table too wide for more: `.845`, `-.075`, `1`."""
    return f"{score:z.3f}".replace("0.", ".").replace("1.000", "1")


class CompareParameters(Parameters):
    step: ClassVar[str] = "compare"
    first_fields: ClassVar[str] = (
        "label methods studies folds folds_from embed_together confidence seed"
    )

    label: str
    methods: tuple[Literal[METHODS], ...] = METHODS  # type: ignore[valid-type]
    studies: tuple[StudyName, ...] = ()
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    folds_from: str | None = None
    embed_together: bool = False
    """The papers' protocol: held-out cells take part in the classifiers' embeddings."""
    confidence: float = Field(0.99, ge=0.5, lt=1)
    seed: int = Field(0, ge=0, lt=2**31)

    def classifying(self, model: str, **settings: Any) -> ClassifyParameters:
        """What `classify` is told for one of the models."""
        return ClassifyParameters.given(
            model={"name": model, **settings},
            embed_together=self.embed_together and MODELS[model].embeds,
            **self.model_dump(include={"label", "folds", "folds_from", "confidence", "seed"}),
        )

    @field_validator("methods", "studies")
    @classmethod
    def _in_one_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in (*METHODS, *STUDIES) if name in names)


class Row(Model):
    """One method, scored on the labelled cells that passed quality control."""

    method: str
    supervised: bool
    pipeline: str
    """Its steps in words, as in `schicluster, pca, k-means`."""
    run: RunId
    """Its model or its clusters. The log has the time that this and its inputs took."""
    metrics: Metrics


class Point(Model):
    method: str
    """The points of one method form a curve."""
    supervised: bool
    setting: str
    """As people write it: `40`, `2Mb`, `convolution + PCA`."""
    value: float | None
    """The setting as a number, if it is one."""
    metrics: Metrics


class Study(Model):
    """Scores while one setting varies."""

    name: StudyName
    varies: str
    """The setting in words, to title an axis."""
    logarithmic: bool
    points: list[Point]
    finding: str | None = None


class Findings(Document):
    step: ClassVar[str] = "compare"
    key: ClassVar[str] = "comparison"

    cells: int
    protocol: str
    """How cells were held out, and whether they were embedded together, in a sentence."""
    rows: list[Row]
    studies: list[Study]
    notes: list[str]
    """Limits of this comparison that a reader should know."""
