"""`cluster`: groups of alike cells, found without labels."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import COMPUTED, INGEST, Cells, cluster_columns
from hiczarr.dataset.edits import record_column
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.genome import ChromosomeChoice
from hiczarr.schema.cluster import IMPLIED_SAMPLE, ClusterParameters
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.cluster.result import Clustering, parent_cluster
from hiczarr.steps.embed import named_embedding
from hiczarr.steps.embed.result import Embedding
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import listed

logger = logging.getLogger(__name__)

_LEAST_CELLS = 4
_COLUMN, _SUBSET_COLUMN = "cluster", "subset_cluster"


def cluster(
    store: Where,
    *,
    method: str = "leiden",
    clusters: int | None = None,
    embedding: str | None = None,
    label: str | None = None,
    batch: str | Sequence[str] = (),
    column: str | None = None,
    out: str | os.PathLike[str] | None = None,
    components: int | None = None,
    neighbours: int | None = None,
    max_overlap: float | None = None,
    leiden_resolution: float | None = None,
    sample: int | None = None,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    chromosomes: ChromosomeChoice = None,
    seed: int = 0,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> Clustering:
    """Cluster the cells, embedding them first if need be, and keep the clusters as a column.

    The cells that pass quality control are clustered, and the others join their nearest.
    `where="cluster=2"` divides that cluster into 2.1, 2.2 and so on.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        method: `leiden`, `kmeans`, `spectral`, `gmm` or `hierarchical`.
        clusters: How many to make. By default, the most that are distinct.
        embedding: An embedding's tag, id or method; `multiview` by default.
        label: Score the clusters against this column. It has no part in finding them.
        batch: Columns to correct the embedding for, with Harmony.
        column: The column of the cell table that takes the clusters; `cluster` by default,
            or `subset_cluster` for a subset that is not one cluster.
        out: Also write each cell's cluster to this file.
        overwrite: Replace `out` even if it is not an earlier output of this command.
        components: Use only the embedding's first so many.
        neighbours: Of each cell in the graph. By default, the root of the cell count, up to 20.
        max_overlap: Take clusters as distinct if they overlap no more than this, and skip the test.
        leiden_resolution: Run plain Leiden at this resolution of modularity.
        sample: Cluster at most this many cells, and let the others join their nearest. By
            default all are clustered, or 10,000 for `spectral` and `hierarchical`.
        resolution: Embed at this bin size, as in `1Mb`.
        max_distance: Embed only pixels this near the diagonal.
        chromosomes: Embed only these; by default the autosomes.
        seed: The seed of all that is random in the clustering.
        dask_scheduler: Where to compute.
        memory: The memory to stay within.
        workers: How many cores to use.
        device: `cpu` or `gpu`.
    """
    parameters = ClusterParameters.given(
        method=method,
        clusters=clusters,
        label=label,
        batch=tuple(sorted({batch} if isinstance(batch, str) else set(batch))),
        components=components,
        neighbours=neighbours,
        max_overlap=max_overlap,
        leiden_resolution=leiden_resolution,
        sample=sample,
        seed=seed,
    )
    if out is not None:
        check_out(out, overwrite=overwrite, by=("cluster", store))
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        cells = Cells.of(job.store).required()
        cells.uses(_columns(parameters))
        require_cells(int(cells.passed.sum()), parameters)
        _require_batches(cells, parameters)
        column = _free_column(job.store, cells, column)
        if column in _columns(parameters):
            raise InputError(f"The new clusters would replace {column!r}; give another --column.")
        embedded = named_embedding(
            job,
            embedding,
            resolution=resolution,
            max_distance=max_distance,
            chromosomes=chromosomes,
        )
        result = replace(ensure_clustering(job, parameters, embedded), column=column)
        job.store.prefer(result.run)
        _record(job, result, column)
    for warning in result.warnings:
        logger.warning("%s", warning)
    if out is not None:
        result.write(out)
    return result


def ensure_clustering(job: Job, parameters: ClusterParameters, embedding: Embedding) -> Clustering:
    """The clustering of an up-to-date embedding, made now unless it has been before."""
    cells = Cells.of(job.store)
    if parameters.most_cells is None and (count := int(cells.passed.sum())) > IMPLIED_SAMPLE:
        parameters = parameters.model_copy(update={"sample": count})

    def build(draft: Draft) -> Summary:
        from hiczarr.steps.cluster.build import build

        return build(job, parameters, cells, embedding, draft)

    uses = cells.uses(_columns(parameters))
    recipe = Recipe.of(parameters, inputs={"embedding": embedding.run}, uses=uses)
    return Clustering.of(job.store, job.make(recipe, build))


def _record(job: Job, result: Clustering, column: str) -> None:
    """Dividing a cluster in its column changes only its cells. Otherwise every cell gets a value
    or a blank, since earlier numbers in the column meant other clusters."""
    if result.parent is None or result.parent.column != column:
        job = replace(job, store=whole(job.store))
    values = map(result.by_cell.get, Cells.of(job.store).names)
    record_column(job, column, values, source=result.run)


def _columns(parameters: ClusterParameters) -> list[str]:
    return [name for name in (parameters.label, *parameters.batch) if name is not None]


def require_cells(count: int, parameters: ClusterParameters) -> None:
    if count < _LEAST_CELLS:
        raise InputError(
            f"Clustering needs {_LEAST_CELLS} cells or more, and has {count}. `hiczarr qc` shows "
            "which cells pass quality control, and changes the rules."
        )
    count = min(count, parameters.most_cells or count)
    if (parameters.clusters or 0) > count:
        raise InputError(
            f"--clusters {parameters.clusters} is more than the {count:,} cells to cluster."
        )


def _require_batches(cells: Cells, parameters: ClusterParameters) -> None:
    for name in parameters.batch:
        if name == parameters.label:
            raise InputError(f"--batch {name} would remove the very groups that --label scores.")
        groups = {value: rows[cells.passed[rows]] for value, rows in cells.groups(name).items()}
        if blank := [cells.names[row] for row in groups.get(None, ())]:
            raise InputError(
                f"--batch {name}: {len(blank):,} cells have no value in that column "
                f"({listed(blank, 3)}). Fill it in with `hiczarr cells --cells`."
            )
        values = np.count_nonzero([len(rows) for rows in groups.values()])
        if not 2 <= values <= cells.passed.sum() / 2:
            raise InputError(
                f"--batch {name}: a correction needs two batches or more, of several cells each, "
                f"and the column has {values:,} in {cells.passed.sum():,} cells."
            )


def _free_column(store: Store, cells: Cells, asked: str | None) -> str:
    """The column to put clusters in. A user's own column is never replaced."""
    taken, subset = (
        {*cells.columns, *COMPUTED, INGEST} - cluster_columns(store),
        cells.uses().subset,
    )
    if asked is not None:
        names = [asked.strip()]
    elif parent := parent_cluster(store, subset):
        names = [parent.column]
    else:
        usual = _SUBSET_COLUMN if subset else _COLUMN
        names = [usual, f"{usual}_hiczarr"]
    free = [name for name in names if name and name not in taken]
    if not free:
        raise InputError(
            f"The clusters cannot go in the column {names[0]!r}, which "
            f"{'holds other values' if names[0] else 'has no name'}. Name a new one with --column."
        )
    if free[0] != names[0]:
        logger.info("The column %r is your own, so the clusters go in %r.", names[0], free[0])
    return free[0]
