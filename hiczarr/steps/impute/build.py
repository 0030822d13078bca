"""Impute one ingest batch into a run, a block of cells in each task."""

import logging
from functools import partial

import numpy as np

from hiczarr.dataset.batches import Batch
from hiczarr.dataset.counts import Counts
from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.job import Job
from hiczarr.schema.impute import ImputedLayout, ImputeParameters
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.impute.matrices import impute_counts
from hiczarr.steps.impute.plan import Plan, columns_of
from hiczarr.steps.impute.result import imputed_cells
from hiczarr.store.draft import Draft
from hiczarr.store.location import MAX_FILE_BYTES

_NOTABLE_BYTES = 5 * 10**9

logger = logging.getLogger(__name__)


def plan_batches(job: Job, batches: list[Batch], parameters: ImputeParameters) -> dict[str, Plan]:
    """A plan for each ingest run, by its id. Refuses them all unless they all fit."""
    store, plans = job.store, {}
    if not store.genome.featured:
        raise InputError(f"{store.genome.name} has no chromosome to impute: Y and M are left out.")
    for batch in batches:
        depths = np.array(batch.cells.contacts), np.array(batch.cells.cis)
        plans[batch.run.id] = Plan(store.genome, store.resolution, parameters, *depths)
    less = _ways_to_shrink(parameters)
    if (chunk := max(plan.largest_chunk for plan in plans.values())) >= MAX_FILE_BYTES:
        raise ResourceError(
            f"One cell's longest chromosome would take {format_bytes(chunk)}, and the limit is "
            f"{format_bytes(MAX_FILE_BYTES)}, so {less}"
        )
    disk = sum(plan.disk for plan in plans.values())
    memory = max(plan.memory for plan in plans.values())
    job.require(memory=memory, remedy=f"Allow more with --memory, or {less}")
    job.require(disk=disk, remedy=f"Free some, or {less}")
    if disk > _NOTABLE_BYTES:
        logger.info("Imputing will write about %s.", format_bytes(disk))
    return plans


def build_batch(job: Job, recipe: Recipe, plans: dict[str, Plan], draft: Draft) -> Summary:
    batch = imputed_cells(job.store, recipe)
    plan = plans[batch.run.id]
    layout, parameters = plan.layout, plan.parameters
    draft.write_document(layout)
    for chromosome in layout.chromosomes:
        for name, (width, dtype) in columns_of(plan.bands[chromosome.name], parameters).items():
            # What a walk leaves is too near noise to be worth the time of compressing it.
            draft.create_array(
                f"{chromosome.group}/{name}",
                (layout.cells, width),
                (layout.block, width),
                dtype,
                compress=not parameters.walks,
            )
    counts = Counts.of(job.store, parameters.resolution, [batch])
    task = partial(_impute_block, counts, layout, parameters, job.device)
    job.fill(draft, task, range(len(layout.blocks)), label="Imputing", memory=plan.memory)
    return {"cells": layout.cells, "features": sum(band.features for band in plan.bands.values())}


def _impute_block(
    counts: Counts,
    layout: ImputedLayout,
    parameters: ImputeParameters,
    device: str,
    part: Draft,
    block: int,
) -> None:
    rows = layout.blocks[block]
    cis = counts.cis(rows)
    for chromosome in layout.chromosomes:
        imputed = impute_counts(cis.pop(chromosome.name), parameters, device)
        for name in columns_of(imputed.band, parameters):
            part.write_rows(f"{chromosome.group}/{name}", rows.start, getattr(imputed, name))
        if imputed.nonzero is not None:
            part.write_array(f"{chromosome.group}/nonzero/{block}", imputed.nonzero)


def _ways_to_shrink(parameters: ImputeParameters) -> str:
    shorter = "a shorter --max-distance" if parameters.max_distance else "--max-distance 10Mb"
    bits = parameters.walks and not parameters.bits_only
    return f"ask for less: a coarser --resolution, {shorter}{', or --bits-only' * bits}."
