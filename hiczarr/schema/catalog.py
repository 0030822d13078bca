"""Every kind of parameters and of document, found by reading this package."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TypeVar

import hiczarr.schema
from hiczarr.schema.base import Document, Parameters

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
