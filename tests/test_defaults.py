"""Every number that `--help` or a docstring gives as a default is the one that is used."""

import inspect
import re
from importlib import import_module

import pytest
import typer.main

import hiczarr
from hiczarr.cli.main import build_app
from hiczarr.schema.base import Model
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.embed import EmbedParameters
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.methods import EMBEDDINGS, IMPUTATIONS
from hiczarr.steps import VERBS
from hiczarr.steps.classify import embedded
from hiczarr.steps.embed.kernel_pca import Kernel
from hiczarr.steps.score import window_size

NUMBER = r"(\d[\d,]*\.?\d*)(?![\dMk]| / )"
HOMES = {"export": "steps.markers", "compare": "schema.classify"}


def stated(verb):
    """Each option with the first number that is called its default."""
    for option in typer.main.get_command(build_app([verb])).commands[verb].params:
        if found := re.search(rf"[Bb]y default,? {NUMBER}", getattr(option, "help", "") or ""):
            yield option.name, found[1].rstrip(".,")
    for name, text in re.findall(
        r"(?m)^    (\w+): (.*(?:\n {6,}.*)*)", inspect.getdoc(getattr(hiczarr, verb))
    ):
        if found := re.search(
            rf"{NUMBER}(?: bins?)?\s+by\s+default|By\s+default,?\s+{NUMBER}", text
        ):
            yield name, (found[1] or found[2]).rstrip(".,")


def used(verb, name):
    """The defaults of that name in the verb's parameters, of whichever method."""
    fields = [
        kind.model_fields[name].default
        for module in [import_module(f"hiczarr.{HOMES.get(verb, f'schema.{verb}')}")]
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Model) and name in kind.model_fields
    ]
    return {
        value
        for value in fields + [getattr(p, name, None) for p in EXAMPLES.get(verb, ())]
        if isinstance(value, int | float)
    } or {OTHERS[verb, name]}


EXAMPLES = {
    "classify": [FOLDED := ClassifyParameters.given(label="x", model={"name": "stack"})],
    "compare": [FOLDED],
    "impute": [ImputeParameters.given(method=method) for method in IMPUTATIONS],
    "embed": [
        *(EmbedParameters.given(method=method) for method in EMBEDDINGS),
        Kernel("polynomial", 1),
    ],
}
OTHERS = {
    ("classify", "components"): embedded.STACK.components,
    ("export", "window"): window_size(None, 1),
    ("score", "window"): window_size(None, 1),
}
CASES = sorted({(verb, *default) for verb in VERBS for default in stated(verb)})


@pytest.mark.parametrize(("verb", "name", "number"), CASES)
def test_a_stated_default_is_the_real_one(verb, name, number):
    assert float(number.replace(",", "")) in used(verb, name)


def test_the_defaults_are_found():
    assert len(CASES) >= 30
