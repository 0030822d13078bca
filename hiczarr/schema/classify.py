"""What `classify` is told, and what a model says about itself."""

from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, Union

from pydantic import Discriminator, Field, Tag, model_validator

from hiczarr.genome import Genome
from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.methods import MODELS
from hiczarr.schema.store import MAX_BINS

MAX_PIXELS = 2**18
"""Above the diagonal, at the scale of the views. A human genome at 1 Mb just fits."""
MAX_SCALE = 4
"""The most bins that one step of the views may span. Finer bins are coarsened."""

UNKNOWN = "unknown"
MAX_CLASSES = 500
MAX_FOLDS = 200


class ModelSettings(Model):
    """The settings of a model that has none but its name, and the base of all others."""

    first_fields: ClassVar[str] = "name"

    name: str


class MultiviewSettings(ModelSettings):
    first_fields: ClassVar[str] = "name inner_folds penalty patterns balance max_cells"

    name: Literal["multiview"] = "multiview"
    inner_folds: int = Field(10, ge=2, le=100)
    penalty: float = Field(1.0, ge=1e-3, le=1e3)
    """Of each view's ridge regression, in units of a typical cell's squared length."""
    patterns: int = Field(4, ge=1, le=32)
    """Eigenvectors of the pooled map that the compartment view weighs contacts by."""
    balance: float = Field(0.85, ge=0, le=1)
    """1 takes all types as equally likely, 0 as likely as they are common."""
    max_cells: int | None = Field(None, ge=4)
    """The most training cells to read, shared as equally among the types as their sizes allow."""


def view_scale(bins: Sequence[int], most: int = MAX_PIXELS) -> int:
    """The fewest bins a step must span for chromosomes of these sizes to have at `most` pixels."""

    def pixels(scale: int) -> int:
        return sum(n * (n - 1) // 2 for n in (-(-size // scale) for size in bins))

    return next(scale for scale in count(1) if pixels(scale) <= most)


def working_resolution(lengths: Sequence[int], finest: int) -> int:
    """The finest multiple of `finest` at which a step spans at most `MAX_SCALE` bins."""
    scale = view_scale([-(-length // finest) for length in lengths])
    return finest * -(-scale // MAX_SCALE)


Share = Annotated[float, Field(ge=0, le=1)]


class StackSettings(ModelSettings):
    """The arguments of `classifiers.stack.StackClassifier`."""

    first_fields: ClassVar[str] = "name inner_folds vote smoothing balance"

    name: Literal["stack"] = "stack"
    inner_folds: int = Field(10, ge=2, le=100)
    vote: bool = False
    smoothing: float = Field(0.1, gt=0, le=1000)
    balance: Share = 0.5


class BaseSettings(ModelSettings):
    """One of the stack's base classifiers, alone."""

    first_fields: ClassVar[str] = "name balance"

    name: Literal["ridge", "logistic"]
    balance: Share = 0.5


class ScannSettings(ModelSettings):
    """The arguments of `classifiers.scann.ScannClassifier`."""

    first_fields: ClassVar[str] = (
        "name layers width dropout epochs patience learning_rate batch_size balance"
    )

    name: Literal["scann"] = "scann"
    layers: int = Field(2, ge=1, le=20)
    width: int = Field(128, ge=1, le=4096)
    dropout: float = Field(0.5, ge=0, lt=1)
    epochs: int = Field(200, ge=1, le=100_000)
    patience: int = Field(20, ge=1)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    batch_size: int = Field(64, ge=1, le=65_536)
    balance: Share = 0.5


SETTINGS: dict[str, type[ModelSettings]] = {
    name: globals()[kind.settings] for name, kind in MODELS.items()
}


def _model_name(settings: Any) -> str | None:
    return settings.get("name") if isinstance(settings, dict) else getattr(settings, "name", None)


if TYPE_CHECKING:
    Settings = ModelSettings
else:
    _TAGGED = tuple(Annotated[kind, Tag(name)] for name, kind in SETTINGS.items())
    Settings = Annotated[Union[_TAGGED], Discriminator(_model_name)]  # noqa: UP007


class ClassifyParameters(Parameters):
    step: ClassVar[str] = "classify"
    first_fields: ClassVar[str] = (
        "label model folds folds_from resolution max_distance components embed_together "
        "training_cells min_probability outlier_rate confidence seed"
    )

    label: str
    sublabel: str | None = None
    """The column of subtypes, for a model of two levels."""
    model: Settings
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    folds_from: str | None = None
    resolution: int | None = Field(None, gt=0)
    max_distance: int | None = Field(None, gt=0)
    chromosomes: str | None = None
    """None is all that features can come from."""
    components: int | None = Field(None, ge=1)
    """With the three above, filled in from the model's features before the run is named."""
    embed_together: bool = False
    """The papers' protocol: held-out cells take part in the embedding."""
    training_cells: int | None = Field(None, ge=4)
    """Train on at most this many labelled cells."""
    min_probability: Share = 0.6
    """A cell whose best type is less likely than this is uncertain."""
    outlier_rate: float = Field(0.035, ge=0, lt=1)
    """The share of known cells that may be called unlike every known type."""
    confidence: float = Field(0.99, ge=0.5, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def algorithm(self) -> int:
        return MODELS[self.model.name].version

    @model_validator(mode="before")
    @classmethod
    def _five_folds_unless_told(cls, options: dict[str, object]) -> dict[str, object]:
        told = options.get("folds") is not None or options.get("folds_from") is not None
        return options if told else {**options, "folds": 5}

    @model_validator(mode="after")
    def _one_source_of_folds(self) -> Self:
        if self.folds is not None and self.folds_from is not None:
            raise ValueError("Give --folds or --folds-from, not both.")
        if self.sublabel == self.label:
            raise ValueError("--sublabel names the label itself. Name the column of subtypes.")
        if self.folds_from is not None and self.folds_from in (self.label, self.sublabel):
            raise ValueError(
                "--folds-from names the label itself, so no fold could learn the type it holds "
                "out. Name a column of folds, donors or batches."
            )
        return self


class DepthStratum(Model):
    """What a model's own validation showed for cells of about one depth."""

    depth: float = Field(gt=0)
    """Their median number of cis contacts."""
    cells: int
    balanced_accuracy: float
    temperature: float = Field(gt=0)
    """Logits are divided by this to give calibrated probabilities."""
    novelty_limit: float
    """A cell whose novelty is above this is unlike every known type."""


class Calibration(Model):
    """How a model's scores become predictions. Between strata, values follow the log of depth."""

    strata: list[DepthStratum] = Field(min_length=1)
    min_depth: int
    """A cell with fewer cis contacts is too shallow."""
    min_probability: Share


class Subtype(Model):
    """One class of a model that has two levels of label."""

    name: str | None
    """None for the cells that were labelled with their type alone."""
    type: str


class ModelCard(Document):
    """With the run's weights and its `projection` input, all that `predict` needs."""

    step: ClassVar[str] = "classify"
    key: ClassVar[str] = "model"

    classes: list[str] = Field(min_length=2, max_length=MAX_CLASSES)
    """The types."""
    training_cells: int
    """The cells whose contacts were read to fit it."""
    genome: Genome
    chromosomes: list[str]
    """Those that features come from and most training cells have contacts on."""
    resolution: int = Field(gt=0)
    calibration: Calibration
    subtypes: list[Subtype] = Field([], max_length=MAX_CLASSES)
    """With two levels of label, the classes that the weights score."""
    decay: list[float] | None = None
    """The training cells' mean share of cis contacts at 0, 1, 2 ... bins apart."""
    median_depth: float | None = None
    """The training cells' median number of cis contacts."""

    @property
    def scored_classes(self) -> int:
        """How many scores the weights give a cell."""
        return len(self.subtypes or self.classes)

    @model_validator(mode="after")
    def _is_plausible(self) -> Self:
        if self.genome.offsets(self.resolution)[-1] > MAX_BINS:
            raise ValueError(f"its genome has over {MAX_BINS:,} bins")
        if self.subtypes and {subtype.type for subtype in self.subtypes} != set(self.classes):
            raise ValueError("its subtypes are not those of its types")
        return self
