"""`hiczarr ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hiczarr.cli import options
from hiczarr.cli.options import option

if TYPE_CHECKING:
    from hiczarr.steps.ingest import Ingestion


def ingest(
    store: options.Store,
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="INPUT...",
            help="Files, folders or globs; - is standard input. Or stores, to merge.",
        ),
    ] = None,
    genome: Annotated[
        str | None,
        option(
            "NAME|FILE",
            "hg19, hg38, mm9, mm10, mm39 and others, or a file of chromosome sizes. "
            "By default the store's, or the one in the files' headers.",
        ),
    ] = None,
    resolution: Annotated[
        str | None,
        option("SIZE", "The finest bins that you will want. By default the store's, or 1Mb."),
    ] = None,
    cells: Annotated[
        Path | None, option("TABLE", "Cells' names and their labels, joined by name.")
    ] = None,
    format: Annotated[
        str | None,
        option("NAME", "The format, where it cannot be recognised. A wrong name lists them."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the first rows are read, and write nothing.")
    ] = False,
    no_qc: Annotated[bool, Option("--no-qc", help="Let every cell pass quality control.")] = False,
    qc: Annotated[str | None, option("default|scann|none", "The rules of quality control.")] = None,
    min_contacts: Annotated[
        int | None, option("N", "The fewest contacts with which a cell passes quality control.")
    ] = None,
    blacklist: Annotated[
        list[Path] | None,
        option(
            "BED|BEDPE",
            "Drop contacts with an end in these regions, or that join these pairs of regions. "
            "May be repeated.",
        ),
    ] = None,
    min_mapq: Annotated[
        int | None, option("N", "The least MAPQ of both ends, where files give it. By default 1.")
    ] = None,
    keep_same_fragment: Annotated[
        bool, Option("--keep-same-fragment", help="Keep pairs within one restriction fragment.")
    ] = False,
    min_distance: Annotated[
        str | None, option("SIZE", "Drop contacts whose ends are closer than this.")
    ] = None,
    drop_duplicates: Annotated[
        bool, Option("--drop-duplicates", help="Count contacts with the same two positions once.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Replace stored cells that have these cells' names.")
    ] = False,
    skip_bad_files: Annotated[
        bool, Option("--skip-bad-files", help="Go on without files that cannot be read.")
    ] = False,
    allow_copies: Annotated[
        bool, Option("--allow-copies", help="Let files with the same contacts be separate cells.")
    ] = False,
    file_list: Annotated[
        Path | None,
        option("FILE", "A path on each line, or a name, a tab and a path.", "--file-list"),
    ] = None,
    name: Annotated[
        str | None, option("TEXT", "The name of the one cell or library, in place of its file's.")
    ] = None,
    name_from: Annotated[
        str | None, option("file|folder|both", "What cells are named after.")
    ] = None,
    library: Annotated[
        str | None,
        option(
            "NAME",
            "Put this before each cell's name. For barcodes, by default the file's name; "
            "'' leaves them bare.",
        ),
    ] = None,
    barcode_column: Annotated[
        str | None,
        option("COLUMN", "The barcodes' column, by name or number; none reads one cell."),
    ] = None,
    barcode_part: Annotated[
        str | None,
        option("N", "The barcode's piece of that column, cut at : and _ and the like; -1 is last."),
    ] = None,
    barcodes: Annotated[Path | None, option("FILE", "The barcodes to keep, one a line.")] = None,
    min_barcode_contacts: Annotated[
        int | None, option("N", "The fewest contacts with which a barcode becomes a cell.")
    ] = None,
    species: Annotated[
        str | None, option("NAME", "The species to keep, from input that mixes two.")
    ] = None,
    min_purity: Annotated[
        float | None, option("SHARE", "The least share of a barcode's rows from that species.")
    ] = None,
    columns: Annotated[
        str | None, option("MAP", "Any other layout, as in chrom1=2,pos1=3,chrom2=4,pos2=5.")
    ] = None,
    base: Annotated[
        int | None, option("0|1", "What positions count from. By default, the format's rule.")
    ] = None,
    input_resolution: Annotated[
        str | None, option("SIZE", "The size of the input's bins, where nothing records it.")
    ] = None,
    triangles: Annotated[
        str,
        option("auto|add|mirrored", "Add both triangles, or drop the lower. auto tests which."),
    ] = "auto",
    fends: Annotated[
        Path | None, option("FILE", "The table of fragment ends for Nagano's adj files.")
    ] = None,
    bins: Annotated[
        Path | None, option("BED", "The numbered bins of HiC-Pro's .matrix files.")
    ] = None,
    drop_out_of_range: Annotated[
        bool,
        Option("--drop-out-of-range", help="Count rows past a chromosome's end, and carry on."),
    ] = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Add cells to a store, from their contact files or from other stores.

    The format is recognised from the content, and every row is either kept or counted with the
    reason why not. A second ingest adds cells, with the filters of the first. The same file again
    changes nothing, or restores its cell if that is damaged.

    Example:
      hiczarr ingest study.zarr contacts/ --genome hg19 --cells cells.tsv
      hiczarr ingest study.zarr droplets.pairs.gz --min-barcode-contacts 1000 --dry-run
    """
    given = options.given(locals())
    from hiczarr.cli.output import say_json
    from hiczarr.steps.ingest import ingest

    result = ingest(**given)
    if json:
        say_json(vars(result) | {"run": result.run and result.run.id})
    elif dry_run:
        _say_previews(result)
    else:
        _say_ledger(result)


def _say_previews(result: "Ingestion") -> None:
    from hiczarr.cli.output import say, say_table
    from hiczarr.genome import format_size
    from hiczarr.text import counted

    for preview in result.previews:
        others = result.formats[preview.reading] - 1
        say(f"{preview.file}{f' and {others:,} more' * bool(others)}: {preview.reading}")
        if preview.rows:
            say_table(list(vars(preview.rows[0])), [list(vars(r).values()) for r in preview.rows])
        say()
    cells = counted(len(result.cells), "new cell") if result.cells else "any new cells"
    size = format_size(result.resolution)
    say(f"Nothing was written. This would add {cells} at {size} ({result.genome} genome).")


def _say_ledger(result: "Ingestion") -> None:
    from hiczarr.cli.output import say
    from hiczarr.cli.qc import say_ledger
    from hiczarr.genome import format_size
    from hiczarr.text import counted, listed

    if result.restored:
        say(f"Restored {counted(len(result.restored), 'damaged cell')}: {listed(result.restored)}.")
    if result.skipped:
        say(f"Skipped {counted(len(result.skipped), 'bad file')}: {listed(result.skipped)}.")
    if result.run is None:
        if not result.restored:
            which = "the other" if result.skipped else "of these"
            say(f"Nothing to add: the store has all {which} cells already.")
        return
    cells = counted(len(result.cells), "cell")
    size = format_size(result.resolution)
    say(f"Added {cells} with {result.contacts:,} contacts, at {size} ({result.genome} genome).")
    if result.replaced:
        say(f"Replaced {counted(len(result.replaced), 'stored cell')}: {listed(result.replaced)}.")
    if result.already_stored:
        say(f"The store had {result.already_stored:,} of the inputs already.")
    say_ledger(result.rows_read, result.rows_kept, result.rows_dropped)
    failed, reasons = sum(result.qc_failures.values()), listed(result.qc_failures, 3)
    passed, fail = len(result.cells) - failed, "fails" if failed == 1 else "fail"
    if 2 * failed > len(result.cells):
        say(
            f"{failed:,} of {cells} {fail} quality control ({reasons}). "
            "`hiczarr qc` changes its rules."
        )
    else:
        rest = f"; {failed:,} {fail} ({reasons})" * bool(failed)
        say(f"{passed:,} of {cells} pass{'es' * (passed == 1)} quality control{rest}.")
