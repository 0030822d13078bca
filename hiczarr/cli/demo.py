"""`hiczarr demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiczarr.cli import options


def demo(
    directory: Annotated[
        Path, Argument(metavar="[DIR]", help="A new or empty folder for the demo's files.")
    ] = Path("hiczarr-demo"),
    model: Annotated[
        str | None, Option(metavar="NAME", help="The classifier, as in `hiczarr classify`.")
    ] = None,
    dask_scheduler: options.Scheduler = None,
) -> None:
    """Run the whole job on simulated cells, offline.

    Example:

        hiczarr demo
    """
    from hiczarr.cli.classify import say_classification
    from hiczarr.cli.output import say
    from hiczarr.steps.demo import demo as run

    result = run(directory, model=model, dask_scheduler=dask_scheduler)
    say_classification(result.classification)
    say(f"\nOf the {result.hidden} cells with no label, {result.recovered} got their true type.")
    say("These cells are simulated: the scores say nothing about accuracy on real cells.\n")
    say(f"Store        {result.store}")
    say(f"Predictions  {result.predictions}")
    say(f"Report       {result.report}")
