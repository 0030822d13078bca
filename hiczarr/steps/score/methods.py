"""The methods text of a score, and the options that make it again."""

from hiczarr.genome import format_size, spaced_size
from hiczarr.reporting.citations import SCHICLUSTER
from hiczarr.schema.score import ScoreParameters
from hiczarr.schema.store import Recipe

_DIP_C = "Tan et al. 2018, Science 361:924"
_NAGANO = "Nagano et al. 2017, Nature 547:61"
_TRACKS = {
    "file": "a genomic track",
    "cpg": "CpG density",
    "genes": "log gene density",
    "pooled": "a blend of the first three eigenvectors of the cells' pooled map",
}


def describe(recipe: Recipe) -> str:
    given = ScoreParameters.model_validate(recipe.parameters)
    size, walk = spaced_size(given.resolution), given.imputation
    contacts = f"contacts imputed by the {walk.method} method" if walk else "raw cis contacts"
    if given.kind == "compartments":
        near = f" at least {spaced_size(given.min_distance)} away" if given.min_distance else ""
        return (
            f"Each {size} bin's compartment score (scA/B; {_DIP_C}) was the mean of "
            f"{_TRACKS[given.track_source or 'file']} at the other end of its {contacts} with "
            f"other bins{near}."
        )
    if given.window:
        return (
            f"Insulation was scored as in scHiCluster ({SCHICLUSTER}) from {contacts} in {size} "
            f"bins, with a window of {spaced_size(given.window)} on each side."
        )
    if given.kind == "genes":
        body = "off the diagonal and within one bin of" if walk else "with both ends in"
        return f"Each gene's score was the sum of the {contacts} {body} its {size} bins."
    timing = (
        " The replication score was the share of read ends in the earlier half of the "
        f"{size} bins of a replication timing track, over that half's share of the bins."
    )
    return (
        "Cell-cycle phases were called from the shares of cis contacts 23 kb to 2.1 Mb apart and "
        f"2.1 to 11.9 Mb apart, with the thresholds for mouse embryonic stem cells of {_NAGANO}."
        + timing
        * bool(given.track_source)
    )


def options(recipe: Recipe) -> dict[str, object]:
    given = ScoreParameters.model_validate(recipe.parameters)
    if given.kind == "cycle":
        return {"kind": given.kind, "resolution": None}
    sizes = {name: getattr(given, name) for name in ("resolution", "window", "min_distance")}
    return {
        "kind": given.kind,
        "imputation": given.imputation.method if given.imputation else "none",
        **{name: format_size(size) for name, size in sizes.items() if size},
    }
