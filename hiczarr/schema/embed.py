"""What an embedding is told, and what it records."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from hiczarr.genome import Genome
from hiczarr.schema.base import Document, Parameters
from hiczarr.schema.impute import ImputeParameters, Size
from hiczarr.schema.methods import EMBEDDINGS as METHODS
from hiczarr.schema.methods import IMPORTED as IMPORTED
from hiczarr.schema.methods import SHARE, choices
from hiczarr.schema.score import ScoreParameters
from hiczarr.schema.store import MAX_BINS

MAX_COMPONENTS = 1000
EXACT_CELLS = 4096
"""With more cells to fit than this, `auto` takes the streamed solver."""
LANDMARKS = 2048

KernelName = Literal["linear", "sigmoid", "rbf", "cosine", "polynomial"]
Solver = Literal["auto", "exact", "truncated", "streamed", "landmark"]

_OPTIONS = sorted({name for method in METHODS.values() for name in method.options})
_KERNEL_CONSTANTS: dict[str, dict[str, Any]] = {
    "sigmoid": {"gamma": None, "coef0": 1.0},
    "rbf": {"gamma": None},
    "polynomial": {"gamma": None, "coef0": 1.0, "degree": 3},
}


class EmbedParameters(Parameters):
    """An option that is left out takes its method's default. One the method lacks stays None."""

    step: ClassVar[str] = "embed"
    first_fields: ClassVar[str] = (
        "method components imputation resolution max_distance share kernel gamma coef0 degree "
        "solver landmarks pad seed"
    )

    method: str
    components: int = Field(50, ge=1, le=MAX_COMPONENTS)
    """At most this many: fewer where the cells span fewer dimensions."""
    imputation: ImputeParameters | None = None
    """None asks for the one that the method implies, and a run records it."""
    resolution: Size | None = None
    """None asks for the imputation's or the store's, and a run records the number."""
    max_distance: Size | None = None
    share: float | None = Field(None, gt=0, le=1)
    """The share of each chromosome's components that the first stage keeps. 1 is plain PCA."""
    kernel: KernelName | None = None
    gamma: float | None = Field(None, gt=0, allow_inf_nan=False)
    """None is 1 / features."""
    coef0: float | None = Field(None, allow_inf_nan=False)
    degree: int | None = Field(None, ge=1, le=10)
    solver: Solver | None = None
    """A run records the one that `auto` chose."""
    landmarks: int | None = Field(None, ge=8, le=16_384)
    pad: int | None = Field(None, ge=0, le=10)
    """Bins that HiCRep's mean filter reaches to each side."""
    seed: int = Field(0, ge=0, lt=2**32)
    chromosomes: str | None = None
    """None asks for the method's default. In a run, None is the autosomes and X."""

    @field_validator("chromosomes", mode="before")
    @classmethod
    def _join(cls, names: Any) -> Any:
        return names if isinstance(names, str) else ",".join(map(str, names))

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        given = {name: value for name, value in options.items() if value is not None}
        method = str(given.setdefault("method", _implied_method(given)))
        if method not in METHODS:
            raise ValueError(
                f"--method {method!r} is not an embedding; choose one of {choices(METHODS)}."
            )
        given = METHODS[method].options | given
        return _KERNEL_CONSTANTS.get(str(given.get("kernel")), {}) | given

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        method = METHODS[self.method]
        for name in _OPTIONS:
            streams = (
                name == "solver" and self.solver == "streamed" and "landmarks" in method.options
            )
            if getattr(self, name) is not None and name not in method.options and not streams:
                raise ValueError(f"--{name} has no meaning for the method {self.method}.")
        for name in _KERNEL_CONSTANTS["polynomial"]:
            constants = _KERNEL_CONSTANTS.get(str(self.kernel), {})
            if getattr(self, name) is not None and name not in constants:
                raise ValueError(f"--{name} has no meaning for the {self.kernel} kernel.")
        if method.reads_scores and (self.max_distance or self.imputation):
            raise ValueError(
                f"The method {self.method} embeds scores as `hiczarr score` made them, so it takes "
                "no --imputation and no --max-distance."
            )
        if self.imputation and method.imputation is None:
            raise ValueError(f"The method {self.method} uses no --imputation; pca and kpca do.")
        if self.imputation and self.method == "raw-pca" and self.imputation.method != "none":
            raise ValueError("raw-pca embeds the counts as they are; pca embeds an --imputation.")
        if self.solver == "streamed" and self.share not in (None, SHARE, 1):
            raise ValueError("The streamed solver has one stage; --share needs --solver landmark.")
        if self.landmarks and self.solver not in (None, "auto", "streamed", "landmark"):
            raise ValueError(f"--landmarks has no meaning for the {self.solver} solver.")
        return self

    @property
    def algorithm(self) -> int:
        return METHODS[self.method].version

    @property
    def staged(self) -> bool:
        """Whether each chromosome is reduced before they are joined."""
        reduced = self.method == "raw-pca" or (self.share is not None and self.share < 1)
        return reduced and self.solver != "streamed"

    @property
    def wanted(self) -> int:
        """The components to solve for. `raw-pca` drops its first, which is the cells' depth."""
        return self.components + (self.method == "raw-pca")


def _implied_method(given: dict[str, Any]) -> str:
    """The first method that has the most of the options given. Any method can be streamed."""
    given = {
        name: value for name, value in given.items() if (name, value) != ("solver", "streamed")
    }

    def taken(name: str) -> int:
        method = METHODS[name]
        imputes = "imputation" in given and method.imputation is not None
        return len(method.options.keys() & given) + imputes

    return max(METHODS, key=taken)


class ProjectionLayout(Document):
    """How a `pca`, `kpca` or `raw-pca` run projects a cell."""

    step: ClassVar[str] = "embed"
    key: ClassVar[str] = "projection"

    form: Literal["weights", "cells", "kernel"]
    """`weights` on each chromosome's features; or the basis cells' features, with coefficients
    for each chromosome's inner products (`cells`) or for a `kernel` of their sum."""
    bins: dict[str, Annotated[int, Field(gt=0, le=MAX_BINS)]] = Field(min_length=1)
    """Each chromosome's. Its arrays are in the group `chromosomes/<its position here>`."""


class CountedGenome(Document):
    """The genome whose bins the arrays in the group `model` stand on."""

    step: ClassVar[str] = "embed"
    key: ClassVar[str] = "genome"

    genome: Genome


class ScoreSource(Document):
    """How the scores that a run embeds were computed. Their track or genes are in `shared`."""

    step: ClassVar[str] = "embed"
    key: ClassVar[str] = "score"

    genome: Genome
    parameters: ScoreParameters
