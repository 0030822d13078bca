"""Copies that leave things out: removed columns, and all that a model shows of single cells."""

import json
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from hiczarr.dataset.cells import REMOVED
from hiczarr.dataset.quality import describe_rules
from hiczarr.errors import InputError
from hiczarr.schema.cells import Exclusions, Rules, TableChange, TableParameters
from hiczarr.schema.evaluation import Evaluation
from hiczarr.schema.store import (
    Citation,
    Drop,
    Origin,
    Recipe,
    Record,
    Restore,
    Reuse,
    Run,
    Tag,
    Uses,
    digest_of,
)
from hiczarr.steps.ingest.carrying import RemovedColumns, chosen_by, without_command, without_words
from hiczarr.store.revision import Contents, Revision
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

_INCIDENTAL = {"classify": "folds_from", "cluster": "label"}
"""For each step, the option whose column only scores the result, which does not show its values."""
_SINGLE_CELLS = ("predictions", "cells", "scores", "corrected", "fitted", "sample", "scc", "gram")
"""The arrays and groups of a model or its embedding that are about single cells."""
_LEAST_CELLS = 3
"""The pooled map of fewer cells shows single ones."""


def table_revision(
    change: TableChange,
    previous: Iterable[str] = (),
    source: str = "cells",
    made: Iterable[str] = (),
) -> Revision:
    """A change to the table, after the change `previous`, and from the result `made`."""
    inputs = {"previous": tuple(previous), "values": tuple(made)}
    parameters = TableParameters(
        source=source, columns=tuple(change.values), removed=tuple(change.removed)
    )
    recipe = Recipe.of(
        parameters, digests={"change": digest_of(change.model_dump(exclude={"file"}))}
    )
    cells = {cell for column in change.values.values() for cell in column}
    revision = Revision(
        recipe.but(inputs={role: ids for role, ids in inputs.items() if ids}),
        {"cells": len(cells), "values": sum(map(len, change.values.values()))},
    )
    revision.put(change)
    return revision


def rules_revision(rules: Rules, reasons: dict[str, str], previous: Sequence[str] = ()) -> Revision:
    recipe = Recipe.of(rules, digests={"exclusions": digest_of(reasons)} if reasons else {})
    inputs = {"previous": tuple(previous)} if previous else {}
    revision = Revision(recipe.but(inputs=inputs), {"rules": describe_rules(rules)})
    if reasons:
        revision.summary["excluded"] = len(reasons)
        revision.put(Exclusions(reasons=reasons))
    return revision


class Redaction:
    """Copies records into a new log, without the removed columns.

    A run's id is a checksum of the columns that it read, from which a column of few values could
    be guessed. So a run that changes gets a new id, and what was made from it is left out.
    """

    def __init__(self, store: Store, removed: RemovedColumns) -> None:
        self._store, self._removed = store, removed
        self._contents = Contents.empty(store)
        self._ids: dict[str, str | None] = {}
        """The new id of each run that changed; None for one that is left out."""
        self._newest: dict[str, tuple[str, ...]] = {}
        self._paths: set[str] = set()
        self.left_out: dict[str, list[str]] = {}
        """The results that would show removed columns, each with those that it read itself."""

    def of_store(self) -> Contents:
        for record in self._store.records:
            self._copy(record, self._removed.origin(record.origin), cite=False)
        if held := [run for run in self._store.runs() if run.id in self.left_out]:
            logger.warning(
                "Left out %s that would show removed columns (%s): %s. --exact copies everything.",
                counted(len(held), "result"),
                listed(sorted({name for names in self.left_out.values() for name in names})),
                listed(" ".join([r.recipe.title, r.id, *self._store.tags_of(r.id)]) for r in held),
            )
        return self._contents

    def of_result(self, run: Run, tagging: Iterable[Record]) -> Contents:
        """One result, all that it was made from, and the table and rules as they were then."""
        store = self._store
        earlier = store.records[: store.lineage([run.id])[-1].number]
        runs = [record.entry for record in earlier if isinstance(record.entry, Run)]
        held = {other.id for other in runs if other.step in ("table", "qc")}
        held |= {getattr(record.entry, "id", "") for record in store.lineage([run.id])}
        restores = [
            r for r in store.records if isinstance(r.entry, Restore) and r.entry.run in held
        ]
        for record in [*store.lineage(held), *restores, *tagging]:
            cite = not (store.find(run_id := getattr(record.entry, "id", "")) and run_id in held)
            self._copy(record, without_command(record.origin), cite=cite)  # It has local paths.
        if run.id in self.left_out:
            raise InputError(
                _would_show(run, [c for id_ in held for c in self.left_out.get(id_, ())])
            )
        return self._contents

    def _copy(self, record: Record, origin: Origin, *, cite: bool) -> None:
        contents = self._contents
        match entry := record.entry:
            case Run() | Citation():
                self._copy_run(record, origin, entry, cite)
            case Tag(run=str(run_id)) | Reuse(run=run_id) | Restore(run=run_id):
                new = self._ids.get(run_id, run_id)
                if new or isinstance(entry, Tag):
                    contents.record(origin, entry.model_copy(update={"run": new}))
            case Drop(paths=paths):
                if dropped := tuple(path for path in paths if path in self._paths):
                    contents.retired.update(dropped)
                    contents.record(origin, Drop(paths=dropped))
            case _:
                contents.record(origin, entry)

    def _copy_run(self, record: Record, origin: Origin, entry: Run | Citation, cite: bool) -> None:
        if isinstance(entry, Run) and entry.step in ("table", "qc"):
            self._copy_change(record, origin, entry)
            return
        seen = self._removed.seen_by(record, entry.recipe)
        named = re.findall(r"[0-9a-f]{16}", entry.recipe.model_dump_json())
        descends = not self._ids.keys().isdisjoint(named)
        if seen or descends:
            self._ids[entry.id] = None
            held = isinstance(entry, Run) and entry.path not in self._store.retired and not cite
            run = self._store.find(entry.id) if held and not descends else None
            if run and (revision := self._unscored(run, seen)):
                self._ids[entry.id] = self._contents.add(origin, revision, run).id
                self.left_out.pop(entry.id, None)  # It may have been dropped, and made again.
            else:
                self.left_out[entry.id] = seen
        elif cite or isinstance(entry, Citation):
            self._contents.record(origin, Citation.of(entry))
        else:
            self._keep(origin, entry)

    def _keep(self, origin: Origin, run: Run) -> None:
        self._contents.record(origin, run)
        self._paths.add(run.path)
        if run.path not in self._store.retired:
            self._contents.hold(self._store, run)

    def _copy_change(self, record: Record, origin: Origin, run: Run) -> None:
        """Changes to the table, and to the rules, form a chain: after a new id, all are new."""
        previous, data = self._newest.get(run.step, ()), self._store.read(run)
        revision: Revision | None
        if run.step == "qc":
            stored = data.document(Exclusions).reasons if data.has(Exclusions.key) else {}
            private = {*self._removed.until, *self._removed.values}
            plain = {why: without_words(why, private) for why in set(stored.values())}
            reasons = {cell: plain[why] for cell, why in stored.items()}
            revision = rules_revision(run.parameters(Rules), reasons, previous)
            same = reasons == stored
        else:
            change, made = data.document(TableChange), run.recipe.inputs.get("values", ())
            sources = [self._ids.get(run_id, run_id) for run_id in made]
            values = {
                column: values
                for column, values in change.values.items()
                if all(sources) and not self._removed.hides(column, record)
            }
            removed = [column for column in change.removed if column not in self._removed.until]
            kept = TableChange(removed=removed, values=values)
            source = run.parameters(TableParameters).source if made else "cells"
            revision = table_revision(kept, previous, source, filter(None, sources))
            revision = revision if values or removed else None
            same = (removed, values) == (change.removed, change.values)
        if same and self._ids.keys().isdisjoint(run.recipe.parents):
            self._keep(origin, run)
        else:
            self._ids[run.id] = self._contents.add(origin, revision, run).id if revision else None
        if new := self._ids.get(run.id, run.id):
            self._newest[run.step] = (new,)

    def _unscored(self, run: Run, seen: list[str]) -> Revision | None:
        """The result without the column that it was scored by, if it read no other removed one."""
        option, recipe, uses = _INCIDENTAL.get(run.step), run.recipe, run.recipe.uses
        if not (option and uses) or seen != [recipe.parameters.get(option)]:
            return None
        parameters = recipe.parameters | {option: REMOVED}
        has_other_role = json.dumps(seen[0]) in json.dumps(list(parameters.values()))
        if has_other_role or seen[0] in chosen_by(uses):
            return None
        revision = Revision.of(self._store, run)
        _remove_folds(revision, {*seen, *self._removed.values})
        # The files' checksums keep the new id apart from those of other such runs.
        columns = {name: digest for name, digest in uses.columns.items() if name not in seen}
        columns[REMOVED] = digest_of([piece.file for piece in revision.pieces.values()])
        revision.recipe = recipe.but(
            parameters=parameters, uses=uses.model_copy(update={"columns": columns})
        )
        revision.summary = {k: REMOVED if v in seen else v for k, v in run.summary.items()}
        return revision


def _would_show(run: Run, columns: Iterable[str]) -> str:
    return (
        f"Run {run.id} was made with {listed(map(repr, sorted(set(columns))))}, which is removed "
        f"from the table or from this copy, and would show it. Repeat `hiczarr {run.step}` without "
        "that column, or use --exact to copy it all the same."
    )


def _remove_folds(revision: Revision, private: set[str]) -> None:
    """Folds that come from a column are donors or batches: take out their names and scores."""
    by_column = revision.recipe.parameters.get("folds_from") is not None

    def edit(document: dict[str, Any]) -> dict[str, Any]:
        edited, names = dict(document), set(private)
        if by_column and isinstance(document.get("folds"), list):
            names |= {fold["name"] for fold in document["folds"]}
            edited["folds"] = []
        if document.get("notes"):
            edited["notes"] = [without_words(note, names) for note in document["notes"]]
        if isinstance(document.get("subtypes"), dict):
            edited["subtypes"] = edit(document["subtypes"])
        return edited

    revision.edit_documents(edit)


def published_model(
    store: Store, model: Run, tagging: Iterable[Record], removed: RemovedColumns, with_cells: bool
) -> Contents:
    """What `predict` needs of a model. Its ancestors are cited, without names or checksums."""
    held = {run.id: run for run in (*store.inputs(model, "projection"), model)}
    record, parameters = store.made(model.id), model.recipe.parameters
    assert record
    hidden = removed.seen_by(record, model.recipe)
    if labels := [parameters[n] for n in ("label", "sublabel") if parameters.get(n) in hidden]:
        raise InputError(_would_show(model, map(str, labels)))
    if not with_cells and (
        reasons := [why for run in held.values() for why in _shown_cells(store, run)]
    ):
        raise InputError(
            f"A copy of this model would show single cells: {listed(reasons, 3)}. To share those, "
            "add --with-cells. The default model shows none if each type has three cells."
        )
    contents = Contents.empty(store)
    for record in store.lineage([model.id]):
        entry, origin = record.entry, without_command(record.origin)
        assert isinstance(entry, Run | Citation)
        recipe = _anonymous(entry.recipe, hidden)
        if run := held.get(entry.id):
            revision = Revision.of(store, run)
            revision.recipe = recipe
            if not with_cells:
                nested = [
                    name.partition("/cells/")[0] for name in revision.pieces if "/cells/" in name
                ]
                revision.remove(*_SINGLE_CELLS, *(f"{group}/cells" for group in set(nested)))
            _remove_folds(revision, set(hidden))
            contents.add(origin, revision, run, same_id=True)
        else:
            cited = Citation.of(entry, recipe)
            # An ingest is often one donor, or one cell.
            contents.record(
                origin,
                cited.model_copy(update={"summary": {}}) if recipe.step == "ingest" else cited,
            )
    for record in tagging:
        contents.record(without_command(record.origin), record.entry)
    return contents


def _anonymous(recipe: Recipe, hidden: Collection[str]) -> Recipe:
    """Without the conditions that chose its cells, or checksums of columns and of their files."""
    uses = recipe.uses and Uses(batches=recipe.uses.batches)
    parameters = {
        name: REMOVED if name == "folds_from" and value in hidden else value
        for name, value in recipe.parameters.items()
    }
    if recipe.step == "ingest":
        return recipe.but(parameters=parameters | {"library": None}, digests={})
    return recipe.but(parameters=parameters, uses=uses)


def _shown_cells(store: Store, run: Run) -> list[str]:
    """In words, what `predict` needs of a model or its embedding that shows single cells."""
    from hiczarr.steps.embed.result import Embedding

    data, reasons = store.read(run), []
    exemplars = any("exemplars" in name.split("/")[:-1] for name in data.files)
    if exemplars or (run.step == "embed" and Embedding.of(store, run).holds_cells):
        reasons.append(f"`{run.recipe.title}` needs the maps of its training cells")
    evaluation = data.document(Evaluation) if data.has(Evaluation.key) else None
    while evaluation:
        limit = run.recipe.parameters.get("training_cells")
        if isinstance(limit, int) and limit < _LEAST_CELLS * len(evaluation.classes):
            reasons.append(f"it learnt {len(evaluation.classes)} types from {limit} cells")
        reasons += [
            f"the type {result.name!r} has {counted(result.cells, 'cell')}"
            for result in evaluation.classes
            if result.cells < _LEAST_CELLS
        ]
        evaluation = getattr(evaluation, "subtypes", None)
    return reasons
