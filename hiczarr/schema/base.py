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

    first_fields: ClassVar[str] = ""
    """The fields that it had when it was first released. This list never changes."""

    def recorded(self) -> dict[str, Any]:
        """As JSON that names a run. A later field is left out while it has its default.

        So a new option renames no run, provided that its default does what was done before.
        """
        values, first = self.model_dump(mode="json"), self.first_fields.split()
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if name not in first and value == field.get_default(call_default_factory=True):
                values.pop(name, None)
            elif isinstance(value, Model):
                values[name] = value.recorded()
        return values


def is_unknown(error: ValidationError) -> bool:
    """Whether validation met a field or a choice that a newer hiczarr may have added."""
    kinds = {"extra_forbidden", "literal_error", "enum", "union_tag_invalid"}
    return any(
        problem["type"] in kinds or problem["loc"][-2:] == ("recipe", "step")
        for problem in error.errors()
    )


class Parameters(Model):
    """All that a step is told. With its inputs, this names the run."""

    step: ClassVar[str]

    @property
    def algorithm(self) -> int:
        """The method's version, raised whenever the same parameters would give another result."""
        return 1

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
