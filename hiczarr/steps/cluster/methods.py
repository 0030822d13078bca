"""The methods text of a clustering."""

from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.methods import CLUSTERINGS
from hiczarr.schema.store import Recipe
from hiczarr.text import listed


def describe(recipe: Recipe) -> str:
    given = ClusterParameters.model_validate(recipe.parameters)
    columns = listed(map(repr, given.batch))
    corrected = f" after correcting the embedding for {columns} with Harmony" * bool(columns)
    count = (
        "the number of clusters was the highest at which every two had a significant gap in "
        "density along their discriminant axis"
    )
    if given.clusters:
        count = f"the number of clusters was set to {given.clusters}"
    elif given.leiden_resolution:
        count = f"the resolution was {given.leiden_resolution:g}"
    elif given.max_overlap is not None:
        count = "the number of clusters was chosen without labels, from how far they overlap"
    return f"Cells were clustered by {CLUSTERINGS[given.method].text}{corrected}; {count}."
