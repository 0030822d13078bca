"""Contacts in: files of any known format become one `.cool` file for each cell."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hiczarr.dataset.table import read_table
from hiczarr.errors import InputError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.contacts.layouts import format_named
from hiczarr.genome import parse_size
from hiczarr.schema.cells import Preset, RuleChange
from hiczarr.schema.ingest import IngestParameters, NameFrom, Triangles
from hiczarr.steps.ingest.flow import Request, SideFiles, run_ingest
from hiczarr.steps.ingest.genomes import resolve_resolution, stated_genome
from hiczarr.steps.ingest.result import Ingestion
from hiczarr.store.addresses import is_store
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


File = str | os.PathLike[str]


def ingest(
    store: Where,
    inputs: File | Iterable[File] = (),
    *,
    genome: File | None = None,
    resolution: int | str | None = None,
    cells: File | DataFrame | None = None,
    format: str | None = None,
    dry_run: bool = False,
    no_qc: bool = False,
    qc: Preset | None = None,
    min_contacts: int | None = None,
    blacklist: File | Iterable[File] | None = None,
    min_mapq: int | None = None,
    keep_same_fragment: bool = False,
    min_distance: int | str | None = None,
    drop_duplicates: bool = False,
    replace: bool = False,
    skip_bad_files: bool = False,
    allow_copies: bool = False,
    file_list: File | None = None,
    name: str | None = None,
    name_from: NameFrom | None = None,
    library: str | None = None,
    barcode_column: str | int | None = None,
    barcode_part: str | int | None = None,
    barcodes: File | None = None,
    min_barcode_contacts: int | None = None,
    species: str | None = None,
    min_purity: float | None = None,
    columns: str | None = None,
    base: Literal[0, 1] | None = None,
    input_resolution: int | str | None = None,
    triangles: Triangles = "auto",
    fends: File | None = None,
    bins: File | None = None,
    drop_out_of_range: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Ingestion:
    """Add cells to a store, making the store if need be, and account for every row.

    A file that the store has already changes nothing, unless its cell is damaged: that is restored.
    After a failure the store is as it was. The filters of a store's first ingest, from `blacklist`
    to `drop_duplicates`, apply to every later one.

    Args:
        store: The store's path or URL.
        inputs: Files, folders or globs; `-` is standard input. Or other stores, to merge them.
        genome: An assembly such as `hg19`, or a file of chromosome sizes. By default the
            store's, or else the one in the files' headers.
        resolution: The size of a bin. By default the store's, or else 1 Mb.
        cells: A table of cells' names and their labels, joined by name.
        format: The files' format, where it cannot be recognised.
        dry_run: Show how the first rows would be read, and write nothing.
        no_qc: Let every cell pass quality control.
        qc: The rules to start from: `default`, `scann` or `none`.
        min_contacts: The fewest contacts with which a cell passes quality control.
        blacklist: One or more files. A BED file drops contacts with an end in one of its regions,
            and a BEDPE file those that join one of its pairs of regions.
        min_mapq: The least MAPQ of both ends, where a file gives it. By default 1.
        keep_same_fragment: Keep pairs within one restriction fragment.
        min_distance: Drop contacts within a chromosome whose ends are closer than this.
        drop_duplicates: Count contacts of a cell that have the same two positions once.
        replace: Let these files take the place of stored cells with the same names.
        skip_bad_files: Go on without files that cannot be read, and record them.
        allow_copies: Let files with the same contacts be separate cells.
        file_list: A file with a path on each line, or a cell's name, a tab and a path.
        name: The name of the one cell or library, in place of its file's.
        name_from: Name cells after their `file`, its `folder`, or `both`.
        library: What stands before each cell's name. For barcodes, by default the file's name;
            an empty one leaves them bare.
        barcode_column: The barcodes' column, by name or number from 1; several, as in `12,13`;
            or `none`, to read the file as one cell.
        barcode_part: The piece of that column that is the barcode, when it is cut at punctuation
            such as `:` and `_`. Pieces count from 1, or from -1 at the end.
        barcodes: A file that lists the barcodes to keep.
        min_barcode_contacts: The fewest contacts with which a barcode becomes a cell.
        species: The species to keep, from input that mixes two.
        min_purity: The least share of a barcode's rows that must be of that species.
        columns: A map of any other layout, as in `chrom1=2,pos1=3,chrom2=4,pos2=5,count=6`.
        base: Whether positions count from 0 or 1, in place of the format's own rule.
        input_resolution: The size of the input's bins, where nothing records it.
        triangles: `add` both triangles, or drop the lower as `mirrored`. `auto` drops it only
            where it equals the upper exactly.
        fends: The table of fragment ends that Nagano's `adj` files refer to.
        bins: The BED file that numbers the bins of HiC-Pro's `.matrix` files.
        drop_out_of_range: Drop and count rows past a chromosome's end, rather than stop.
        dask_scheduler: Where tasks run. Workers must see the files under the same paths.
        memory: The memory to stay within.
        workers: How many cores to use.
    """
    if no_qc and (qc not in (None, "none") or min_contacts is not None):
        raise InputError("--no-qc passes every cell, so it cannot go with --qc or --min-contacts.")
    existing = Store.open(store) if Store.exists(store) else None
    stated = stated_genome(None if genome is None else os.fspath(genome), existing)
    request = Request(
        inputs=_listed(inputs),
        parameters=IngestParameters.given(
            genome=stated.name if stated else "",
            resolution=resolve_resolution(resolution, existing),
            format=format and format_named(format),
            columns=columns,
            base=base,
            input_resolution=None if input_resolution is None else parse_size(input_resolution),
            triangles=triangles,
            species=species,
            drop_out_of_range=drop_out_of_range,
            barcode_column=None if barcode_column is None else str(barcode_column),
            min_barcode_contacts=min_barcode_contacts,
            min_purity=min_purity,
            library=library,
            name_from=name_from,
            barcode_part=None if barcode_part is None else str(barcode_part),
            min_mapq=min_mapq,
            keep_same_fragment=keep_same_fragment,
            min_distance=_distance(min_distance),
            drop_duplicates=drop_duplicates,
            allow_copies=allow_copies,
            skip_bad_files=skip_bad_files,
            replace=replace,
        ),
        genome=stated,
        table=None if cells is None else read_table(cells),
        rules=RuleChange.given(preset="none" if no_qc else qc, min_contacts=min_contacts),
        name=name,
        files=SideFiles(*map(_path, (file_list, barcodes, fends, bins, genome, cells))),
        blacklists=list(filter(None, map(_path, _listed(blacklist or ())))),
    )
    if any(map(is_store, request.inputs)):
        from hiczarr.steps.ingest.merging import merge

        start = partial(Job.start, dask_scheduler=dask_scheduler, memory=memory, workers=workers)
        size = None if resolution is None else request.parameters.resolution
        return merge(store, existing, request, size, start, dry_run)
    return run_ingest(store, existing, request, dask_scheduler, memory, workers, dry_run)


def _listed(files: File | Iterable[File]) -> list[str]:
    return [os.fspath(x) for x in ([files] if isinstance(files, str | os.PathLike) else files)]


def _distance(given: int | str | None) -> int | None:
    return None if given is None else 0 if given in (0, "0") else parse_size(given)


def _path(given: object) -> Path | None:
    return Path(given).expanduser().absolute() if isinstance(given, str | os.PathLike) else None
