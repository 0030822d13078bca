"""The methods text of a bulk reference, and the options that make it again."""

from typing import Any

from hiczarr.genome import spaced_size
from hiczarr.schema.reference import ReferenceParameters
from hiczarr.schema.store import Recipe
from hiczarr.text import counted

PATTERNS = (
    "Each type's pattern was the product of its standardised compartment values at a pixel's two "
    "ends, or its smoothed log ratio of observed to expected contacts, with the effects of "
    "distance and of each bin's coverage projected out."
)
SCORING = (
    "A cell's cis contacts were scored against every pattern, and the noise of its scores was "
    "estimated from their scatter among its chromosomes."
)
POOLING = (
    "A mixture model then found groups among the cells' scores. A group was named if one type's "
    "share of it, by non-negative least squares, clearly led the others'. Each named type's "
    "coverage was learnt from its surest cells, out of fold, and added to the odds."
)


def describe(recipe: Recipe) -> str:
    given, files = ReferenceParameters.model_validate(recipe.parameters), _files(recipe)
    return (
        f"A reference of {len({kind for _, kind in files})} cell types was made from "
        f"{counted(len(files), 'bulk file')}, in bins of {spaced_size(given.resolution)}. "
        + PATTERNS
    )


def options(recipe: Recipe) -> dict[str, Any]:
    from hiczarr.steps.reference.files import type_of

    return {"labels": "LABELS_FILE"} if any(type_of(a) != b for a, b in _files(recipe)) else {}


def _files(recipe: Recipe) -> list[list[str]]:
    """The name and the type of each, from the names of the recipe's checksums."""
    return [key.split("/", 2)[1:] for key in recipe.digests if "/" in key]
