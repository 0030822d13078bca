"""Scores of single cells: compartments, insulation, genes and the cell cycle."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np

from hiczarr.dataset.batches import Batch, same_subset, scope_of, scope_of_batches
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.genome import format_size, spaced_size
from hiczarr.schema.impute import ImputeParameters, coarser_resolution, read_size
from hiczarr.schema.score import Kind, ScoreParameters
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.steps.impute import named_imputation
from hiczarr.steps.score.annotation import Annotation, File, Genes, binned_track
from hiczarr.steps.score.result import Scorer, Scores, scored_cells
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import listed

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from hiczarr.steps.score.cell_cycle import CellCycle

KINDS: tuple[Kind, ...] = get_args(Kind)
WINDOW_BINS = 10
COARSEST = {
    "compartments": (2_500_000, "most compartments span a few megabases"),
    "insulation": (250_000, "most domains span under a megabase"),
    "genes": (100_000, "most genes span under 100 kb"),
}
"""The largest bins that each kind can use, and why."""

_OPTIONS = {
    "compartments": {"track", "genes", "resolution", "imputation", "min_distance"},
    "insulation": {"resolution", "imputation", "window"},
    "genes": {"genes", "resolution", "imputation"},
    "cycle": {"track"},
}

logger = logging.getLogger(__name__)


def score(
    store: Where,
    *,
    kind: str,
    track: File = None,
    genes: File = None,
    resolution: int | str | None = None,
    imputation: str | None = None,
    window: int | str | None = None,
    min_distance: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    where: Selection = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Scores | CellCycle:
    """Score every cell's compartments, insulation, genes or stage in the cell cycle.

        scores = hiczarr.score("study.zarr", kind="compartments", track="cpg.bedgraph.gz")
        scores.frame()

    Args:
        store: The store's path or URL.
        kind: `compartments`, `insulation`, `genes` or `cycle`.
        track: For compartments, a track that is high in A, or a FASTA file for its CpG density.
            By default the density of `genes`, or else a track from the cells' pooled map. For
            the cycle, replication timing that is high where it is early.
        genes: A GTF, GFF3 or BED file.
        resolution: Coarsen to this bin size.
        imputation: Score cells imputed by this method, or like this run; or `none`. By default
            `gaussian` for insulation, and `none` otherwise. The imputed values are not stored.
        window: For insulation, how far to look on each side. By default 10 bins.
        min_distance: For compartments, leave out nearer contacts. By default one bin.
        out: Write an `.h5ad` file or, for the cycle, a table.
        overwrite: Replace `out` even if this command did not write it.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        dask_scheduler: Where the work runs.
        memory: The memory to stay within.
        workers: How many cores to use.
    """
    check_options("kind", kind, _OPTIONS, locals())
    with Job.start(chosen(store, where), dask_scheduler, memory, workers=workers) as job:
        cells = Cells.of(job.store).required()
        path = check_out(out, overwrite=overwrite, by=("score", job.store)) if out else None
        if path and (path.suffix == ".h5ad") == (kind == "cycle"):
            wanted = ".tsv" if kind == "cycle" else ".h5ad"
            raise InputError(f"For --kind {kind}, end the name of --out in {wanted}.")
        parameters = _parameters(job.store, kind, resolution, imputation, window, min_distance)
        scores = ensure_scores(job, *annotated(job.store, parameters, track, genes))
        if scores.run.recipe.uses or not scope_of(job.store):
            job.store.prefer(scores.run)
        if kind == "cycle":
            from hiczarr.steps.score.cell_cycle import record_cycle

            return record_cycle(job, cells, scores, path)
        if path:
            _write_h5ad(job, cells, scores, path)
    return scores


def named_scores(job: Job, name: str) -> Scores:
    """The scores that a tag or id names, or the newest of a kind, for all the job's cells."""
    store = job.store
    by_kind = name in KINDS and name not in store.tags
    run = _newest(store, name) if by_kind else store.resolve(name, "score")
    if run:
        parameters, annotation = run.parameters(ScoreParameters), Annotation.load(store.read(run))
    elif name == "genes":
        raise InputError(
            f"{store.location} holds no gene scores. Make them with `hiczarr score STORE --kind "
            "genes --genes FILE`."
        )
    else:
        parameters, annotation = annotated(store, _parameters(store, name))
    if parameters.kind == "cycle":
        raise InputError("The cell cycle is in columns of the cell table; it has no features.")
    if store.location.writable:
        return ensure_scores(job, parameters, annotation)
    return read_scores(store, run) if run else unstored_scores(job, parameters, annotation)


def stored_scores(store: Store, kind: str) -> Scores | None:
    """The newest scores of a kind. Nothing is written."""
    run = _newest(store, kind)
    return read_scores(store, run) if run else None


def compartments_for(job: Job, track: File = None) -> Scores:
    """Compartments by this track, or the newest stored, or by the pooled map. Nothing is stored."""
    store = job.store
    if not track and (stored := stored_scores(store, "compartments")):
        return stored
    parameters = _parameters(store, "compartments", compartment_resolution(store.resolution))
    return unstored_scores(job, *annotated(store, parameters, track))


def compartment_resolution(stored: int) -> int:
    """The bins that suit the compartments of a group: the store's, coarsened to 100 kb or more."""
    return -(-100_000 // stored) * stored


def read_scores(store: Store, run: Run) -> Scores:
    """The scores of a run, joined with the same scores of the store's other batches."""
    parameters, annotation = run.parameters(ScoreParameters), Annotation.load(store.read(run))
    found = available_scores(store, parameters, annotation)
    return found if found.runs else Scores.of(store, parameters, annotation, [run])


def available_scores(store: Store, parameters: ScoreParameters, annotation: Annotation) -> Scores:
    """Scores that are read for the batches that have them, and computed for the others."""
    found = (store.find(recipe.id) for recipe in _recipes(store, parameters, annotation))
    return Scores.of(store, parameters, annotation, list(filter(None, found)))


def unstored_scores(job: Job, parameters: ScoreParameters, annotation: Annotation) -> Scores:
    """Scores that are computed as they are read."""
    scores = Scores.of(job.store, parameters, annotation, ())
    return scores.refitted(job, np.flatnonzero(Cells.of(job.store).passed))


def ensure_scores(job: Job, parameters: ScoreParameters, annotation: Annotation) -> Scores:
    """The scores of the job's cells, making a run for each batch that lacks one.

    A track from the pooled map depends on all the cells, so then one run holds them all.
    """
    store = job.store
    if parameters.track_source == "pooled":
        recipe = Recipe.of(parameters, uses=Cells.of(store).uses())
        return read_scores(store, job.make(recipe, partial(_build, job, recipe, Annotation())))
    if parameters.kind == "cycle":
        from hiczarr.steps.score.cell_cycle import check_precision

        check_precision(store, timed=annotation.track is not None)
    # A subset may hold all of a batch. That run serves the whole store too, but not by default.
    shared = replace(job, auxiliary=True) if scope_of(store) else job
    runs = [
        (job if recipe.uses else shared).make(
            recipe, partial(_build, job, recipe, annotation), resumable=True
        )
        for recipe in _recipes(store, parameters, annotation)
    ]
    return Scores.of(store, parameters, annotation, runs)


def annotated(
    store: Store, parameters: ScoreParameters, track: File = None, genes: File = None
) -> tuple[ScoreParameters, Annotation]:
    """Read the user's files, and record in the parameters where the track comes from."""
    found = Genes.read(genes, store.genome) if genes else None
    if parameters.kind == "genes":
        if found is None:
            raise InputError("--kind genes needs --genes, with a GTF, GFF3 or BED file.")
        return parameters, Annotation(genes=found)
    values, source = binned_track(track, found, store.genome, parameters.resolution)
    if parameters.kind == "cycle" and source == "cpg":
        raise InputError(f"{track} is a sequence. For the cycle, --track is replication timing.")
    if parameters.kind == "compartments" and source is None:
        source = "pooled"
    return parameters.model_copy(update={"track_source": source}), Annotation(values, found)


def require_fine(kind: str, resolution: int, stored: int) -> None:
    coarsest, reason = COARSEST.get(kind, (resolution, ""))
    if resolution <= coarsest:
        return
    remedy = f"Give --resolution {format_size(coarsest // stored * stored or 1)} or finer."
    if stored > coarsest:
        remedy = (
            f"Ingest the cells into a new store at --resolution {format_size(coarsest)} or finer."
        )
    if kind == "genes":
        remedy += " `export --to markers --genes FILE` judges genes by their compartments instead."
    raise InputError(
        f"Bins of {spaced_size(resolution)} are too coarse to score {kind}, since {reason}. "
        + remedy
    )


def check_options(
    option: str, choice: str, takers: Mapping[str, set[str]], given: Mapping[str, object]
) -> None:
    """Refuse an unknown `choice` of `option`, and options that only other choices take."""
    if choice not in takers:
        raise InputError(f"--{option} {choice!r} is not one of {', '.join(takers)}.")
    for name in sorted(set().union(*takers.values()) - takers[choice]):
        if given[name] is not None and given[name] is not False:
            others = listed(other for other in takers if name in takers[other])
            raise InputError(f"--{name.replace('_', '-')} applies to {others}, not to {choice}.")


def _parameters(
    store: Store,
    kind: str,
    resolution: int | str | None = None,
    imputation: str | None = None,
    window: int | str | None = None,
    min_distance: int | str | None = None,
) -> ScoreParameters:
    """The options in the one form that names a run."""
    if not store.genome.featured:
        raise InputError(f"{store.genome.name} has no chromosome to score: Y and M are left out.")
    size = read_size(resolution)
    if imputation:
        method = named_imputation(store, imputation, size)
    else:
        method = ImputeParameters.given(method="gaussian" if kind == "insulation" else "none")
    if method.method == "bandnorm":
        raise InputError("BandNorm only rescales counts. Give --imputation gaussian or none.")
    size = coarser_resolution(
        size or (method.resolution if method.walks else None), store.resolution
    )
    require_fine(kind, size, store.resolution)
    band = method.max_distance if kind == "compartments" else None
    method = method.model_copy(
        update={"resolution": size, "max_distance": band, "bits_only": False}
    )
    nearest = -(-(read_size(min_distance) or size) // size) * size
    return ScoreParameters.given(
        kind=kind,
        resolution=size,
        imputation=method if method.walks else None,
        window=window_size(window, size) if kind == "insulation" else None,
        min_distance=nearest if nearest > size else None,
    )


def window_size(window: int | str | None, resolution: int) -> int:
    size = read_size(window) or WINDOW_BINS * resolution
    if size % resolution or not 3 <= size // resolution <= 1000:
        raise InputError(
            f"--window {window} must be 3 to 1,000 whole bins of {spaced_size(resolution)}, such "
            f"as {format_size(WINDOW_BINS * resolution)}."
        )
    return size


def _newest(store: Store, kind: str) -> Run | None:
    """Of the whole store or, in a view, of the same cells."""
    scope = scope_of(store)

    def serves(run: Run) -> bool:
        uses = run.recipe.uses
        if not (uses and uses.subset):
            return bool(scope) or not run.auxiliary
        return bool(scope and (same_subset(uses, scope) or uses in parts))

    parts = [scope_of_batches([batch]) for batch in Cells.of(store).batches] if scope else []
    runs = (run for run in reversed(store.runs("score")) if run.recipe.parameters["kind"] == kind)
    return next(filter(serves, runs), None)


def _recipes(store: Store, parameters: ScoreParameters, annotation: Annotation) -> list[Recipe]:
    """For each batch, a stored run that has its cells, or else a run of just the chosen ones."""
    digests = annotation.digests(parameters.track_source)

    def recipe(batch: Batch) -> Recipe:
        whole = Recipe.of(parameters, inputs={"cells": batch.run}, digests=digests)
        if store.find(whole.id) or not scope_of(store) or len(batch.kept) == batch.size:
            return whole
        uses = scope_of_batches([batch])
        return Recipe.of(parameters, inputs={"cells": batch.run}, uses=uses, digests=digests)

    return [recipe(batch) for batch in Cells.of(store).batches if len(batch.kept)]


def _build(job: Job, recipe: Recipe, annotation: Annotation, draft: Draft) -> Summary:
    parameters = ScoreParameters.model_validate(recipe.parameters)
    if parameters.track_source == "pooled":
        annotation = unstored_scores(job, parameters, annotation).annotation
    scorer = Scorer.of(job.store, parameters, annotation, scored_cells(job.store, recipe))
    cells, width, block = len(scorer.counts), scorer.width, scorer.block
    job.require(memory=scorer.memory, remedy="Raise --memory, or give a coarser --resolution.")
    if parameters.kind == "insulation":  # The others are mostly gaps or zeros, which compress.
        job.require(disk=3 * cells * width, remedy="Free some, or give a coarser --resolution.")
    annotation.write(draft)
    draft.create_array("values", (cells, width), (block, width), np.float32, compress=True)
    task, label = partial(_score_block, scorer, block), f"Scoring {parameters.kind}"
    job.fill(draft, task, range(0, cells, block), label=label, memory=scorer.memory)
    return {"cells": cells, "features": width}


def _score_block(scorer: Scorer, block: int, part: Draft, first: int) -> None:
    rows = np.arange(first, min(first + block, len(scorer.counts)))
    part.write_rows("values", first, scorer(rows))


def _write_h5ad(job: Job, cells: Cells, scores: Scores, path: Path) -> None:
    from hiczarr.dataset.exported import exported_labelling, observations, provenance
    from hiczarr.formats.h5ad import write_h5ad
    from hiczarr.steps.score.methods import describe

    labels = exported_labelling(job.store, cells, None)
    record = provenance(job.store, cells, [*scores.runs, *([labels.run] if labels else [])]) | {
        "X": scores.parameters.kind,
        "resolution": scores.parameters.resolution,
        "methods": describe(scores.run.recipe),
    }
    blocks = map(partial(_exported_block, scores), scores.blocks)
    write_h5ad(path, observations(cells, labels), scores.features, blocks, record)


def _exported_block(scores: Scores, rows: slice) -> np.ndarray | csr_matrix:
    from scipy.sparse import csr_matrix

    sparse = scores.parameters.kind == "genes" and not scores.parameters.imputation
    return csr_matrix(scores.matrix(rows)) if sparse else scores.matrix(rows)
