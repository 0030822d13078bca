"""The shell commands that make a store's runs again.

A command that was typed is quoted. Any other is worked out from its run's recipe, whose parameters,
inputs and checksums have the names of the verb's options. A verb for which that does not hold has
`options(recipe)` in its `methods.py`, or `options` in its run's summary.
"""

import inspect
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from hiczarr.dataset.batches import batches_of
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.subject import Subject
from hiczarr.schema.base import Parameters, declared
from hiczarr.schema.cells import Exclusions
from hiczarr.schema.embed import IMPORTED
from hiczarr.schema.ingest import Sources
from hiczarr.schema.store import Citation, Recipe, Record, Run, Tag
from hiczarr.steps import VERBS, module_of
from hiczarr.text import visible

_MEANINGS = {
    "INPUT": "the input files",
    "STORES": "the stores that were merged",
    "SIZES_FILE": "the file of chromosome sizes",
    "TABLE": "the table that was given from Python (`hiczarr cells --out` writes its values)",
    "SCORES_FILE": "the imported embedding",
    "REFERENCE": "the reference's store",
    "COLUMN": "a column that was dropped",
    "CONDITION": "a condition on a column that was dropped",
}
_FRAME, _MERGE = "the frame", "merged stores"
_COLUMN_OPTIONS = ("--label", "--sublabel", "--folds-from", "--batch", "--column", "--by")
_CONDITION_OPTIONS = ("--where", "--exclude", "--include")
_ROLES = {"projection": "embedding"}


def methods_module(step: str) -> ModuleType | None:
    exists = step in VERBS and (files("hiczarr.steps") / step / "methods.py").is_file()
    return import_module(f"hiczarr.steps.{step}.methods") if exists else None


class Script:
    """The lines for some records, and what stands in them for paths that are not recorded."""

    def __init__(self, subject: Subject, store: str, records: Sequence[Record]) -> None:
        self._subject, self._store = subject, store
        self._uses = Counter[str]()
        self._recipes = [r.entry.recipe for r in records if isinstance(r.entry, Run | Citation)]
        batches = subject.store.runs("ingest")
        self._merged = {cited for run in batches for cited in run.recipe.inputs.get("merged", ())}
        self.placeholders: dict[str, str] = {}
        self.lines: list[str] = []
        for record in filter(self._is_needed, records):
            typed = record.origin.command
            # A store is someone else's word, and a reader may paste these lines into a shell.
            trusted = typed and typed[0] == "hiczarr"
            for words in [self._as_typed(list(typed or ()))] if trusted else self._derived(record):
                line = shlex.join(map(visible, self._without_dropped(words)))
                if line and line not in self.lines[-1:]:
                    self.lines.append(line)

    def _is_needed(self, record: Record) -> bool:
        """No result depends on a change that only added, or removed, columns that are gone."""
        entry = record.entry
        if isinstance(entry, Citation) and entry.id in self._merged:
            return False  # It was made in another store.
        if not isinstance(entry, Run | Citation) or entry.recipe.step != "table":
            return True
        given: Any = entry.recipe.parameters
        return bool({*given["columns"], *given["removed"]} - self._subject.dropped)

    def _as_typed(self, words: list[str]) -> list[str]:
        """With one name for the store, which may have been moved between two commands."""
        if len(words) > 2 and words[1] != "demo" and not words[2].startswith("-"):
            return [*words[:2], self._store, *words[3:]]
        return [self._store if PurePosixPath(word).name == self._store else word for word in words]

    def _without_dropped(self, words: list[str]) -> list[str]:
        """No result depends on a column being dropped, so the options that name one can go."""
        dropped = self._subject.dropped
        if not dropped:
            return words
        split = (word.split("=", 1) if re.match(r"--[a-z-]+=", word) else [word] for word in words)
        kept: list[str] = []
        for word in (part for parts in split for part in parts):
            option, rule = kept[-1] if kept else "", Condition.parse(word)
            if option in ("--drop", "--rename") and dropped & {word, *word.split("=")}:
                kept.pop()
            elif option in _COLUMN_OPTIONS and dropped & {word, *word.split(",")}:
                kept.append(self._placeholder("COLUMN"))
            elif option in _CONDITION_OPTIONS and rule and rule.column in dropped:
                kept.append(self._placeholder("CONDITION"))
            else:
                kept.append(word)
        return kept

    def _derived(self, record: Record) -> Iterator[list[str]]:
        match record.entry:
            case Tag(name=name, run=str(run)):
                yield ["hiczarr", "tag", self._store, name, run]
            case Run() | Citation() as entry if entry.recipe.step == "table":
                # A verb that is asked again for an old result writes its column again.
                for source in map(self._subject.store.find, entry.recipe.inputs.get("values", ())):
                    yield from self._run_lines(source) if source else ()
                if options := self._table_options(entry):
                    yield ["hiczarr", "cells", self._store, *_as_words(options)]
            case Run(recipe=recipe) if "merged" in recipe.inputs:
                size = ["--resolution", str(recipe.parameters["resolution"])]
                yield ["hiczarr", "ingest", self._store, self._placeholder("STORES"), *size]
            case Run() | Citation() as entry if entry.recipe.step in VERBS:
                yield from self._run_lines(entry)

    def _run_lines(self, entry: Run | Citation) -> Iterator[list[str]]:
        step = entry.recipe.step
        accepted = inspect.signature(getattr(import_module(module_of(step)), step)).parameters
        words, second = ["hiczarr", step, self._store], [*accepted.values()][1]
        if second.kind != second.KEYWORD_ONLY:
            words.append(self._placeholder("INPUT", new=True))
        options = self._options(entry, accepted)
        for extra in self._exclusions(entry) or [{}]:
            yield [*words, *_as_words(options | extra)]

    def _table_options(self, entry: Run | Citation) -> dict[str, Any]:
        given: Any = entry.recipe.parameters
        source = entry.summary.get("from", given["source"])
        if "values" in entry.recipe.inputs or source in ("ingest", _MERGE):
            return {}  # The command of the run that wrote the column writes it again.
        options: dict[str, Any] = {"drop": given["removed"]}
        if set(given["columns"]) - self._subject.dropped:
            named = source not in (_FRAME, "cells")
            options["cells"] = source if named else self._placeholder("TABLE", new=True)
            options["force"] = "previous" in entry.recipe.inputs
        return options

    def _options(
        self, entry: Run | Citation, accepted: Mapping[str, inspect.Parameter]
    ) -> dict[str, Any]:
        recipe = entry.recipe
        options = _changed_parameters(recipe)
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in accepted.values()):
            options = {name: value for name, value in options.items() if name in accepted}
        for role, ids in recipe.inputs.items():
            # A run's id is a hash of how it was made, so the lines above make the same one.
            if (name := _ROLES.get(role, role)) in accepted and recipe.step != "compare":
                options |= {"resolution": None, "max_distance": None, name: ids[-1]}
        for name in sorted(recipe.digests.keys() & accepted.keys()):
            options[name] = self._placeholder(f"{name.upper()}_FILE")
        if recipe.uses and recipe.uses.subset:
            options["where"] = self._where(entry)
        written = self._subject.columns_of(entry)
        if "column" in accepted and written != [recipe.step]:
            options["column"] = written
        options = self._with_exceptions(recipe, options)
        given: Any = getattr(methods_module(recipe.step), "options", lambda _: {})(recipe)
        given |= self._unrecorded(entry)
        paths = {name: value for name, value in given.items() if value == f"{name.upper()}_FILE"}
        return options | given | {name: self._placeholder(word) for name, word in paths.items()}

    def _unrecorded(self, entry: Run | Citation) -> dict[str, Any]:
        """The options that only the run's summary, or its account of its files, tells of."""
        options: Any = entry.summary.get("options")
        if options is None and isinstance(entry, Run) and entry.step == "ingest":
            readings = self._subject.store.read(entry).document(Sources).readings
            listed = any(", blacklist " in reading for reading in readings)
            return {"blacklist": "BLACKLIST_FILE"} if listed else {}
        return options if isinstance(options, dict) else {}

    def _with_exceptions(self, recipe: Recipe, options: dict[str, Any]) -> dict[str, Any]:
        """Where the parameters that stores already hold differ from the options."""
        given: Any = recipe.parameters
        if options.get("genome") == "custom":
            options["genome"] = self._placeholder("SIZES_FILE")
        if recipe.step == "qc":
            return {"preset": "none"} | options
        if recipe.step == "predict":
            return options | {"reference": f"{self._placeholder('REFERENCE')}@{given['reference']}"}
        if recipe.step == "embed" and given["method"] == IMPORTED:
            return {"scores": self._placeholder("SCORES_FILE"), "where": options.get("where")}
        if recipe.step == "compare":
            lists = {"methods": options.get("methods", ()), "study": given["studies"]}
            return options | {name: ",".join(names) or None for name, names in lists.items()}
        return options

    def _exclusions(self, entry: Run | Citation) -> list[dict[str, Any]]:
        """The options that turn the excluded cells of the qc run before into this one's."""
        store = self._subject.store

        def reasons(ids: Sequence[str]) -> dict[str, str]:
            runs = [store.read(run) for run in map(store.find, ids) if run]
            found = [data.document(Exclusions) for data in runs if data.has(Exclusions.key)]
            return found[0].reasons if found else {}

        if entry.recipe.step != "qc":
            return []
        now, before = reasons([entry.id]), reasons(entry.recipe.inputs.get("previous", ()))
        added: dict[str, list[str]] = {}
        for cell, reason in now.items():
            if before.get(cell) != reason:
                added.setdefault(reason, []).append(cell)
        options = [
            {"exclude": f"cell={','.join(names)}", "reason": why} for why, names in added.items()
        ]
        back = [cell for cell in before if cell not in now]
        return options + [{"include": f"cell={','.join(back)}"}] * bool(back)

    def _where(self, entry: Run | Citation) -> list[str]:
        """A subset's run of one batch records no conditions. It was made for one that does."""
        subsets = [entry.recipe.uses.subset] if entry.recipe.uses else []
        if "cells" in entry.recipe.inputs:
            subsets += [r.uses.subset for r in self._recipes if r.uses and entry.id in r.parents]
            subsets.append(self._subject.subset)
        for subset in subsets:
            if subset and subset.where:
                return list(subset.where)
        batches = batches_of(self._subject.store, entry.recipe.uses)
        return ["cell=" + ",".join(name for batch in batches for name in batch.cells.names)]

    def _placeholder(self, word: str, *, new: bool = False) -> str:
        """With `new`, one that no earlier line has: `INPUT`, then `INPUT2`."""
        self._uses[word] += 1
        option = word.removesuffix("_FILE").lower().replace("_", "-")
        self.placeholders[word] = _MEANINGS.get(word, f"the file of `--{option}`")
        return f"{word}{self._uses[word]}" if new and self._uses[word] > 1 else word


def _changed_parameters(recipe: Recipe) -> dict[str, Any]:
    """Those that are not their defaults. A nested model gives its name and then its own."""
    changed: dict[str, Any] = dict(recipe.parameters)
    for kind in declared(Parameters):
        if kind.step == recipe.step:
            with suppress(ValidationError):  # A newer hiczarr made it: give every parameter.
                changed = kind.model_validate(changed).model_dump(
                    mode="json", exclude_defaults=True
                )
    for name, value in recipe.parameters.items():
        if isinstance(value, dict):
            settings = changed.pop(name, {}) if "name" in value else {}
            changed |= {name: value.get("name", value.get("method")), **settings, "name": None}
    return changed


def _as_words(options: Mapping[str, Any]) -> Iterator[str]:
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield from (option, str(value))
