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
            "autosomes for multiview and for scores, and all for the papers' methods.",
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
        Option(
            metavar="NAME",
            help="exact, truncated, streamed or landmark. By default, by the number of cells.",
        ),
    ] = None,
    landmarks: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Fit only a sample of N cells; or, with the streamed solver, start from N.",
        ),
    ] = None,
    pad: Annotated[
        int | None,
        Option(metavar="N", help="hicrep-mds: how far its mean filter reaches. By default, 1 bin."),
    ] = None,
    seed: options.Seed = 0,
    from_score: Annotated[
        str | None,
        Option(metavar="RUN", help="Embed this run of `score`, and not the newest of its kind."),
    ] = None,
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

    Cells that pass quality control are fitted, and every cell gets scores. The imputation or
    scores that the method needs are made first, unless the store has them.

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
    if (fitted := int(embedding.fitted.sum())) != run.summary["cells"]:
        solved += f", fitted to {fitted:,} of them"
    say(
        f"Embedding {run.id}: {run.summary['cells']:,} cells in {run.summary['components']} "
        f"components ({parameters.method}{solved})."
    )
