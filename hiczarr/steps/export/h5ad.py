"""Gathers a store's cells, embeddings and provenance for AnnData."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from hiczarr.dataset.cells import Cells, Changes
from hiczarr.dataset.exported import exported_labelling, observations, provenance
from hiczarr.dataset.naming import chosen_clustering, embeddings_by_method, warn_if_outdated
from hiczarr.execution.job import Job
from hiczarr.formats.h5ad import write_h5ad
from hiczarr.schema.embed import EXACT_CELLS
from hiczarr.schema.methods import IMPORTED
from hiczarr.schema.store import Run
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.embed import named_embedding
from hiczarr.steps.embed.result import Embedding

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
    labels = exported_labelling(store, cells, predictions)
    clustering = _clustering(job, cells)
    found = _embeddings(job, cells, embedding, clustering)
    arrays = {key: cells.aligned(scores, run)[rows] for key, (run, scores) in found.items()}
    if not embedding and all(_is_imported(run) for run, _ in found.values()):
        arrays = _unrecorded(job, rows) | arrays
    main = next(iter(arrays), "")
    matrix = arrays.get(main, np.empty((len(rows), 0), np.float32))
    if lacking := np.isnan(matrix).any(axis=1).sum():
        logger.warning("%d cells have NaN in X; drop them before computing neighbours.", lacking)
    runs = {key: run for key, (run, _) in found.items()}
    record = provenance(store, cells, [*runs.values(), *([labels.run] if labels else [])]) | {
        "embeddings": {key: run.id for key, run in runs.items()},
        "X": main,
        "predictions": labels.run.id if labels else "",
    }
    components = pd.DataFrame(index=[f"component_{k + 1}" for k in range(matrix.shape[1])])
    write_h5ad(path, observations(cells, labels).iloc[rows], components, [matrix], record, arrays)
    return main


def _clustering(job: Job, cells: Cells) -> Clustering | None:
    run = chosen_clustering(job.store)
    if run:
        warn_if_outdated(run, cells)
    return Clustering.of(job.store, run) if run else None


def _embeddings(
    job: Job, cells: Cells, name: str | None, clustering: Clustering | None
) -> dict[str, tuple[Run, np.ndarray]]:
    """X first, and then the newest of each other method that is up to date."""
    store, changes = job.store, Changes(cells)
    main = _main(job, cells, name)
    runs = store.results("embed")
    current = [r for r in runs if _is_imported(r) or not changes.since(r)]
    others = (Embedding.of(store, run) for run in embeddings_by_method(current).values())
    found: dict[str, tuple[Run, np.ndarray]] = {}
    for embedding in filter(None, [main, *others]):
        found.setdefault(_key(embedding.run), (embedding.run, embedding.scores))
    return found


def _main(job: Job, cells: Cells, name: str | None) -> Embedding | None:
    """The one named, or the newest that hiczarr made; built or updated if the store allows."""
    store = job.store
    if name:
        return named_embedding(job, name)
    made = embeddings_by_method([run for run in store.results("embed") if not _is_imported(run)])
    run = next(iter(made.values()), None)
    if store.location.writable and cells.passed.sum() > 1:
        return named_embedding(job, run.id if run and not run.auxiliary else None)
    if run:
        warn_if_outdated(run, cells)
    return Embedding.of(store, run) if run else None


def _unrecorded(job: Job, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Scores for a store that has no embedding and cannot be given one."""
    if not 2 < len(rows) <= EXACT_CELLS:
        logger.warning("The store has no embedding of its own, and none can be made here.")
        return {}
    from hiczarr.steps.embed.residual_pca import embed_rows

    logger.info("Embedding the cells for this file only; the store does not record it.")
    return {"X_multiview": embed_rows(job, rows)}


def _is_imported(run: Run) -> bool:
    return run.recipe.parameters["method"] == IMPORTED


def _key(embedding: Run) -> str:
    return "X_" + str(embedding.recipe.parameters["method"]).replace("-", "_")
