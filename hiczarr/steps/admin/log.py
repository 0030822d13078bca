"""`log`: who made what from what, and how two runs differ."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import JsonValue

from hiczarr.dataset.cells import Cells, Changes
from hiczarr.schema.cells import TableParameters
from hiczarr.schema.ingest import Sources
from hiczarr.schema.store import Citation, Record, Run, Tag
from hiczarr.store.store import Store, Where


@dataclass(frozen=True)
class Source:
    """An input file, by base name."""

    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Difference:
    subject: str
    first: JsonValue
    second: JsonValue


@dataclass(frozen=True)
class History:
    records: list[Record]
    """Oldest first: the whole log, or one run's lineage and the history of its tag."""
    outdated: dict[str, tuple[str, ...]]
    """By run id, what has changed since."""
    absent: set[str]
    """The runs among the records that were dropped, or left out of this copy."""
    sources: dict[str, list[Source]] = field(default_factory=dict)
    """In a lineage, the files of each ingest."""
    differences: list[Difference] = field(default_factory=list)


def log(store: Where, run: str | Run | None = None, other: str | Run | None = None) -> History:
    """The store's records; or the lineage of `run`, an id or tag, back to its input files.

    With `other` too, `differences` says where the two lineages part.
    """
    opened = Store.open(store)
    names = [name.id if isinstance(name, Run) else name for name in (run, other) if name]
    records = opened.records
    # A tag that was deleted stands for the last run that it named.
    tagged = {
        r.entry.name: r.entry.run for r in records if isinstance(r.entry, Tag) and r.entry.run
    }
    ids = [opened.identify(tagged.get(name, name)) for name in names]
    if ids:
        taggings = [r for r in records if isinstance(r.entry, Tag) and r.entry.name in names]
        records = [*_ancestry(opened, ids), *taggings]
        records.sort(key=lambda record: record.number)

    mentioned = {r.entry.id for r in records if isinstance(r.entry, Run | Citation)}
    held = [run for run in opened.runs() if run.id in mentioned]
    changes = Changes(Cells.of(opened))
    return History(
        records,
        outdated={run.id: since for run in held if (since := changes.since(run))},
        absent=mentioned - {run.id for run in held},
        sources={run.id: _sources(opened, run) for run in held if ids and run.step == "ingest"},
        differences=_differences(opened, *ids) if len(ids) == 2 else [],
    )


def _ancestry(store: Store, ids: list[str]) -> list[Record]:
    """The lineage, with the changes to labels and quality rules that the runs had seen."""
    lineage = store.lineage(ids)
    used = [r.entry.recipe.uses for r in lineage if isinstance(r.entry, Run)]
    columns = {column for uses in used if uses for column in uses.columns}
    earlier = [r.entry for r in store.records[: lineage[-1].number] if isinstance(r.entry, Run)]
    tables = [
        run.id
        for run in earlier
        if run.step == "table" and columns.intersection(run.parameters(TableParameters).columns)
    ]
    rules = [run.id for run in earlier if run.step == "qc" and any(u and u.qc for u in used)]
    return store.lineage([*ids, *tables, *rules[-1:]])


def _sources(store: Store, run: Run) -> list[Source]:
    sources = store.read(run).document(Sources)
    return list(map(Source, sources.names, sources.sizes, sources.sha256))


def _differences(store: Store, first: str, second: str) -> list[Difference]:
    left, right = (_facts(store, run_id) for run_id in (first, second))
    return [
        Difference(subject, left.get(subject), right.get(subject))
        for subject in left | right
        if left.get(subject) != right.get(subject)
    ]


def _facts(store: Store, run_id: str) -> dict[str, JsonValue]:
    """Each setting in a lineage, the run's own first. Of several runs of a step, the newest's."""
    facts: dict[str, JsonValue] = {}
    for record in reversed(store.lineage([run_id])):
        entry = record.entry
        assert isinstance(entry, Run | Citation)
        recipe = entry.recipe
        settings: dict[str, JsonValue] = {**recipe.parameters, "algorithm": recipe.algorithm}
        if recipe.uses:
            settings |= {"batches": " ".join(recipe.uses.batches), "passed qc": recipe.uses.qc}
            settings |= {f"column {name}": digest for name, digest in recipe.uses.columns.items()}
        if entry.id == run_id:
            settings |= {**recipe.digests}
            facts |= dict(
                flattened({"result": entry.summary, "version": {**record.origin.versions}})
            )
        for subject, value in flattened({recipe.step: settings}):
            facts.setdefault(subject, value)
    return facts


def flattened(values: dict[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Nested settings under dotted names."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
