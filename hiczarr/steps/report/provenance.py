"""How the results were made: in words, as commands, and run by run."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec

from hiczarr.dataset.quality import describe_rules
from hiczarr.dataset.subject import Subject
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import Entry, Passage, Section, Table
from hiczarr.schema.ingest import Sources
from hiczarr.schema.store import SOURCE_STEPS, Citation, Recipe, Record, Run, Tag
from hiczarr.steps import VERBS
from hiczarr.steps.classify.methods import describe_model
from hiczarr.steps.markers import MarkerParameters
from hiczarr.steps.predict.result import Prediction
from hiczarr.steps.report.commands import PLACEHOLDERS, script
from hiczarr.text import counted, listed

_MOST_FILES = 200


def provenance(subject: Subject, name: str, *, markers: bool) -> Section:
    """`name` stands for the store in commands that were not typed."""
    store, shown = subject.store, subject.runs
    sources = [run for run in store.runs() if run.step in SOURCE_STEPS]
    # A comparison's own command makes its dozens of runs again.
    told = store.lineage(run.id for run in [*sources, *shown] if run.step != "compare")
    told += [record for run in shown if run.step == "compare" and (record := store.made(run.id))]
    section = Section("provenance", "Provenance")
    if not told:
        return section
    paragraph = " ".join(_methods(subject, markers))
    caption = "Written from the runs' records. Check it before you publish it."
    section.blocks += [
        Passage("Methods", paragraph, caption),
        _commands(subject, told, name),
        _runs(subject, told),
        *_inputs(subject),
        _software(told),
    ]
    return section


def _methods(subject: Subject, markers: bool) -> Iterator[str]:
    store, cells = subject.store, subject.cells
    records = store.lineage(run.id for run in subject.runs if run.step != "compare")
    versions = sorted({r.origin.versions.get("hiczarr", "?") for r in records or store.records})
    yield f"Single-cell Hi-C data were analysed with hiczarr {listed(versions)}."
    if len(cells):
        yield (
            f"The contacts of {counted(len(cells), 'cell')} were counted in "
            f"{spaced_size(store.resolution)} bins of {genome_name(store.genome)}."
        )
        failing = describe_rules(cells.rules).partition(" fails with ")[2]
        yield (
            f"Cells with {failing} were left out of fitting and scoring; "
            f"{cells.passed.sum():,} remained."
            if failing
            else "No cell was filtered out."
        )
    entries = (record.entry for record in records)
    yield from _sentences(own.recipe for own in entries if isinstance(own, Run | Citation))
    if subject.prediction:
        source = Prediction(store, subject.prediction).reference
        yield (
            f"Types were predicted by {describe_model(source.parameters)}, trained on "
            f"{counted(source.card.training_cells, 'reference cell')} (run {source.run})."
        )
    if markers:
        limits = MarkerParameters()
        yield (
            "Markers were the bin pairs and bins with more contacts in one group than in the "
            f"others (log2 fold change of at least {limits.min_log2_fold:g}) by both a "
            "quasi-Poisson likelihood-ratio test and Welch's test across cells, at a "
            f"Benjamini-Hochberg false discovery rate of {limits.fdr:g}, in {subject.sampled}."
        )


def _sentences(recipes: Iterable[Recipe]) -> list[str]:
    """Each step's own `methods.describe`. Batches that were treated alike are told once."""
    modules = ((f"hiczarr.steps.{r.step}.methods", r) for r in recipes if r.step in VERBS)
    told = (import_module(name).describe(recipe) for name, recipe in modules if find_spec(name))
    return list(dict.fromkeys(told))


def _commands(subject: Subject, told: list[Record], name: str) -> Passage:
    ids = {record.entry.id for record in told if isinstance(record.entry, Run | Citation)}
    tags = [r for r in subject.store.records if isinstance(r.entry, Tag) and r.entry.run in ids]
    lines = script(sorted([*told, *tags], key=lambda record: record.number), name)
    text = "\n".join(lines)
    caption = "Run in this order on the same files, they make these results again."
    if unknown := [word for word in PLACEHOLDERS if f" {word}" in text]:
        caption += f" The store does not record the paths of {listed(unknown)}."
    return Passage("Commands", text, caption, code=True)


def _runs(subject: Subject, told: list[Record]) -> Table:
    store, changes = subject.store, subject.changes
    rows: list[list[Entry]] = []
    for record in told:
        if isinstance(entry := record.entry, Run | Citation):
            run = store.find(entry.id)
            since = changes.since(run) if run else ()
            state = f"outdated: {', '.join(since)}" if since else "" if run else "not in this copy"
            tags = ", ".join(tag for tag, tagged in store.tags.items() if tagged == entry.id)
            when = f"{record.origin.time:%Y-%m-%d %H:%M %Z}"
            rows.append([entry.recipe.title, entry.id, tags, when, record.origin.user, state])
    return Table("Runs", ["step", "run", "tags", "made", "by", ""], rows, folded=True)


def _inputs(subject: Subject) -> Iterator[Table]:
    rows: list[list[Entry]] = []
    total = 0
    for batch in subject.cells.batches:
        files = subject.store.read(batch.run).document(Sources)
        total += len(files.names)
        columns = zip(files.names, files.formats, files.sizes, files.sha256, strict=True)
        rows += [[*own] for own, _ in zip(columns, range(_MOST_FILES - len(rows)), strict=False)]
    if rows:
        caption = f"The first {len(rows)}; `hiczarr log` lists all." * (total > len(rows))
        header = ["file", "format", "bytes", "SHA-256"]
        yield Table(f"Input files ({total:,})", header, rows, caption, folded=True)


def _software(told: list[Record]) -> Table:
    versions: dict[str, dict[str, None]] = {}
    for record in told:
        for library, version in record.origin.versions.items():
            versions.setdefault(library, {})[version] = None
    rows = [[library, ", ".join(own)] for library, own in versions.items()]
    return Table("Software", ["name", "version"], rows, folded=True)
