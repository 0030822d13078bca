"""Gathers a store's cells, embeddings and provenance for AnnData."""

import json
import logging
from pathlib import Path

import numpy as np

from hiczarr.formats.atomic import replacing
from hiczarr.formats.h5ad import write_h5ad
from hiczarr.schema.embed import EXACT_CELLS, IMPORTED, EmbedParameters
from hiczarr.schema.store import Run
from hiczarr.steps.cells import Cells
from hiczarr.steps.embed import ensure_embedding, named_embedding
from hiczarr.steps.embeddings.result import Embedding
from hiczarr.steps.exports.annotations import annotated, labelling, warn_if_outdated
from hiczarr.steps.job import Job
from hiczarr.store.store import Store
from hiczarr.version import __version__

logger = logging.getLogger(__name__)


def export_h5ad(
    job: Job,
    cells: Cells,
    rows: np.ndarray,
    path: Path,
    embedding: str | None,
    predictions: str | None,
) -> None:
    store = job.store
    labels = labelling(store, cells, predictions)
    embeddings = _embeddings(job, cells, embedding)
    runs = [own.run for own in embeddings.values()] + ([labels.run] if labels else [])
    scores = {key: _padded(own.scores, len(cells))[rows] for key, own in embeddings.items()}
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
    with replacing(path) as temporary:
        write_h5ad(temporary, annotated(cells, labels).iloc[rows], scores, provenance)


def _embeddings(job: Job, cells: Cells, name: str | None) -> dict[str, Embedding]:
    """The main embedding, then the newest of each other method that is up to date."""
    main = _main(job, cells, name)
    current = [
        Embedding.of(job.store, run)
        for run in sorted(job.store.runs("embed"), key=lambda run: not run.aside)
        if run.recipe.parameters["method"] == IMPORTED
        or not (run.recipe.uses and cells.outdated(run.recipe.uses))
    ]
    found: dict[str, Embedding] = {}
    for embedding in [*filter(None, [main]), *reversed(current)]:
        found.setdefault(f"X_{embedding.parameters.method.replace('-', '_')}", embedding)
    return found


def _main(job: Job, cells: Cells, name: str | None) -> Embedding | None:
    """The embedding named, or the newest; built or brought up to date if the store allows."""
    store = job.store
    run = store.resolve(name, "embed") if name else store.latest("embed")
    if store.location.writable and cells.passed.sum() > 1:
        if run and (name or not run.aside):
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
    from hiczarr.steps.embeddings.multiview import embed_rows

    logger.info("Embedding the cells for this file only; the store does not record it.")
    return {"X_multiview": embed_rows(job, rows)}


def _padded(scores: np.ndarray, cells: int) -> np.ndarray:
    return np.pad(scores, ((0, cells - len(scores)), (0, 0)), constant_values=np.nan)


def _lineage(store: Store, runs: list[Run]) -> str:
    """The records behind the file, as JSON. Commands stay out, since they hold local paths."""
    behind = [*store.runs("ingest"), *store.runs("table"), *store.runs("qc")[-1:], *runs]
    kept = {"origin": {"time", "versions"}, "entry": {"id", "recipe", "summary"}}
    records = store.lineage(run.id for run in behind)
    return json.dumps([record.model_dump(mode="json", include=kept) for record in records])
