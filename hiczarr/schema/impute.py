"""What an imputation is told, and what it records."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from hiczarr.errors import InputError
from hiczarr.genome import Genome, format_size, parse_size
from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.methods import IMPUTATIONS, choices

_DEFAULT = next(iter(IMPUTATIONS))
_CONSTANTS = sorted({name for method in IMPUTATIONS.values() for name in method.constants})


def read_size(size: int | str | None) -> int | None:
    return None if size is None else parse_size(size)


Size = Annotated[int, Field(gt=0), BeforeValidator(parse_size)]
"""Base pairs, which may be given as people type them."""
BinSize = Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(parse_size)]


class ImputeParameters(Parameters):
    """A constant that is left out takes its method's default. One the method lacks stays None."""

    step: ClassVar[str] = "impute"
    first_fields: ClassVar[str] = (
        "method resolution max_distance bits_only pad sigma restart tolerance percentile"
    )

    method: str = _DEFAULT
    resolution: BinSize | None = None
    """Bin size in base pairs. None asks for the store's, and a run records the number."""
    max_distance: Size | None = None
    """Keep only pixels this near the diagonal, in base pairs."""
    bits_only: bool = False
    """Keep no values. A run that has them serves such a request too."""
    pad: int | None = Field(None, ge=0, le=10)
    """Bins that the smoothing window reaches to each side."""
    sigma: float | None = Field(None, ge=0.1, le=100)
    """The Gaussian window's standard deviation, in bins."""
    restart: float | None = Field(None, ge=0.01, lt=1)
    """The probability that the walk returns to its start at each step."""
    tolerance: float | None = Field(None, gt=0, le=100)
    """The `gaussian` walk stops once a step changes the matrix by less, in Frobenius norm."""
    percentile: float | None = Field(None, gt=0, lt=100)
    """A bit is set where a value is above this percentile of its matrix."""

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        given = {name: value for name, value in options.items() if value is not None}
        if (method := str(given.get("method", _DEFAULT))) not in IMPUTATIONS:
            raise ValueError(
                f"--method {method!r} is not an imputation; choose one of {choices(IMPUTATIONS)}."
            )
        return IMPUTATIONS[method].constants | given

    @model_validator(mode="after")
    def _check_constants(self) -> Self:
        for name in _CONSTANTS:
            if getattr(self, name) is not None and name not in IMPUTATIONS[self.method].constants:
                raise ValueError(f"--{name} has no meaning for the method {self.method}.")
        if self.bits_only and self.method == "bandnorm":
            raise ValueError("bandnorm only rescales counts, so --bits-only would keep none of it.")
        return self

    @property
    def algorithm(self) -> int:
        return IMPUTATIONS[self.method].version

    @property
    def walks(self) -> bool:
        """Whether the method fills in the matrix, as a random walk does, or leaves it sparse."""
        return self.percentile is not None

    @property
    def symmetric(self) -> bool:
        return IMPUTATIONS[self.method].symmetric

    def resolved(self, stored: int) -> Self:
        """These parameters for a store of resolution `stored`, in the one form that names a run."""
        resolution = coarser_resolution(self.resolution, stored)
        distance = self.max_distance
        if distance is not None:
            if distance < resolution:
                raise InputError(
                    f"--max-distance {format_size(distance)} is less than one bin of "
                    f"{format_size(resolution)}. Give a longer distance or a finer --resolution."
                )
            distance -= distance % resolution
        return self.model_copy(update={"resolution": resolution, "max_distance": distance})


def coarser_resolution(wanted: int | None, stored: int) -> int:
    """The resolution `wanted`, if a store's bins add up to it. None is the store's own."""
    if wanted is not None and wanted % stored:
        raise InputError(
            f"The store's bins of {format_size(stored)} do not add up to {format_size(wanted)}. "
            f"Give a multiple of {format_size(stored)}, or ingest the cells into a new store at "
            f"--resolution {format_size(wanted)}."
        )
    return wanted or stored


def require_two_bins(genome: Genome, resolution: int) -> None:
    if all(chromosome.length <= resolution for chromosome in genome.featured):
        raise InputError(
            f"Bins of {format_size(resolution)} leave no chromosome with two of them. "
            "Use a finer --resolution."
        )


class ImputedChromosome(Model):
    name: str
    group: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$")
    """The Zarr group inside the run: the name itself, if that is safe as a key."""
    bins: int = Field(gt=0)
    reach: int = Field(ge=0)
    """The last diagonal that is kept. `bins - 1` keeps the whole matrix."""


class ImputedLayout(Document):
    """How one batch's matrices are laid out."""

    step: ClassVar[str] = "impute"
    key: ClassVar[str] = "layout"

    cells: int = Field(gt=0)
    block: int = Field(gt=0, le=4096)
    """Cells in a chunk."""
    symmetric: bool
    """Whether the bits cover the upper triangle only."""
    chromosomes: list[ImputedChromosome]

    @property
    def blocks(self) -> list[slice]:
        firsts = range(0, self.cells, self.block)
        return [slice(first, min(first + self.block, self.cells)) for first in firsts]
