"""Cell types from single-cell Hi-C.

    study = hiczarr.open("study.zarr")
    study.classify(label="label")

Every verb of the command line is a method of an open study, and also a function here that takes
the store first.
"""

from importlib import import_module
from typing import Any

from hiczarr.version import __version__

__all__ = ["__version__"]


def __getattr__(name: str) -> Any:
    try:
        return getattr(import_module(f"hiczarr.steps.{name}"), name)
    except ModuleNotFoundError:
        raise AttributeError(name) from None
