"""From an embedding to a stored clustering."""

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks, pixel_blocks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.layout import umap_layout
from hiczarr.numerics.neighbours import Map, search, vote
from hiczarr.schema.classify import UNKNOWN
from hiczarr.schema.cluster import ClusterParameters, Clusters
from hiczarr.schema.evaluation import Metrics
from hiczarr.schema.ingest import DISTANCE_EDGES
from hiczarr.schema.store import Summary
from hiczarr.steps.cluster import require_cells
from hiczarr.steps.cluster.distinct import decay_curves
from hiczarr.steps.cluster.partitions import Division, divide
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.score.cycle import Distances
from hiczarr.store.draft import Draft
from hiczarr.text import counted

_CELLS_PER_CENTRE = 30
_MOST_CENTRES = 100
_CORRECTING_NEIGHBOURS = 5
_HISTOGRAMS_AT_ONCE = 8192
_BYTES_PER_CELL = 6000
_TASK_BYTES = 100 * 10**6

logger = logging.getLogger(__name__)


def build(
    job: Job, parameters: ClusterParameters, cells: Cells, embedding: Embedding, draft: Draft
) -> Summary:
    scores = _leading(cells.aligned(embedding.scores, embedding.run), parameters.components)
    # An imported embedding may lack cells, and a cell without contacts resembles nothing.
    embedded = np.flatnonzero(np.isfinite(scores).all(axis=1) & (cells.cis > 0))
    usable = embedded[cells.passed[embedded]]
    require_cells(len(usable), parameters)
    rows = landmarks(cells.names, usable, parameters.most_cells, parameters.seed)
    others = np.setdiff1d(embedded, rows)
    each = 8 * len(rows) if parameters.method == "hierarchical" else _BYTES_PER_CELL
    job.require(memory=each * len(rows), remedy="Raise --memory, or give a lower --sample.")
    run: Map = partial(job.map, label="Finding neighbours", memory=_TASK_BYTES)

    corrected = np.full_like(scores, np.nan)
    corrected[embedded] = scores[embedded]
    if parameters.batch:
        batches = {name: np.array(cells.column(name), object) for name in parameters.batch}
        corrected[rows] = harmonize(scores, batches, rows, parameters.seed)
        corrected[others] += _nearest_corrections(scores, corrected, batches, rows, others)
        draft.write_array("corrected", corrected.astype(np.float32))
    # In an embedding of decay curves, nothing would be left of any gap.
    allows_for_decay = parameters.compares_counts and embedding.parameters.method != "decay"
    decay = _decay_curves(job, cells, rows) if allows_for_decay else None
    division = divide(corrected[rows], parameters, decay, np.median(cells.cis[rows]), run)

    labels = np.full(len(cells), -1)
    labels[rows] = division.labels
    if len(others):
        labels[others] = vote(scores[rows], division.labels, scores[others], run)
    clusters = _numbered_by_size(labels)
    metrics, scored = _against_labels(cells, parameters.label, usable, clusters)
    description = Clusters(
        sizes=np.bincount(clusters)[1:].tolist(),
        fitted=len(rows),
        components=scores.shape[1],
        choices=division.choices,
        metrics=metrics,
        scored=scored,
        notes=_notes(parameters, division, len(usable), len(cells) - len(embedded)),
    )
    draft.write_document(description)
    draft.write_array("clusters", clusters)
    draft.write_array("rows", rows.astype(np.int64))
    draft.write_array("scores", corrected[rows].astype(np.float32))
    if not job.auxiliary:
        draft.write_array("layout", umap_layout(corrected, parameters.seed, run))
    summary: Summary = {"cells": len(embedded), "clusters": len(description.sizes)}
    return summary | ({"ari": round(metrics.ari.value, 4)} if metrics else {})


def read_decay_curves(job: Job, source: ContactSource, rows: np.ndarray) -> np.ndarray:
    """From the cells' pixels."""
    blocks, task = pixel_blocks(rows, Cells.of(job.store).cis), partial(_curves_of_pixels, source)
    return np.concatenate(job.map(task, blocks, label="Reading decay curves", memory=_TASK_BYTES))


def harmonize(
    scores: np.ndarray, batches: Mapping[str, np.ndarray], rows: np.ndarray, seed: int
) -> np.ndarray:
    """The corrected scores of `rows`. `batches` has every cell's value of each variable."""
    from harmonypy import run_harmony

    # Harmony's own rule, except that it gives no centre to a small study.
    centres = int(np.clip(round(len(rows) / _CELLS_PER_CENTRE), 2, _MOST_CENTRES))
    table = {name: values[rows] for name, values in batches.items()}
    options = {"nclust": centres, "random_state": seed, "verbose": False, "ncores": 1}
    return run_harmony(scores[rows].T, table, list(table), **options).Z_corr


def _nearest_corrections(
    scores: np.ndarray,
    corrected: np.ndarray,
    batches: Mapping[str, np.ndarray],
    rows: np.ndarray,
    others: np.ndarray,
) -> np.ndarray:
    """For each cell that Harmony did not see, the mean shift of its nearest in the same batch."""
    combined = list(map(str, zip(*batches.values(), strict=True)))
    batch, shifts = np.unique(combined, return_inverse=True)[1], np.zeros_like(scores[others])
    for code in np.unique(batch[others]):
        known, asking = rows[batch[rows] == code], batch[others] == code
        known = known if len(known) else rows
        count = min(_CORRECTING_NEIGHBOURS, len(known))
        near = known[search(scores[known], scores[others[asking]], count)[0]]
        shifts[asking] = (corrected[near] - scores[near]).mean(axis=1)
    return shifts


def _decay_curves(job: Job, cells: Cells, rows: np.ndarray) -> np.ndarray:
    """From the distances that ingest counted, if it did so for all these cells in the same way."""
    distances = Distances.of(job.store, cells.batches)
    if not distances.counted[rows].all() or np.ptp(distances.precision[rows]):
        return read_decay_curves(job, ContactSource.of(job.store, None, None), rows)
    edges, blocks = np.array(DISTANCE_EDGES), in_blocks(rows, _HISTOGRAMS_AT_ONCE)
    return np.concatenate([decay_curves(distances.counts(block), edges) for block in blocks])


def _curves_of_pixels(source: ContactSource, rows: np.ndarray) -> np.ndarray:
    apart = np.arange(source.bins.max())
    return decay_curves(source.read(rows).by_distance(apart), apart * source.counts.resolution)


def _leading(scores: np.ndarray, components: int | None) -> np.ndarray:
    if components and components > scores.shape[1]:
        logger.info("The embedding has %d components, not %d.", scores.shape[1], components)
    return scores[:, :components]


def _numbered_by_size(labels: np.ndarray) -> np.ndarray:
    """The largest cluster is 1. A label of -1 becomes 0."""
    sizes = np.bincount(labels[labels >= 0])
    numbers = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    return np.append(numbers, 0)[labels].astype(np.int32)


def _against_labels(
    cells: Cells, label: str | None, rows: np.ndarray, clusters: np.ndarray
) -> tuple[Metrics | None, int]:
    """The metrics, and how many of the rows have a label."""
    if label is None:
        return None, 0
    from hiczarr.classifiers.metrics import clustering_metrics

    truth = cells.column(label)
    scored = [row for row in rows if (truth[row] or UNKNOWN).casefold() != UNKNOWN]
    if not scored:
        raise InputError(f"No cell to cluster has a value in the column {label!r}.")
    return clustering_metrics([truth[row] for row in scored], clusters[scored]), len(scored)


def _notes(
    parameters: ClusterParameters, division: Division, usable: int, absent: int
) -> list[str]:
    notes = []
    if parameters.clusters is None and division.labels.max() == 0:
        notes.append("The cells form no distinct groups. --clusters K divides them all the same.")
    elif not division.distinct and division.follows_decay:
        notes.append(
            "Some of these clusters differ mostly in how contacts fall off with distance, as "
            "phases of the cell cycle or library preparations do. They may be parts of one type."
        )
    elif not division.distinct:
        notes.append(
            "Some of these clusters run into each other. They may be parts of one type, or the "
            "cells may be too few or too shallow to tell."
        )
    if len(division.labels) < usable:
        notes.append(
            f"A sample of {len(division.labels):,} cells was clustered, and the others joined "
            "their nearest. A very rare type may need a larger --sample."
        )
    if absent:
        notes.append(f"{counted(absent, 'cell')} had no cis contacts or no scores, so no cluster.")
    return notes
