"""Gathers a store's cells, embeddings and provenance for AnnData."""

import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from hiczarr.dataset.cells import Cells, Changes, group_rows
from hiczarr.dataset.labelling import chosen_labelling
from hiczarr.dataset.naming import chosen_embedding, embeddings_by_method, warn_if_outdated
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import replacing
from hiczarr.formats.h5ad import write_h5ad
from hiczarr.schema.embed import EXACT_CELLS, IMPORTED, EmbedParameters
from hiczarr.schema.store import Run
from hiczarr.steps.embed import ensure_embedding, named_embedding
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.export.annotations import annotated
from hiczarr.store.store import Store
from hiczarr.version import __version__

_MOST_CLASSES = 100

logger = logging.getLogger(__name__)


def export_h5ad(
    job: Job,
    cells: Cells,
    rows: np.ndarray,
    path: Path,
    embedding: str | None,
    predictions: str | None,
) -> str:
    """Gives the name in `obsm` of the embedding that is also X, or an empty one."""
    store = job.store
    labels = chosen_labelling(store, predictions)
    embeddings = _embeddings(job, cells, embedding)
    runs = [own.run for own in embeddings.values()] + ([labels.run] if labels else [])
    scores = {key: cells.aligned(own.scores, own.run)[rows] for key, own in embeddings.items()}
    scores = scores or _unrecorded(job, rows)
    provenance = {
        "version": __version__,
        "genome": store.genome.name,
        "resolution": store.resolution,
        "embeddings": {key: own.run.id for key, own in embeddings.items()},
        "X": next(iter(scores), ""),
        "predictions": labels.run.id if labels else "",
        "log": _lineage(store, runs),
    }
    if scores and (lacking := np.isnan(next(iter(scores.values()))).any(axis=1).sum()):
        logger.warning("%d cells have NaN in X; drop them before computing neighbours.", lacking)
    table = annotated(cells, labels).iloc[rows].set_index("cell")
    with replacing(path) as temporary:
        write_h5ad(temporary, table.apply(_typed), scores, provenance)
    return next(iter(scores), "")


def _typed(column: pd.Series) -> pd.Series:
    """Text as categories, unless it is more distinct numbers than any set of labels has."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    values = column.astype(object).mask(column == "")
    numbers = pd.to_numeric(values, errors="coerce")
    if _MOST_CLASSES < values.nunique() == numbers.nunique():
        return numbers
    categories = pd.Index(list(group_rows(values.dropna().unique())), dtype=object)
    return values.astype(pd.CategoricalDtype(categories))


def _embeddings(job: Job, cells: Cells, name: str | None) -> dict[str, Embedding]:
    """The main embedding, then the newest of each other method that is up to date."""
    main, changes = _main(job, cells, name), Changes(cells)
    current = [
        run
        for run in job.store.results("embed")
        if run.recipe.parameters["method"] == IMPORTED or not changes.since(run)
    ]
    others = (Embedding.of(job.store, run) for run in embeddings_by_method(current).values())
    found: dict[str, Embedding] = {}
    for embedding in filter(None, [main, *others]):
        found.setdefault(f"X_{embedding.parameters.method.replace('-', '_')}", embedding)
    return found


def _main(job: Job, cells: Cells, name: str | None) -> Embedding | None:
    """The embedding named, or the newest; built or brought up to date if the store allows."""
    store = job.store
    run = chosen_embedding(store, name)
    if store.location.writable and cells.passed.sum() > 1:
        if run and (name or not run.auxiliary):
            return named_embedding(job, run.id)
        return ensure_embedding(job, EmbedParameters.given())
    if run is None:
        return None
    warn_if_outdated(run, cells)
    return Embedding.of(store, run)


def _unrecorded(job: Job, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Scores for a store that has no embedding and cannot be given one."""
    if not 2 < len(rows) <= EXACT_CELLS:
        logger.warning("The store has no embedding and none can be made here, so X is empty.")
        return {}
    from hiczarr.steps.embed.residual_pca import embed_rows

    logger.info("Embedding the cells for this file only; the store does not record it.")
    return {"X_multiview": embed_rows(job, rows)}


def _lineage(store: Store, runs: list[Run]) -> str:
    """The records behind the file, as JSON. Commands stay out, since they hold local paths."""
    behind = [*store.runs("ingest"), *store.runs("table"), *store.runs("qc")[-1:], *runs]
    kept = {"origin": {"time", "versions"}, "entry": {"id", "recipe", "summary"}}
    records = store.lineage(run.id for run in behind)
    return json.dumps([record.model_dump(mode="json", include=kept) for record in records])
