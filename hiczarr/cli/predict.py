"""`hiczarr predict`."""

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
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Label new cells with another store's model.

    Each cell is judged alone. One that is empty, too shallow, short of chromosomes, unlike every
    known type or uncertain is `unknown`, with that reason. Finer bins are coarsened to the model's.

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
        say_json({"run": result.run.id, "reference": cited} | result.tally.model_dump())
        return
    say(
        f"Prediction {result.run.id}: {counted(result.tally.cells, 'cell')}, by model "
        f"{source.run} ({source.parameters.model.name})."
    )
    say(
        f"It learnt {source.parameters.label!r} from {card.training_cells:,} cells of "
        f"{card.genome.name} at {format_size(card.resolution)}, and types cells of "
        f"{counted(card.calibration.min_depth, 'cis contact')} or more.\n"
    )
    say_tally(result.tally)


def say_tally(tally: "Tally") -> None:
    from hiczarr.cli.output import say_table

    counts = [*tally.types.items(), *((f"unknown: {why}", n) for why, n in tally.unknown.items())]
    say_table(
        ("predicted", "cells", "share"),
        [(name, count, f"{count / tally.cells:.1%}") for name, count in counts],
    )
