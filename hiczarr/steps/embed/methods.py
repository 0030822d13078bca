"""The methods text of an embedding."""

from hiczarr.schema.embed import IMPORTED, EmbedParameters
from hiczarr.schema.store import Recipe

_EMBEDDINGS = {
    "multiview": "principal component analysis of several depth-normalised views of their contacts",
    "pca": "principal component analysis of each chromosome and then of the joined scores",
    "kpca": "kernel principal component analysis",
    "raw-pca": "two-stage principal component analysis of the logarithm of their raw counts",
    "decay": "principal component analysis of each chromosome's contacts by distance",
    "hicrep-mds": "multidimensional scaling of HiCRep's stratum-adjusted correlation",
}


def describe(recipe: Recipe) -> str:
    given = EmbedParameters.model_validate(recipe.parameters)
    if given.method == IMPORTED:
        return "An embedding made outside hiczarr was imported by cell name."
    how = _EMBEDDINGS.get(given.method, f"the {given.method} method")
    if given.share == 1:
        how = "principal component analysis"
    kernel = f" with a {given.kernel} kernel" if given.kernel else ""
    solver = f", approximated from {given.landmarks:,} landmark cells" if given.landmarks else ""
    return f"Cells were embedded in up to {given.components} components by {how}{kernel}{solver}."
