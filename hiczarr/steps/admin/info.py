"""`info`: what a store holds, and which of its results still stand."""

from dataclasses import dataclass

from hiczarr.dataset.cells import Cells, Changes
from hiczarr.schema.store import SOURCE_STEPS, Summary
from hiczarr.store.store import Store, Where


@dataclass(frozen=True)
class Result:
    id: str
    title: str
    size: int
    summary: Summary
    tags: tuple[str, ...]
    outdated: tuple[str, ...]
    """What has changed since it was made."""
    aside: bool
    """It was made for a comparison."""
    newer: bool = False
    """A newer hiczarr made it."""


@dataclass(frozen=True)
class Info:
    location: str
    format: int
    genome: str
    chromosomes: int
    resolution: int
    cells: int
    passed_qc: int
    batches: int
    contacts: int
    columns: tuple[str, ...]
    size: int
    results: tuple[Result, ...]
    """Every run but the ingests and the changes to tables and rules, oldest first."""


def info(store: Where) -> Info:
    """A store's genome, cells and results. A result whose inputs have changed says how."""
    opened = Store.open(store)
    cells = Cells.of(opened)
    changes = Changes(cells)
    results = [
        Result(
            run.id,
            run.recipe.title,
            run.size,
            run.summary,
            opened.tags_of(run.id),
            changes.since(run),
            run.auxiliary,
            run.recipe.is_newer,
        )
        for run in opened.runs()
        if run.step not in SOURCE_STEPS
    ]
    return Info(
        location=str(opened.location),
        format=opened.root.version,
        genome=opened.genome.name,
        chromosomes=len(opened.genome.chromosomes),
        resolution=opened.resolution,
        cells=len(cells),
        passed_qc=int(cells.passed.sum()),
        batches=len(cells.batches),
        contacts=int(cells.contacts.sum()),
        columns=tuple(cells.columns),
        size=sum(run.size for run in opened.runs()),
        results=tuple(results),
    )
