"""What a report is about: the runs that it shows, and how it groups the cells.

A verb with results to show has a module `section.py` in its package, which `report` finds. It has
`sections(subject)`, which yields `Section`s, and `POSITION`, a number that orders it on the page.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from hiczarr.dataset.batches import scope_of
from hiczarr.dataset.cells import Cells, Changes, clustered_columns, group_rows
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.labelling import Labelling, chosen_labelling
from hiczarr.dataset.naming import PREDICTED, chosen_clustering, chosen_column, chosen_embedding
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import Chromosome
from hiczarr.reporting.content import Section
from hiczarr.reporting.explorer import Column, Measure
from hiczarr.reporting.palette import MAX_GROUPS, Groups
from hiczarr.schema.cells import TableParameters
from hiczarr.schema.classify import UNKNOWN
from hiczarr.schema.predict import Reference
from hiczarr.schema.store import Citation, Run, Subset
from hiczarr.store.store import Store
from hiczarr.text import listed

_SAMPLE, _LEAST_OF_A_GROUP, _MOST_OF_A_GROUP = 2000, 40, 300


@dataclass(frozen=True)
class Choices:
    """What the user named. Whatever is None is chosen for them."""

    label: str | None = None
    model: str | None = None
    embedding: str | None = None
    cell: str | None = None
    chromosome: str | None = None
    markers: bool = True
    include: tuple[str, ...] = ()
    """Columns of the cell table to carry, besides those that the results used."""


@dataclass(frozen=True, eq=False)
class Subject:
    job: Job
    cells: Cells
    choices: Choices

    @property
    def store(self) -> Store:
        return self.job.store

    @property
    def subset(self) -> Subset | None:
        scope = scope_of(self.store)
        return scope.subset if scope else None

    def shown(self, step: str) -> Run | None:
        """The newest run of a step, unless it would reveal a column that was dropped."""
        run = self.store.latest(step)
        return None if run is None or self.is_withheld(run) else run

    def model(self, step: str) -> Run | None:
        """The run of a step that makes or applies a model: the one named, or else the newest."""
        if self.choices.model:
            run = self.store.resolve(self.choices.model)
            return run if run.step == step else None
        return self.shown(step)

    @cached_property
    def labelling(self) -> Labelling | None:
        """The predictions that group the cells: those named, or else the newest."""
        if not len(self.cells) or (self.choices.model and self.model("reference")):
            return None
        found = chosen_labelling(self.store, self.choices.model)
        if found and not self.choices.model and self.is_withheld(found.run):
            other = self.shown("predict")
            return Labelling(self.store, other) if other else None
        return found

    @cached_property
    def embedding(self) -> Run | None:
        return chosen_embedding(self.store, self.choices.embedding)

    @cached_property
    def clustering(self) -> Run | None:
        return chosen_clustering(self.store)

    @cached_property
    def dropped(self) -> set[str]:
        """The columns that were removed from the cell table. The page says nothing of them."""
        return self._ever_dropped - set(self.cells.columns)

    def is_withheld(self, run: Run) -> bool:
        """Whether a run learnt a column that was then dropped, so that its types are its values."""
        given = run.recipe.parameters
        learnt = {given.get("label"), given.get("sublabel")} & self._ever_dropped
        if run.step == "cluster" or not learnt:  # Clusters are only scored against a label.
            return False
        changes = " ".join(self.changes.since(run))
        return any(name in self.dropped or f"column {name!r}" in changes for name in learnt)

    def without_dropped(self, text: str) -> str:
        for name in self.dropped:
            text = re.sub(f"([Tt]he )?(column )?{re.escape(repr(name))}", "a dropped column", text)
        return text

    def conditions(self, subset: Subset) -> list[str | None]:
        """A subset's conditions, with None for one on a column that was dropped."""
        rules = filter(None, map(Condition.parse, subset.where))
        return [None if rule.column in self.dropped else str(rule) for rule in rules]

    def described(self, subset: Subset) -> str:
        """Which cells a subset has, to follow the word "cells"."""
        rules = [rule or "a value of a dropped column" for rule in self.conditions(subset)]
        return f"with {listed(rules)}" if rules else "chosen by name"

    @cached_property
    def chromosome(self) -> Chromosome:
        """That of the maps: the one named, or the first on which most cells have contacts."""
        genome, name = self.store.genome, self.choices.chromosome
        shown = genome.featured or genome.chromosomes
        if name is None:
            empty = Counter(c for b in self.cells.batches for cell in b.cells.empty for c in cell)
            lacking = {each: empty[index] for index, each in enumerate(genome.chromosomes)}
            return min(shown, key=lambda each: max(lacking[each], len(self.cells) / 2))
        for chromosome in shown:
            if chromosome.name in (name, f"chr{name}"):
                return chromosome
        names = listed((chromosome.name for chromosome in shown), 40)
        raise InputError(f"--chromosome {name!r} cannot be shown; choose among {names}.")

    @cached_property
    def cell(self) -> int | None:
        """The row of the cell that was named."""
        name = self.choices.cell
        return None if name is None else int(self.cells.rows_of([name])[0])

    def check(self) -> None:
        """Refuse a name that the store does not have, before the long work."""
        if self.choices.model:
            self.store.resolve(self.choices.model)
        _ = self.labelling, self.embedding, self.chromosome
        _ = (
            self.cell,
            len(self.cells) and self.groups,
            [*map(self.cells.column, self.choices.include)],
        )

    @cached_property
    def grouping(self) -> Groups:
        """The types that figures compare: known ones if there are any, else those found."""
        cells = self.cells
        label = self.choices.label or chosen_column(self.store, cells, self.labelling)
        if label == PREDICTED and label not in cells.columns:
            if self.labelling is None:
                raise InputError("--label predicted needs `hiczarr classify` or `predict` first.")
            return self.predicted(self.labelling)
        if label is None:
            return Groups("", ("all cells",), np.zeros(len(cells), np.int32))
        return Groups.of(label, cells.groups(label), len(cells))

    @cached_property
    def groups(self) -> Groups:
        """`grouping`, with no more groups than a figure can tell apart."""
        return self.grouping.folded()

    def predicted(self, labelling: Labelling, like: tuple[str, ...] = ()) -> Groups:
        """The type that a model gave each cell. Types that are among `like` keep their looks."""
        found, classes = labelling.arrays, labelling.card.classes
        numbers = self.cells.aligned(np.where(found.reasons, -1, found.best), labelling.run, -2)
        types = np.array([*classes, None, None], object)[numbers]
        like = like if set(classes) & set(like) else ()
        like = tuple(dict.fromkeys([*like, *filter(None, group_rows(classes))]))
        rest = f"{UNKNOWN} or not predicted" if (numbers == -2).any() else UNKNOWN
        title = f"{PREDICTED} ({self.model_name(labelling.run)})"
        return Groups.of(title, group_rows(types), len(self.cells), like, rest)

    def model_name(self, run: Run) -> str:
        """What tells one model from another on the page, to follow the word "the"."""
        if run.step == "predict":
            source = self.store.read(run).document(Reference)
            name = PurePosixPath(source.location.partition("?")[0].replace("\\", "/")).name
            return f"reference {name}" + f"@{source.tag}" * bool(source.tag)
        tags = self.store.tags_of(run.id)
        kind = "bulk" if run.step == "reference" else run.recipe.title.rpartition(" ")[2]
        return f"{kind} model tagged {tags[-1]}" if tags else f"{kind} model"

    def columns_of(self, run: Run | Citation) -> list[str]:
        """The columns of the cell table that a run's result was last written to."""
        changes = reversed(self.store.runs("table"))
        last = next((c for c in changes if run.id in c.recipe.inputs.get("values", ())), None)
        return list(last.parameters(TableParameters).columns) if last else []

    def column(self, name: str) -> Column:
        """A column of the cell table. One of many different numbers is a measure."""
        rows, cells = self.cells.groups(name), len(self.cells)
        fractions = any("." in value for value in rows if value)
        many = len(rows) > min(MAX_GROUPS, cells / 2)
        if (many or fractions) and name not in clustered_columns(self.store):
            values = np.full(cells, np.nan)
            with suppress(ValueError):
                for value, having in rows.items():
                    values[having] = float(value or "nan")
                return Measure(name, np.where(np.isfinite(values), values, np.nan))
        return Groups.of(name, rows, cells, self.grouping.names)

    @cached_property
    def usable(self) -> np.ndarray:
        """The cells that pass and have a cis contact; where none passes, all that have one."""
        usable = self.cells.cis > 0
        return usable & self.cells.passed if (usable & self.cells.passed).any() else usable

    @cached_property
    def sample(self) -> dict[int, np.ndarray]:
        """By group, the usable cells whose contacts are read, so that time has a bound."""
        members = {code: r[self.usable[r]] for code, r in self.groups.members().items()}
        most = int(np.clip(_SAMPLE // max(len(members), 1), _LEAST_OF_A_GROUP, _MOST_OF_A_GROUP))
        return {code: draw_rows(rows, most) for code, rows in members.items() if len(rows)}

    @property
    def sampled(self) -> str:
        """Which cells `sample` has, to end a sentence."""
        sizes = [len(rows) for rows in self.sample.values()]
        if sum(sizes) == np.sum(self.usable & (self.groups.codes >= 0)):
            return f"{sum(sizes):,} cells"
        return f"{sum(sizes):,} cells (at most {max(sizes):,} a group, drawn at random)"

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.cells)

    def section(self, key: str, title: str, run: Run | None) -> Section:
        """An empty section about a run, marked if the run is outdated."""
        section = Section(key, title)
        if run:
            section.runs, section.outdated = [run], self.changes.since(run)
        if run and section.outdated:
            section.warn(
                f"The result of {run.recipe.title} is outdated: {', and '.join(section.outdated)}. "
                f"Run `hiczarr {run.step}` again."
            )
        return section

    @cached_property
    def _ever_dropped(self) -> set[str]:
        changes = (run.parameters(TableParameters) for run in self.store.runs("table"))
        return {name for change in changes for name in change.removed}


def draw_rows(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, the same each time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
