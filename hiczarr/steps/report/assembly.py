"""The page: every verb's sections, gathered and drawn in parallel, and the table of cells."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.resources import files
from pathlib import PurePosixPath

from hiczarr.dataset.batches import batches_of, scope_of, viewed
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.subject import Choices, Subject
from hiczarr.execution.executor import PROCESS_BYTES
from hiczarr.execution.job import Job
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import CellTable, Entry, Page, Passage, Picture, Section, Table
from hiczarr.reporting.explorer import CellData, Column
from hiczarr.schema.store import Run, Uses
from hiczarr.steps.report.provenance import provenance
from hiczarr.store.location import Location
from hiczarr.store.store import Store
from hiczarr.text import counted

_TASK_BYTES = 400 * 10**6


@dataclass(frozen=True)
class _Request:
    location: Location
    scope: Uses | None
    choices: Choices
    memory: int
    draw: bool


def assemble(subject: Subject, title: str | None, *, draw: bool) -> tuple[Page, dict[str, Picture]]:
    """The page and, with `draw`, the picture of each of its plots."""
    job, store, cells = subject.job, subject.store, subject.cells
    subject.check()
    # Each section plans its work within its share of the memory.
    memory = job.executor.memory
    together = min(job.executor.cores, (memory - PROCESS_BYTES) // (_TASK_BYTES + PROCESS_BYTES))
    share = (memory - PROCESS_BYTES) // together if together > 1 else memory
    request = _Request(store.location, scope_of(store), subject.choices, share, draw)
    packages = files("hiczarr.steps").iterdir()
    # Drawing holds the interpreter's lock, so only processes help.
    made = job.map(
        partial(_gather, request),
        sorted(package.name for package in packages if (package / "section.py").is_file()),
        label="Making the report",
        memory=_TASK_BYTES,
        prefer="processes",
    )
    made.sort(key=lambda part: part[0])
    sections = [section for _, found, _ in made for section in found]
    pictures = {name: picture for _, _, drawn in made for name, picture in drawn.items()}

    name = PurePosixPath(str(store.location).partition("?")[0]).name
    sections += [_subsets(subject), _next_steps(subject, sections)]
    data = CellData(cells.names, _columns(subject, sections)) if len(cells) else None
    if data:
        caption = (
            "Click a heading to sort. TSV saves every row that matches the search. Of the cell "
            "table, the page has the columns that its results used; `--include COLUMN` adds others."
        )
        sections.append(Section("cells", "Cells", blocks=[CellTable("Every cell", caption)]))
    sections.append(provenance(subject, name, sections))
    count = counted(len(cells), "cell") if len(cells) else "no cells"
    facts = [
        f"{count} {subject.described(subject.subset)}" if subject.subset else count,
        f"{spaced_size(store.resolution)} bins of {genome_name(store.genome)}",
        *(f"as of {record.origin.time:%Y-%m-%d %H:%M %Z}" for record in store.records[-1:]),
    ]
    sections = [_without_dropped(subject, section) for section in sections]
    return Page(title or name, " · ".join(facts), sections, data), pictures


def _gather(request: _Request, verb: str) -> tuple[int, list[Section], dict[str, Picture]]:
    module = import_module(f"hiczarr.steps.{verb}.section")
    with Job.start(viewed(Store.open(request), request.scope), "sync", request.memory) as job:
        sections = list(module.sections(Subject(job, Cells.of(job.store), request.choices)))
    plots = [plot for section in sections for plot in section.plots if request.draw]
    return module.POSITION, sections, {plot.name: plot.picture() for plot in plots}


def _columns(subject: Subject, sections: list[Section]) -> list[Column]:
    """The page's columns, the most telling first. Of two with one title, the first is kept."""
    runs = [run for section in sections for run in section.runs]
    used = {name for run in runs if run.recipe.uses for name in run.recipe.uses.columns}
    chosen = subject.subset.where if subject.subset else ()
    used |= {rule.column for rule in map(Condition.parse, chosen) if rule}
    used.update(*map(subject.columns_of, runs))
    names = [*subject.choices.include, *(name for name in subject.cells.columns if name in used)]
    columns: list[Column] = [subject.grouping] if subject.grouping.title else []
    columns += [c for section in sections if not section.background for c in section.columns]
    columns += map(subject.column, names)
    columns += [c for section in sections if section.background for c in section.columns]
    unique: dict[str, Column] = {}
    for column in columns:
        unique.setdefault(column.title, column)
    return list(unique.values())


def _subsets(subject: Subject) -> Section:
    """The newest result of each step on each subset. A subset's own page lists no others."""
    section, store = Section("subsets", "Subsets"), subject.store
    newest: dict[tuple[str, object], Run] = {}
    for run in () if subject.subset else store.runs():
        uses = run.recipe.uses
        if uses and uses.subset and uses.qc and not run.auxiliary:
            newest[run.step, uses.subset.where or uses.subset.mask] = run
    rows: list[list[Entry]] = [
        [
            subject.described(run.recipe.uses.subset),
            sum(len(batch.kept) for batch in batches_of(store, run.recipe.uses)),
            *(run.recipe.title, run.id, ", ".join(subject.changes.since(run)) or "up to date"),
        ]
        for run in newest.values()
        if run.recipe.uses and run.recipe.uses.subset
    ]
    if rows:
        section.introduction = (
            "These results are of some cells only, so the sections above do not show them. "
            "`hiczarr report --where CONDITION` makes the page of a subset."
        )
        header = ["cells", "how many", "step", "run", "state"]
        section.blocks.append(Table("Results on subsets", header, rows))
    return section


def _next_steps(subject: Subject, sections: list[Section]) -> Section:
    """What a reader should know if there is less here than they expect."""
    section, store = Section("next", "", background=True), subject.store
    steps = {run.step for other in sections for run in other.runs}
    withheld = [step for step in {run.step for run in store.runs()} if _is_withheld(subject, step)]
    for step in sorted(set(withheld) - steps):
        section.find(
            f"The result of `hiczarr {step}` is left out, since the column that it learnt was "
            "dropped from the cell table."
        )
    if not len(subject.cells) and not steps:
        section.warn("This store holds no cells. `hiczarr ingest` adds them.")
    elif len(subject.cells) and not (subject.labelling or subject.clustering or withheld):
        section.find(
            f"No model or clustering has been made {'for these cells' if subject.subset else 'yet'}"
            ". `hiczarr classify` learns types from labelled cells, `hiczarr predict` takes them "
            "from a reference, and `hiczarr cluster` needs neither."
        )
    return section


def _is_withheld(subject: Subject, step: str) -> bool:
    run = subject.store.latest(step)
    return bool(run and subject.is_withheld(run))


def _without_dropped(subject: Subject, section: Section) -> Section:
    """The section, with no mention of a dropped column's name."""
    hide = subject.without_dropped
    section.introduction, section.outdated = (
        hide(section.introduction),
        [*map(hide, section.outdated)],
    )
    section.findings = [replace(finding, text=hide(finding.text)) for finding in section.findings]
    for index, block in enumerate(section.blocks):
        if isinstance(block, Passage) and not block.code:
            section.blocks[index] = replace(block, text=hide(block.text))
        elif isinstance(block, Table):
            rows = [[hide(e) if isinstance(e, str) else e for e in row] for row in block.rows]
            section.blocks[index] = replace(block, rows=rows, caption=hide(block.caption))
    return section
