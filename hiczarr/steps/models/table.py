"""The models by name. The first is the default."""

from importlib import import_module
from typing import cast

from hiczarr.steps.models.protocol import Method

MODELS = {
    "multiview": "multiview",
    "stack": "embedded",
    "scann": "embedded",
    "ridge": "embedded",
    "logistic": "embedded",
}
DEFAULT_MODEL = next(iter(MODELS))


def method(model: str) -> Method:
    return cast(Method, import_module(f"hiczarr.steps.models.{MODELS[model]}"))
