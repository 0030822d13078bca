"""The methods text of a model."""

from hiczarr.reporting.citations import SCANN, SCHICSTACKL
from hiczarr.reporting.content import bins_and_distance
from hiczarr.schema.classify import ClassifyParameters, ScannSettings, StackSettings
from hiczarr.schema.store import Recipe

_MODELS = {
    "multiview": "hiczarr's multiview model, which combines ridge regressions on several views of "
    "the raw counts and also trains on thinned copies of the cells",
    "ridge": "a ridge classifier",
    "logistic": "a logistic regression",
}


def describe(recipe: Recipe) -> str:
    given = ClassifyParameters.model_validate(recipe.parameters)
    held_out = (
        f"holding out each value of the column {given.folds_from!r} in turn"
        if given.folds_from
        else f"stratified {given.folds}-fold cross-validation (seed {given.seed})"
    )
    together = "; held-out cells took part in the embedding" * given.embed_together
    return (
        f"Cell types (the column {given.label!r}) were learnt by {describe_model(given)}. "
        f"Performance was estimated by {held_out}{together}, with {100 * given.confidence:g}% "
        "bootstrap intervals. A cell was called unknown if it was too shallow, unlike every known "
        f"type, or had no type with a calibrated probability of at least {given.min_probability:g}."
    )


def describe_model(given: ClassifyParameters) -> str:
    match given.model:
        case StackSettings(vote=vote):
            model = (
                f"scHiCStackL's stack ({SCHICSTACKL}), a Gaussian naive Bayes on the "
                f"{'votes' if vote else 'scores'} of a ridge classifier and a logistic regression"
            )
        case ScannSettings(layers=layers, width=width, dropout=dropout):
            model = (
                f"a neural network after SCANN ({SCANN}) with {layers} × {width} hidden ReLU "
                f"units and dropout {dropout:g}"
            )
        case other:
            model = _MODELS.get(other.name, f"the {other.name} model")
    if given.components:
        return f"{model}, from up to {given.components} components"
    return f"{model},{bins_and_distance(given.resolution, given.max_distance)}".rstrip(",")
