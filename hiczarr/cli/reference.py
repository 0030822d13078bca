"""`hiczarr reference`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from hiczarr.cli import options
from hiczarr.cli.options import option


def reference(
    store: options.Store,
    inputs: Annotated[
        list[str],
        Argument(
            metavar="BULK_FILE...",
            help="Contact maps and compartment tracks, in any mix: files, folders or globs.",
        ),
    ],
    genome: Annotated[
        str | None,
        option(
            "NAME|FILE", "hg19, mm10, or chromosome sizes. By default, from the files' headers."
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        option("TABLE", "Each file's name and its type. By default, a file's name is its type."),
    ] = None,
    resolution: Annotated[
        str | None, option("SIZE", "The model's bin size. By default, 1Mb. Files may have any.")
    ] = None,
    chromosomes: Annotated[
        str | None,
        option("LIST", "autosomes, all (with X), or names such as 1-19. By default, autosomes."),
    ] = None,
    min_probability: Annotated[
        float | None, option("P", "A less likely type is `unknown`. By default, 0.6.")
    ] = None,
    format: Annotated[
        str | None, option("NAME", "The maps' format, where it cannot be recognised.")
    ] = None,
    input_resolution: Annotated[
        str | None, option("SIZE", "The size of the maps' bins, where nothing records it.")
    ] = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Make a model from bulk Hi-C maps or compartment tracks.

    A map may be in any format that `ingest` reads, raw or balanced. A track may be a bedGraph, a
    BED, a bigWig or cooltools' .vecs.tsv. Files of one type are replicates. `predict` then labels
    single cells with the model.

    Example:

        hiczarr reference lines.zarr GM12878.mcool K562.bw HeLa.bedgraph.gz --genome hg19
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json, say_table
    from hiczarr.genome import format_size, genome_name
    from hiczarr.steps import reference as step

    result = step.reference(**given)
    card, sources = result.card, result.sources
    if json:
        say_json({"run": result.run.id, "types": card.classes} | sources.model_dump())
        return
    say(
        f"Reference {result.run.id}: {len(card.classes)} types from {sources.kinds}, on "
        f"{len(card.chromosomes)} chromosomes of {genome_name(card.genome)} at "
        f"{format_size(card.resolution)}.\n"
    )
    rows = []
    for name, row in zip(card.classes, sources.similarity, strict=True):
        value, nearest = max(
            pair for pair in zip(row, card.classes, strict=True) if pair[1] != name
        )
        files = sources.model_copy(update={"files": [f for f in sources.files if f.type == name]})
        rows.append((name, files.kinds, nearest, f"{value:.2f}"))
    say_table(("type", "from", "most like", "correlation"), rows)
