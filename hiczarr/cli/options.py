"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()`, for its Python twin, which has the same names and defaults."""
    return {k: v for k, v in arguments.items() if k != "json" and v not in (None, [])}


Store = Annotated[
    str,
    Argument(metavar="STORE", help="A folder or s3:// URL; to read, also a .zip or http(s)://."),
]
Scheduler = Annotated[
    str | None,
    Option(
        "--dask-scheduler",
        metavar="WHERE",
        help="threads, processes, sync, local, a scheduler's address or a scheduler file. "
        "By default, the fastest that opens no port.",
    ),
]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="The memory to stay within, as in 8GB. By default, all allowed."),
]
Workers = Annotated[
    int | None, Option(metavar="N", help="How many cores to use. By default, all allowed.")
]
Device = Annotated[str, Option(metavar="cpu|gpu", help="Where large solves and products run.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, for programs.")]
Out = Annotated[Path | None, Option(metavar="TSV", help="Write a row for every cell to this file.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the output even if it is not this command's own.")
]
Where = Annotated[
    list[str] | None,
    option(
        "CONDITION",
        "Only these cells, as in donor=21yr, label=Astro,ODC, 'contacts>=5000', "
        "or a file of names. Repeated, all must hold.",
    ),
]
Chromosomes = Annotated[
    str | None,
    option(
        "LIST",
        "autosomes, all (with X), or names such as chr1,chr2 or 1-19. By default autosomes, "
        "or all for the papers' methods.",
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The seed of all that is random.")]
Resolution = Annotated[
    str | None,
    Option(metavar="SIZE", help="Coarsen to this bin size, as in 1Mb. By default, the store's."),
]
MaxDistance = Annotated[
    str | None, Option(metavar="SIZE", help="Keep only pixels this near the diagonal, as in 10Mb.")
]
Imputation = Annotated[
    str | None, Option(metavar="RUN", help="Use this imputation, named by id or tag.")
]
Embedding = Annotated[
    str | None, Option(metavar="RUN", help="Use this embedding, named by id or tag.")
]
Label = Annotated[str, option("COLUMN", "The column of the cell table that holds the types.")]
Folds = Annotated[int | None, option("N", "Stratified folds. By default, 5.")]
FoldsFrom = Annotated[str | None, option("COLUMN", "Hold out each value of this column in turn.")]
EmbedTogether = Annotated[
    bool, Option("--embed-together", help="Embed held-out cells with the rest, as the papers do.")
]
Confidence = Annotated[float | None, option("LEVEL", "Of the intervals. By default, 0.99.")]
