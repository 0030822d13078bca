"""`hiczarr score`."""

from pathlib import Path
from typing import Annotated

from hiczarr.cli import options
from hiczarr.cli.options import option


def score(
    store: options.Store,
    kind: Annotated[str, option("KIND", "compartments, insulation, genes or cycle.", "--kind")],
    track: Annotated[
        Path | None,
        option(
            "FILE",
            "A bedGraph, BED or bigWig file. For compartments it is high in A, or is a FASTA file "
            "for its CpG density; by default, the density of --genes or else the pooled map. For "
            "the cycle it is high where replication is early.",
        ),
    ] = None,
    genes: Annotated[Path | None, option("FILE", "The genes, as GTF, GFF3 or BED.")] = None,
    resolution: options.Resolution = None,
    imputation: Annotated[
        str | None,
        option(
            "METHOD",
            "Score cells imputed by this method or like this run, without storing them. By "
            "default, gaussian for insulation and none otherwise.",
        ),
    ] = None,
    window: Annotated[
        str | None, option("SIZE", "For insulation, how far to look each way. By default, 10 bins.")
    ] = None,
    min_distance: Annotated[
        str | None,
        option("SIZE", "For compartments, leave out nearer contacts. By default, one bin."),
    ] = None,
    out: Annotated[
        Path | None, option("FILE", "Write an .h5ad file or, for the cycle, a table.")
    ] = None,
    overwrite: options.Overwrite = False,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Score each cell's compartments, insulation, genes or stage in the cell cycle.

    The first three give a number for every bin or gene, which scanpy reads from --out and which
    `classify` and `cluster` take as --embedding. The cycle gives columns of the cell table.

    Examples:

        hiczarr score study.zarr --kind compartments --track cpg.bedgraph.gz --out ab.h5ad
        hiczarr score study.zarr --kind genes --genes gencode.gtf.gz --out genes.h5ad
        hiczarr score study.zarr --kind cycle --out cycle.tsv
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json, say_table
    from hiczarr.genome import spaced_size
    from hiczarr.steps import score as step
    from hiczarr.text import counted

    result = step.score(**given)
    scores = result if isinstance(result, step.Scores) else result.scores
    phases = {} if isinstance(result, step.Scores) else {"phases": result.counts}
    if json:
        facts = {"run": scores.run.id, "cells": len(scores), "features": scores.width}
        say_json({**facts, **phases, "parameters": scores.parameters})
    elif phases:
        say(f"Score {scores.run.id}: the cell cycle of {counted(len(scores), 'cell')}.")
        say_table(["phase", "cells"], phases["phases"].items())
    else:
        features = counted(scores.width, "gene" if kind == "genes" else "bin")
        say(
            f"Score {scores.run.id}: {counted(len(scores), 'cell')} by {features} ({kind}, at "
            f"{spaced_size(scores.parameters.resolution)})."
        )
