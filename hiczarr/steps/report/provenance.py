"""How the results were made: in words, as commands, and run by run."""

import re
from collections.abc import Iterator, Sequence
from inspect import signature
from types import ModuleType

from hiczarr.dataset.quality import describe_rules
from hiczarr.dataset.subject import Subject
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import Entry, Passage, Section, Table
from hiczarr.schema.ingest import Sources
from hiczarr.schema.store import SOURCE_STEPS, Citation, Record, Run, Tag
from hiczarr.steps.report.commands import Script, methods_module
from hiczarr.text import counted, listed
from hiczarr.version import __version__

_MOST_FILES = 200


def provenance(subject: Subject, name: str, sections: Sequence[Section]) -> Section:
    """Of the runs that these sections show. `name` stands for the store in commands."""
    store, shown = subject.store, [run for section in sections for run in section.runs]
    sources = [run for run in store.runs() if run.step in SOURCE_STEPS]
    # A comparison's command makes its dozens of runs again.
    told = store.lineage(run.id for run in [*sources, *shown] if run.step != "compare")
    told += [record for run in shown if run.step == "compare" and (record := store.made(run.id))]
    section = Section("provenance", "Provenance")
    if not told:
        return section
    sentences = [*_methods(subject, shown), *(text for s in sections for text in s.methods)]
    caption = "Written from the records of the runs. Check it before you publish it."
    section.blocks += [
        Passage("Methods", " ".join(dict.fromkeys(sentences)), caption),
        _commands(subject, told, name),
        _runs(subject, told),
        *_inputs(subject),
        _software(told),
    ]
    return section


def _methods(subject: Subject, shown: Sequence[Run]) -> Iterator[str]:
    store, cells = subject.store, subject.cells
    records = store.lineage(run.id for run in shown if run.step != "compare")
    versions = sorted({r.origin.versions.get("hiczarr", "?") for r in records or store.records})
    yield f"Single-cell Hi-C data were analysed with hiczarr {listed(versions)}."
    if len(cells):
        which = f" {subject.described(subject.subset)}" if subject.subset else ""
        yield (
            f"The contacts of {counted(len(cells), 'cell')}{which} were counted in "
            f"{spaced_size(store.resolution)} bins of {genome_name(store.genome)}."
        )
        causes = [describe_rules(cells.rules).partition(" fails with ")[2]]
        causes = [f"Cells with {cause}" for cause in causes if cause]
        if excluded := sum(name in cells.excluded for name in cells.names):
            causes.append(f"{counted(excluded, 'cell')} excluded by hand")
        yield (
            f"{', and '.join(causes)} were left out of fitting and scoring; "
            f"{cells.passed.sum():,} remained."
            if causes
            else "No cell was filtered out."
        )
    for entry in (record.entry for record in records):
        if isinstance(entry, Run | Citation) and (module := methods_module(entry.recipe.step)):
            subset = entry.recipe.uses.subset if entry.recipe.uses else None
            told = _described(module, entry)
            if subset and subset.where and not subject.subset:
                told = (
                    f"{text[:-1]} (only the cells {subject.described(subset)})." for text in told
                )
            yield from told


def _described(module: ModuleType, entry: Run | Citation) -> Iterator[str]:
    """A verb's `describe` takes the recipe and, if it needs it, the run's summary."""
    if describe := getattr(module, "describe", None):
        yield describe(*(entry.recipe, entry.summary)[: len(signature(describe).parameters)])


def _commands(subject: Subject, told: list[Record], name: str) -> Passage:
    ids = {record.entry.id for record in told if isinstance(record.entry, Run | Citation)}
    tags = [r for r in subject.store.records if isinstance(r.entry, Tag) and r.entry.run in ids]
    name = re.sub(r"(\.zarr)?\.zip$", ".zarr", name)  # A zip file cannot be written to.
    script = Script(subject, name, sorted([*told, *tags], key=lambda record: record.number))
    caption = "Run in this order on the same files, these commands make the results again."
    if others := {r.origin.versions.get("hiczarr", "?") for r in told} - {__version__}:
        caption += (
            f" They were run with hiczarr {listed(sorted(others))}, whose methods may differ."
        )
    if script.placeholders:
        meanings = "; ".join(f"{word} is {text}" for word, text in script.placeholders.items())
        caption += f" Fill in what the page does not have: {meanings}."
    return Passage("Commands", "\n".join(script.lines), caption, code=True)


def _runs(subject: Subject, told: list[Record]) -> Table:
    store, changes = subject.store, subject.changes
    rows: list[list[Entry]] = []
    for record in told:
        if isinstance(entry := record.entry, Run | Citation):
            run = store.find(entry.id)
            since = changes.since(run) if run else ()
            state = f"outdated: {', '.join(since)}" if since else "" if run else "not in this copy"
            tags = ", ".join(store.tags_of(entry.id))
            when = f"{record.origin.time:%Y-%m-%d %H:%M %Z}"
            rows.append([entry.recipe.title, entry.id, tags, when, record.origin.user, state])
    return Table("Runs", ["step", "run", "tags", "made", "by", "state"], rows, folded=True)


def _inputs(subject: Subject) -> Iterator[Table]:
    """The files of the page's cells, and of no others."""
    rows: list[list[Entry]] = []
    total = 0
    for batch in subject.cells.batches:
        files = subject.store.read(batch.run).document(Sources)
        used = sorted({number for row in batch.kept for number in files.of_cell[row]})
        total += len(used)
        columns = files.names, files.formats, files.sizes, files.sha256
        rows += [[column[n] for column in columns] for n in used[: _MOST_FILES - len(rows)]]
    if rows:
        caption = f"The first {len(rows)}; `hiczarr log` lists all." * (total > len(rows))
        header = ["file", "format", "bytes", "SHA-256"]
        yield Table(f"Input files ({total:,})", header, rows, caption, folded=True)


def _software(told: list[Record]) -> Table:
    versions: dict[str, dict[str, None]] = {}
    for record in told:
        for library, version in record.origin.versions.items():
            versions.setdefault(library, {})[version] = None
    rows = [[library, ", ".join(found)] for library, found in versions.items()]
    return Table("Software", ["name", "version"], rows, folded=True)
