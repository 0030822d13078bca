"""`compare`: the papers' methods and hiczarr's, side by side on the user's own cells."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.compare import METHODS, STUDIES, CompareParameters
from hiczarr.schema.embed import EmbedParameters
from hiczarr.schema.methods import BASELINES, MODELS
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.classify import ensure_model
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.classify.splits import plan_splits
from hiczarr.steps.cluster import ensure_clustering
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.compare.result import Comparison
from hiczarr.steps.embed import ensure_embedding
from hiczarr.store.draft import Draft

_LARGEST = ("raw-pca", "multiview", "pca", "hicrep-mds")
"""The embeddings that need the most memory. They are made before other steps load libraries."""

logger = logging.getLogger(__name__)


def compare(
    store: Where,
    *,
    label: str,
    methods: str | Sequence[str] = (),
    study: str | Sequence[str] = (),
    folds: int | None = None,
    folds_from: str | None = None,
    embed_together: bool = False,
    confidence: float | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> Comparison:
    """Score classifiers, clusterings and baseline embeddings against the same labels.

    Stored runs are reused. New ones are kept, but `predict`, `report` and `export` take a run of
    your own before them.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        label: The column of the cell table that holds the types.
        methods: Only these rows of the table: see `schema.compare.METHODS`.
        study: Also run these: `components`, `cells`, `dropout`, `pairings`, `resolution`,
            `distance`, `depth`, or `all`.
        folds: Stratified folds; 5 by default.
        folds_from: Hold out each value of this column in turn instead.
        embed_together: Let held-out cells take part in the embeddings, as the papers do.
        confidence: The level of the intervals; 0.99 by default.
        out: Also write the table to this file.
        overwrite: Replace `out` even if it is not an earlier output of this command.
        seed: Seeds the folds, the methods, the thinning and the bootstrap.
        dask_scheduler: Where to compute.
        memory: The memory to stay within.
        workers: How many cores to use.
        device: `cpu` or `gpu`.
    """
    parameters = CompareParameters.given(
        label=label,
        methods=_names("methods", methods, METHODS) or None,
        studies=_names("study", study, STUDIES),
        folds=folds,
        folds_from=folds_from,
        embed_together=embed_together,
        confidence=confidence,
        seed=seed,
    )
    if out is not None:
        check_out(out, overwrite=overwrite, by=("compare", store))
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        result = _ensure_comparison(job, parameters)
        job.store.prefer(result.run)
    if out is not None:
        result.write(out)
    return result


def _ensure_comparison(job: Job, parameters: CompareParameters) -> Comparison:
    cells, folding = Cells.of(job.store), parameters.classifying("stack")
    plan = plan_splits(cells, folding)  # Bad labels are refused before anything is made.
    parameters = parameters.model_copy(update={"folds": folding.folds})
    auxiliary = replace(job, auxiliary=True)
    names = parameters.methods
    baselines = [name for name in names if name in BASELINES]
    made: dict[str, Classification | Clustering] = {}
    made |= _ensure_baselines(auxiliary, parameters, baselines, len(plan.classes))
    # Made last, the first row's model is the newest, which `predict`, `tag` and `export` take.
    refits: dict[Any, Any] = {}
    for name in filter(MODELS.__contains__, reversed(names)):
        made[name] = ensure_model(auxiliary, parameters.classifying(name), cache=refits)
    results = {str(name): made[name] for name in parameters.methods}

    def build(draft: Draft) -> Summary:
        from hiczarr.steps.compare.build import build
        from hiczarr.steps.compare.studies import Trials

        return build(Trials(auxiliary, parameters, plan), results, draft)

    recipe = Recipe.of(
        parameters,
        inputs={"methods": [result.run for result in results.values()]},
        uses=cells.uses(filter(None, [parameters.label, parameters.folds_from])),
    )
    comparison = Comparison.of(job.store, job.make(recipe, build))
    models = [result for result in results.values() if isinstance(result, Classification)]
    warnings = [*(models[0].warnings if models else []), *comparison.findings.notes]
    for warning in dict.fromkeys(warnings):
        logger.warning("%s", warning)
    return comparison


def _ensure_baselines(
    job: Job, parameters: CompareParameters, names: Sequence[str], types: int
) -> Iterator[tuple[str, Clustering]]:
    needed = [BASELINES[name].embedding for name in names]
    embeddings = {
        method: ensure_embedding(job, EmbedParameters.given(method=method))
        for method in dict.fromkeys([*_LARGEST, *needed])
        if method in needed
    }
    for name in names:
        baseline = BASELINES[name]
        count = types if baseline.counted else None
        asked = ClusterParameters(method=baseline.clustering, clusters=count, seed=parameters.seed)
        yield name, ensure_clustering(job, asked, embeddings[baseline.embedding])


def _names(option: str, given: str | Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """From a list, or text with commas."""
    text = given if isinstance(given, str) else ",".join(given)
    names = [name.strip() for name in text.split(",") if name.strip()]
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise InputError(f"--{option} {unknown[0]!r} is none of {', '.join(known)} or all.")
    return tuple(known if "all" in names else names)
