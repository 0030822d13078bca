"""The store's root, its runs and the records of its log."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    field_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hiczarr.errors import NewerError
from hiczarr.genome import Genome
from hiczarr.schema.base import Model, Parameters, declared

FORMATS = {1: "0.1.0", 2: "0.2.0"}
"""Each version of the format, and the first hiczarr that reads it."""
FORMAT_VERSION = max(FORMATS)
MAX_BINS = 50_000_000
SOURCE_STEPS = ("ingest", "table", "qc")
"""Their runs hold what users gave, so they cannot be computed again and are never dropped."""
MODEL_STEPS = ("classify", "reference")
RUN_PATH_PATTERN = r"^[a-z]+/[0-9a-f]{16}(-[0-9a-f]{1,16})?$"
TAG_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
RunPath = Annotated[str, StringConstraints(pattern=RUN_PATH_PATTERN)]
Summary = dict[str, JsonValue]

P = TypeVar("P", bound=Parameters)


def digest_of(value: Any) -> str:
    """Sixteen hex digits that name a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Root(Model):
    """The attributes of the store's root group."""

    format: Literal["hiczarr"] = "hiczarr"
    version: int = FORMAT_VERSION
    needs: str = FORMATS[FORMAT_VERSION]
    resolution: int = Field(gt=0)
    genome: Genome

    @field_validator("genome")
    @classmethod
    def _is_plausible(cls, genome: Genome, context: Any) -> Genome:
        if not genome.chromosomes or any(c.length < 1 for c in genome.chromosomes):
            raise ValueError("it needs chromosomes, each with a length")
        if genome.offsets(context.data.get("resolution", 1))[-1] > MAX_BINS:
            raise ValueError(f"it has over {MAX_BINS:,} bins at this resolution")
        return genome


class File(NamedTuple):
    """A stored file's length in bytes and its XXH3 128-bit hash."""

    size: int
    digest: str


class Subset(Model):
    """The cells that `--where` chose."""

    where: tuple[str, ...] = ()
    """The conditions. Empty if the cells were listed."""
    mask: str = Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)?$")
    """A bit for each cell of the batches used, highest bit first, in base64."""


class Uses(Model):
    """The cells, quality control and columns that a run saw. Once they change, it is outdated."""

    first_fields: ClassVar[str] = "batches qc columns"

    batches: tuple[RunId, ...]
    qc: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    subset: Subset | None = Field(None, exclude_if=lambda subset: subset is None)
    """None for all the cells of the batches."""


class Recipe(Model):
    """Everything that decides a run's result."""

    first_fields: ClassVar[str] = "step algorithm parameters inputs uses digests"

    step: str = Field(pattern=r"^[a-z]+$")
    algorithm: int
    parameters: dict[str, JsonValue]
    inputs: dict[str, tuple[RunId, ...]] = Field(default_factory=dict)
    """Runs of this store, by the role that they play."""
    uses: Uses | None = None
    digests: dict[str, str] = Field(default_factory=dict)
    """Checksums of what came from outside this store, by name."""

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        *,
        inputs: "Mapping[str, Run | Iterable[Run]] | None" = None,
        uses: Uses | None = None,
        digests: Mapping[str, str] | None = None,
    ) -> Self:
        return cls(
            step=parameters.step,
            algorithm=parameters.algorithm,
            parameters=parameters.recorded(),
            inputs={
                role: (runs.id,) if isinstance(runs, Run) else tuple(run.id for run in runs)
                for role, runs in (inputs or {}).items()
            },
            uses=uses,
            digests=dict(digests or {}),
        )

    def but(self, **changes: Any) -> Self:
        """A changed recipe. Unlike `model_copy`, it does not keep the cached id."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )

    @cached_property
    def id(self) -> str:
        return digest_of(self.recorded())

    @cached_property
    def current_algorithm(self) -> int | None:
        """The version that this hiczarr has of the method. None if it does not know it all."""
        for kind in declared(Parameters):
            if kind.step == self.step:
                with suppress(ValidationError):
                    return kind.model_validate(self.parameters).algorithm
        return None

    @property
    def is_newer(self) -> bool:
        """Whether its step, method, options or version are those of a newer hiczarr."""
        return self.current_algorithm is None or self.algorithm > self.current_algorithm

    @property
    def title(self) -> str:
        """The run in a few words, such as `impute schicluster`."""
        choice = next(filter(None, map(self.parameters.get, ("method", "model", "kind"))), None)
        if isinstance(choice, dict):
            choice = choice.get("name") or choice.get("method")
        return f"{self.step} {choice}" if choice else self.step

    @property
    def parents(self) -> tuple[str, ...]:
        """The ids of every run that this one was made from."""
        ids = [id_ for role in self.inputs.values() for id_ in role]
        return tuple(dict.fromkeys([*ids, *(self.uses.batches if self.uses else ())]))


class Manifest(Model):
    """The attributes of a run's group: how it was made, and every file in it."""

    recipe: Recipe
    files: dict[str, File]
    summary: Summary = Field(default_factory=dict)
    redacted: bool = False


class Run(Model):
    """A finished result."""

    kind: Literal["run"] = "run"
    id: RunId
    recipe: Recipe
    path: RunPath
    manifest: File
    """The run's own `zarr.json`."""
    size: int
    summary: Summary = Field(default_factory=dict)
    seconds: float = 0
    """How long it took to compute, without the runs that it was made from."""
    auxiliary: bool = Field(False, validation_alias="aside", serialization_alias="aside")
    """Made for a comparison, so that it does not become the result taken by default."""
    redacted: bool = False
    """A copy left out files or parts of the recipe, so the id is that of the original."""
    recovered: bool = False
    """Its record was lost, and this one was rebuilt from its manifest."""

    @property
    def step(self) -> str:
        return self.recipe.step

    def parameters(self, kind: type[P]) -> P:
        try:
            return kind.model_validate(self.recipe.parameters)
        except ValidationError as error:
            raise NewerError(
                f"Run {self.id} has parameters that this hiczarr cannot use "
                f"({error.errors()[0]['msg']}); a newer one may have made it."
            ) from None


class Citation(Model):
    """A run that stayed behind when something that was made from it was copied here."""

    kind: Literal["citation"] = "citation"
    id: RunId
    recipe: Recipe
    summary: Summary = Field(default_factory=dict)
    redacted: bool = False

    @classmethod
    def of(cls, entry: "Run | Citation", recipe: Recipe | None = None) -> Self:
        """With another `recipe`, the id is no longer its checksum."""
        redacted = entry.redacted or recipe not in (None, entry.recipe)
        recipe = recipe or entry.recipe
        return cls(id=entry.id, recipe=recipe, summary=entry.summary, redacted=redacted)


class Tag(Model):
    """From here on the name means this run, or nothing."""

    kind: Literal["tag"] = "tag"
    name: str = Field(pattern=TAG_PATTERN)
    run: RunId | None


class Reuse(Model):
    """A command asked for this run again, so it counts as the newest of its step."""

    kind: Literal["reuse"] = "reuse"
    run: RunId


class Drop(Model):
    """These folders are given up. Their runs cease to exist, and nothing commits to them again."""

    kind: Literal["drop"] = "drop"
    paths: tuple[RunPath, ...]


class Restore(Model):
    """Damaged files were made again, with the same content in other bytes."""

    kind: Literal["restore"] = "restore"
    run: RunId
    files: dict[str, File]
    """By name in the run. These checksums stand in for the manifest's."""


class Unknown(Model):
    """What is read in place of an entry that only a newer hiczarr understands. Never written."""

    kind: Literal["unknown"] = "unknown"
    content: dict[str, JsonValue]

    @property
    def step(self) -> JsonValue:
        recipe = self.content.get("recipe")
        return recipe.get("step") if isinstance(recipe, dict) else None

    @cached_property
    def ids(self) -> frozenset[str]:
        """Every run that it may be about."""
        return frozenset(re.findall(r"\b[0-9a-f]{16}\b", json.dumps(self.content)))


Entry = Run | Citation | Tag | Reuse | Drop | Restore | SkipJsonSchema[Unknown]


class Origin(Model):
    """Who wrote a record, when and with what."""

    model_config = ConfigDict(extra="ignore")

    time: datetime
    user: str
    command: tuple[str, ...] | None
    """The command line, less credentials. None from Python, and where a copy left it out."""
    versions: dict[str, str]


class Record(Model):
    """One change to the store."""

    model_config = ConfigDict(extra="ignore")

    number: int
    previous: str
    """SHA-256 of the file of the record before; for the first, of the root `zarr.json`."""
    origin: Origin
    entry: Entry = Field(discriminator="kind")


class SealedRecord(Model):
    """A file of the log."""

    checksum: str
    """SHA-256 of the bytes of `record`, as they stand in the file."""
    record: Record


class Receipt(Model):
    """A finished block of an unfinished run."""

    files: dict[str, File]
    result: JsonValue
