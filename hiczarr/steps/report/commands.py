"""The shell commands that made a store's runs."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.compare import CompareParameters
from hiczarr.schema.embed import IMPORTED, EmbedParameters
from hiczarr.schema.ingest import IngestParameters
from hiczarr.schema.store import Citation, Recipe, Record, Run, Tag
from hiczarr.text import visible

PLACEHOLDERS = ("INPUT", "SIZES_FILE", "TABLE", "REFERENCE")
"""What stands for a path that a store does not record."""

_WITH_DEFAULTS: dict[str, Any] = {
    kind.step: kind
    for kind in (
        *(IngestParameters, EmbedParameters, ClassifyParameters),
        *(ClusterParameters, CompareParameters),
    )
}
_INPUT_OPTIONS = {"imputation": "imputation", "projection": "embedding", "embedding": "embedding"}
_WRITES_OWN_COLUMNS = ("ingest", "cluster")


def script(records: Iterable[Record], store: str) -> list[str]:
    """A line for each record: as it was typed, or else worked out from the run's parameters."""
    lines: list[str] = []
    for record in records:
        typed = record.origin.command
        # A store is someone else's word, and a reader may paste these lines into a shell.
        if typed and typed[0] == "hiczarr":
            words = _as_typed(list(typed), store)
        else:
            words = _worked_out(record, store)
        line = shlex.join(map(visible, words))
        if line and line not in lines[-1:]:
            lines.append(line)
    return lines


def _as_typed(words: list[str], store: str) -> list[str]:
    """With one name for the store, which may have been moved between one command and the next."""
    if len(words) > 2 and words[1] != "demo" and not words[2].startswith("-"):
        return [*words[:2], store, *words[3:]]
    return [store if PurePosixPath(word).name == store else word for word in words]


def _worked_out(record: Record, store: str) -> list[str]:
    match record.entry:
        case Tag(name=name, run=str(run)):
            return ["hiczarr", "tag", store, name, run]
        case Run(recipe=recipe) | Citation(recipe=recipe) if recipe.step == "table":
            return _table_change(recipe.parameters, store)
        case Run(recipe=recipe) | Citation(recipe=recipe):
            inputs = ["INPUT"] if recipe.step == "ingest" else []
            return ["hiczarr", recipe.step, store, *inputs, *_as_words(_options(recipe))]
    return []


def _table_change(given: Mapping[str, Any], store: str) -> list[str]:
    if given["source"] in _WRITES_OWN_COLUMNS:
        return []
    options = {"cells": given["source"] if given["columns"] else None, "drop": given["removed"]}
    return ["hiczarr", "cells", store, *_as_words(options)]


def _options(recipe: Recipe) -> dict[str, Any]:
    """Parameters have the names of the command line's options, with these exceptions."""
    options: dict[str, Any] = dict(recipe.parameters)
    if kind := _WITH_DEFAULTS.get(recipe.step):
        options = kind.model_validate(options).model_dump(mode="json", exclude_defaults=True)
    if recipe.step == "ingest" and options["genome"] == "custom":
        options["genome"] = "SIZES_FILE"
    elif recipe.step == "qc":
        options = {"preset": "none"} | options
    elif recipe.step == "predict":
        options["reference"] = f"REFERENCE@{options['reference']}"
    elif recipe.step == "embed" and options["method"] == IMPORTED:
        options = {"scores": "TABLE"}
    elif recipe.step == "classify":
        model: Any = recipe.parameters["model"]
        options |= {**options["model"], "model": model["name"], "name": None}
    elif recipe.step == "compare":
        options["study"] = ",".join(options.pop("studies", ())) or None
        return options | {"methods": ",".join(options.get("methods", ())) or None}
    for role in recipe.inputs.keys() & _INPUT_OPTIONS.keys():
        # A run's id is a hash of how it was made, so the lines above make the same one.
        options |= {"resolution": None, "max_distance": None}
        options[_INPUT_OPTIONS[role]] = recipe.inputs[role][-1]
    return options


def _as_words(options: Mapping[str, Any]) -> Iterator[str]:
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield from (option, str(value))
