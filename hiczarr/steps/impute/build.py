"""Check that an imputation fits, and fill its runs with a block of cells in each task."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from hiczarr.dataset.batches import Batch
from hiczarr.dataset.counts import Counts
from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.job import Job
from hiczarr.execution.progress import duration
from hiczarr.genome import format_size
from hiczarr.schema.impute import ImputedLayout, ImputeParameters
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.impute.matrices import impute_counts
from hiczarr.steps.impute.plan import Plan, columns_of
from hiczarr.steps.impute.result import imputed_cells
from hiczarr.store.draft import Draft
from hiczarr.store.location import MAX_FILE_BYTES
from hiczarr.text import counted

_NOTABLE_BYTES = 5 * 10**9
_NOTABLE_SECONDS = 1800
_DISTANCES = 10_000_000, 5_000_000, 2_000_000, 1_000_000
_FACTORS = 2, 5, 10, 20, 50, 100, 200, 500, 1000
_COARSEST = 5_000_000

logger = logging.getLogger(__name__)


def plan_runs(
    job: Job, runs: Mapping[str, Sequence[Batch]], parameters: ImputeParameters, needs_values: bool
) -> dict[str, Plan]:
    """A plan for each run, given its batches by its id. Refuses them all unless they all fit."""
    store, plans = job.store, {}
    if not store.genome.featured:
        raise InputError(f"{store.genome.name} has no chromosome to impute: Y and M are left out.")
    for run_id, batches in runs.items():
        contacts = np.concatenate([batch.cells.contacts for batch in batches])
        cis = np.concatenate([batch.cells.cis for batch in batches])
        plans[run_id] = Plan(store.genome, store.resolution, parameters, contacts, cis)
    if obstacle := _obstacle(job, plans.values()):
        remedies = _remedies(job, [*plans.values()], needs_values)
        raise ResourceError(obstacle + (f" It would fit with {remedies}." if remedies else ""))
    if (disk := sum(plan.disk for plan in plans.values())) > _NOTABLE_BYTES:
        logger.info("Imputing will write about %s.", format_bytes(disk))
    seconds = sum(plan.seconds for plan in plans.values())
    if seconds > _NOTABLE_SECONDS * (cores := job.executor.cores):
        logger.warning(
            "Imputing will take roughly %s on %s. A coarser --resolution is far faster. If you "
            "stop the command, repeating it goes on from the finished cells.",
            *(duration(seconds / cores), counted(cores, "core")),
        )
    return plans


def build_run(job: Job, recipe: Recipe, plans: Mapping[str, Plan], draft: Draft) -> Summary:
    plan = plans[recipe.id]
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
    counts = Counts.of(job.store, parameters.resolution, imputed_cells(job.store, recipe))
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


def _obstacle(job: Job, plans: Collection[Plan]) -> str | None:
    """In words, why these plans cannot be carried out."""
    if (chunk := max(plan.largest_chunk for plan in plans)) >= MAX_FILE_BYTES:
        return (
            f"One cell's longest chromosome would take {format_bytes(chunk)}, and the limit is "
            f"{format_bytes(MAX_FILE_BYTES)}."
        )
    try:
        job.require(disk=sum(plan.disk for plan in plans), remedy="Free some, or ask for less.")
        memory = max(plan.memory for plan in plans)
        job.require(memory=memory, remedy="Allow more with --memory, or ask for less.")
    except ResourceError as error:
        return str(error)
    return None


def _remedies(job: Job, plans: Sequence[Plan], needs_values: bool) -> str:
    """The mildest options of each kind that have been seen to fit, in words."""
    given = plans[0].parameters
    size = given.resolution or 1

    def first_fitting(changes: Iterable[dict[str, int]]) -> str | None:
        for change in changes:
            with suppress(InputError):  # A band narrower than one bin.
                parameters = given.model_copy(update=change).resolved(job.store.resolution)
                if not _obstacle(job, [replace(plan, parameters=parameters) for plan in plans]):
                    return " ".join(map(_as_option, change.items()))
        return None

    shorter = [{"max_distance": d} for d in _DISTANCES if d < (given.max_distance or np.inf)]
    coarser = [{"resolution": size * f} for f in _FACTORS if size * f <= _COARSEST]
    may_drop = given.walks and not given.bits_only and not needs_values
    bits: list[dict[str, int]] = [{"bits_only": True}] * may_drop
    found = list(filter(None, map(first_fitting, (shorter, coarser, bits))))
    both = (bins | band for bins in coarser for band in shorter)
    return ", or with ".join(found) or first_fitting(both) or ""


def _as_option(change: tuple[str, int]) -> str:
    name, value = change
    return f"--{name.replace('_', '-')}" + ("" if value is True else f" {format_size(value)}")
