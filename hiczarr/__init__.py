"""Cell types from single-cell Hi-C.

    study = hiczarr.open("study.zarr")
    study.classify(label="label")

Every command is a method of an open study, and also a function here that takes the store first.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hiczarr.errors import HiczarrError
from hiczarr.steps import VERBS, module_of
from hiczarr.version import __version__

if TYPE_CHECKING:
    from hiczarr.steps.demo import demo as demo
    from hiczarr.steps.simulate import simulate as simulate
    from hiczarr.study import *  # noqa: F403

__all__ = ["HiczarrError", "Study", "__version__", "open", *VERBS]  # noqa: F405


def __getattr__(name: str) -> Any:
    """Import a verb when it is first used, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'hiczarr' has no attribute {name!r}")
    module = module_of(name) if name in VERBS else "hiczarr.study"
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return __all__
