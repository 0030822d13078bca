"""Cell types from single-cell Hi-C.

    study = hiczarr.open("study.zarr")
    study.classify(label="label")

Every command is a method of an open study, and also a function here that takes the store first.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hiczarr.errors import HiczarrError
from hiczarr.version import __version__

if TYPE_CHECKING:
    from hiczarr.steps.cells import cells
    from hiczarr.steps.classify import classify
    from hiczarr.steps.cluster import cluster
    from hiczarr.steps.compare import compare
    from hiczarr.steps.copy import copy
    from hiczarr.steps.demo import demo
    from hiczarr.steps.embed import embed
    from hiczarr.steps.export import export
    from hiczarr.steps.gc import gc
    from hiczarr.steps.impute import impute
    from hiczarr.steps.info import info
    from hiczarr.steps.ingest import ingest
    from hiczarr.steps.log import log
    from hiczarr.steps.predict import predict
    from hiczarr.steps.qc import qc
    from hiczarr.steps.report import report
    from hiczarr.steps.simulate import simulate
    from hiczarr.steps.tag import tag
    from hiczarr.steps.verify import verify
    from hiczarr.study import Study, open

__all__ = [
    "HiczarrError",
    "Study",
    "__version__",
    "cells",
    "classify",
    "cluster",
    "compare",
    "copy",
    "demo",
    "embed",
    "export",
    "gc",
    "impute",
    "info",
    "ingest",
    "log",
    "open",
    "predict",
    "qc",
    "report",
    "simulate",
    "tag",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Import a verb when it is first used, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'hiczarr' has no attribute {name!r}")
    module = "study" if name in ("Study", "open") else f"steps.{name}"
    return getattr(import_module(f"hiczarr.{module}"), name)


def __dir__() -> list[str]:
    return __all__
