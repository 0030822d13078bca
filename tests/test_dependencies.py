"""The package declares what it imports, and importing it has no side effects."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
BROUGHT_BY = {"distributed": "dask", "pydantic_core": "pydantic", "hictkpy": "hictkpy"}


def test_every_import_is_declared():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["hic"], "hiczarr"]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    nodes = (
        n for file in PROJECT.glob("hiczarr/**/*.py") for n in ast.walk(ast.parse(file.read_text()))
    )
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    known = packages_distributions() | {name: [owner] for name, owner in BROUGHT_BY.items()}
    owners = {known.get(name, [name])[0] for name in imported - sys.stdlib_module_names}
    assert {owner.lower().replace("_", "-") for owner in owners} <= declared


IMPORT_ALL = """
import importlib, os, pkgutil, hiczarr, numpy

changes = []

class Watched(type(os.environ)):
    def __setitem__(self, name, value):
        import inspect
        callers = (frame.frame.f_globals["__name__"] for frame in inspect.stack(0)[1:])
        if next(c for c in callers if c not in ("os", "collections.abc")).startswith("hiczarr"):
            changes.append(name)
        super().__setitem__(name, value)

os.environ.__class__ = Watched
for module in pkgutil.walk_packages(hiczarr.__path__, "hiczarr."):
    values = vars(importlib.import_module(module.name)).items()
    changes += [n for n, v in values if isinstance(v, numpy.ndarray) and v.nbytes > 100_000]
print(changes)
"""


@pytest.mark.slow
def test_no_import_changes_the_environment_or_holds_a_large_array():
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
