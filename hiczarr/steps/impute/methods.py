"""The methods text of an imputation."""

from hiczarr.reporting.citations import BANDNORM, SCHICLUSTER, SCHICSTACKL
from hiczarr.reporting.content import bins_and_distance
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe


def describe(recipe: Recipe) -> str:
    given = ImputeParameters.model_validate(recipe.parameters)
    scope = f"Cis contact matrices{bins_and_distance(given.resolution, given.max_distance)}"
    if given.method == "none":
        return f"{scope} were used without imputation."
    if given.method == "bandnorm":
        return f"{scope} were normalised along each diagonal with BandNorm ({BANDNORM})."
    side = 2 * (given.pad or 0) + 1
    smoothing, source = {
        "schicluster": (f"a {side} × {side} mean filter", f"scHiCluster ({SCHICLUSTER})"),
        "gaussian": (f"a Gaussian filter (σ = {given.sigma})", f"scHiCluster ({SCHICLUSTER})"),
        "schicstackl": ("averaging each bin with its neighbours", f"scHiCStackL ({SCHICSTACKL})"),
    }[given.method]
    return (
        f"{scope} were imputed as in {source}, by {smoothing} and a random walk with restart "
        f"probability {given.restart:g}, and binarized by keeping the highest "
        f"{100 - (given.percentile or 0):g}% of each matrix."
    )
