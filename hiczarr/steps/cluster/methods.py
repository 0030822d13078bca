"""The methods text of a clustering."""

from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.store import Recipe
from hiczarr.text import listed

_CLUSTERINGS = {
    "leiden": "the Leiden algorithm on a nearest-neighbour graph",
    "kmeans": "k-means++",
    "spectral": "spectral clustering",
    "gmm": "a Gaussian mixture",
    "hierarchical": "hierarchical clustering",
}


def describe(recipe: Recipe) -> str:
    given = ClusterParameters.model_validate(recipe.parameters)
    columns = listed(map(repr, given.batch))
    corrected = f" after correcting the embedding for {columns} with Harmony" * bool(columns)
    count = "the number of clusters was chosen without labels, from how far they overlap"
    if given.clusters:
        count = f"the number of clusters was set to {given.clusters}"
    elif given.leiden_resolution:
        count = f"the resolution was {given.leiden_resolution:g}"
    return f"Cells were clustered by {_CLUSTERINGS[given.method]}{corrected}; {count}."
