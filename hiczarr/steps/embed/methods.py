"""The methods text of an embedding."""

from hiczarr.schema.embed import IMPORTED, METHODS, EmbedParameters
from hiczarr.schema.store import Recipe


def describe(recipe: Recipe) -> str:
    given = EmbedParameters.model_validate(recipe.parameters)
    if given.method == IMPORTED:
        return "An embedding made outside hiczarr was imported by cell name."
    how = METHODS[given.method].text
    if given.share == 1:
        how = "principal component analysis"
    kernel = f" with a {given.kernel} kernel" if given.kernel else ""
    solver = f", approximated from {given.landmarks:,} landmark cells" if given.landmarks else ""
    return f"Cells were embedded in up to {given.components} components by {how}{kernel}{solver}."
