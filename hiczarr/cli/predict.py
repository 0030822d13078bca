"""`hiczarr predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options

if TYPE_CHECKING:
    from hiczarr.schema.evaluation import Tally


def predict(
    store: options.Store,
    reference: Annotated[
        str,
        Option(
            metavar="STORE[@TAG]",
            help="The store that holds the model: a folder, .zip or URL. It is only read. "
            "Without a tag or run id, its newest model is used.",
        ),
    ],
    out: options.Out = None,
    min_probability: Annotated[
        float | None,
        Option(metavar="P", help="A less likely type is `unknown`. By default, the model's limit."),
    ] = None,
    chain: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A liftOver chain between the cells' assembly and the model's, either way.",
        ),
    ] = None,
    cell_by_cell: Annotated[
        bool,
        Option("--cell-by-cell", help="Judge each cell alone, whatever else is in the store."),
    ] = False,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Label new cells with another store's model.

    The model comes from `classify` or `reference`. A cell that is empty, too shallow, short of
    chromosomes, unlike every known type or uncertain is `unknown`, with that reason. Finer bins
    are coarsened to the model's.

    Example:

        hiczarr predict new.zarr --reference atlas.zarr@v1 --out labels.tsv
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json
    from hiczarr.genome import format_size
    from hiczarr.steps import predict as step
    from hiczarr.text import counted

    result = step.predict(**given)
    source, card = result.reference, result.card
    if json:
        cited = source.model_dump(include={"location", "tag", "run"})
        remarks = {"difference": result.difference, "notes": result.notes}
        say_json({"run": result.run.id, "reference": cited} | result.tally.model_dump() | remarks)
        return
    say(
        f"Prediction {result.run.id}: {counted(result.tally.cells, 'cell')}, by model "
        f"{source.run} ({source.kind})."
    )
    say(
        f"It learnt {source.learnt} of {card.genome.name} at {format_size(card.resolution)}, and "
        f"types cells of {counted(card.calibration.min_depth, 'cis contact')} or more."
    )
    for sentence in filter(None, [result.difference, *result.notes]):
        say(sentence)
    if result.run.recipe.parameters.get("pooled"):
        say("The cells were judged together as well as alone; --cell-by-cell judges each alone.")
    say()
    say_tally(result.tally)


def say_tally(tally: "Tally") -> None:
    from hiczarr.cli.output import say_table

    counts = [*tally.types.items(), *((f"unknown: {why}", n) for why, n in tally.unknown.items())]
    say_table(
        ("predicted", "cells", "share"),
        [(name, count, f"{count / tally.cells:.1%}") for name, count in counts],
    )
