"""The methods text of a model."""

from hiczarr.reporting.content import bins_and_distance
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.store import Recipe
from hiczarr.steps.classify.protocol import method


def describe(recipe: Recipe) -> str:
    given = ClassifyParameters.model_validate(recipe.parameters)
    held_out = (
        f"holding out each value of the column {given.folds_from!r} in turn"
        if given.folds_from
        else f"stratified {given.folds}-fold cross-validation (seed {given.seed})"
    )
    together = "; held-out cells took part in the embedding" * given.embed_together
    subtypes = f" and their subtypes (the column {given.sublabel!r})" * bool(given.sublabel)
    return (
        f"Cell types (the column {given.label!r}){subtypes} were learnt by "
        f"{describe_model(given)}. "
        f"Performance was estimated by {held_out}{together}, with {100 * given.confidence:g}% "
        "bootstrap intervals. A cell was called unknown if it was too shallow, unlike every known "
        f"type, or had no type with a calibrated probability of at least {given.min_probability:g}."
    )


def describe_model(given: ClassifyParameters) -> str:
    parts = [method(given.model.name).describe(given)]
    if given.components:
        parts.append(f"from up to {given.components} components")
    else:
        parts.append(bins_and_distance(given.resolution, given.max_distance).strip())
    if given.chromosomes:
        named = given.chromosomes.replace(",", ", ")
        parts.append(f"on {'the autosomes' if named == 'autosomes' else named}")
    limits = given.training_cells, getattr(given.model, "max_cells", None)
    if most := min(filter(None, limits), default=None):
        parts.append(f"reading at most {most:,} training cells")
    return ", ".join(filter(None, parts))
