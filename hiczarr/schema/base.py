"""The bases of everything that a store records, and the list of their subclasses."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

import hiczarr.schema
from hiczarr.errors import InputError


class Model(BaseModel):
    """A frozen, typed piece of JSON."""

    # Validators are built on first use, which keeps unused ones out of start-up.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True
    )


class Parameters(Model):
    """All that a step is told. With its inputs, this names the run."""

    step: ClassVar[str]
    algorithm: ClassVar[int] = 1
    """Raised whenever the same parameters would give another answer."""

    @classmethod
    def given(cls, **options: Any) -> Self:
        """Check a user's options. One that is None takes its default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            names = [part for part in first["loc"] if isinstance(part, str)]
            if names:
                problem = f"--{names[-1].replace('_', '-')} {first['input']!r}: {problem}"
            raise InputError(problem) from None


class Document(Model):
    """A named part of a run, stored as the attributes of a Zarr group inside it."""

    step: ClassVar[str]
    key: ClassVar[str]


M = TypeVar("M", Document, Parameters)


@cache
def declared(base: type[M]) -> tuple[type[M], ...]:
    """The subclasses of `Parameters` or `Document` that belong to a step."""
    found = {
        value: None
        for module in pkgutil.iter_modules(hiczarr.schema.__path__)
        for value in vars(import_module(f"hiczarr.schema.{module.name}")).values()
        if isinstance(value, type) and issubclass(value, base) and hasattr(value, "step")
    }
    return tuple(found)
