"""One ingest from start to end. All that can be checked is checked before the store is touched."""

import logging
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hiczarr.dataset.batches import batch_cells
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.quality import dropped_rows, record_rules
from hiczarr.dataset.table import read_table
from hiczarr.errors import HiczarrError, InputError, StoreError
from hiczarr.execution.executor import Executor
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.assemblies import Matcher
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.contacts.options import ReadOptions, Target, read_part
from hiczarr.formats.contacts.paths import find_inputs
from hiczarr.genome import Genome
from hiczarr.schema.cells import RuleChange
from hiczarr.schema.ingest import IngestParameters
from hiczarr.schema.store import Run, Summary
from hiczarr.steps.ingest import filters, genomes
from hiczarr.steps.ingest.labels import Labels
from hiczarr.steps.ingest.plan import Holdings, Unit, new_units, plan_units, readings
from hiczarr.steps.ingest.result import Ingestion
from hiczarr.steps.ingest.selection import Selection
from hiczarr.steps.ingest.survey import BadFile, refusal, survey
from hiczarr.store.store import Store
from hiczarr.text import counted

logger = logging.getLogger(__name__)


class SideFiles(NamedTuple):
    """The files that options name. In a folder of contacts they are passed over."""

    listing: Path | None
    barcodes: Path | None
    fends: Path | None
    bins: Path | None
    genome: Path | None
    cells: Path | None


@dataclass(frozen=True)
class Request:
    """All that `ingest` was given, checked as far as it can be without the contacts."""

    inputs: list[str]
    parameters: IngestParameters
    genome: Genome | None
    table: CellTable | None
    rules: RuleChange
    name: str | None
    files: SideFiles
    blacklists: list[Path]


@dataclass(frozen=True)
class Plan:
    parameters: IngestParameters
    target: Target
    selection: Selection
    units: list[Unit]
    labels: Labels
    bad: list[BadFile]
    unrecorded: Summary


def run_ingest(
    where: Where,
    store: Store | None,
    request: Request,
    scheduler: Scheduler,
    memory: Memory,
    workers: Workers,
    dry_run: bool,
) -> Ingestion:
    held = Holdings.of(store)
    with tempfile.TemporaryDirectory(prefix="hiczarr-") as scratch:
        # Checksums are taken here, whatever the scheduler, before there is a store to probe.
        with Executor("threads", memory, probe=lambda: None, workers=workers) as local:
            plan = _plan(request, store, held, Path(scratch), local, dry_run)
        target, parameters = plan.target, plan.parameters
        units = new_units(plan.units, held, plan.selection.digest, parameters)
        # Otherwise the other files are read first, so that all bad ones are named at once.
        if plan.bad and not parameters.skip_bad_files and (dry_run or len(units) < len(plan.bad)):
            raise refusal(plan.bad, others=True)
        damaged = _damaged(store, plan.units, held) if store and not dry_run else []
        if units or damaged:
            filters.require_regions(target.filters)
        formats = dict(readings(plan.units).most_common())
        stored = len(plan.units) - len(units)
        result = Ingestion(None, target.genome.name, target.resolution, formats, stored)
        names = [unit.name for unit in units if not unit.barcoded]
        if len(names) == len(units) and (parameters.skip_bad_files or not plan.bad):
            plan.labels.join(list(dict.fromkeys([*held.origins, *names])), store)
        if dry_run:
            from hiczarr.steps.ingest.preview import preview

            previews = preview(plan.units, target, parameters)
            return replace(_with_names(result, names, held, plan.bad), previews=previews)

        for reading, count in formats.items() if units else ():
            logger.info("Format of %s: %s.", counted(count, "file"), reading)
        opened = store or Store.create(where, target.genome, target.resolution)
        try:
            with Job.start(opened, scheduler, memory, workers=workers) as job:
                if damaged:
                    from hiczarr.steps.ingest.batch import restore_cells

                    restore_cells(job, damaged, held, target, parameters.library)
                run, bad = _add_cells(job, plan, units, held) if units else (None, plan.bad)
                plan.labels.record(job)
                record_rules(job, request.rules)
        except BaseException:
            if store is None:
                with suppress(HiczarrError):
                    opened.remove_if_unused()
            raise
    for file in bad:
        logger.warning("Skipped a bad file. %s", file.problem)
    result = replace(result, restored=[name for _, names in damaged for name in names])
    names = batch_cells(opened.read(run)).names if run else []
    result = _with_names(result, names, held, bad)
    return with_ledger(result, opened, run) if run else result


def _plan(
    request: Request,
    store: Store | None,
    held: Holdings,
    scratch: Path,
    executor: Executor,
    dry_run: bool,
) -> Plan:
    given, files = request.parameters, request.files
    species = genomes.resolve_species(
        given.species or genomes.stored_species(store), request.genome
    )
    if request.genome:
        genomes.require_bins(request.genome, given.resolution)
    selection = Selection.of(files.barcodes, given)
    row_filters = filters.chosen_filters(given, filters.stored_filters(store))
    named = [*filter(None, files), *request.blacklists]
    found = find_inputs(request.inputs, files.listing, named, scratch, given.resolution)
    inputs = found.contacts
    if request.name is not None:
        if len(inputs) > 1:
            raise InputError(
                f"--name is for one file, and there are {len(inputs):,}. See --file-list."
            )
        inputs = [replace(inputs[0], name=request.name)]
    options = ReadOptions(
        resolution=given.resolution,
        format=given.format,
        columns=given.columns,
        barcode_column=given.barcode_column,
        base=given.base,
        input_resolution=given.input_resolution,
        fends=files.fends or found.fends,
        bins=files.bins,
        part=read_part(given.barcode_part, given.barcode_column),
        min_mapq=row_filters.min_mapq,
    )
    options.best_of([given.input_resolution or 1], "By --input-resolution, the input")
    surveyed, bad = survey(executor, inputs, options, checksums=not dry_run or store is not None)
    if surveyed:
        genome, strangers = genomes.resolve_genome(request.genome, surveyed, species)
        bad, shown = bad + strangers, {file.shown for file in strangers}
        surveyed = [file for file in surveyed if file.input.shown not in shown]
    if not surveyed:
        raise refusal(bad, others=False)
    genomes.require_bins(genome, given.resolution)

    row_filters = filters.with_blacklists(row_filters, request.blacklists, Matcher(genome, species))
    filters.require_same(row_filters, store)
    target = Target(
        genome, given.resolution, species, given.triangles, given.drop_out_of_range, row_filters
    )
    units = plan_units(surveyed, bad, given, target, held.origins)
    if not units:
        raise refusal(bad, others=False)
    if selection != Selection(None, None, None) and not any(unit.barcoded for unit in units):
        raise InputError(
            f"{units[0].shown} has no column of barcodes to choose cells by. Name it with "
            "--barcode-column or, to set a limit for quality control, use --min-contacts."
        )
    if given.min_mapq and not any("mapq1" in s.columns for unit in units for s in unit.sources):
        logger.warning("--min-mapq drops nothing here: no file has columns of MAPQ.")
    tables = [*map(read_table, found.percentages), *filter(None, [request.table])]
    parameters = given.model_copy(update={"genome": genome.name})
    paths = {"blacklist": request.blacklists, "barcodes": files.barcodes}
    paths |= {"fends": files.fends, "bins": files.bins}
    unrecorded: Summary = {name: f"{name.upper()}_FILE" for name, path in paths.items() if path}
    unrecorded |= {"name": "NAME"} if request.name else {}
    labels = Labels(tables, units, given.library)
    return Plan(parameters, target, selection, units, labels, bad, unrecorded)


def _damaged(store: Store, units: list[Unit], held: Holdings) -> list[tuple[Unit, list[str]]]:
    """Each input that is stored already, with those of its cells whose `.cool` file is damaged."""
    by_run: dict[str, dict[str, tuple[int, str]]] = {}
    for number, unit in enumerate(units):
        names = held.by_origin.get(unit.origin, []) if unit.barcoded else [unit.name]
        prefix = f"{unit.name}_" if unit.barcoded and not unit.sources[0].named else ""
        mine = [name for name in names if name.startswith(prefix)] or names
        for name in mine:
            if held.origins.get(name) == unit.origin:
                run, row = held.rows[name]
                file = batch_cells(store.read(run)).files[row]
                by_run.setdefault(run.id, {})[file] = number, name
    found: dict[int, list[str]] = {}
    for run_id, cells in by_run.items():
        for file in store.damaged_files(store.resolve(run_id), cells):
            found.setdefault(cells[file][0], []).append(cells[file][1])
    return [(units[number], names) for number, names in sorted(found.items())]


def _add_cells(
    job: Job, plan: Plan, units: list[Unit], held: Holdings
) -> tuple[Run | None, list[BadFile]]:
    from hiczarr.steps.ingest.batch import NothingNewError, OvertakenError, make_batch

    barcoded, bad = any(unit.barcoded for unit in units), list(plan.bad)

    def accept(names: list[str]) -> None:
        if barcoded or bad:  # Only now are the names known.
            plan.labels.join(list(dict.fromkeys([*held.origins, *names])), job.store)

    while units:
        try:
            settings = plan.parameters, plan.target, plan.selection
            return make_batch(job, units, bad, *settings, accept, plan.unrecorded), bad
        except NothingNewError:
            break
        except (OvertakenError, StoreError):
            # A maker of this same run who was overtaken first has removed the folder they shared.
            job.store.refresh()
            held, tried, bad = Holdings.of(job.store), units, list(plan.bad)
            if (units := new_units(tried, held, plan.selection.digest, plan.parameters)) == tried:
                raise
    if bad and not plan.parameters.skip_bad_files:
        raise refusal(bad, others=True)
    accept([])
    return None, bad


def _with_names(
    result: Ingestion, names: list[str], held: Holdings, bad: list[BadFile]
) -> Ingestion:
    replaced = [name for name in names if name in held.origins]
    return replace(result, cells=names, replaced=replaced, skipped=dict(bad))


def with_ledger(result: Ingestion, store: Store, run: Run) -> Ingestion:
    data, everyone = store.read(run), Cells.of(store)
    cells, dropped = batch_cells(data), dropped_rows(data)
    rows = next(batch.rows for batch in everyone.batches if batch.run.id == run.id)
    failures = Counter(filter(None, everyone.failures[rows]))
    return replace(
        result,
        run=run,
        contacts=sum(cells.contacts),
        rows_read=sum(cells.rows_kept) + dropped.total(),
        rows_kept=sum(cells.rows_kept),
        rows_dropped=dict(dropped.most_common()),
        qc_failures=dict(failures.most_common()),
    )
