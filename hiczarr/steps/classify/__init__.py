"""Learn cell types from labelled cells, say how well, and label the rest."""

import logging
import os
from typing import Any

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.genome import ChromosomeChoice
from hiczarr.schema.classify import SETTINGS, ClassifyParameters
from hiczarr.schema.impute import read_size
from hiczarr.schema.methods import DEFAULT_MODEL, MODELS
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.classify.protocol import Upstream
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.classify.splits import plan_model
from hiczarr.store.draft import Draft
from hiczarr.text import listed

logger = logging.getLogger(__name__)


def classify(
    store: Where,
    *,
    label: str,
    sublabel: str | None = None,
    model: str | None = None,
    folds: int | None = None,
    folds_from: str | None = None,
    out: str | os.PathLike[str] | None = None,
    embedding: str | None = None,
    imputation: str | None = None,
    kernel: str | None = None,
    components: int | None = None,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    chromosomes: ChromosomeChoice = None,
    embed_together: bool = False,
    training_cells: int | None = None,
    min_probability: float | None = None,
    outlier_rate: float | None = None,
    confidence: float | None = None,
    seed: int = 0,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
    **settings: Any,
) -> Classification:
    """Cross-validate a model, then fit it on all labelled cells and store it.

    Whatever the model needs and the store lacks is made first. An option left at None takes its
    default.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        label: The column of the cell table that holds the types. Cells without one are predicted.
        sublabel: A column of subtypes. One model then gives each cell a type and a subtype.
        model: `multiview`, `stack` or `scann`; or `ridge` or `logistic`, the stack's base models.
            The default is `multiview`, or `stack` if an embedding, imputation or kernel is named.
        folds: Stratified folds; 5 by default.
        folds_from: Hold out each value of this column in turn instead.
        out: Also write the predictions to this file.
        overwrite: Replace `out` even if it is not an earlier output of this command.
        embedding: Classify this embedding, named by id, tag or method.
        imputation: Embed this imputation, named by id, tag or method.
        kernel: Embed by kernel PCA with this kernel.
        components: Components of the embedding.
        resolution: Coarsen to this bin size, as in `"1Mb"`.
        max_distance: Use only pixels this near the diagonal.
        chromosomes: `"autosomes"`, `"all"` or names. By default the autosomes for `multiview`,
            and all for the papers' models.
        embed_together: Let held-out cells take part in the embedding, as the papers do.
        training_cells: Train on at most this many labelled cells.
        min_probability: A cell whose best type is less likely is `unknown`; 0.6 by default.
        outlier_rate: The share of known cells that may be called unlike every known type.
        confidence: The level of the intervals; 0.99 by default.
        seed: Seeds the folds, the model and the bootstrap.
        settings: The model's settings, such as `vote=True` or `dropout=0.3`: see `schema.classify`.
    """
    model = model or ("stack" if embedding or imputation or kernel else DEFAULT_MODEL)
    parameters = ClassifyParameters.given(
        label=label,
        sublabel=sublabel,
        model=_settings(model, settings),
        folds=folds,
        folds_from=folds_from,
        components=components,
        embed_together=embed_together,
        training_cells=training_cells,
        min_probability=min_probability,
        outlier_rate=outlier_rate,
        confidence=confidence,
        seed=seed,
    )
    sizes = read_size(resolution), read_size(max_distance)
    upstream = Upstream(embedding, imputation, kernel, components, *sizes, chromosomes)
    if out is not None:
        check_out(out, overwrite=overwrite, by=("classify", store))
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        result = ensure_model(job, parameters, upstream)
        job.store.prefer(result.run)
    for warning in result.warnings:
        logger.warning("%s", warning)
    if out is not None:
        result.write(out)
    return result


def ensure_model(
    job: Job,
    parameters: ClassifyParameters,
    upstream: Upstream | None = None,
    cache: dict[Any, Any] | None = None,
) -> Classification:
    """The model of the store's present cells and labels, made now unless it has been before.

    Models that are given the same `cache` share their embedding's refits.
    """
    cells = Cells.of(job.store)
    parameters, source, plan = plan_model(job, cells, parameters, upstream or Upstream())

    def build(draft: Draft) -> Summary:
        from hiczarr.steps.classify.training import train

        return train(job, draft, parameters, source, cells, plan, {} if cache is None else cache)

    columns = filter(None, [parameters.label, parameters.sublabel, parameters.folds_from])
    recipe = Recipe.of(parameters, inputs=source.inputs, uses=cells.uses(columns))
    return Classification(job.store, job.make(recipe, build))


def _settings(model: str, options: dict[str, Any]) -> dict[str, Any]:
    """Refuse a model that does not exist, and a setting that belongs to another."""
    if model not in MODELS:
        raise InputError(f"--model {model!r} is not a model; there are {listed([*MODELS], 9)}.")
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        owners = [
            owner for owner, kind in SETTINGS.items() if name in kind.model_fields.keys() - {"name"}
        ]
        if model not in owners:
            belongs = f"; it belongs to {listed(owners)}" if owners else ""
            raise InputError(f"--{name.replace('_', '-')} is no setting of {model}{belongs}.")
    return {"name": model, **given}
