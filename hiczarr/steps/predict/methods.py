"""The methods text of a prediction, and the options that make it again."""

from typing import Any

from hiczarr.genome import spaced_size
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.predict import PredictParameters, Reference
from hiczarr.schema.store import Recipe
from hiczarr.steps.classify.methods import describe_model
from hiczarr.steps.reference.methods import PATTERNS, POOLING, SCORING
from hiczarr.text import counted


def describe_prediction(recipe: Recipe, source: Reference) -> str:
    given = PredictParameters.model_validate(recipe.parameters)
    if isinstance(source.parameters, ClassifyParameters):
        sentences = [
            f"Types were predicted by {describe_model(source.parameters)}, trained on "
            f"{counted(source.card.training_cells, 'reference cell')} (run {source.run})."
        ]
        pooling = "The query's cells were also judged together, to allow for their protocol."
    else:
        sentences = [
            f"Types were predicted from a bulk reference of {source.learnt}, in bins of "
            f"{spaced_size(source.card.resolution)} (run {source.run}).",
            *(PATTERNS, SCORING),
        ]
        pooling = POOLING
    if "chain" in recipe.digests:
        sentences.append(
            f"Each bin of the query was first moved to {source.card.genome.name} with a liftOver "
            "chain."
        )
    return " ".join([*sentences, pooling if given.pooled else "Each cell was judged alone."])


def options(recipe: Recipe) -> dict[str, Any]:
    return {"cell_by_cell": not recipe.parameters.get("pooled")}
