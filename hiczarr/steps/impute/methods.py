"""The methods text of an imputation."""

from hiczarr.reporting import citations
from hiczarr.reporting.content import bins_and_distance
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.methods import IMPUTATIONS
from hiczarr.schema.store import Recipe


def describe(recipe: Recipe) -> str:
    given = ImputeParameters.model_validate(recipe.parameters)
    side = 2 * (given.pad or 0) + 1
    how = IMPUTATIONS[given.method].text.format(**dict(given), **vars(citations), side=side)
    if given.percentile:
        how += f", and binarized by keeping the highest {100 - given.percentile:g}% of each matrix"
    scope = bins_and_distance(given.resolution, given.max_distance)
    return f"Cis contact matrices{scope} were {how}."
