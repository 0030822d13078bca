"""`hiczarr embed`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.schema.methods import EMBEDDINGS, choices


def embed(
    store: options.Store,
    method: Annotated[str | None, Option(metavar="NAME", help=f"{choices(EMBEDDINGS)}.")] = None,
    components: Annotated[
        int | None, Option(metavar="N", help="How many numbers a cell gets. By default, 50.")
    ] = None,
    imputation: options.Imputation = None,
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    chromosomes: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="autosomes, all (with X), or names such as chr1,chr2 or 1-19. By default, "
            "autosomes for multiview and all for the other methods.",
        ),
    ] = None,
    kernel: Annotated[
        str | None,
        Option(
            metavar="NAME", help="kpca: sigmoid (the default), linear, rbf, cosine, polynomial."
        ),
    ] = None,
    gamma: Annotated[
        float | None, Option(metavar="X", help="The kernel's scale. By default, 1 / features.")
    ] = None,
    coef0: Annotated[
        float | None,
        Option(metavar="X", help="The constant of a sigmoid or polynomial kernel. By default, 1."),
    ] = None,
    degree: Annotated[
        int | None, Option(metavar="N", help="The degree of a polynomial kernel. By default, 3.")
    ] = None,
    share: Annotated[
        float | None,
        Option(
            metavar="X",
            help="pca: the share of each chromosome's components that the first stage keeps. "
            "By default 0.2, or 1 (plain PCA) for the bandnorm and none imputations.",
        ),
    ] = None,
    solver: Annotated[
        str | None,
        Option(metavar="NAME", help="exact, truncated or landmark. By default, by the cell count."),
    ] = None,
    landmarks: Annotated[
        int | None,
        Option(metavar="N", help="Fit on a sample of N cells. By default, only past 4,096 cells."),
    ] = None,
    pad: Annotated[
        int | None,
        Option(metavar="N", help="hicrep-mds: how far its mean filter reaches. By default, 1 bin."),
    ] = None,
    seed: options.Seed = 0,
    scores: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="Import an embedding made elsewhere: a column of cell names, then numbers.",
        ),
    ] = None,
    out: options.Out = None,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Reduce each cell to a few numbers.

    Cells that pass quality control are fitted, and all are placed. The imputation that the
    method needs is made first, unless the store has it.

    Example: hiczarr embed study.zarr --method kpca --kernel linear --out scores.tsv
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json
    from hiczarr.steps import embed as step

    embedding = step.embed(**given)
    run, parameters = embedding.run, embedding.parameters
    if json:
        say_json({"run": run.id, **run.summary, "parameters": parameters})
        return
    solved = f", {parameters.solver} solver" if parameters.solver else ""
    say(
        f"Embedding {run.id}: {run.summary['cells']:,} cells in {run.summary['components']} "
        f"components ({parameters.method}{solved})."
    )
