"""How well labels were recovered, by a classifier or by a clustering."""

from typing import ClassVar

from hiczarr.schema.base import Document, Model


class Estimate(Model):
    """A measured value and its interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"{self.low:z.3f} to {self.high:z.3f}"


class Metrics(Model):
    accuracy: Estimate
    balanced_accuracy: Estimate
    mcc: Estimate
    f1: Estimate
    """Weighted by class size, as is precision."""
    precision: Estimate
    auc: Estimate | None = None
    """The mean of the one-vs-rest areas. A clustering has none."""
    ari: Estimate
    nmi: Estimate
    ami: Estimate


METRIC_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "mcc": "MCC",
    "f1": "F1",
    "precision": "precision",
    "auc": "AUC",
    "ari": "ARI",
    "nmi": "NMI",
    "ami": "AMI",
}


class Roc(Model):
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    auc: float


class ClassResult(Model):
    name: str
    cells: int
    recall: Estimate
    """With Wilson's interval, which stays honest for a handful of cells."""
    precision: float
    unknown: int
    """How many of its cells were called `unknown`."""
    roc: Roc


class Reliability(Model):
    """Stated against observed accuracy, in ten equal bins of probability, less empty ones."""

    probability: list[float]
    accuracy: list[float]
    cells: list[int]
    error: float
    """The expected calibration error."""


class LearningCurves(Model):
    """A network's loss and accuracy after each epoch."""

    loss: list[float]
    accuracy: list[float]
    validation_loss: list[float]
    validation_accuracy: list[float]
    epochs: int
    """The number of epochs that the validation loss chose."""


class FoldResult(Model):
    name: str
    cells: int
    accuracy: float
    absent: list[str]
    """Classes that it holds and its training cells lack."""


class Tally(Document):
    """The predictions for some cells, counted."""

    step: ClassVar[str] = "predict"
    key: ClassVar[str] = "tally"

    cells: int
    types: dict[str, int]
    unknown: dict[str, int]
    """By reason."""


class Evaluation(Document):
    """Out-of-fold results. Metrics judge the `best` type, whether or not the cell is `unknown`."""

    step: ClassVar[str] = "classify"
    key: ClassVar[str] = "evaluation"

    cells: int
    confidence: float
    """The level of every interval."""
    metrics: Metrics
    depth_baseline: Metrics
    """A classifier that sees nothing but each cell's number of contacts."""
    majority_baseline: Metrics
    classes: list[ClassResult]
    confusion: list[list[int]]
    """Rows are labels and columns are predictions, both in the order of `classes`."""
    reliability: Reliability
    folds: list[FoldResult]
    unknown: dict[str, int]
    """Scored cells that were called `unknown`, by reason."""
    accuracy_when_typed: float | None
    """Accuracy on the cells that were not."""
    unscored: Tally
    """The final model's predictions for the cells of no fold: unlabelled, failed or empty."""
    curves: LearningCurves | None = None
    """Those of the final model, if it is a network."""
    notes: list[str]
    """Limits of this evaluation that a reader should know."""
    subtypes: "Evaluation | None" = None
    """With two levels of label, the same results for the subtypes."""
