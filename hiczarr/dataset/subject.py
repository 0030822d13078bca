"""What a report is about: the runs that it shows, and how it groups the cells."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiczarr.dataset.cells import Cells, Changes, group_rows
from hiczarr.dataset.labelling import Labelling, chosen_labelling
from hiczarr.dataset.naming import PREDICTED, chosen_clustering, chosen_column, chosen_embedding
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import Chromosome
from hiczarr.reporting.content import Section
from hiczarr.reporting.palette import Groups
from hiczarr.schema.classify import UNKNOWN
from hiczarr.schema.store import Run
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


@dataclass(frozen=True, eq=False)
class Subject:
    job: Job
    cells: Cells
    choices: Choices

    @property
    def store(self) -> Store:
        return self.job.store

    @cached_property
    def classification(self) -> Run | None:
        return self._labelling_run("classify")

    @cached_property
    def prediction(self) -> Run | None:
        return self._labelling_run("predict")

    @cached_property
    def labelling(self) -> Labelling | None:
        """The newer of the two, if the store has its cells."""
        return chosen_labelling(self.store, self.choices.model) if len(self.cells) else None

    @cached_property
    def embedding(self) -> Run | None:
        return chosen_embedding(self.store, self.choices.embedding)

    @cached_property
    def clustering(self) -> Run | None:
        return chosen_clustering(self.store)

    @cached_property
    def comparison(self) -> Run | None:
        return self.store.latest("compare")

    @property
    def runs(self) -> list[Run]:
        """All that are shown."""
        labellings = self.classification, self.prediction
        runs = (self.embedding, *labellings, self.clustering, self.comparison)
        return [run for run in runs if run]

    @cached_property
    def chromosome(self) -> Chromosome:
        """That of the maps: the one named, or the first on which most cells have contacts."""
        genome, name = self.store.genome, self.choices.chromosome
        shown = genome.featured or genome.chromosomes
        if name is None:
            empty = Counter(c for b in self.cells.batches for own in b.cells.empty for c in own)
            lacking = {own: empty[place] for place, own in enumerate(genome.chromosomes)}
            return min(shown, key=lambda own: max(lacking[own], len(self.cells) / 2))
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
        _ = self.runs, self.chromosome, self.cell, len(self.cells) and self.groups

    @cached_property
    def groups(self) -> Groups:
        """The types that figures compare: known ones if there are any, else those found."""
        cells = self.cells
        label = self.choices.label or chosen_column(self.store, cells, self.labelling)
        if label == PREDICTED and label not in cells.columns:
            if self.labelling is None:
                raise InputError("--label predicted needs `hiczarr classify` or `predict` first.")
            return self.predicted(self.labelling)
        if label is None:
            return Groups("", ("all cells",), np.zeros(len(cells), np.int16))
        return Groups.of(label, cells.groups(label), len(cells))

    def predicted(self, labelling: Labelling, like: tuple[str, ...] = ()) -> Groups:
        answers, classes = labelling.arrays, labelling.card.classes
        types = np.array([*classes, None], object)[np.where(answers.reasons, -1, answers.best)]
        like = like if set(classes) <= set(like) else tuple(filter(None, group_rows(classes)))
        rest = UNKNOWN if len(types) == len(self.cells) else f"{UNKNOWN} or added since"
        return Groups.of(PREDICTED, group_rows(types), len(self.cells), like, rest)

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
        section = Section(key, title, outdated=self.changes.since(run) if run else ())
        if run and section.outdated:
            section.warn(
                f"The result of {run.recipe.title} is outdated: {', and '.join(section.outdated)}. "
                f"Run `hiczarr {run.step}` again."
            )
        return section

    def _labelling_run(self, step: str) -> Run | None:
        if named := self.choices.model and chosen_labelling(self.store, self.choices.model):
            return named.run if named.run.step == step else None
        return self.store.latest(step)


def draw_rows(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, the same each time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
