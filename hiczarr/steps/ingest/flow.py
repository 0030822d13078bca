"""One ingest from start to end. All that can be checked is checked before the store is touched."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hiczarr.dataset.quality import dropped_rows, record_rules
from hiczarr.dataset.table import read_table
from hiczarr.errors import HiczarrError, InputError, StoreError
from hiczarr.execution.executor import Executor
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.contacts.blacklist import read_blacklist
from hiczarr.formats.contacts.fends import FendSource
from hiczarr.formats.contacts.matching import Matcher
from hiczarr.formats.contacts.options import ReadOptions, Target
from hiczarr.formats.contacts.paths import Input, find_inputs
from hiczarr.genome import Genome
from hiczarr.schema.cells import RuleChange
from hiczarr.schema.ingest import BatchCells, IngestParameters
from hiczarr.schema.store import Run, digest_of
from hiczarr.steps.ingest import genomes
from hiczarr.steps.ingest.labels import Labels
from hiczarr.steps.ingest.plan import Holdings, Unit, new_units, plan_units, readings
from hiczarr.steps.ingest.result import Ingestion
from hiczarr.steps.ingest.selection import Selection
from hiczarr.steps.ingest.survey import checksum, survey
from hiczarr.store.store import Store
from hiczarr.text import counted

logger = logging.getLogger(__name__)


class SideFiles(NamedTuple):
    """The files that options name. In a folder of contacts they are passed over."""

    listing: Path | None
    barcodes: Path | None
    blacklist: Path | None
    fends: Path | None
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


@dataclass(frozen=True)
class Plan:
    parameters: IngestParameters
    target: Target
    selection: Selection
    units: list[Unit]
    labels: Labels


def run_ingest(
    where: Where,
    store: Store | None,
    request: Request,
    scheduler: Scheduler,
    memory: Memory,
    workers: Workers,
    dry_run: bool,
) -> Ingestion:
    with tempfile.TemporaryDirectory(prefix="hiczarr-") as scratch:
        # Checksums are taken here, whatever the scheduler, before there is a store to probe.
        with Executor("threads", memory, probe=lambda: None, workers=workers) as local:
            plan = _plan(request, Path(scratch), local, checksums=not dry_run or store is not None)
        target, held = plan.target, Holdings.of(store)
        units = new_units(plan.units, held, plan.selection.digest)
        formats = dict(readings(plan.units).most_common())
        stored = len(plan.units) - len(units)
        result = Ingestion(None, target.genome.name, target.resolution, formats, stored)
        if not any(unit.barcoded for unit in units):
            plan.labels.join([*held.origins, *(unit.name for unit in units)])
        if dry_run:
            from hiczarr.steps.ingest.preview import preview

            names = [unit.name for unit in units if not unit.barcoded]
            return replace(
                result, cells=names, previews=preview(plan.units, target, plan.parameters)
            )

        for reading, count in formats.items() if units else ():
            logger.info("Format of %s: %s.", counted(count, "file"), reading)
        opened = store or Store.create(where, target.genome, target.resolution)
        try:
            with Job.start(opened, scheduler, memory, workers=workers) as job:
                run = _add_cells(job, plan, units, held) if units else None
                plan.labels.record(job)
                record_rules(job, request.rules)
        except BaseException:
            if store is None:
                with suppress(HiczarrError):
                    opened.remove_if_unused()
            raise
    return _with_ledger(result, opened, run) if run else result


def _plan(request: Request, scratch: Path, executor: Executor, *, checksums: bool) -> Plan:
    given, files = request.parameters, request.files
    species = genomes.resolve_species(given.species, request.genome)
    if request.genome:
        genomes.require_bins(request.genome, given.resolution)
    selection = Selection.of(files.barcodes, given)
    found = find_inputs(request.inputs, files.listing, list(filter(None, files)), scratch)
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
    )
    options.best_of([given.input_resolution or 1], "By --input-resolution, the input")
    surveyed = survey(executor, inputs, options, checksums=checksums)
    genome = genomes.resolve_genome(request.genome, surveyed, species)
    genomes.require_bins(genome, given.resolution)

    target = Target(genome, given.resolution, species, given.triangles, given.drop_out_of_range)
    filters = f", triangles {given.triangles}" * (given.triangles != "auto")
    if files.blacklist:
        edges = read_blacklist(files.blacklist, Matcher(genome, species))
        target = replace(target, blacklist=edges)
        filters += f", blacklist {digest_of(edges.tolist())}"
    if options.fends and any(isinstance(file.sources[0], FendSource) for file in surveyed):
        filters += f", fends {checksum(Input(options.fends, ''))[1][:16]}"
    units = plan_units(surveyed, given, filters)
    if selection != Selection(None, None, None) and not any(unit.barcoded for unit in units):
        raise InputError(
            f"{units[0].shown} has no column of barcodes to choose cells by. Name it with "
            "--barcode-column or, to set a limit for quality control, use --min-contacts."
        )
    tables = [*map(read_table, found.percentages), *filter(None, [request.table])]
    parameters = given.model_copy(update={"genome": genome.name})
    return Plan(parameters, target, selection, units, Labels(tables, units, given.library))


def _add_cells(job: Job, plan: Plan, units: list[Unit], held: Holdings) -> Run | None:
    from hiczarr.steps.ingest.batch import NothingNewError, OvertakenError, make_batch

    barcoded = any(unit.barcoded for unit in units)

    def accept(names: list[str]) -> None:
        if barcoded:  # Only now are the names known.
            plan.labels.join([*held.origins, *names])

    while units:
        try:
            return make_batch(job, units, plan.parameters, plan.target, plan.selection, accept)
        except NothingNewError:
            break
        except (OvertakenError, StoreError):
            # A maker of this same run who was overtaken first has removed the folder they shared.
            job.store.refresh()
            held, tried = Holdings.of(job.store), units
            if (units := new_units(tried, held, plan.selection.digest)) == tried:
                raise
    accept([])
    return None


def _with_ledger(result: Ingestion, store: Store, run: Run) -> Ingestion:
    data = store.read(run)
    cells, dropped = data.document(BatchCells), dropped_rows(data)
    return replace(
        result,
        run=run,
        cells=cells.names,
        contacts=sum(cells.contacts),
        rows_read=sum(cells.rows_kept) + dropped.total(),
        rows_kept=sum(cells.rows_kept),
        rows_dropped=dict(dropped.most_common()),
    )
