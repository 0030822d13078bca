"""From an embedding to a stored clustering."""

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np
from harmonypy import run_harmony

from hiczarr.classifiers.metrics import clustering_metrics
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.rows import landmarks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.neighbours import vote
from hiczarr.schema.classify import UNKNOWN
from hiczarr.schema.cluster import ClusterParameters, Clusters
from hiczarr.schema.store import Summary
from hiczarr.steps.cluster import require_cells
from hiczarr.steps.cluster.partitions import Division, divide
from hiczarr.store.draft import Draft

_VOTES_AT_ONCE = 8192

logger = logging.getLogger(__name__)

_CELLS_PER_CENTRE = 30
_MOST_CENTRES = 100


def build(
    job: Job, parameters: ClusterParameters, cells: Cells, embedded: np.ndarray, draft: Draft
) -> Summary:
    scores = _leading(embedded, parameters.components)
    # An imported embedding may lack cells, and a cell without contacts resembles nothing.
    placed = np.flatnonzero(np.isfinite(scores).all(axis=1) & (cells.cis[: len(scores)] > 0))
    usable = placed[cells.passed[placed]]
    require_cells(len(usable), parameters)
    rows = landmarks(cells.names, usable, parameters.most_cells, parameters.seed)
    if parameters.method == "hierarchical":
        job.require(memory=8 * len(rows) ** 2, remedy="Give a lower --sample.")
    corrected = _corrected(scores[rows], cells, rows, parameters)
    division = divide(corrected, parameters)

    labels = np.full(len(cells), -1)
    labels[rows] = division.labels
    others = np.setdiff1d(placed, rows)
    if len(others):
        # Only the clustered cells were corrected, so the others find them as they were before.
        blocks = np.array_split(scores[others], -(-len(others) // _VOTES_AT_ONCE))
        task = partial(vote, scores[rows], division.labels)
        labels[others] = np.concatenate(job.map(task, blocks, label="Assigning the other cells"))
    clusters = _numbered_by_size(labels)

    truth = cells.column(parameters.label) if parameters.label else [None] * len(cells)
    scored = [row for row in usable if (truth[row] or UNKNOWN).casefold() != UNKNOWN]
    if parameters.label and not scored:
        raise InputError(f"No cell to cluster has a value in the column {parameters.label!r}.")
    description = Clusters(
        sizes=np.bincount(clusters)[1:].tolist(),
        fitted=len(rows),
        components=scores.shape[1],
        choices=division.choices,
        metrics=clustering_metrics([truth[row] for row in scored], clusters[scored])
        if scored
        else None,
        scored=len(scored),
        notes=_notes(parameters, division, len(usable), len(cells) - len(placed)),
    )
    draft.write_document(description)
    draft.write_array("clusters", clusters)
    draft.write_array("rows", rows.astype(np.int64))
    draft.write_array("scores", corrected.astype(np.float32))
    summary: Summary = {"cells": len(placed), "clusters": len(description.sizes)}
    if description.metrics:
        summary["ari"] = round(description.metrics.ari.value, 4)
    return summary


def _leading(scores: np.ndarray, components: int | None) -> np.ndarray:
    if components and components > scores.shape[1]:
        logger.info("The embedding has %d components, not %d.", scores.shape[1], components)
    return scores[:, :components]


def _corrected(
    scores: np.ndarray, cells: Cells, rows: np.ndarray, parameters: ClusterParameters
) -> np.ndarray:
    if not parameters.batch:
        return scores

    batches = {name: np.array(cells.column(name), object)[rows] for name in parameters.batch}
    return harmonize(scores, batches, parameters.seed)


def _numbered_by_size(labels: np.ndarray) -> np.ndarray:
    """The largest cluster is 1. A label of -1 becomes 0."""
    sizes = np.bincount(labels[labels >= 0])
    numbers = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    return np.append(numbers, 0)[labels].astype(np.int32)


def _notes(
    parameters: ClusterParameters, division: Division, usable: int, absent: int
) -> list[str]:
    notes, count = [], int(division.labels.max()) + 1
    overlap = next((c.overlap for c in division.choices if c.clusters == count), 0)
    if parameters.clusters is None and count == 1:
        notes.append("The cells form no distinct groups. --clusters K divides them all the same.")
    elif overlap > parameters.max_overlap and parameters.method == "leiden":
        notes.append(
            f"Some of these clusters run into each other (overlap {overlap:.2f}, where distinct "
            f"ones have {parameters.max_overlap:g} or less): they may be parts of one type, or "
            "the cells may be too shallow to tell."
        )
    if len(division.labels) < usable:
        notes.append(
            f"A sample of {len(division.labels):,} cells was clustered, and the others joined "
            "their nearest. A very rare type may need a larger --sample."
        )
    if absent:
        notes.append(f"Cells without cis contacts or scores have no cluster: {absent:,}.")
    return notes


def harmonize(scores: np.ndarray, batches: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
    """`batches` has each cell's batch, for each variable to correct for."""
    # Harmony's own rule, except that it gives no centre to a small study.
    centres = int(np.clip(round(len(scores) / _CELLS_PER_CENTRE), 2, _MOST_CENTRES))
    harmony = run_harmony(
        scores.T, batches, list(batches), nclust=centres, random_state=seed, verbose=False, ncores=1
    )
    return harmony.Z_corr
