"""`hiczarr simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiczarr.cli import options


def simulate(
    directory: Annotated[Path, Argument(metavar="DIR", help="The folder to write the files to.")],
    cells: Annotated[int, Option(metavar="N", help="How many cells.")] = 150,
    contacts: Annotated[int, Option(metavar="N", help="A cell's median contacts.")] = 5000,
    types: Annotated[int, Option(metavar="N", help="How many cell types.")] = 3,
    unlabelled: Annotated[
        float, Option(metavar="SHARE", help="The share of cells left without a label.")
    ] = 0.0,
    depth_spread: Annotated[
        float, Option(metavar="SD", help="The standard deviation of a cell's log depth.")
    ] = 0.5,
    seed: options.Seed = 0,
) -> None:
    """Write simulated read pairs and their cell table.

    Types differ in compartments, copy number, distance decay and a few planted contacts. Another
    seed gives new cells of the same types.

    Example:

        hiczarr simulate practice --cells 300 --unlabelled 0.2
    """
    given = options.given(locals())
    from shlex import join

    from hiczarr.cli.output import say
    from hiczarr.steps.simulate import simulate as run

    made = run(**given)
    ingest = [directory / "study.zarr", made.contacts, "--genome", made.genome]
    say(f"Wrote {len(made.truth):,} simulated cells to {directory}. To read them in:")
    say(f"  hiczarr ingest {join(map(str, [*ingest, '--cells', made.cells]))}")
