"""Gathers a store's cells, embeddings and provenance for AnnData."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import Cells, Changes
from hiczarr.dataset.exported import exported_labelling, observations, provenance
from hiczarr.dataset.labelling import Labelling
from hiczarr.dataset.naming import chosen_clustering, embeddings_by_method, warn_if_outdated
from hiczarr.execution.job import Job
from hiczarr.formats.h5ad import write_h5ad
from hiczarr.schema.embed import EXACT_CELLS
from hiczarr.schema.methods import IMPORTED
from hiczarr.schema.store import Run
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.embed import named_embedding
from hiczarr.steps.embed.result import Embedding
from hiczarr.store.store import Store

logger = logging.getLogger(__name__)


Arrays = dict[str, tuple[Run, np.ndarray]]
"""By their names in `obsm`, arrays with a row for each cell of their run."""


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
    found = _embeddings(job, cells, embedding)
    arrays = _aligned(cells, rows, found)
    if not embedding and all(_is_imported(run) for run, _ in found.values()):
        arrays = _unrecorded(job, rows) | arrays
    main = next(iter(arrays), "")
    matrix = arrays.get(main, np.empty((len(rows), 0), np.float32))
    if lacking := np.isnan(matrix).any(axis=1).sum():
        logger.warning("%d cells have NaN in X; drop them before computing neighbours.", lacking)
    beside, reference = _beside_reference(store, labels)
    layouts = _umap(store, cells) | beside
    runs = {key: run for key, (run, _) in (found | layouts).items()}
    record = provenance(store, cells, [*runs.values(), *([labels.run] if labels else [])]) | {
        "embeddings": {key: run.id for key, run in runs.items()},
        "X": main,
        "predictions": labels.run.id if labels else "",
        **reference,
    }
    components = pd.DataFrame(index=[f"component_{k + 1}" for k in range(matrix.shape[1])])
    arrays |= _aligned(cells, rows, layouts)
    write_h5ad(path, observations(cells, labels).iloc[rows], components, [matrix], record, arrays)
    return main


def _aligned(cells: Cells, rows: np.ndarray, arrays: Arrays) -> dict[str, np.ndarray]:
    return {key: cells.aligned(values, run)[rows] for key, (run, values) in arrays.items()}


def _embeddings(job: Job, cells: Cells, name: str | None) -> Arrays:
    """X first, and then the newest of each other method that is up to date."""
    store, changes = job.store, Changes(cells)
    corrected = _corrected(store, cells)
    main = _main(job, cells, name)
    current = [r for r in store.results("embed") if _is_imported(r) or not changes.since(r)]
    others = (Embedding.of(store, run) for run in embeddings_by_method(current).values())
    found: Arrays = {}
    for embedding in filter(None, [main, *others]):
        found.setdefault(_key(embedding.run), (embedding.run, embedding.scores))
    return found | corrected if name else corrected | found


def _corrected(store: Store, cells: Cells) -> Arrays:
    """What the newest clustering clustered, if it was corrected for batches and has every cell."""
    run = chosen_clustering(store)
    scores = Clustering.of(store, run).corrected_scores if run else None
    if run is None or scores is None:
        return {}
    if Cells.of(store, run).names != cells.names:
        logger.warning("X is not corrected for batches: repeat `hiczarr cluster --batch` first.")
        return {}
    return {f"{_key(store.inputs(run, 'embedding')[0])}_harmony": (run, scores)}


def _umap(store: Store, cells: Cells) -> Arrays:
    """The layout of the newest clustering; for a subset that has none, of the whole store's."""
    run = chosen_clustering(store) or chosen_clustering(whole(store))
    if run is None:
        return {}
    warn_if_outdated(run, cells)
    return {"X_umap": (run, Clustering.of(store, run).layout)}


def _beside_reference(store: Store, labels: Labelling | None) -> tuple[Arrays, dict[str, object]]:
    """A query's cells among the reference's types, as the report draws them, and those types."""
    if labels is None or labels.run.step != "predict":
        return {}, {}
    from hiczarr.steps.predict.layout import reference_layout
    from hiczarr.steps.predict.result import Prediction

    result = Prediction.of(store, labels.run)
    if result.centres is None:
        return {}, {}
    layout = reference_layout(result.arrays, *result.centres)
    types = {"types": np.array(result.card.classes, object), "centres": layout.types}
    return {"X_reference": (labels.run, layout.cells)}, {"reference": types}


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
