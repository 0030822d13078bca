"""`hiczarr classify`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hiczarr.cli import options
from hiczarr.cli.options import option
from hiczarr.schema.methods import MODELS, choices

if TYPE_CHECKING:
    from hiczarr.schema.evaluation import Evaluation
    from hiczarr.steps.classify.result import Classification

_CONFUSION_CLASSES = 8


def classify(
    store: options.Store,
    label: options.Label,
    sublabel: Annotated[
        str | None, option("COLUMN", "A column of subtypes, which the same model then predicts.")
    ] = None,
    model: Annotated[str | None, option("NAME", f"{choices(MODELS)}.")] = None,
    folds: options.Folds = None,
    folds_from: options.FoldsFrom = None,
    out: options.Out = None,
    embedding: options.Embedding = None,
    imputation: options.Imputation = None,
    kernel: Annotated[str | None, option("NAME", "Embed by kernel PCA with this kernel.")] = None,
    components: Annotated[
        int | None, option("N", "Components to classify. By default 40 (stack) or 50 (scann).")
    ] = None,
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    chromosomes: options.Chromosomes = None,
    embed_together: options.EmbedTogether = False,
    training_cells: Annotated[
        int | None, option("N", "Train on at most this many labelled cells.")
    ] = None,
    min_probability: Annotated[
        float | None, option("P", "A less likely type is `unknown`. By default, 0.6.")
    ] = None,
    outlier_rate: Annotated[
        float | None,
        option("SHARE", "Of known cells, to call unlike every known type. By default, 0.035."),
    ] = None,
    confidence: options.Confidence = None,
    balance: Annotated[
        float | None, option("X", "0 weighs cells equally and 1 types. By default, the model's.")
    ] = None,
    vote: Annotated[
        bool, Option("--vote", help="stack: pass class numbers upward, as the paper does.")
    ] = False,
    inner_folds: Annotated[
        int | None, option("N", "multiview, stack: inner folds. By default, 10.")
    ] = None,
    penalty: Annotated[
        float | None, option("X", "multiview: ridge penalty. By default, 1.")
    ] = None,
    patterns: Annotated[
        int | None, option("N", "multiview: compartment eigenvectors. By default, 4.")
    ] = None,
    max_cells: Annotated[
        int | None, option("N", "multiview: read at most this many training cells.")
    ] = None,
    smoothing: Annotated[
        float | None, option("X", "stack: variance smoothing. By default, 0.1.")
    ] = None,
    layers: Annotated[int | None, option("N", "scann: hidden layers. By default, 2.")] = None,
    width: Annotated[int | None, option("N", "scann: units in each. By default, 128.")] = None,
    dropout: Annotated[float | None, option("X", "scann: dropout. By default, 0.5.")] = None,
    epochs: Annotated[int | None, option("N", "scann: the most epochs. By default, 200.")] = None,
    patience: Annotated[
        int | None, option("N", "scann: epochs to wait for a lower loss. By default, 20.")
    ] = None,
    learning_rate: Annotated[
        float | None, option("X", "scann: Adam's step. By default, 0.001.")
    ] = None,
    batch_size: Annotated[
        int | None, option("N", "scann: cells in an update. By default, 64.")
    ] = None,
    seed: options.Seed = 0,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Learn cell types, score them, and label the rest.

    Cross-validates a model on the labelled cells, then fits it on them all and stores it for
    `predict`. In the --out table, a labelled cell has its out-of-fold prediction.

    Example:

        hiczarr classify study.zarr --label cell_type --folds-from donor --out labels.tsv
    """
    given = options.given({**locals(), "vote": vote or None})
    from hiczarr.cli.output import say_json
    from hiczarr.steps import classify as step

    result = step.classify(**given)
    if json:
        bulky: dict[str, Any] = {"classes": {"__all__": {"roc"}}, "curves": True, "notes": True}
        say_json(
            {"run": result.run.id, "parameters": result.parameters}
            | result.evaluation.model_dump(exclude=bulky | {"subtypes": bulky})
            | {"training_cells": result.card.training_cells}
            | {"min_depth": result.card.calibration.min_depth, "warnings": result.warnings}
        )
    else:
        say_classification(result)


def say_classification(result: "Classification") -> None:
    from hiczarr.cli.output import say, say_table
    from hiczarr.cli.predict import say_tally
    from hiczarr.schema.evaluation import METRIC_TITLES
    from hiczarr.text import counted

    parameters, evaluation = result.parameters, result.evaluation
    folds = f"{len(evaluation.folds)} folds"
    folds += f" by {parameters.folds_from!r}" if parameters.folds_from else ""
    say(
        f"Model {result.run.id} ({parameters.model.name}): {len(evaluation.classes)} types of "
        f"{parameters.label!r} in {evaluation.cells:,} cells, {folds}.\n"
    )
    interval, rows = f"{100 * evaluation.confidence:g}% interval", []
    for name, title in METRIC_TITLES.items():
        model, *baselines = (
            getattr(metrics, name)
            for metrics in (
                evaluation.metrics,
                evaluation.depth_baseline,
                evaluation.majority_baseline,
            )
        )
        values = [estimate and f"{estimate.value:z.3f}" for estimate in (model, *baselines)]
        rows.append((title, values[0], model.interval, *values[1:]))
    say_table(("out of fold", "score", interval, "depth only", "majority"), rows)
    say()
    _say_classes(evaluation, interval)
    say()
    say(f"Calibration error {evaluation.reliability.error:.3f}.")
    if unknown := sum(evaluation.unknown.values()):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in evaluation.unknown.items())
        typed = evaluation.accuracy_when_typed
        rest = "" if typed is None else f" Accuracy on the others is {typed:.3f}."
        say(f"Unknown: {unknown / evaluation.cells:.1%} of these cells ({reasons}).{rest}")
    if finer := evaluation.subtypes:
        say(
            f"\nSubtypes of {parameters.sublabel!r}: accuracy {finer.metrics.accuracy.value:.3f}, "
            f"balanced {finer.metrics.balanced_accuracy.value:.3f}, in {finer.cells:,} cells.\n"
        )
        _say_classes(finer, interval)
        say()
    if result.card.training_cells < evaluation.cells:
        say(f"The stored model learnt from {result.card.training_cells:,} of these cells.")
    least = counted(result.card.calibration.min_depth, "cis contact")
    say(f"A cell under {least} is too shallow to type.")
    if evaluation.unscored.cells:
        say(
            f"\nThe stored model labelled the other {counted(evaluation.unscored.cells, 'cell')}.\n"
        )
        say_tally(evaluation.unscored)


def _say_classes(evaluation: "Evaluation", interval: str) -> None:
    """With few types the confusion matrix follows; with many, each type's commonest mistake."""
    from hiczarr.cli.output import say_table

    names = [result.name for result in evaluation.classes]
    few = len(names) <= _CONFUSION_CLASSES
    rows = []
    for result, counts in zip(evaluation.classes, evaluation.confusion, strict=True):
        count, other = max(
            (n, name) for n, name in zip(counts, names, strict=True) if name != result.name
        )
        mistakes = counts if few else [f"{other} ({count:,})" if count else ""]
        recall = result.recall.value, result.recall.interval
        rows.append(
            (result.name, result.cells, *recall, result.precision, result.roc.auc, *mistakes)
        )
    tail = [f"as {name}" for name in names] if few else ["most often taken for"]
    say_table(("type", "cells", "recall", interval, "precision", "AUC", *tail), rows)
