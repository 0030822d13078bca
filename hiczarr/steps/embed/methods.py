"""The methods text of an embedding."""

from hiczarr.genome import ALL_CHROMOSOMES, AUTOSOMES
from hiczarr.schema.embed import EXACT_CELLS, IMPORTED, METHODS, EmbedParameters
from hiczarr.schema.store import Recipe, Summary


def describe(recipe: Recipe, summary: Summary | None = None) -> str:
    given = EmbedParameters.model_validate(recipe.parameters)
    if given.method == IMPORTED:
        return "An embedding made outside hiczarr was imported by cell name."
    how = METHODS[given.method].text
    if given.method == "pca" and not given.staged:
        how = "principal component analysis"
    how += f" with a {given.kernel} kernel" if given.kernel else ""
    if given.chromosomes not in (None, ALL_CHROMOSOMES):
        listed = str(given.chromosomes).replace(",", ", ")
        how += f", on {'the autosomes' if given.chromosomes == AUTOSOMES else listed}"
    fitted = (summary or {}).get("fitted")
    solved = how_solved(given, fitted if isinstance(fitted, int) else 0)
    return f"Cells were embedded in up to {given.components} components by {how}{solved}."


def how_solved(given: EmbedParameters, fitted: int) -> str:
    """A clause on any approximation. `fitted` is the number that the run recorded."""
    landmarks = f"{given.landmarks or EXACT_CELLS:,}"
    if given.solver == "streamed" and given.method == "multiview":
        return (
            f", fitted to all cells by subspace iteration from a sample of {landmarks}, with "
            "further components for rare types"
        )
    if given.solver in ("streamed", "landmark"):
        return f", fitted to all cells by the Nyström method with {landmarks} landmark cells"
    if given.solver == "truncated":
        return ", with the first stage approximated by a Krylov method (block Lanczos)"
    # The first release took a sample of many cells, yet recorded them all as fitted.
    if given.solver is None and (given.landmarks or fitted > EXACT_CELLS):
        return f", fitted to a sample of up to {landmarks} cells, the rest being projected"
    return ""
