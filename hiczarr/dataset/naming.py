"""Which result, and which column, the readers of a store take: the one named, or the default."""

import logging
from collections.abc import Sequence

from hiczarr.dataset.batches import scope_of
from hiczarr.dataset.cells import Cells, Changes, clustered_columns
from hiczarr.dataset.labelling import Labelling
from hiczarr.dataset.quality import label_column
from hiczarr.errors import InputError
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.embed import IMPORTED, METHODS
from hiczarr.schema.store import Run
from hiczarr.store.store import Store
from hiczarr.text import listed

PREDICTED = "predicted"

logger = logging.getLogger(__name__)


def chosen_embedding(store: Store, name: str | None) -> Run | None:
    """The one that a tag or id names, or the newest of a method, or the newest of all.

    An imported one is the default only in a store that has no other.
    """
    if name and (name in store.tags or name not in (*METHODS, IMPORTED)):
        return store.resolve(name, "embed")
    found = embeddings_by_method(store.results("embed"))
    if name and name not in found:
        held = f"only {listed(found)}" if found else "nor any other"
        raise InputError(
            f"{store.location} holds no {name} embedding, {held}. `hiczarr embed` makes one."
        )
    default = min(found, key=lambda method: method == IMPORTED, default="")
    return found.get(name or default)


def embeddings_by_method(runs: Sequence[Run]) -> dict[str, Run]:
    """A user's own come first, newest first. Those of a comparison follow, the default first."""
    found: dict[str, Run] = {}
    methods, auxiliary = list(METHODS), [run for run in runs if run.auxiliary]
    # A comparison makes its table's embeddings before its studies' variants of them.
    auxiliary = sorted(
        auxiliary,
        key=lambda run: (run.recipe.uses != auxiliary[-1].recipe.uses, methods.index(_of(run))),
    )
    for run in [*(run for run in reversed(runs) if not run.auxiliary), *auxiliary]:
        found.setdefault(_of(run), run)
    return found


def chosen_clustering(store: Store) -> Run | None:
    run = store.latest("cluster")
    return run if run and not run.auxiliary else None


def chosen_column(store: Store, cells: Cells, labelling: Labelling | None) -> str | None:
    """What groups the cells: the known types, else the predicted ones, else the clusters."""
    model = (
        labelling.run
        if labelling and labelling.run.step == "classify"
        else store.latest("classify")
    )
    learnt = model and model.parameters(ClassifyParameters).label
    for name in (learnt, label_column(cells)):
        if name in cells.columns and any(cells.column(name)):
            return name
    if labelling:
        return PREDICTED
    # A subset's clusters are no default for the whole store.
    found, in_view = clustered_columns(store), scope_of(store) is not None
    clusters = [n for n in reversed(cells.columns) if n in found and (found[n] or in_view)]
    return min(clusters, key=lambda name: cells.column(name).count(None), default=None)


def warn_if_outdated(run: Run, cells: Cells) -> None:
    if changes := Changes(cells).since(run):
        logger.warning(
            "Run %s is outdated: %s. Repeat `hiczarr %s`.", run.id, listed(changes), run.step
        )


def _of(embedding: Run) -> str:
    return str(embedding.recipe.parameters["method"])
